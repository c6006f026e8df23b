"""A sparse matrix times dense values, for graphs whose values do not fit the processor's cache.

There each link waits for memory, so rows are asked for ahead of need.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy import sparse

from graphbert_cli.context.instructions import ROW_WIDTH, prefetch, sum_8_columns, sum_32_columns
from graphbert_cli.context.kernels import Links, aligned_zeros
from graphbert_cli.data.compiled import Array, kernel

_LINKS_AT_ONCE = 2**20  # Ctrl-C is answered in between
_AHEAD = 24  # links


class Spreader:
    """With an `order`, row and column i of the matrix are those of the node order[i]."""

    def __init__(self, matrix: sparse.csr_array, threads: int, order: Array | None = None) -> None:
        self.links, self.threads, self.order = Links.of(matrix), threads, order
        cuts = np.searchsorted(matrix.indptr, np.arange(_LINKS_AT_ONCE, matrix.nnz, _LINKS_AT_ONCE))
        self.bounds = np.unique([0, *cuts, matrix.shape[0]]).tolist()

    def __matmul__(self, values: Array) -> Array:
        """[N, columns] -> float32 [N, columns]."""
        return self.leave(self.step(self.enter(values)))

    def diffuse(self, values: Array, strength: float, steps: int = 10) -> Array:
        """As `propagation.diffuse`, in one pass over the memory for each step."""
        start = self.enter(values)
        return self.leave(self.repeat(start, strength, start, 1 - strength, steps), out=start)

    def repeat(
        self, spread: Array, strength: float, start: Array, share: float, steps: int
    ) -> Array:
        """Iterate spread ← strength·matrix·spread + share·start, on entered values."""
        spare = [aligned_zeros(start.shape, np.float32) for _ in range(2)]
        for number in range(steps):
            spread = self._product(spread, spare[number % 2], strength, start, share)
        return spread

    def enter(self, values: Array) -> Array:
        """The nodes' values as `step` takes them: in the matrix's order."""
        entered = aligned_zeros(values.shape, np.float32)
        for low in range(0, len(values), 2**14):
            rows = slice(low, low + 2**14)
            entered[rows] = values[rows] if self.order is None else values[self.order[rows]]
        return entered

    def step(self, entered: Array) -> Array:
        return self._product(entered, aligned_zeros(entered.shape, np.float32), 1, entered[:0], 0)

    def leave(self, entered: Array, out: Array | None = None) -> Array:
        """Back in the nodes' order."""
        if self.order is None:
            return entered
        out = np.empty_like(entered) if out is None else out
        out[self.order] = entered
        return out

    def _product(
        self, values: Array, out: Array, strength: float, start: Array, share: float
    ) -> Array:
        shares = np.float32(strength), np.float32(share)
        fill = partial(_multiply, self.links, values, start, *shares, out)
        with ThreadPoolExecutor(self.threads) as pool:
            list(pool.map(fill, self.bounds[:-1], self.bounds[1:]))
        return out


@kernel
def _multiply(
    links: Links,
    values: Array,
    start: Array,
    strength: float,
    restart: float,
    product: Array,
    low: int,
    high: int,
) -> None:
    """product ← matrix·values or, with a `start`, strength·matrix·values + restart·start."""
    starts, ends, weights = links
    width, fetched = values.shape[1], starts[low]
    is_ragged = width % ROW_WIDTH > 0
    for node in range(low, high):
        first, last, column = starts[node], starts[node + 1], 0
        while fetched < min(last + _AHEAD, len(ends)):
            row = ends[np.uint64(fetched)] * width
            for place in range(row, row + width, ROW_WIDTH):
                prefetch(values, place)
            if is_ragged:
                prefetch(values, row + width - 1)
            fetched += 1
        while column + 32 <= width:
            sum_32_columns(product, node, values, ends, weights, first, last, column)
            column += 32
        while column < width and width >= 8:  # the last eight may overlap those before
            sum_8_columns(product, node, values, ends, weights, first, last, min(column, width - 8))
            column += 8
        for narrow in range(column, width):
            total = np.float32(0)
            for link in range(np.uint64(first), np.uint64(last)):
                total += weights[link] * values[ends[link], narrow]
            product[node, narrow] = total
        if len(start):
            for each in range(np.uint64(width)):
                product[node, each] = strength * product[node, each] + restart * start[node, each]
