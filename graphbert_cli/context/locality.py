"""Numbering a large graph's nodes so that each finds its neighbours in the processor's cache.

Each node keeps its links in their order, and ties go by the old numbers. So this changes how long
a pass over the links takes, and never what it gives.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from graphbert_cli.context.instructions import prefetch
from graphbert_cli.context.kernels import Links
from graphbert_cli.data.compiled import Array, kernel

_ROUNDS = 4
_MOST_HEARD = 32  # of a node's neighbours
_LARGEST_GROUP = 2048  # the rows of a larger one would not stay in the cache
_NODES_AT_ONCE = 2**19  # Ctrl-C is answered in between


class Renumbered(NamedTuple):
    order: Array  # int32 [N]: the node at each place
    places: Array  # int32 [N]: the place of each node
    matrix: sparse.csr_array  # by places, so a row's indices are not sorted

    @classmethod
    def of(cls, matrix: sparse.csr_array, order: Array) -> Self:
        places = np.empty_like(order)
        places[order] = np.arange(len(order), dtype=order.dtype)
        rows = matrix[order]
        for low in range(0, rows.nnz, _NODES_AT_ONCE):
            some = rows.indices[low : low + _NODES_AT_ONCE]
            some[:] = places[some]
        return cls(order, places, rows)

    @classmethod
    def unchanged(cls, matrix: sparse.csr_array) -> Self:
        order = np.arange(matrix.shape[0], dtype=np.int32)
        return cls(order, order, matrix)


def grouped_order(adjacency: sparse.csr_array) -> Array:
    """int32 [N]: group after group, as label propagation (Raghavan et al., 2007) finds them."""
    links, count = Links.of(adjacency), adjacency.shape[0]
    groups, sizes = np.arange(count, dtype=np.int32), np.ones(count, np.int32)
    for _ in range(_ROUNDS):
        for low in range(0, count, _NODES_AT_ONCE):
            _join_commonest(links, groups, sizes, low, min(low + _NODES_AT_ONCE, count))
    return np.argsort(groups, kind="stable").astype(np.int32)


@kernel
def _join_commonest(links: Links, groups: Array, sizes: Array, low: int, high: int) -> None:
    """Each node joins the group that most of its neighbours are in; of several, the largest."""
    starts, ends, _ = links
    heard = np.empty(_MOST_HEARD, np.int32)
    for node in range(low, high):
        first, degree = starts[node], starts[node + 1] - starts[node]
        count = min(degree, _MOST_HEARD)
        for link in range(starts[node + 1], min(starts[node + 1] + count, len(ends))):
            prefetch(groups, ends[link])
        for place in range(count):
            heard[place] = groups[ends[first + place * degree // count]]
        own = best = groups[node]
        most = 0
        for group in heard[:count]:
            votes = 0
            for place in range(count):
                votes += heard[place] == group
            is_better = votes > most or (votes == most and sizes[group] > sizes[best])
            if is_better and (group == own or sizes[group] < _LARGEST_GROUP):
                best, most = group, votes
        groups[node] = best
        sizes[own] -= 1
        sizes[best] += 1
