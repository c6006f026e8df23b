"""Regression: one number a node, in the user's own units."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from torch.nn import functional

from graphbert_cli.errors import InputError
from graphbert_cli.graph import Graph
from graphbert_cli.settings import Settings
from graphbert_cli.tasks import metrics
from graphbert_cli.tasks.labels import has_heavy_tail, label_numbers
from graphbert_cli.tasks.targets import Loss, Target

_MOST_DRAWN = 5000
_MARGIN = 0.5  # how far past the labels that it saw a compressed prediction may go, in deviations
_BENDS = (0.98, 0.99, 0.995, 1.0)  # quantiles of the validation labels


@dataclass
class Numbers(Target):
    """The model learns (t(y) − mean)/deviation.

    t(y) is y, or for heavy tails asinh((y − origin)/knee): linear near the origin, and logarithmic
    far from it, so that a few giants do not decide everything. Its inverse grows exponentially,
    and would make a giant mistake of a small one, so past `bend` it grows ever more slowly.
    """

    mean: float = 0.0
    deviation: float = 1.0
    origin: float = 0.0
    knee: float | None = None
    low: float | None = None  # bounds on scores
    high: float | None = None
    bend: float | None = None  # a distance from the origin

    @classmethod
    def fit(cls, graph: Graph, known: np.ndarray, settings: Settings, earlier: Self | None) -> Self:
        numbers = label_numbers(graph)[known]
        if np.ptp(numbers) == 0:
            raise InputError(
                f"The label {graph.label_name!r} is {numbers[0]:g} on every training and "
                "validation node, so there is nothing to learn."
            )
        target = cls()
        if has_heavy_tail(numbers):
            target.origin = float(numbers.min() if numbers.min() >= 0 else np.median(numbers))
            distances = np.abs(numbers - target.origin)
            target.knee = float(np.quantile(distances[distances > 0], 0.25))
        compressed = target._learned(numbers)
        target.mean, target.deviation = float(compressed.mean()), float(compressed.std())
        if target.knee:
            learned = target._learned(numbers)
            target.low, target.high = float(learned.min()), float(learned.max() + _MARGIN)
        return target

    @property
    def size(self) -> int:
        return 1

    def values(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        return label_numbers(graph)[nodes]

    def goals(self, values: np.ndarray) -> np.ndarray:
        return self._learned(values).astype(np.float32)[:, None]

    def loss(self, values: np.ndarray, settings: Settings, fewest: int = 1) -> Loss:
        return functional.huber_loss

    def calibrate(self, scores: np.ndarray, values: np.ndarray) -> None:
        """The bend with the least absolute error. The farthest must halve it, since validation
        seldom holds one of the rare wild scores that a bend is for."""

        def error(bend: float) -> float:
            return float(np.abs(replace(self, bend=bend).numbers(scores) - values).mean())

        if self.knee:
            distances = np.abs(values - self.origin)
            *near, farthest = np.maximum(np.quantile(distances, _BENDS), self.knee).tolist()
            best = min(near, key=error)
            self.bend = farthest if 2 * error(farthest) < error(best) else best

    def adopt_calibration(self, validated: Self) -> None:
        """The whole scale, since the bend and any shortcut's weights are in its terms."""
        vars(self).update(vars(validated))

    def measure(self, scores: np.ndarray, values: np.ndarray) -> dict[str, float]:
        loss = float(np.square(scores - self.goals(values)).mean())
        return metrics.regression_scores(values, self.numbers(scores)) | {"loss": loss}

    def columns(self, scores: np.ndarray, probabilities: bool) -> dict[str, pa.Array]:
        return {
            "prediction": pa.array(self.numbers(scores)),
            "confidence": pa.nulls(len(scores), pa.float64()),
        }

    def details(self, scores: np.ndarray, values: np.ndarray) -> dict[str, Any]:
        rows = np.sort(np.random.default_rng(0).permutation(len(values))[:_MOST_DRAWN])
        predicted = self.numbers(scores[rows])
        return {"sample": {"true": values[rows].tolist(), "predicted": predicted.tolist()}}

    def mistakes(self, scores: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.abs(scores - self.goals(values))[:, 0]

    def continues(self, earlier: Self) -> bool:
        return (self.knee is None) == (earlier.knee is None)

    def numbers(self, scores: np.ndarray) -> np.ndarray:
        """Scores in the user's units, to a millionth of the labels' spread."""
        learned = np.clip(scores[:, 0].astype(np.float64), self.low, self.high)
        numbers = learned * self.deviation + self.mean
        if self.knee:
            limit = np.arcsinh(self.bend / self.knee) if self.bend else np.inf
            inner = numbers.clip(-limit, limit)
            numbers = (
                np.sinh(inner) + np.cosh(inner) * np.arcsinh(numbers - inner)
            ) * self.knee + self.origin
        return numbers.round(5 - int(np.floor(np.log10(self.knee or self.deviation))))

    def _learned(self, numbers: np.ndarray) -> np.ndarray:
        if self.knee:
            numbers = np.arcsinh((numbers - self.origin) / self.knee)
        return (numbers - self.mean) / self.deviation
