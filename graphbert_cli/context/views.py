"""Views: a node's reduced features, and averages of them over ever wider surroundings.

They are computed once for a graph, so a training step reads rows and never follows a link.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from scipy import sparse

from graphbert_cli.graph import Matrix

DEEP_STEPS, DEEP_RESTART = 10, 0.05
# Sparse products run on a few columns and links at a time, to bound memory and answer Ctrl-C.
_VALUES_AT_ONCE = 2**26
_LINKS_AT_ONCE = 2**20


class Spreader:
    """values -> matrix·values, on several threads."""

    def __init__(
        self, matrix: sparse.csr_array, threads: int, done: Callable[[float], None]
    ) -> None:
        self.matrix, self.threads, self.done = matrix, threads, done
        cuts = np.searchsorted(matrix.indptr, np.arange(_LINKS_AT_ONCE, matrix.nnz, _LINKS_AT_ONCE))
        bounds = np.unique([0, *cuts, matrix.shape[0]])
        self.spans = [slice(start, stop) for start, stop in pairwise(bounds)]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        product = np.empty_like(values)

        def fill(rows: slice) -> None:
            product[rows] = self.matrix[rows] @ values

        with ThreadPoolExecutor(self.threads) as pool:
            list(pool.map(fill, self.spans))
        self.done(values.shape[1])
        return product


def neighbour_mean(links: Spreader, values: np.ndarray) -> np.ndarray:
    """D⁻¹·A·values. The node itself is left out, so that a model can tell the two apart."""
    weights = links.matrix.sum(axis=1)
    share = (1 / np.where(weights > 0, weights, 1)).astype(np.float32)[:, None]
    return _by_columns(values, lambda block: links(block) * share)


def deep_average(transition: Spreader, values: np.ndarray) -> np.ndarray:
    """Ten steps of Z ← 0.95·Â·Z + 0.05·values, with the rows then scaled to length 1."""

    def diffuse(block: np.ndarray) -> np.ndarray:
        spread, restart = block, DEEP_RESTART * block
        for _ in range(DEEP_STEPS):
            spread = transition(spread)
            spread *= 1 - DEEP_RESTART
            spread += restart
        return spread

    deep = _by_columns(values, diffuse)
    for rows in np.array_split(deep, 1 + deep.size // 2**22):
        rows /= np.maximum(np.linalg.norm(rows.astype(np.float32), axis=1, keepdims=True), 1e-4)
    return deep


def sizes(adjacency: sparse.csr_array, features: Matrix) -> np.ndarray:
    """What averaging and unit rows hide: a node's degree and its number of words, as logarithms."""
    lengths = (
        np.zeros(len(features)) if isinstance(features, np.ndarray) else np.diff(features.indptr)
    )
    return np.log1p(np.column_stack([np.diff(adjacency.indptr), lengths])).astype(np.float16)


def _by_columns(values: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    result, width = np.empty(values.shape, np.float16), max(16, _VALUES_AT_ONCE // len(values))
    for start in range(0, values.shape[1], width):
        columns = slice(start, start + width)
        result[:, columns] = compute(np.ascontiguousarray(values[:, columns], np.float32))
    return result
