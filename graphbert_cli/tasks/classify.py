"""Classification: one class a node."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from torch import Tensor
from torch.nn import functional

from graphbert_cli import progress
from graphbert_cli.errors import InputError
from graphbert_cli.graph import Graph
from graphbert_cli.settings import Settings
from graphbert_cli.tasks import metrics
from graphbert_cli.tasks.targets import (
    DOUBT,
    MOST_CLASSES,
    Loss,
    Target,
    class_order,
    class_results,
    rounded,
)

_YES = {"1", "1.0", "true", "t", "yes", "y"}
_MOST_IN_CONFUSION = 200


@dataclass
class Classes(Target):
    names: list[str]
    positive: int | None = None  # of two classes, the one that average precision is about
    temperature: float = 1.0

    @classmethod
    def fit(cls, graph: Graph, known: np.ndarray, settings: Settings, earlier: Self | None) -> Self:
        assert graph.labels is not None
        counts = dict(
            zip(*(a.to_pylist() for a in graph.labels.take(known).value_counts().flatten()),
                strict=True)
        )  # fmt: skip
        are_measurements = graph.label_numbers is not None and len(counts) > max(50, len(known) / 2)
        if len(counts) > MOST_CLASSES or are_measurements:
            limit = "" if are_measurements else f" (the limit is {MOST_CLASSES:,})"
            raise InputError(
                f"The label {graph.label_name!r} has {len(counts):,} distinct values among "
                f"{len(known):,} nodes, which are too many to be classes{limit}. To predict a "
                "number use --task regress; for several labels in a cell, --task multilabel."
            )
        if joined := [name for name in counts if ";" in name or "|" in name]:
            progress.warn(
                f"Labels such as {joined[0]!r} each count as one class. If they join several "
                "labels, use --task multilabel."
            )
        names = class_order(counts, earlier.names if earlier else [])
        if len(names) < 2:
            raise InputError(
                f"Every training and validation node has the label {names[0]!r}. Classification "
                "needs two classes or more: label some nodes of another class."
            )
        if len(names) > 2:
            return cls(names)
        return cls(names, min((1, 0), key=lambda i: (names[i].lower() not in _YES,
                                                     counts.get(names[i], 0))))  # fmt: skip

    @property
    def size(self) -> int:
        return len(self.names)

    def values(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """Class numbers. Labels that the model never met get numbers past its own."""
        assert graph.labels is not None
        labels = graph.labels.take(nodes)
        every = pc.unique(pa.concat_arrays([pa.array(self.names, labels.type), labels]))
        return pc.index_in(labels, every).to_numpy().astype(np.int64)

    def loss(self, values: np.ndarray, settings: Settings, fewest: int = 1) -> Loss:
        if settings.class_weight == "none":
            return functional.cross_entropy
        rarity = 1 / np.maximum(np.bincount(values, minlength=self.size), fewest)

        @cache
        def weights(device: torch.device) -> Tensor:
            return torch.tensor(rarity, dtype=torch.float32, device=device)

        return lambda scores, goals: functional.cross_entropy(scores, goals, weights(scores.device))

    def signal(self, values: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        return (values[:, None] == np.arange(self.size)[columns]).astype(np.float32)

    def mean_signal(self, values: np.ndarray) -> np.ndarray:
        return (np.bincount(values, minlength=self.size) / len(values)).astype(np.float32)

    def scores_of_means(self, means: np.ndarray) -> np.ndarray:
        return np.log(means + DOUBT)

    def calibrate(self, scores: np.ndarray, values: np.ndarray) -> None:
        """Temperature scaling, toward labels softened by one pseudo-mistake in n + 2.

        Without that, a few validation nodes that are all right would mean certainty.
        """
        doubt, rows = 1 / (len(values) + 2), np.arange(len(values))

        def cost(log_temperature: float) -> float:
            logs = log_softmax(scores.astype(np.float64) / np.exp(log_temperature), axis=1)
            return float(-(1 - doubt) * logs[rows, values].mean() - doubt * logs.mean())

        self.temperature = float(np.exp(minimize_scalar(cost, bounds=(-5, 5)).x))

    def converted(self, scores: np.ndarray, other: Self, columns: slice) -> np.ndarray:
        return scores * (self.temperature / other.temperature)

    def adopt_calibration(self, validated: Self) -> None:
        self.temperature = validated.temperature

    def measure(self, scores: np.ndarray, values: np.ndarray) -> dict[str, float]:
        predicted, known = scores.argmax(1), np.flatnonzero(values < self.size)
        logs = log_softmax(scores[known], axis=1)[np.arange(len(known)), values[known]]
        measured = {
            "accuracy": float((predicted == values).mean()),
            "macro_f1": metrics.macro_f1(values, predicted),
            "loss": float(-logs.sum() / max(len(known), 1)),
        }
        if self.positive is not None:
            margin = scores[:, self.positive] - scores[:, 1 - self.positive]
            measured |= metrics.ranking_scores(values == self.positive, margin)
        return measured

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores / self.temperature, axis=1)

    def columns(self, scores: np.ndarray, probabilities: bool) -> dict[str, pa.Array]:
        shares = self.probabilities(scores)
        columns = {
            "prediction": pa.array(self.names, pa.large_string()).take(scores.argmax(1)),
            "confidence": rounded(shares.max(1)),
        }
        if probabilities:
            columns |= {f"p_{name}": rounded(shares[:, i]) for i, name in enumerate(self.names)}
        return columns

    def details(self, scores: np.ndarray, values: np.ndarray) -> dict[str, Any]:
        truth, predicted = np.minimum(values, self.size), scores.argmax(1)
        names = self.names + ["(never seen in training)"] * int(truth.max() == self.size)
        size = len(names)
        counts = (truth[truth == predicted], predicted, truth)
        details: dict[str, Any] = {
            "classes": class_results(names, *(np.bincount(c, minlength=size) for c in counts))
        }
        if size <= _MOST_IN_CONFUSION:
            cells = np.bincount(truth * size + predicted, minlength=size**2).reshape(size, size)
            details["confusion"] = {"labels": names, "predictions": names, "counts": cells.tolist()}
        if self.positive is not None:
            details["positive"] = self.names[self.positive]
        return details

    def mistakes(self, scores: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self.probabilities(scores).max(1) * (scores.argmax(1) != values)

    def continues(self, earlier: Self) -> bool:
        return self.names[: earlier.size] == earlier.names
