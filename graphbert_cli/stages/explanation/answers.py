"""A run's answer for one node, as one number that can rise or fall."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch

from graphbert_cli.models.base import Encoder, GraphData
from graphbert_cli.stages.explanation.result import Influence
from graphbert_cli.stages.trained import Trained
from graphbert_cli.tasks.classify import Classes
from graphbert_cli.tasks.cluster import ClusterHead
from graphbert_cli.tasks.multilabel import LabelSets
from graphbert_cli.tasks.regress import Numbers
from graphbert_cli.tasks.shortcuts.labels import LabelsAround
from graphbert_cli.tasks.supervised import NodeHead


class Answer:
    def __init__(self, trained: Trained, node: int) -> None:
        head, encoder = trained.saved.head, trained.encoder
        assert isinstance(head, NodeHead | ClusterHead)
        self.model, self.head = trained.saved.model, head
        self.target = head.target if isinstance(head, NodeHead) else None
        self.shortcuts, graph = trained.shortcuts, trained.artifacts
        self.labels_around: LabelsAround | None = None
        if labels := self.shortcuts.labels:
            ids = trained.dataset.graph.ids
            self.labels_around = LabelsAround(labels, graph.transition, ids, node)
        # In the very batch that wrote predictions.csv, so that even the last digit agrees.
        size = encoder.batcher.inference_size if encoder else 1
        start = node - node % size
        batch = np.arange(start, min(start + size, graph.node_count))
        scores = self._scores(encoder, graph, batch)[[node - start]]
        self.scores = self._with_shortcuts(scores, graph, node)
        self.prediction, self.confidence = self._cells(self.scores)

    def scores_on(
        self, graph: GraphData, node: int, unlabelled: Collection[int] = ()
    ) -> np.ndarray:
        """[1, outputs]. `node` is a place in `graph`, and `unlabelled` are in the whole graph."""
        scores = self._scores(self.model and Encoder(self.model, graph), graph, np.array([node]))
        return self._with_shortcuts(scores, graph, node, unlabelled)

    def influence(self, before: np.ndarray, after: np.ndarray) -> Influence:
        prediction = self._cells(after)[0]
        differs = prediction != self.prediction and not isinstance(self.target, Numbers)
        effect = self.value(before) - self.value(after)
        return Influence(effect=effect, instead=str(prediction) if differs else None)

    def value(self, scores: np.ndarray) -> float:
        """What `explained` names. The classes or the cluster stay those of the real answer."""
        scores, best, target = scores.astype(np.float64), self.scores[0].argmax(), self.target
        if isinstance(target, Classes):
            return float(target.probabilities(scores)[0, best])
        if isinstance(target, Numbers):
            return float(target.numbers(scores)[0])
        if isinstance(target, LabelSets):
            shares, given = target.probabilities(scores), target.chosen(self.scores)
            return float(shares[given].mean() if given.any() else 1 - shares.max())
        others = np.delete(scores[0], best)
        return float(scores[0, best] - (others.max() if len(others) else 0))

    @property
    def explained(self) -> str:
        if isinstance(self.target, Numbers):
            return "the predicted number"
        if self.target is None:
            return f"the lead of cluster {self.prediction} over the next best"
        if isinstance(self.target, LabelSets) and self.target.chosen(self.scores).sum() != 1:
            several = "the mean probability of the predicted labels"
            return several if self.prediction else "the probability of no label"
        return f"the probability of {self.prediction}"

    @torch.no_grad()
    def _scores(self, encoder: Encoder | None, graph: GraphData, nodes: np.ndarray) -> np.ndarray:
        if isinstance(self.head, ClusterHead):
            return self.head.scores(self.head.points(encoder, graph, nodes))
        assert encoder
        return self.head.scores(encoder, nodes).cpu().numpy()

    def _with_shortcuts(
        self, scores: np.ndarray, graph: GraphData, node: int, unlabelled: Collection[int] = ()
    ) -> np.ndarray:
        if self.shortcuts.words:
            scores = self.shortcuts.words(scores, graph.features[[node]])
        if self.shortcuts.labels and self.labels_around:
            scores = self.shortcuts.labels(scores, self.labels_around.sums(without=unlabelled))
        return scores

    def _cells(self, scores: np.ndarray) -> tuple[Any, float | None]:
        columns = self.head.columns(scores if self.target else scores.argmax(1))
        return columns["prediction"][0].as_py(), columns["confidence"][0].as_py()
