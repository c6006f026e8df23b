"""Hop features: a node's reduced features, and averages of them over ever wider surroundings.

They are computed once for a graph, so a training step reads rows and never follows a link.
Settings and stored models call them views.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from graphbert_cli.context.propagation import Operator
from graphbert_cli.data.graph import Matrix

if TYPE_CHECKING:
    from graphbert_cli.context.spreader import Spreader

DEEP_STEPS, DEEP_RESTART = 10, 0.05
_VALUES_AT_ONCE = 2**26


def columns_at_once(node_count: int) -> int:
    return max(16, _VALUES_AT_ONCE // node_count // 16 * 16)  # whole cache lines


def neighbour_mean(links: Operator, strengths: np.ndarray, values: np.ndarray) -> np.ndarray:
    """D⁻¹·A·values. The node itself is left out, so that a model can tell the two apart.

    `strengths` [N, 1] is the diagonal of D.
    """
    means = links @ values
    means *= 1 / np.where(strengths > 0, strengths, np.float32(1))
    return means.astype(np.float16)


def deep_average(transition: "Spreader", values: np.ndarray) -> np.ndarray:
    """Ten steps of Z ← 0.95·Â·Z + 0.05·values. The view is this with rows of length 1."""
    return transition.diffuse(values, 1 - DEEP_RESTART, DEEP_STEPS).astype(np.float16)


def side_by_side(blocks: Iterable[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """A view from its blocks of columns."""
    view, done = np.empty(shape, np.float16), 0
    for block in blocks:
        view[:, done : done + block.shape[1]] = block
        done += block.shape[1]
    return view


def to_unit_rows(view: np.ndarray) -> np.ndarray:
    """In place. Returns the lengths that the rows had, [N, 1]."""
    lengths = []
    for rows in np.array_split(view, 1 + view.size // 2**22):
        lengths.append(np.linalg.norm(rows.astype(np.float32), axis=1, keepdims=True))
        rows /= np.maximum(lengths[-1], 1e-4)
    return np.concatenate(lengths)


def sizes(adjacency: sparse.csr_array, features: Matrix) -> np.ndarray:
    """What averaging and unit rows hide: a node's degree and its number of words, as logarithms."""
    lengths = (
        np.zeros(len(features)) if isinstance(features, np.ndarray) else np.diff(features.indptr)
    )
    return np.log1p(np.column_stack([np.diff(adjacency.indptr), lengths])).astype(np.float16)
