"""Clustering. Labels, where there are any, only score the result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphbert_cli import progress
from graphbert_cli.errors import InputError
from graphbert_cli.graph import UNUSED, Graph, Matrix
from graphbert_cli.models.base import Encoder
from graphbert_cli.settings import Settings
from graphbert_cli.stages.datasets import Dataset
from graphbert_cli.stages.jobs.finetuning import FinetuningJob
from graphbert_cli.stages.known_labels import KnownLabels
from graphbert_cli.stages.outcomes import Outcome
from graphbert_cli.stages.saved_models import SavedModel, load_start
from graphbert_cli.store.files import check_arrays
from graphbert_cli.tasks.cluster import ClusterHead
from graphbert_cli.tasks.cluster_scores import scores_against_labels, scores_without_labels

_MOST_CLASSES_AS_CLUSTERS = 200


class ClusterJob(FinetuningJob):
    @classmethod
    def check(cls, dataset: Dataset, settings: Settings) -> None:
        _cluster_count(dataset.graph, settings)

    def fit(self, seed: int, folder: Path) -> None:
        bench, settings, device = self.bench, self.settings, self.bench.workspace.device
        start = bench.start(self.dataset, seed)
        artifacts = bench.artifacts(self.dataset, bench.fitted([self.dataset], start))
        earlier = load_start(start)
        model = earlier.model.to(device) if earlier and earlier.model else None
        encoder = model and Encoder(model, artifacts)
        head = ClusterHead.new(model, artifacts, _cluster_count(self.dataset.graph, settings))
        with progress.track("Running k-means"):
            head.to(device).start(encoder, artifacts, settings, seed)
        phases = head.phases(encoder, settings, seed)
        history = bench.train("Refining", seed, folder, phases, head).history if phases else []

        def evaluate() -> None:
            head.undo_if_dissolved()
            clusters = head.outputs(encoder, artifacts)
            SavedModel(model, head, artifacts.fitted).save(folder / "model", [self.dataset], start)
            np.save(folder / "outputs.npy", clusters)
            check_arrays(folder)
            outcome = self._score(seed, clusters, partial(head.points, encoder, artifacts))
            replace(outcome, history=history).write(folder)

        self.ranks.from_leader(evaluate)

    def _score(
        self, seed: int, clusters: np.ndarray, points_of: Callable[[np.ndarray], Matrix]
    ) -> Outcome:
        graph = self.dataset.graph
        sizes = np.bincount(clusters, minlength=_cluster_count(graph, self.settings))
        if not sizes.all():
            progress.warn(f"Only {(sizes > 0).sum()} of the {len(sizes)} clusters have any node.")
        scores = {"val": scores_without_labels(points_of, graph.adjacency, clusters)}
        details: dict[str, Any] = {"cluster_sizes": sizes.tolist()}
        codes = graph.label_codes()
        labelled, start = codes >= 0, self.bench.start(self.dataset, seed)
        if known := KnownLabels.read(start.folder, self.dataset) if start else None:
            labelled &= known.use(graph) == UNUSED  # the encoder has learned the others' labels
        if labelled.any():
            scores["all"] = scores_against_labels(codes[labelled], clusters[labelled])
            details |= _confusion(graph, codes[labelled], clusters[labelled], len(sizes))
        return Outcome(
            seed=seed, scores=scores, counts={"all": int(labelled.sum())}, details=details
        )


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
