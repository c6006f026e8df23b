"""Classification: one class a node."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import log_softmax, softmax

from graphbert_cli import progress
from graphbert_cli.data.graph import LabelledGraph
from graphbert_cli.errors import InputError
from graphbert_cli.settings import Settings
from graphbert_cli.tasks import metrics
from graphbert_cli.tasks.colouring import REST, Colouring, Groups, by_true_label, groups, in_order
from graphbert_cli.tasks.nodes import LabelTask
from graphbert_cli.tasks.targets import (
    DOUBT,
    MOST_CLASSES,
    Target,
    class_order,
    class_results,
    rounded,
)

_YES = {"1", "1.0", "true", "t", "yes", "y"}
_MOST_IN_CONFUSION = 200


@dataclass
class Classes(Target):
    activation = "softmax"
    has_probabilities = True

    names: list[str]
    positive: int | None = None  # of two classes, the one that average precision is about
    temperature: float = 1.0

    @property
    def size(self) -> int:
        return len(self.names)

    def values(self, graph: LabelledGraph, subjects: np.ndarray) -> np.ndarray:
        """Class numbers. Labels that the model never met get numbers past its own."""
        assert graph.labels is not None
        labels = graph.labels.take(subjects)
        every = pc.unique(pa.concat_arrays([pa.array(self.names, labels.type), labels]))
        return pc.index_in(labels, every).to_numpy().astype(np.int64)

    def as_numbers(self, values: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        return (values[:, None] == np.arange(self.size)[columns]).astype(np.float32)

    def mean_numbers(self, values: np.ndarray) -> np.ndarray:
        return (np.bincount(values, minlength=self.size) / len(values)).astype(np.float32)

    def scores_of_means(self, means: np.ndarray) -> np.ndarray:
        return np.log(means + DOUBT)

    def calibrate(self, scores: np.ndarray, values: np.ndarray) -> None:
        """Temperature scaling, toward labels softened by one pseudo-mistake in n + 2.

        Without that, a few validation nodes that are all right would mean certainty.
        """
        from scipy.optimize import minimize_scalar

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

    def interval(
        self, scores: np.ndarray, values: np.ndarray, metric: str, measured: float
    ) -> tuple[float, float] | None:
        if metric == "accuracy":
            return metrics.wilson_interval(measured, len(values))
        return super().interval(scores, values, metric, measured)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores / self.temperature, axis=1)

    def columns(self, scores: np.ndarray, probabilities: bool = False) -> dict[str, pa.Array]:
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

    def explained(self, answer: np.ndarray) -> str:
        return f"the probability of {self.names[answer.argmax()]}"

    def explained_value(self, scores: np.ndarray, answer: np.ndarray) -> float:
        return float(self.probabilities(scores)[0, answer.argmax()])


class Classify(LabelTask):
    title = "Classification"
    target_type = Classes
    metrics = ("accuracy", "macro_f1", "roc_auc", "average_precision")
    baselines: ClassVar = {
        "commonest class": "constant",
        "linear model on features": "linear",
        "label propagation on links": "propagation",
    }
    own_settings = (*LabelTask.own_settings, "class_weight")
    one_class_each = True

    def strata(self, codes: np.ndarray) -> np.ndarray:
        return codes

    def fit_target(self, known: np.ndarray, earlier: Classes | None = None) -> Classes:
        graph = self.graph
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
        if len(names) == 2:
            ranks = [(name.lower() not in _YES, counts.get(name, 0)) for name in names]
            return Classes(names, positive=min((1, 0), key=ranks.__getitem__))
        return Classes(names)

    def check_metric(self, target: Target) -> None:
        if self.metric in ("roc_auc", "average_precision") and target.size != 2:
            raise InputError(
                f"--metric {self.metric} needs two classes, and the model has {target.size}. "
                "Use accuracy or macro_f1."
            )

    def check_new_labels(self, target: Classes, nodes: np.ndarray, values: np.ndarray) -> None:
        if (strange := values >= target.size).any():
            example = self.graph.labels and self.graph.labels[nodes[strange.argmax()]].as_py()
            progress.warn(
                f"{strange.sum():,} of the scored nodes have a label that the model never learned, "
                f"such as {example!r}. They count as mistakes."
            )

    @classmethod
    def colourings(cls, labels: list, predictions: list, settings: Settings) -> list[Colouring]:
        true = by_true_label(labels, predictions, as_classes=any(predictions))
        if not any(predictions):
            return true
        found = in_order(labels, true, [groups("predicted class", predictions, labels)])
        verdicts = zip(labels, predictions, strict=True)
        codes = np.array([REST if one is None else int(one != other) for one, other in verdicts])
        right = Groups(
            title="right or wrong", names=["right", "wrong"], codes=codes, rest="no label"
        )
        return [*found, right] if true else found
