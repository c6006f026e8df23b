"""Pairs scored by the neighbours that they share. There is nothing to fit."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphbert_cli.context.graph_data import GraphData
from graphbert_cli.context.kernels import Links
from graphbert_cli.context.shared import shared_neighbours
from graphbert_cli.data.examples import Examples
from graphbert_cli.learners.base import Learner, Predictor, Setup


@dataclass(kw_only=True)
class Overlap(Predictor):
    measure: str

    def predict(self, data: GraphData, subjects: np.ndarray) -> np.ndarray:
        return shared_neighbours(Links.of(data.adjacency), subjects)[self.measure]


@dataclass(frozen=True, kw_only=True)
class CommonNeighbours(Learner):
    form = "pairs"
    measure: ClassVar = "common neighbours"

    def fit(self, data: GraphData, train: Examples, val: Examples, setup: Setup) -> Overlap:
        return Overlap(target=setup.target, measure=self.measure)


class AdamicAdar(CommonNeighbours):
    measure = "Adamic-Adar"
