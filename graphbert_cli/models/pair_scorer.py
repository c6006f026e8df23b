"""A network and its pair head on one graph."""

import numpy as np
import torch
from torch import Tensor

from graphbert_cli.context.pair_features import PairFeatures
from graphbert_cli.models.base import Encoder
from graphbert_cli.models.heads import PairHead
from graphbert_cli.models.rows import to_device

_PAIRS_AT_ONCE, _PAIRS_ENCODED_AT_ONCE = 4096, 32_768


class PairScorer:
    def __init__(self, encoder: Encoder, head: PairHead) -> None:
        self.encoder, self.head = encoder, head
        self.evidence = PairFeatures(encoder.graph)

    def __call__(self, pairs: np.ndarray) -> Tensor:
        nodes, places = np.unique(pairs, return_inverse=True)
        vectors = self.head.description(self.encoder(nodes))
        return self.from_vectors(vectors, places.reshape(-1, 2), pairs)

    @torch.no_grad()
    def scores(self, pairs: np.ndarray) -> Tensor:
        """Any number of pairs, without dropout."""
        scores = []
        for block in np.array_split(pairs, 1 + len(pairs) // _PAIRS_ENCODED_AT_ONCE):
            nodes, places = np.unique(block, return_inverse=True)
            vectors = torch.cat([self.head.description(e) for e in self.encoder.stream(nodes)])
            scores.append(self.from_vectors(vectors, places.reshape(-1, 2), block))
        return torch.cat(scores)

    def from_vectors(self, vectors: Tensor, places: np.ndarray, pairs: np.ndarray) -> Tensor:
        """`places` [P, 2] are the rows of `vectors` that belong to the nodes of `pairs`."""
        scores = []
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            rows = slice(start, start + _PAIRS_AT_ONCE)
            ends = (to_device(end.copy(), vectors.device) for end in places[rows].T)
            evidence = to_device(self.evidence(pairs[rows]), vectors.device)
            scores.append(self.head(*(vectors.index_select(0, end) for end in ends), evidence))
        return torch.cat(scores)
