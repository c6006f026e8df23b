"""Label propagation: the training labels' mean, weighted by how much of each reaches a node."""

from dataclasses import dataclass

import numpy as np

from graphbert_cli.context.graph_data import GraphData
from graphbert_cli.context.propagation import column_blocks, diffuse, label_seeds
from graphbert_cli.data.examples import Examples
from graphbert_cli.learners.base import Learner, Predictor, Setup
from graphbert_cli.learners.constant import as_scores

_STRENGTH = 0.9


@dataclass(kw_only=True)
class Spread(Predictor):
    nodes: np.ndarray
    values: np.ndarray

    def predict(self, data: GraphData, subjects: np.ndarray) -> np.ndarray:
        target, means = self.target, []
        for block in column_blocks(data.node_count, target.size):
            seeds = label_seeds(data.node_count, self.nodes, target.as_numbers(self.values, block))
            sums = diffuse(data.transition, seeds, _STRENGTH)[subjects]
            prior, mass = target.mean_numbers(self.values)[block], sums[:, -1:]
            means.append(np.where(mass > 0, sums[:, :-1] / np.maximum(mass, 1e-30), prior))
        return as_scores(target, np.hstack(means))


@dataclass(frozen=True, kw_only=True)
class Propagation(Learner):
    predictor_type = Spread

    def fit(self, data: GraphData, train: Examples, val: Examples, setup: Setup) -> Spread:
        return Spread(target=setup.target, nodes=train.subjects, values=train.targets)
