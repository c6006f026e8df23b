"""How good a clustering is, with labels and without."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

from graphbert_cli import progress
from graphbert_cli.graph import Matrix
from graphbert_cli.tasks.base import Step

_MOST_IN_SILHOUETTE = 2_000


def modularity(adjacency: sparse.csr_array, clusters: np.ndarray) -> float:
    """The share of link weight inside clusters, less what chance would put there."""
    if not adjacency.nnz:
        return float("nan")
    total = adjacency.data.sum(dtype=np.float64)
    inside = np.repeat(clusters, np.diff(adjacency.indptr)) == clusters[adjacency.indices]
    volumes = np.bincount(clusters, weights=adjacency.sum(axis=1))
    expected = np.square(volumes / total).sum()
    return float(adjacency.data[inside].sum(dtype=np.float64) / total - expected)


def scores_without_labels(
    points_of: Callable[[np.ndarray], Matrix], adjacency: sparse.csr_array, clusters: np.ndarray
) -> dict[str, float]:
    nodes = Step(0, np.random.default_rng(0)).sample(len(clusters), _MOST_IN_SILHOUETTE)
    if len(nodes) < len(clusters):
        progress.note(f"The silhouette is that of a sample of {len(nodes):,} nodes.")
    silhouette = float("nan")
    if 1 < len(np.unique(clusters[nodes])) < len(nodes):
        silhouette = float(metrics.silhouette_score(points_of(nodes), clusters[nodes]))
    return {
        "modularity": modularity(adjacency, clusters.astype(np.int32)),
        "silhouette": silhouette,
    }


def scores_against_labels(labels: np.ndarray, clusters: np.ndarray) -> dict[str, float]:
    """`accuracy` is that of the best one-to-one match of clusters to classes."""
    table = metrics.cluster.contingency_matrix(labels, clusters)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        homogeneity, completeness, v = metrics.homogeneity_completeness_v_measure(labels, clusters)
        scores = {
            "nmi": metrics.normalized_mutual_info_score(labels, clusters),
            "ami": metrics.adjusted_mutual_info_score(labels, clusters),
            "ari": metrics.adjusted_rand_score(labels, clusters),
            "homogeneity": homogeneity,
            "completeness": completeness,
            "v_measure": v,
            "fowlkes_mallows": metrics.fowlkes_mallows_score(labels, clusters),
            "accuracy": table[linear_sum_assignment(table, maximize=True)].sum() / len(labels),
        }
    return {name: float(score) for name, score in scores.items()}
