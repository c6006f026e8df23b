"""Scoring a node task: the only place where a test label meets a prediction."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from graphbert_cli import progress
from graphbert_cli.graph import PART_NAMES, TEST, TRAIN, VAL, Graph
from graphbert_cli.stages import outcomes
from graphbert_cli.stages.artifacts import Artifacts
from graphbert_cli.stages.outcomes import NETWORK_ALONE, Outcome, Scores
from graphbert_cli.stages.splitting import headline_metric
from graphbert_cli.store.files import code_key, key_of, read_json, release, write_json
from graphbert_cli.tasks import metrics
from graphbert_cli.tasks.supervised import NodeHead
from graphbert_cli.tasks.targets import Examples, Target
from graphbert_cli.tasks.yardsticks import Yardsticks

_MOST_MISTAKES = 50


class NodeScoring:
    def __init__(self, artifacts: Artifacts, head: NodeHead, split: np.ndarray) -> None:
        self.artifacts, self.head, self.split = artifacts, head, split
        self.graph, self.settings = artifacts.dataset.graph, artifacts.settings
        self.parts = {
            PART_NAMES[part]: examples(head.target, self.graph, split, part)
            for part in (VAL, TEST)
            if (split == part).any()
        }

    def calibrated_scores(self, outputs: np.ndarray) -> Scores:
        """The scores of other outputs than the model's, with a calibration of their own."""
        val = self.parts["val"]
        return self._scores(self.head.target.calibrated(outputs[val.nodes], val.values), outputs)

    def outcome(
        self, seed: int, outputs: np.ndarray, shortcuts: list[str], network_alone: Scores | None
    ) -> Outcome:
        graph, target, split = self.graph, self.head.target, self.split
        last = self.parts.get("test", self.parts["val"])
        scores = outputs[last.nodes]
        badness = target.mistakes(scores, last.values)
        worst = last.nodes[
            np.argsort(-badness, kind="stable")[: min(_MOST_MISTAKES, (badness > 0).sum())]
        ]
        mistakes = outcomes.node_table(graph, worst, self.head, outputs, split)
        details = target.details(scores, last.values) | {"shortcuts": shortcuts}
        details["mistakes"] = mistakes.append_column("text", graph.texts(worst)).to_pylist()
        return Outcome(
            seed=seed,
            scores=self._scores(target, outputs),
            counts={name: int((split == part).sum()) for part, name in PART_NAMES.items()},
            interval=score_interval(
                target, scores, last.values, headline_metric(graph, self.settings)
            ),
            yardsticks=({NETWORK_ALONE: network_alone} if network_alone else {})
            | self._yardsticks(),
            details=details,
        )

    def _scores(self, target: Target, outputs: np.ndarray) -> Scores:
        return {name: target.measure(outputs[p.nodes], p.values) for name, p in self.parts.items()}

    def _yardsticks(self) -> dict[str, Any]:
        artifacts, target, settings = self.artifacts, self.head.target, self.settings
        dataset, metric = artifacts.dataset, settings.selected_by

        def build(folder: Path) -> None:
            train = examples(target, self.graph, self.split, TRAIN)
            features, transition = artifacts.encoded_features, artifacts.transition
            with progress.track("Scoring the yardsticks"):
                scores = Yardsticks(target, features, transition, train).scores(self.parts, metric)
            release(features)
            write_json(folder / "scores.json", scores)

        data = (dataset.unlabelled_key, dataset.keys.labels, artifacts.fitted.encoders_key)
        task = (settings.task, settings.label_separator, metric, target.size)
        key = key_of(code_key("tasks/*.py"), data, task, self.split)
        folder = artifacts.workspace.cache.artifact("yardsticks", key, build)
        return read_json(folder / "scores.json")


def examples(target: Target, graph: Graph, split: np.ndarray, part: int) -> Examples:
    nodes = np.flatnonzero(split == part)
    return Examples(nodes, target.values(graph, nodes))


def score_interval(
    target: Target, scores: np.ndarray, values: np.ndarray, metric: str
) -> tuple[float, float] | None:
    """The 95% interval that the number of scored nodes allows."""
    measured = target.measure(scores, values).get(metric, math.nan)
    if metric == "accuracy":
        return metrics.wilson_interval(measured, len(values))
    return metrics.bootstrap_interval(
        lambda rows: target.measure(scores[rows], values[rows]).get(metric, math.nan),
        measured,
        len(values),
    )
