"""Lessons for the general model: a graph, a few of its labels to read, and the rest to answer."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import sparse

from graphbert_cli.context.evidence import views
from graphbert_cli.context.evidence.regressions import Known
from graphbert_cli.context.evidence.views import CONTEXT, Views
from graphbert_cli.context.intimacy import IntimacySearch
from graphbert_cli.data.features.encoders import FeatureEncoders
from graphbert_cli.data.features.structure import statistics
from graphbert_cli.data.generated import generate
from graphbert_cli.data.generated.population import between
from graphbert_cli.settings import Settings

_MOST_READ = 400  # labels in a lesson
_COARSE = 5e-4  # tuning the search for contexts would cost more than the lessons
_FROM_ELSEWHERE = 0.04  # of the graphs


@dataclass(frozen=True)
class Teaching:
    """A graph with all its labels."""

    views: Views
    classes: np.ndarray  # [N], or -1 for a node without a label
    readable: np.ndarray  # the nodes whose labels a lesson may show

    @classmethod
    def generated(cls, rng: Generator) -> Self:
        graph, classes = generate(rng)
        features, is_raw = np.zeros((graph.node_count, 1), np.float32), False
        if graph.columns:
            encoders = FeatureEncoders.fit([graph], None, normalise=True)
            features = views.own_columns(encoders, encoders.transform(graph).matrix)
            is_raw = encoders.is_raw
        reduced, links = views.fit_reduction(features, is_raw).transform(features), graph.adjacency
        rows = dict(views.view_rows(reduced, links, statistics(links)))
        readable = np.arange(graph.node_count)
        if (
            rng.random() < _FROM_ELSEWHERE and graph.node_count > 100
        ):  # the labelled nodes are then as `with_strangers` adds them
            is_here = rng.random(graph.node_count) < 0.7
            kept = sparse.diags_array(is_here.astype(np.float32), format="csr")
            links = (kept @ links @ kept).sorted_indices()
            readable = readable[~is_here]
        search = IntimacySearch(
            links, CONTEXT + 1, Settings.alpha, Settings.normalisation, threshold=_COARSE
        )
        neighbours, intimacy = search.top_k(0, graph.node_count)
        seen = Views(rows=rows, adjacency=links, neighbours=neighbours, intimacy=intimacy)
        return cls(seen, classes, readable)

    def widened(self) -> Self:
        """With float32 rows, which many lessons then need not convert."""
        rows = {name: views.floats(rows) for name, rows in self.views.rows.items()}
        return replace(self, views=replace(self.views, rows=rows))

    def lesson(self, rng: Generator) -> tuple[Known, np.ndarray]:
        """The labels to read, and the nodes to answer."""
        nodes, count = rng.permutation(self.readable), int(self.classes.max()) + 1
        most = max(2, min(_MOST_READ, round(0.7 * len(nodes))))
        each = between(rng, 1, 6) if rng.random() < 0.15 else between(rng, 4, 25)
        if rng.random() < 0.6:  # as many of each class
            order = np.argsort(self.classes[nodes], kind="stable")
            lined = self.classes[nodes[order]]
            ranks = np.arange(len(lined)) - np.searchsorted(lined, lined)
            nodes = nodes[order][ranks < min(round(each), max(1, most // count))]
        else:
            each *= between(rng, 1, 12) if rng.random() < 0.4 else 1
            nodes = nodes[: min(most, max(3, round(each * count)))]
        asked = self.classes >= 0
        asked[nodes] = False
        return Known(nodes, self.classes[nodes], count), np.flatnonzero(asked)
