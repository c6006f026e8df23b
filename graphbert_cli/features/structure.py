"""Features from the links alone, for nodes that have no others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
import pyarrow as pa
from scipy import sparse

from graphbert_cli import progress
from graphbert_cli.features.base import ColumnEncoder, Encoded, TextEmbedder
from graphbert_cli.graph import Graph
from graphbert_cli.splits import stable_hash

STATISTICS = (
    "degree",
    "weighted degree",
    "triangles",
    "clustering",
    "mean neighbour degree",
    "least neighbour degree",
    "greatest neighbour degree",
    "spread of neighbour degrees",
)
COMMUNITY_WIDTH = 64  # one column for each bit of an id's hash
WALK_STEPS = 8
_STATISTICS_SHARE = 0.2  # of the block's mean square norm
_COLUMNS_AT_ONCE = 16
_HASH_SEED = -1  # no split's seed, so the features say nothing of a node's part


def _compiled(kernel: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    try:
        return numba.njit(kernel, cache=True, nogil=True)
    except RuntimeError:  # There is no folder in which to keep the machine code.
        return numba.njit(kernel, nogil=True)


@_compiled
def _count_triangles(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Each node's triangles, given every link once, pointing to its end of higher degree."""
    node_count = len(indptr) - 1
    triangles = np.zeros(node_count, np.int64)
    marked_by = np.full(node_count, -1, np.int32)
    for u in range(node_count):
        for edge in range(indptr[u], indptr[u + 1]):
            marked_by[indices[edge]] = u
        for edge in range(indptr[u], indptr[u + 1]):
            v = indices[edge]
            for onward in range(indptr[v], indptr[v + 1]):
                w = indices[onward]
                if marked_by[w] == u:
                    triangles[u] += 1
                    triangles[v] += 1
                    triangles[w] += 1
    return triangles


def triangles(adjacency: sparse.csr_array) -> np.ndarray:
    """int64 [N]. Pointing links uphill leaves a hub few to follow: O(links^1.5) at worst."""
    degrees = np.diff(adjacency.indptr)
    ranks = np.empty(len(degrees), np.int32)
    ranks[np.argsort(degrees, kind="stable")] = np.arange(len(degrees))
    uphill = np.flatnonzero(np.repeat(ranks, degrees) < ranks[adjacency.indices])
    indptr = np.searchsorted(uphill, adjacency.indptr)
    return _count_triangles(indptr, adjacency.indices[uphill].astype(np.int32, copy=False))


def statistics(adjacency: sparse.csr_array) -> np.ndarray:
    """float64 [N, 8], as named in STATISTICS. Counts are taken as ln(1 + count)."""
    degrees = np.diff(adjacency.indptr).astype(np.float64)
    closed = triangles(adjacency)
    table = np.zeros((len(degrees), len(STATISTICS)))
    table[:, 0] = np.log1p(degrees)
    table[:, 2] = np.log1p(closed)
    table[:, 3] = 2 * closed / np.maximum(degrees * (degrees - 1), 1)
    if adjacency.nnz:
        linked = degrees > 0
        starts = adjacency.indptr[:-1][linked]
        strengths = np.add.reduceat(adjacency.data, starts, dtype=np.float64)
        table[linked, 1] = np.log1p(strengths * adjacency.nnz / strengths.sum())
        around = np.log1p(degrees)[adjacency.indices]
        mean = np.add.reduceat(around, starts) / degrees[linked]
        table[linked, 4] = mean
        table[linked, 5] = np.minimum.reduceat(around, starts)
        table[linked, 6] = np.maximum.reduceat(around, starts)
        square = np.add.reduceat(np.square(around, out=around), starts) / degrees[linked]
        table[linked, 7] = np.sqrt(np.maximum(square - mean**2, 0))
    return table


def communities(adjacency: sparse.csr_array, ids: pa.Array, out: np.ndarray) -> None:
    """Fill `out` [N, 64] with the rows of (Pᵗ⁻¹ + Pᵗ)·R, centred and of norm 1.

    P = D⁻¹A is the random walk, and row i of R is ±1 by the bits of node i's hashed id. So the
    rows are random projections of where a walk ends: alike within a community, and alike for the
    same ids in a grown graph. Two steps are added because a walk on a bipartite graph swings from
    side to side. An isolated node gets zeros.
    """
    degrees = np.diff(adjacency.indptr)
    strengths = adjacency.astype(np.float64, copy=False).sum(axis=1)
    steps = (adjacency.data / np.repeat(strengths, degrees)).astype(np.float32)
    walk = sparse.csr_array((steps, adjacency.indices, adjacency.indptr), shape=adjacency.shape)
    stationary = (strengths / (strengths.sum() or 1)).astype(np.float32)
    hash_bytes = stable_hash(ids, _HASH_SEED).astype("<u8").view(np.uint8).reshape(-1, 8)
    passes = WALK_STEPS * COMMUNITY_WIDTH // _COLUMNS_AT_ONCE
    with progress.track("Making features from the links", passes) as advance:
        for start in range(0, COMMUNITY_WIDTH, _COLUMNS_AT_ONCE):
            stop = start + _COLUMNS_AT_ONCE
            signs = np.unpackbits(hash_bytes[:, start // 8 : stop // 8], axis=1)
            current = 2 * signs.astype(np.float32) - 1
            # What every walk tends to would otherwise drown the differences between nodes.
            current -= np.einsum("i,ij->j", stationary, current, dtype=np.float64)
            for _ in range(WALK_STEPS):
                previous, current = current, walk @ current
                advance()
            out[:, start:stop] = previous + current
    # The floor keeps rounding noise small where the walk has mixed completely, as on a clique.
    out /= np.maximum(np.sqrt(np.einsum("ij,ij->i", out, out)), 1e-4)[:, None]


@dataclass(frozen=True)
class StructureEncoder(ColumnEncoder):
    """Its values are the graph itself, of which it reads the links and the ids."""

    family = "structure"

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, column: str, samples: Sequence[Graph], embedder: TextEmbedder) -> Self:
        table = np.concatenate([statistics(graph.adjacency) for graph in samples])
        # The floor keeps a statistic that hardly varies here from exploding on another graph.
        scale = 1 / np.maximum(table.std(axis=0), 0.1)
        return cls(column, table.mean(axis=0).astype(np.float32), scale.astype(np.float32))

    def names(self) -> list[str]:
        parts = [*STATISTICS, *(f"community {i}" for i in range(COMMUNITY_WIDTH))]
        return [f"{self.column}: {part}" for part in parts]

    def transform(self, values: Graph, embedder: TextEmbedder) -> Encoded:
        count = len(STATISTICS)
        block = np.empty((values.node_count, count + COMMUNITY_WIDTH), np.float32)
        scores = ((statistics(values.adjacency) - self.mean) * self.scale).clip(-6, 6)
        block[:, :count] = scores * (_STATISTICS_SHARE / count) ** 0.5
        communities(values.adjacency, values.ids, out=block[:, count:])
        block[:, count:] *= (1 - _STATISTICS_SHARE) ** 0.5
        return Encoded(block, {})
