"""Clustering: k-means on the encoder's vectors, or on raw features where there is no encoder."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from graphbert_cli import progress
from graphbert_cli.graph import Matrix
from graphbert_cli.models.base import Encoder, GraphData
from graphbert_cli.settings import Settings
from graphbert_cli.tasks.base import Head, Step

MOST_FITTED = 50_000
_MOST_IN_SILHOUETTE = 3_000
_ROWS_AT_ONCE = 16_384


def cluster_points(encoder: Encoder | None, graph: GraphData, settings: Settings) -> Matrix:
    """What k-means sees of each node."""
    if encoder is None:
        return graph.features
    points = np.empty((graph.node_count, encoder.model.width), np.float32)
    for rows, encoding in encoder.stream_all("Encoding nodes"):
        points[rows] = encoding.vectors.cpu().numpy()
    return points


class ClusterHead(Head):
    """The centres, from the largest cluster to the smallest."""

    def __init__(self, centres: Tensor) -> None:
        super().__init__()
        self.centres: Tensor
        self.register_buffer("centres", centres)

    @classmethod
    def fit(cls, points: Matrix, clusters: int, seed: int) -> Self:
        count = points.shape[0]
        if count > MOST_FITTED:
            progress.note(f"k-means is fitted on a sample of {MOST_FITTED:,} of {count:,} nodes.")
        sample = points[Step(0, np.random.default_rng(seed)).sample(count, MOST_FITTED)]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            kmeans = KMeans(clusters, n_init=10, random_state=seed).fit(sample)
        sizes = np.bincount(kmeans.labels_, minlength=clusters)
        if (found := np.count_nonzero(sizes)) < clusters:
            progress.warn(f"Only {found} of the {clusters} clusters could be told apart.")
        centres = kmeans.cluster_centers_[np.argsort(-sizes, kind="stable")]
        return cls(torch.tensor(centres, dtype=torch.float32))

    def distances(self, points: Matrix) -> np.ndarray:
        """Squared distances to the centres, less what is the same for all centres."""
        centres = self.centres.cpu().numpy()
        return np.square(centres).sum(1) - 2 * (points @ centres.T)

    def assign(self, points: Matrix) -> np.ndarray:
        return np.concatenate([self.distances(rows).argmin(1) for rows in _blocks(points)])

    def columns(self, outputs: np.ndarray, probabilities: bool = False) -> dict[str, Any]:
        return {"prediction": pa.array(outputs), "confidence": pa.nulls(len(outputs), pa.float64())}

    def describe(self) -> dict[str, Any]:
        return {"shape": list(self.centres.shape)}

    @classmethod
    def restore(cls, description: dict[str, Any], width: int, settings: Settings) -> Self:
        return cls(torch.empty(description["shape"]))


def _blocks(points: Matrix) -> Iterator[Matrix]:
    return (points[at : at + _ROWS_AT_ONCE] for at in range(0, points.shape[0], _ROWS_AT_ONCE))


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
    points: Matrix, adjacency: sparse.csr_array, clusters: np.ndarray
) -> dict[str, float]:
    rows = Step(0, np.random.default_rng(0)).sample(len(clusters), _MOST_IN_SILHOUETTE)
    silhouette = float("nan")
    if 1 < len(np.unique(clusters[rows])) < len(rows):
        silhouette = float(metrics.silhouette_score(points[rows], clusters[rows]))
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
