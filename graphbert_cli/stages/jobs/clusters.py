"""Clustering. Labels, where there are any, only score the result."""

from pathlib import Path
from typing import Any

import numpy as np

from graphbert_cli.errors import InputError
from graphbert_cli.graph import Graph
from graphbert_cli.models.base import Encoder
from graphbert_cli.settings import Settings
from graphbert_cli.stages.datasets import Dataset
from graphbert_cli.stages.jobs.finetuning import FinetuningJob
from graphbert_cli.stages.outcomes import Outcome
from graphbert_cli.stages.saved_models import SavedModel, load_start
from graphbert_cli.tasks import cluster
from graphbert_cli.tasks.cluster import ClusterHead

_MOST_CLASSES_AS_CLUSTERS = 200


class ClusterJob(FinetuningJob):
    @classmethod
    def check(cls, dataset: Dataset, settings: Settings) -> None:
        _cluster_count(dataset.graph, settings)

    def fit(self, seed: int, folder: Path) -> None:
        self.ranks.from_leader(lambda: self._fit(seed, folder))

    def _fit(self, seed: int, folder: Path) -> None:
        bench, graph = self.bench, self.dataset.graph
        start = bench.start(self.dataset, seed)
        artifacts = bench.artifacts(self.dataset, bench.fitted([self.dataset], start))
        earlier = load_start(start)
        model = earlier.model.to(bench.workspace.device) if earlier and earlier.model else None
        points = cluster.cluster_points(
            model and Encoder(model, artifacts), artifacts, self.settings
        )
        head = ClusterHead.fit(points, _cluster_count(graph, self.settings), seed)
        clusters = head.assign(points)
        SavedModel(model, head, artifacts.fitted).save(folder / "model", [self.dataset], start)
        np.save(folder / "outputs.npy", clusters)
        scores = {"val": cluster.scores_without_labels(points, graph.adjacency, clusters)}
        details: dict[str, Any] = {"cluster_sizes": np.bincount(clusters).tolist()}
        codes = graph.label_codes()
        labelled = codes >= 0
        if labelled.any():
            scores["all"] = cluster.scores_against_labels(codes[labelled], clusters[labelled])
            details |= _confusion(graph, codes[labelled], clusters[labelled], len(head.centres))
        counts = {"all": int(labelled.sum())}
        Outcome(seed=seed, scores=scores, counts=counts, details=details).write(folder)


def _cluster_count(graph: Graph, settings: Settings) -> int:
    classes = int(graph.label_codes().max()) + 1
    count = settings.clusters or (classes if classes <= _MOST_CLASSES_AS_CLUSTERS else 0)
    if count < 2:
        raise InputError("Say how many clusters to find, 2 or more, with --clusters N.")
    if count > graph.node_count:
        raise InputError(f"--clusters {count} is more than the graph's {graph.node_count} nodes.")
    return count


def _confusion(graph: Graph, codes: np.ndarray, clusters: np.ndarray, count: int) -> dict[str, Any]:
    assert graph.labels is not None
    names = graph.labels.drop_null().unique().sort().to_pylist()
    if max(len(names), count) > _MOST_CLASSES_AS_CLUSTERS:
        return {}
    cells = np.bincount(codes * count + clusters, minlength=len(names) * count).reshape(-1, count)
    predictions = [str(number) for number in range(count)]
    return {"confusion": {"labels": names, "predictions": predictions, "counts": cells.tolist()}}
