"""Batches for the models that pass messages over the links of the whole graph."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import psutil
import torch
from scipy import sparse
from torch import Tensor

from graphbert_cli.errors import InputError
from graphbert_cli.graph import Matrix
from graphbert_cli.models.base import GraphData
from graphbert_cli.models.edges import Edges
from graphbert_cli.models.rows import Rows, SparseRows, to_device

# Beyond this share of the nodes, cutting out a part of the graph costs more than it saves.
_LARGEST_PART = 0.8


@dataclass(frozen=True)
class Subgraph:
    features: Rows  # [N, F]
    edges: Edges


@dataclass(frozen=True, kw_only=True)
class GraphBatch:
    whole: Subgraph
    # All that can reach the wanted nodes in as many hops as there are layers. It keeps the whole
    # graph's weights, so it gives them just the same vectors.
    needed: Subgraph
    places: Tensor  # [B]: the wanted nodes' rows in `needed`


class GraphBatcher:
    whole_graph = True

    def __init__(self, graph: GraphData, device: torch.device, hops: int) -> None:
        self.device, self.hops = device, hops
        self.features, self.adjacency = graph.features, graph.normalised_adjacency
        self.inference_size = 2**62  # a second batch would compute the graph a second time
        self.whole = self._subgraph(self.features, self.adjacency)
        # Every step trains and validates on the same nodes.
        self._remembered = lru_cache(maxsize=2)(self._assemble)

    def batch(self, nodes: np.ndarray) -> GraphBatch:
        return self._remembered(nodes.astype(np.int64).tobytes())

    def _assemble(self, packed_nodes: bytes) -> GraphBatch:
        nodes = np.frombuffer(packed_nodes, np.int64)
        near = self._neighbourhood(nodes) if self.device.type == "cpu" else None
        if near is None:
            needed, places = self.whole, nodes
        else:
            needed = self._subgraph(self.features[near], self.adjacency[near][:, near])
            places = np.searchsorted(near, nodes)
        return GraphBatch(whole=self.whole, needed=needed, places=to_device(places, self.device))

    def _neighbourhood(self, nodes: np.ndarray) -> np.ndarray | None:
        """The nodes within `hops` of these, or None if that is most of the graph."""
        reached = np.zeros(self.adjacency.shape[0], bool)
        reached[nodes] = True
        for _ in range(self.hops):
            if reached.mean() <= _LARGEST_PART:
                reached[self.adjacency[np.flatnonzero(reached)].indices] = True
        return np.flatnonzero(reached) if reached.mean() <= _LARGEST_PART else None

    def _subgraph(self, features: Matrix, adjacency: sparse.csr_array) -> Subgraph:
        on_cpu = self.device.type == "cpu"
        edges = Edges(adjacency, self.device, compiled=on_cpu)
        if isinstance(features, np.ndarray):
            return Subgraph(to_device(features, self.device).float(), edges)
        if on_cpu:
            return Subgraph(SparseRows(features), edges)
        return Subgraph(to_device(features.toarray(), self.device), edges)


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + idle
    return psutil.virtual_memory().available


def refuse_unless_it_fits(model: str, needed: int, graph: GraphData, device: torch.device) -> None:
    if needed > (free := free_memory(device)):
        raise InputError(
            f"--model {model} computes the whole graph at once. For {graph.node_count:,} nodes "
            f"and {graph.adjacency.nnz // 2:,} links that takes about {needed / 1e9:,.1f} GB, and "
            f"{free / 1e9:,.1f} GB are free on the device {device.type}. Use --model graphbert: "
            "GRAPH-BERT's batches do not grow with the graph. Or lower layers and hidden."
        )
