"""Several labels a node, joined in one cell."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy.special import expit
from torch.nn import functional

from graphbert_cli import progress
from graphbert_cli.errors import InputError
from graphbert_cli.graph import Graph
from graphbert_cli.settings import Settings
from graphbert_cli.tasks.labels import split_cells
from graphbert_cli.tasks.metrics import f1_scores
from graphbert_cli.tasks.targets import (
    DOUBT,
    MOST_CLASSES,
    Loss,
    Target,
    class_order,
    class_results,
    rounded,
)

# A label with fewer validation cases than this takes the threshold that all labels share.
_FEWEST_FOR_OWN_THRESHOLD = 20


@dataclass
class LabelSets(Target):
    names: list[str]
    separator: str
    thresholds: list[float]  # on scores
    always_one: bool  # every known node has a label, so the likeliest is always given
    temperature: float = 1.0

    @classmethod
    def fit(cls, graph: Graph, known: np.ndarray, settings: Settings, earlier: Self | None) -> Self:
        assert graph.labels is not None
        separator = settings.label_separator
        owners, labels = split_cells(graph.labels.take(known), separator)
        names = class_order(pc.unique(labels).to_pylist(), earlier.names if earlier else [])
        if not 0 < len(names) <= MOST_CLASSES:
            raise InputError(
                f"The label {graph.label_name!r}, split at {separator!r}, holds {len(names):,} "
                f"labels; it needs 1 to {MOST_CLASSES:,}. Check --label and --label-separator."
            )
        labelled = len(np.unique(owners))
        if labelled == len(owners):
            others = [mark for mark in ",|;" if any(mark in name for name in names)]
            if others:
                raise InputError(
                    f"No cell of {graph.label_name!r} joins labels by {separator!r}, but some hold "
                    f"{others[0]!r}. If that joins them, add --label-separator '{others[0]}'; if "
                    "each node has one label, use --task classify."
                )
            progress.warn(f"No cell of {graph.label_name!r} joins labels by {separator!r}.")
        return cls(names, separator, [0.0] * len(names), always_one=labelled == len(known))

    @property
    def size(self) -> int:
        return len(self.names)

    def values(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """bool [n, size], and a further column for each label that the model never met."""
        assert graph.labels is not None
        owners, labels = split_cells(graph.labels.take(nodes), self.separator)
        every = pc.unique(pa.concat_arrays([pa.array(self.names, labels.type), labels]))
        values = np.zeros((len(nodes), len(every)), bool)
        values[owners, pc.index_in(labels, every).to_numpy()] = True
        return values

    def goals(self, values: np.ndarray) -> np.ndarray:
        return values.astype(np.float32)

    def loss(self, values: np.ndarray, settings: Settings, fewest: int = 1) -> Loss:
        if settings.class_weight == "none":
            return functional.binary_cross_entropy_with_logits
        cases = values.sum(0)
        odds = torch.tensor((len(values) - cases + 1) / np.maximum(cases + 1, fewest)).float()
        return lambda scores, goals: functional.binary_cross_entropy_with_logits(
            scores, goals, pos_weight=odds.to(scores.device, non_blocking=True)
        )

    def scores_of_means(self, means: np.ndarray) -> np.ndarray:
        return np.log((means + DOUBT) / (1 - means + DOUBT))

    def calibrate(self, scores: np.ndarray, values: np.ndarray) -> None:
        """The thresholds with the best F1: one for all labels, then one for each common label."""
        shared = _best_threshold(scores.ravel(), values.ravel())
        self.thresholds = [
            _best_threshold(scores[:, i], values[:, i])
            if values[:, i].sum() >= _FEWEST_FOR_OWN_THRESHOLD
            else shared
            for i in range(self.size)
        ]
        temperatures = np.geomspace(0.1, 10, 21)
        self.temperature = float(min(temperatures, key=lambda t: _loss(scores / t, values)))

    def converted(self, scores: np.ndarray, other: Self, columns: slice) -> np.ndarray:
        """The same labels pass their thresholds, though the probabilities shift a little."""
        margins = (scores - other.thresholds[columns]) * (self.temperature / other.temperature)
        return (margins + self.thresholds[columns]).astype(scores.dtype)

    def adopt_calibration(self, validated: Self) -> None:
        known = dict(zip(validated.names, validated.thresholds, strict=True))
        self.thresholds = [known.get(name, 0.0) for name in self.names]
        self.temperature = validated.temperature

    def measure(self, scores: np.ndarray, values: np.ndarray) -> dict[str, float]:
        hits, claimed, actual = self._counts(scores, values)
        return {
            "micro_f1": float(f1_scores(hits.sum(), claimed.sum(), actual.sum())),
            "macro_f1": float(f1_scores(hits, claimed, actual)[claimed + actual > 0].mean()),
            "loss": _loss(scores, values[:, : self.size]),
        }

    def measure_uncalibrated(self, scores: np.ndarray, values: np.ndarray) -> dict[str, float]:
        shared = _best_threshold(scores.ravel(), values.ravel())
        return replace(self, thresholds=[shared] * self.size).measure(scores, values)

    def chosen(self, scores: np.ndarray) -> np.ndarray:
        chosen = scores > np.array(self.thresholds)
        if self.always_one:
            empty = np.flatnonzero(~chosen.any(1))
            chosen[empty, scores[empty].argmax(1)] = True
        return chosen

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores / self.temperature)

    def columns(self, scores: np.ndarray, probabilities: bool) -> dict[str, pa.Array]:
        """The confidence is the mean probability of the labels that are given."""
        chosen, shares = self.chosen(scores), self.probabilities(scores)
        counts = chosen.sum(1)
        names = pa.array(self.names, pa.large_string()).take(chosen.nonzero()[1])
        lists = pa.LargeListArray.from_arrays(np.concatenate([[0], counts.cumsum()]), names)
        mean = (shares * chosen).sum(1) / np.maximum(counts, 1)
        columns = {
            "prediction": pc.binary_join(lists, pa.scalar(self.separator, pa.large_string())),
            "confidence": rounded(np.where(counts > 0, mean, 1 - shares.max(1))),
        }
        if probabilities:
            columns |= {f"p_{name}": rounded(shares[:, i]) for i, name in enumerate(self.names)}
        return columns

    def details(self, scores: np.ndarray, values: np.ndarray) -> dict[str, Any]:
        counts = (count[: self.size] for count in self._counts(scores, values))
        return {"classes": class_results(self.names, *counts)}

    def mistakes(self, scores: np.ndarray, values: np.ndarray) -> np.ndarray:
        truth = values[:, : self.size]
        return (np.abs(self.probabilities(scores) - truth) * (self.chosen(scores) != truth)).sum(1)

    def continues(self, earlier: Self) -> bool:
        return self.names[: earlier.size] == earlier.names

    def _counts(self, scores: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
        chosen = np.pad(self.chosen(scores), ((0, 0), (0, values.shape[1] - self.size)))
        return (chosen & values).sum(0), chosen.sum(0), values.sum(0)


def _best_threshold(scores: np.ndarray, positive: np.ndarray) -> float:
    order = np.argsort(-scores)
    falling = np.append(scores[order], scores.min() - 1)
    f1 = f1_scores(positive[order].cumsum(), np.arange(1, len(order) + 1), positive.sum())
    last = int(np.argmax(f1 * (falling[:-1] > falling[1:])))  # a cut cannot part equal scores
    return float(falling[last] + falling[last + 1]) / 2


def _loss(scores: np.ndarray, values: np.ndarray) -> float:
    return float((np.logaddexp(0, scores) - scores * values).mean())
