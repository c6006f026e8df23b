"""Link prediction: a score for a pair of nodes.

A link that the encoder can see gives itself away by its hop, its intimacy and the features that
flow along it. So the training links are dealt into folds, and a step learns one fold's links from
the graph without that fold: just as at test time, the link to find is missing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional

from graphbert_cli.context.kernels import Links
from graphbert_cli.context.shared import shared_neighbours
from graphbert_cli.models.base import Encoder, Encoding, NodeModel
from graphbert_cli.models.rows import to_device
from graphbert_cli.settings import Settings
from graphbert_cli.splits import Pairs
from graphbert_cli.tasks import metrics
from graphbert_cli.tasks.base import MOST_VALIDATED, Head, Phase, Step, Validation
from graphbert_cli.tasks.pairs import PairEvidence

_PAIRS_AT_ONCE, _PAIRS_ENCODED_AT_ONCE = 4096, 32_768
_HIDDEN = 64
_VIEWS = ("own", "one-hop", "deep")
_HEAD_LR = 0.01


class LinkHead(Head):
    """A small network on the two nodes' descriptions and on the pair's evidence.

    A description is the encoder's vector and any views, each of length 1. The network reads the
    product of the two vectors, and the cosine of each block.
    """

    def __init__(self, model: NodeModel, slope: float = 1.0, offset: float = 0.0) -> None:
        super().__init__()
        self.slope, self.offset = slope, offset
        self.views = [name for name in _VIEWS if name in model.view_widths]
        self.widths = [model.width, *(model.view_widths[name] for name in self.views)]
        self.product = nn.Linear(model.width, _HIDDEN, bias=False)
        self.evidence = nn.Linear(PairEvidence.SIZE + len(self.widths), _HIDDEN)
        self.output = nn.Linear(_HIDDEN, 1)

    def description(self, encoding: Encoding) -> Tensor:
        blocks = (encoding.vectors, *(encoding.views[name] for name in self.views))
        return torch.cat([functional.normalize(block) for block in blocks], dim=1)

    def forward(self, first: Tensor, second: Tensor, evidence: Tensor) -> Tensor:
        products = (first * second).split(self.widths, dim=1)
        evidence = torch.column_stack([evidence, *(4 * product.sum(1) for product in products)])
        hidden = self.product(products[0]) + self.evidence(evidence)
        return self.output(functional.gelu(hidden))[:, 0]

    def calibrate(self, scores: np.ndarray, linked: np.ndarray) -> None:
        """Platt scaling. The result is the chance of a link when half of all pairs are links."""
        goals = np.where(linked, linked.sum() + 1, 1) / (linked.sum() + 2)

        def cost(line: np.ndarray) -> float:
            logits = line[0] * scores + line[1]
            return float((np.logaddexp(0, logits) - goals * logits).mean())

        fitted = minimize(cost, [1.0, 0.0], bounds=[(1e-3, None), (None, None)])
        self.slope, self.offset = map(float, fitted.x)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.slope * scores.astype(np.float64) + self.offset)

    def describe(self) -> dict[str, Any]:
        return {"slope": self.slope, "offset": self.offset}

    @classmethod
    def restore(
        cls, description: dict[str, Any], model: NodeModel | None, settings: Settings
    ) -> Self:
        assert model
        return cls(model, **description)


class PairScorer:
    """The head and the encoder on one graph."""

    def __init__(self, encoder: Encoder, head: LinkHead) -> None:
        self.encoder, self.head = encoder, head
        self.evidence = PairEvidence(encoder.graph)

    def __call__(self, pairs: np.ndarray) -> Tensor:
        nodes, places = np.unique(pairs, return_inverse=True)
        return self.from_vectors(
            self.head.description(self.encoder(nodes)), places.reshape(-1, 2), pairs
        )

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


@dataclass(frozen=True)
class Fold:
    links: np.ndarray  # [n, 2]
    scorer: PairScorer  # on the training graph without these links


def stacked(part: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """All pairs of a part, and which of them are links."""
    pairs = np.concatenate([part.links, part.non_links])
    return pairs, np.arange(len(pairs)) < len(part.links)


def measure_links(scores: np.ndarray, linked: np.ndarray) -> dict[str, float]:
    loss = float((np.logaddexp(0, scores) - scores * linked).mean())
    return metrics.ranking_scores(linked, scores) | {"loss": loss}


def link_yardsticks(adjacency: sparse.csr_array, parts: dict[str, Pairs]) -> dict[str, dict]:
    results: dict[str, dict] = {}
    for part_name, part in parts.items():
        pairs, linked = stacked(part)
        for name, scores in shared_neighbours(Links.of(adjacency), pairs).items():
            results.setdefault(name, {})[part_name] = metrics.ranking_scores(linked, scores)
    return results


def link_phases(
    folds: Sequence[Fold], non_links: np.ndarray, scorer: PairScorer, val: Pairs, settings: Settings
) -> list[Phase]:
    def losses(step: Step) -> dict[str, Tensor]:
        fold = folds[step.index % len(folds)]
        most = min(scorer.encoder.batch_limit(settings.batch_size), len(fold.links))
        batch = Pairs(*(pool[step.sample(len(pool), most)] for pool in (fold.links, non_links)))
        pairs, linked = stacked(batch)
        goals = to_device(linked.astype(np.float32), scorer.encoder.device)
        return {"train": functional.binary_cross_entropy_with_logits(fold.scorer(pairs), goals)}

    rows = Step(0, np.random.default_rng(0)).sample(len(val.links), MOST_VALIDATED)
    pairs, linked = stacked(Pairs(val.links[rows], val.non_links[rows]))
    validation = Validation.of(
        settings,
        scores=lambda: scorer.scores(pairs),
        measure=lambda scores: measure_links(scores.cpu().numpy(), linked),
    )
    return [
        Phase(
            name="finetune",
            steps=settings.epochs,
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            losses=losses,
            validation=validation,
            decays=True,
            quick=scorer.head,
            quick_lr=max(_HEAD_LR, settings.lr),
        )
    ]
