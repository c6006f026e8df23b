"""A sparse matrix times dense values, for graphs whose values do not fit the processor's cache.

There each link waits for memory. Asking for rows ahead of need is twice as fast as scipy.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy import sparse

from graphbert_cli.context.instructions import ROW_WIDTH, prefetch
from graphbert_cli.context.kernels import Links, aligned_zeros
from graphbert_cli.data.compiled import Array, kernel

_LINKS_AT_ONCE = 2**20  # Ctrl-C is answered in between
_AHEAD = 12


class Spreader:
    def __init__(self, matrix: sparse.csr_array, threads: int) -> None:
        self.links, self.threads = Links.of(matrix), threads
        cuts = np.searchsorted(matrix.indptr, np.arange(_LINKS_AT_ONCE, matrix.nnz, _LINKS_AT_ONCE))
        self.bounds = np.unique([0, *cuts, matrix.shape[0]]).tolist()

    def __matmul__(self, values: Array) -> Array:
        """[N, columns] -> float32 [N, columns]."""
        values = np.require(values, np.float32, ["C", "W"])
        product = aligned_zeros(self.bounds[-1], values.shape[1], np.float32)
        fill = partial(_add_rows, self.links, values, product)
        with ThreadPoolExecutor(self.threads) as pool:
            list(pool.map(fill, self.bounds[:-1], self.bounds[1:]))
        return product


@kernel
def _add_rows(links: Links, values: Array, product: Array, low: int, high: int) -> None:
    starts, ends, weights = links
    width = values.shape[1]
    for node in range(low, high):
        total = product[node]
        for link in range(starts[node], starts[node + 1]):
            if link + _AHEAD < len(ends):
                first = ends[link + _AHEAD] * width
                for place in range(first, first + width, ROW_WIDTH):
                    prefetch(values, place)
                prefetch(values, first + width - 1)
            row, weight = values[ends[link]], weights[link]
            for column in range(width):
                total[column] += weight * row[column]
