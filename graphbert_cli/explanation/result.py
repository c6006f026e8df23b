"""What `explain` returns. An effect is the explained value less what it is without the thing."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from graphbert_cli.display import Shown
from graphbert_cli.learners import model_named
from graphbert_cli.tasks import task_named


@dataclass(frozen=True, kw_only=True)
class Influence:
    effect: float  # above 0, the thing raises the explained value
    instead: str | None  # the prediction without it, if that is another class or cluster


@dataclass(frozen=True, kw_only=True)
class NodeInfluence(Influence):
    id: str
    text: str | None
    label: str | None  # only a training label
    intimacy: float | None
    hops: int
    attention: float | None


@dataclass(frozen=True, kw_only=True)
class RowInfluence(Influence):
    table: str
    id: str | None  # None in a table without ids
    row: int  # its place in the user's table, from 1
    time: str | None
    role: str  # how it is tied to the example
    hops: int
    text: str  # its first cells

    @property
    def title(self) -> str:
        name = f"{self.table} {self.id}" if self.id else f"{self.table}, row {self.row}"
        return f"{name}, {self.time[:10]}" if self.time else name


@dataclass(frozen=True, kw_only=True)
class FeatureInfluence(Influence):
    name: str


@dataclass(frozen=True, kw_only=True)
class Suggestion:
    id: str
    text: str | None  # its name, where its table has one
    score: float  # as `predict` writes it
    share: float  # of the softmax over the source's candidates, which the effects are about
    all_links: float  # the effect of the source's whole history
    links: list[RowInfluence]  # the most helpful first. Their `id` and `text` are their targets'

    def strongest(self, most: int) -> list[RowInfluence]:
        return [link for link in self.links[:most] if link.effect > 1e-6]


@dataclass(frozen=True, kw_only=True)
class ExplainResult(Shown):
    run: str
    model: str | None  # None for a clustering of raw features
    task: str
    part: str | None  # of the run's split, if the node is in one
    prediction: str | float | int
    confidence: float | None
    explained: str  # what `value` is, in words
    value: float
    node: NodeInfluence  # its effect is that of all its own features
    context: list[NodeInfluence]  # like `features` and `columns`, the largest effect first
    context_size: int  # more than are listed, where there are too many to measure
    whole_context: Influence | None
    labels_around: Influence | None  # all the training labels that a label shortcut reads
    links: list[tuple[str, str]]  # among the node and its listed context
    features: list[FeatureInfluence]
    feature_count: int  # likewise
    columns: list[FeatureInfluence]  # each column that holds several features, as a whole
    figure: Path | None
    warnings: list[str]
    # Of a database, whose `context` is empty.
    time: str | None = None
    rows: list[RowInfluence] | None = None
    roles: list[FeatureInfluence] = field(default_factory=list)  # all rows of each role at once
    suggestions: list[Suggestion] | None = None  # of a recommender, the best first

    @property
    def is_probability(self) -> bool:
        return task_named(self.task).target_type.has_probabilities

    @property
    def reads(self) -> str:
        """What the model reads around a node: "contexts", "links" or just its "features"."""
        return model_named(self.model).reads if self.model else "features"

    @property
    def headline(self) -> str:
        return self.in_words(self.prediction)

    def in_words(self, prediction: object) -> str:
        return task_named(self.task).in_words(prediction)

    def shown(self, effect: float) -> str:
        """An effect for people. All get the same decimals; a probability's are in points."""
        scale = 100 if self.is_probability else 1
        every = (self.node, *self.context, *self.features, *(self.rows or ()), *self.roles)
        largest = scale * max(abs(one.effect) for one in every)
        decimals = min(max(2 - math.floor(math.log10(largest or 1)), int(self.is_probability)), 12)
        return f"{scale * effect:+,.{decimals}f}"
