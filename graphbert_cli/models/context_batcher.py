"""GRAPH-BERT's batches: each target and its context, with the links between them thrown away."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphbert_cli.models.base import Batcher, GraphData
from graphbert_cli.models.rows import FeatureTable, Rows, to_device

# Larger batches fall out of the processor's cache, and are no faster.
_INFERENCE_VALUES = 2**20


@dataclass(frozen=True, kw_only=True)
class ContextBatch:
    """B sequences of S = k + 1 slots, the target first, over U distinct nodes."""

    features: Rows | None  # [U, F]; None where the tokens read views instead
    views: dict[str, Tensor]  # [U, width] each: those that the tokens read
    target_views: dict[str, Tensor]  # [B, width] each: all of them
    roles: Tensor  # [U]: each node's row in the role table
    slots: Tensor  # [B, S]: which of the U nodes is in each slot
    mask: Tensor  # [B, S]: False in empty slots
    hops: Tensor  # [B, S]
    # The targets' rows of X or of Â·X. As Â·(X·W + b) = (Â·X)·W + (Â·1)·b, the second comes
    # with the row sums of Â.
    residual_features: Rows | None = None  # [B, F]
    residual_scale: Tensor | None = None  # [B]


def frequent_codes(codes: np.ndarray, most: int) -> np.ndarray:
    """The WL codes that get a role vector: the commonest of those seen twice or more."""
    distinct, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    return distinct[order[counts[order] > 1]]


def role_rows(codes: np.ndarray, vocabulary: np.ndarray) -> np.ndarray:
    """Each code's place in the vocabulary, counted from 1. All other codes share row 0."""
    if not len(vocabulary):
        return np.zeros(len(codes), np.int64)
    order = np.argsort(vocabulary)
    nearest = order[np.searchsorted(vocabulary, codes, sorter=order) % len(vocabulary)]
    return np.where(vocabulary[nearest] == codes, nearest + 1, 0)


class ContextBatcher(Batcher):
    def __init__(
        self,
        graph: GraphData,
        device: torch.device,
        vocabulary: np.ndarray,
        residual: str,
        hidden: int,
        token_views: Sequence[str] = (),
    ) -> None:
        self.device = device
        self.contexts = graph.contexts
        self.token_views = token_views
        views = graph.hop_features if token_views else {}
        self.views = {name: FeatureTable(view, device) for name, view in views.items()}
        self.features = None if token_views else FeatureTable(graph.features, device)
        self.roles = role_rows(graph.wl_codes, vocabulary)
        self.residual_features, self.residual_scale = None, None
        if residual == "raw":
            self.residual_features = self.features or FeatureTable(graph.features, device)
        elif residual == "graph-raw":
            self.residual_features = FeatureTable(graph.propagated_features, device)
            self.residual_scale = graph.normalised_adjacency.sum(axis=1)
        slots = self.contexts.neighbours.shape[1] + 1
        self.inference_size = max(16, _INFERENCE_VALUES // (slots * hidden))
        super().__init__(self._assemble, kept=4)

    def _assemble(self, nodes: np.ndarray) -> ContextBatch:
        members = np.column_stack([nodes, self.contexts.neighbours[nodes]])
        mask = members >= 0
        distinct, slots = np.unique(np.where(mask, members, nodes[:, None]), return_inverse=True)
        hops = np.column_stack([np.zeros_like(nodes), self.contexts.hops[nodes]])
        residual, scale = self.residual_features, self.residual_scale
        return ContextBatch(
            features=None if self.features is None else self.features[distinct],
            views={name: self.views[name].dense(distinct) for name in self.token_views},
            target_views={name: table.dense(nodes) for name, table in self.views.items()},
            roles=to_device(self.roles[distinct], self.device),
            slots=to_device(slots.reshape(members.shape), self.device),
            mask=to_device(mask, self.device),
            hops=to_device(hops, self.device),
            residual_features=None if residual is None else residual[nodes],
            residual_scale=None if scale is None else to_device(scale[nodes], self.device),
        )
