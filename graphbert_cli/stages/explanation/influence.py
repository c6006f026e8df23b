"""Measuring influence: take something away, and ask the model again."""

from collections.abc import Collection, Iterable

from graphbert_cli.models.base import GraphData
from graphbert_cli.stages.explanation.answers import Answer
from graphbert_cli.stages.explanation.features import OwnFeatures, Removal
from graphbert_cli.stages.explanation.result import Influence
from graphbert_cli.stages.explanation.surroundings import surroundings_of
from graphbert_cli.stages.trained import Trained

# Trials are limited by their work and not by the clock, so that every run measures the same ones.
_WORK = 2**29
_FEWEST_TRIALS, _MOST_TRIALS = 20, 1000


class Trials:
    def __init__(self, trained: Trained, node: int) -> None:
        self.node = node
        self.answer = Answer(trained, node)
        self.own = OwnFeatures(trained.artifacts, node)
        self.around = surroundings_of(trained, node)
        # How many context nodes, and how many features, there is time to take away.
        self.most = min(max(_WORK // self.around.cost, _FEWEST_TRIALS), _MOST_TRIALS)
        # By the same route as the trials, so that rounding is not taken for an effect.
        self._before = self.answer.scores_on(self.around.changed({}), self.around.place)

    def without_nodes(self, nodes: Iterable[int]) -> Influence:
        """They get neutral features and, but for the node itself, lose their tokens and labels."""
        rows = dict.fromkeys(map(int, nodes), self.own.neutral_node)
        absent = rows.keys() - {self.node}
        return self._influence(self.around.changed(rows, absent), unlabelled=absent)

    def without_labels(self) -> Influence | None:
        labels = self.answer.labels_around
        return self._influence(self.around.changed({}), unlabelled=labels.nodes) if labels else None

    def without_feature(self, removal: Removal) -> Influence:
        return self._influence(self.around.changed({self.node: self.own.without(removal)}))

    def _influence(self, graph: GraphData, unlabelled: Collection[int] = ()) -> Influence:
        after = self.answer.scores_on(graph, self.around.place, unlabelled)
        return self.answer.influence(self._before, after)
