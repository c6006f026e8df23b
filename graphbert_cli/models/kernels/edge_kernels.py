"""The compiled loops behind `edges.py`. Each writes into its last arrays.

`starts` and `ends` are a CSR layout: node i's edges e run from starts[i], and lead to ends[e].
"""

import numpy as np
from numba import njit
from scipy import sparse

# Sums may be reordered, which lets them vectorise. NaN still spreads, so the loop can report it.
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


def csr_layout(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Unsigned, which spares every look-up the check for a negative index."""
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32)


@kernel
def shifted_scores(
    starts: np.ndarray,
    ends: np.ndarray,
    own: np.ndarray,
    neighbour: np.ndarray,
    scores: np.ndarray,
    slope: float,
) -> None:
    """LeakyReLU(own(i) + neighbour(j)), less its greatest value over j."""
    leak = np.float32(slope)
    for i in range(len(own)):
        for k in range(own.shape[1]):
            peak = np.float32(-np.inf)
            for e in range(starts[i], starts[i + 1]):
                score = own[i, k] + neighbour[ends[e], k]
                scores[e, k] = score = max(score, leak * score)
                peak = max(peak, score)
            for e in range(starts[i], starts[i + 1]):
                scores[e, k] -= peak


@kernel
def normalise(starts: np.ndarray, weights: np.ndarray) -> None:
    for i in range(len(starts) - 1):
        for k in range(weights.shape[1]):
            total = np.float32(0)
            for e in range(starts[i], starts[i + 1]):
                total += weights[e, k]
            share = np.float32(1) / total
            for e in range(starts[i], starts[i + 1]):
                weights[e, k] *= share


@kernel
def score_gradients(
    starts: np.ndarray,
    ends: np.ndarray,
    own: np.ndarray,
    neighbour: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    by_own: np.ndarray,
    by_neighbour: np.ndarray,
    slope: float,
) -> None:
    """Back through the softmax, α(i,j)·(g(i,j) − Σₗ α(i,l)·g(i,l)), and then the LeakyReLU."""
    one, leak = np.float32(1), np.float32(slope)
    for i in range(len(own)):
        for k in range(own.shape[1]):
            mean = total = np.float32(0)
            for e in range(starts[i], starts[i + 1]):
                mean += weights[e, k] * gradient[e, k]
            for e in range(starts[i], starts[i + 1]):
                rise = one if own[i, k] + neighbour[ends[e], k] > 0 else leak
                change = rise * weights[e, k] * (gradient[e, k] - mean)
                total += change
                by_neighbour[ends[e], k] += change
            by_own[i, k] = total


@kernel
def gather(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, values: np.ndarray, sums: np.ndarray
) -> None:
    """sums(i) += weights(i, j)·values(j)."""
    nodes, heads, units = values.shape
    for i in range(nodes):
        for e in range(starts[i], starts[i + 1]):
            j = ends[e]
            for k in range(heads):
                weight = weights[e, k]
                for c in range(units):
                    sums[i, k, c] += weight * values[j, k, c]


@kernel
def scatter(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, values: np.ndarray, sums: np.ndarray
) -> None:
    """sums(j) += weights(i, j)·values(i)."""
    nodes, heads, units = values.shape
    for i in range(nodes):
        for e in range(starts[i], starts[i + 1]):
            j = ends[e]
            for k in range(heads):
                weight = weights[e, k]
                for c in range(units):
                    sums[j, k, c] += weight * values[i, k, c]


@kernel
def edge_products(
    starts: np.ndarray, ends: np.ndarray, left: np.ndarray, right: np.ndarray, products: np.ndarray
) -> None:
    """products(i, j) = left(i)·right(j)."""
    nodes, heads, units = left.shape
    for i in range(nodes):
        for e in range(starts[i], starts[i + 1]):
            j = ends[e]
            for k in range(heads):
                total = np.float32(0)
                for c in range(units):
                    total += left[i, k, c] * right[j, k, c]
                products[e, k] = total
