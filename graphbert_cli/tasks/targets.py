"""What the supervised node tasks have in common: a way between labels and scores."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from torch import Tensor

from graphbert_cli.graph import Graph
from graphbert_cli.settings import Settings
from graphbert_cli.tasks.base import Step

MOST_CLASSES = 10_000
DOUBT = 0.01  # added to a share of labels, which never proves a class impossible

Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Examples:
    nodes: np.ndarray
    values: np.ndarray

    def sample(self, most: int, seed: int) -> "Examples":
        rows = Step(0, np.random.default_rng(seed)).sample(len(self.nodes), most)
        return Examples(self.nodes[rows], self.values[rows])


class Target(ABC):
    """A dataclass of JSON values, fitted on training and validation labels and kept in the run.

    `scores` are a model's raw outputs, [n, size]. `values` are the labels of the same nodes.
    """

    @classmethod
    @abstractmethod
    def fit(cls, graph: Graph, known: np.ndarray, settings: Settings, earlier: Self | None) -> Self:
        """Fit on the labels of the nodes `known`. The outputs of `earlier` keep their places."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of scores for a node."""

    @abstractmethod
    def values(self, graph: Graph, nodes: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def loss(self, values: np.ndarray, settings: Settings, fewest: int = 1) -> Loss:
        """The loss between a batch's scores and its rows of `goals`.

        Class weights come from `values`, in which a class counts as having at least `fewest` cases.
        """

    def goals(self, values: np.ndarray) -> np.ndarray:
        return values

    def signal(self, values: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        """The labels as numbers that can be averaged, float32 [n, size]."""
        return self.goals(values)[:, columns]

    def mean_signal(self, values: np.ndarray) -> np.ndarray:
        return self.signal(values).mean(0, dtype=np.float64).astype(np.float32)

    def scores_of_means(self, means: np.ndarray) -> np.ndarray:
        """Means of a few labels' `signal`, on the scale of scores."""
        return means

    @abstractmethod
    def calibrate(self, scores: np.ndarray, values: np.ndarray) -> None:
        """Fit on validation whatever turns scores into answers."""

    def calibrated(self, scores: np.ndarray, values: np.ndarray) -> Self:
        """A copy with a calibration of its own."""
        other = copy.copy(self)
        other.calibrate(scores, values)
        return other

    def converted(self, scores: np.ndarray, other: Self, columns: slice) -> np.ndarray:
        """Scores that give the answers, under this calibration, of `scores` under `other`."""
        return scores

    @abstractmethod
    def adopt_calibration(self, validated: Self) -> None:
        """Take over the calibration of a target that was fitted on fewer labels."""

    @abstractmethod
    def measure(self, scores: np.ndarray, values: np.ndarray) -> dict[str, float]:
        """The task's metrics, and "loss"."""

    def measure_uncalibrated(self, scores: np.ndarray, values: np.ndarray) -> dict[str, float]:
        """As `measure`, during training."""
        return self.measure(scores, values)

    @abstractmethod
    def columns(self, scores: np.ndarray, probabilities: bool) -> dict[str, pa.Array]:
        """`prediction` and `confidence`, and on request a column for each class."""

    def details(self, scores: np.ndarray, values: np.ndarray) -> dict[str, Any]:
        """Results for each class, for figures and the report."""
        return {}

    @abstractmethod
    def mistakes(self, scores: np.ndarray, values: np.ndarray) -> np.ndarray:
        """How bad each prediction is: 0 where it is right, most where it is confidently wrong."""

    @abstractmethod
    def continues(self, earlier: Self) -> bool:
        """Whether the head that was trained for `earlier` is a start for this one."""


def class_order(names: Iterable[str], earlier: list[str]) -> list[str]:
    """Sorted, with numbers in numeric order, after the earlier classes if any of them recurs."""
    new = set(names)
    kept = earlier if new.intersection(earlier) else []
    return kept + sorted(new.difference(kept), key=lambda n: (len(n) if n.isdigit() else 1e9, n))


def class_results(
    names: list[str], hits: np.ndarray, claimed: np.ndarray, actual: np.ndarray
) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "precision": float(hit / max(claims, 1)),
            "recall": float(hit / max(cases, 1)),
            "f1": float(2 * hit / max(claims + cases, 1)),
            "nodes": int(cases),
        }
        for name, hit, claims, cases in zip(names, hits, claimed, actual, strict=True)
    ]


def rounded(values: np.ndarray) -> pa.Array:
    """Shares, without the last digits, which differ between machines."""
    return pa.array(values.astype(np.float64).round(4))
