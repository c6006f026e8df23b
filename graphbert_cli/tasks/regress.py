"""Regression: one number a node, in the user's own units."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtrit

from graphbert_cli.data.graph import LabelledGraph
from graphbert_cli.errors import InputError
from graphbert_cli.settings import Settings
from graphbert_cli.tasks import metrics
from graphbert_cli.tasks.colouring import Amounts, Colouring, by_true_number, in_order
from graphbert_cli.tasks.nodes import LabelTask
from graphbert_cli.tasks.targets import Target

_COVERAGE = 0.9
_MOST_DRAWN = 5000
_MOST_QUANTILES = 10
_HEAVY_KURTOSIS = 10  # a normal distribution has 3
_MILD_SPREAD = 10  # median distances from the origin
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
    reach: float | None = None  # of the interval, either way from a prediction, in learned units
    is_never_negative: bool = False

    @classmethod
    def fit(cls, numbers: np.ndarray, gently: bool = False) -> Self:
        target = cls(is_never_negative=bool(numbers.min() >= 0))
        if has_heavy_tail(numbers):
            target.origin = float(numbers.min() if numbers.min() >= 0 else np.median(numbers))
            distances = np.abs(numbers - target.origin)
            target.knee = float(np.quantile(distances[distances > 0], 0.25))
            # A tail that is only just heavy is hardly squeezed. Kurtosis cannot pass the number of
            # labels, so it alone would take a few giants among few labels for such a tail.
            if gently and numbers.std() < _MILD_SPREAD * np.median(distances):
                mildness = _HEAVY_KURTOSIS / _kurtosis(numbers)
                target.knee = max(target.knee, 2 * float(numbers.std()) * mildness**2)
        compressed = target._learned(numbers)
        target.mean, target.deviation = float(compressed.mean()), float(compressed.std())
        if target.knee:
            learned = target._learned(numbers)
            target.low, target.high = float(learned.min()), float(learned.max() + _MARGIN)
        return target

    def values(self, graph: LabelledGraph, subjects: np.ndarray) -> np.ndarray:
        return label_numbers(graph)[subjects]

    def encoded(self, values: np.ndarray) -> np.ndarray:
        return self._learned(values).astype(np.float32)[:, None]

    def calibrate(self, scores: np.ndarray, values: np.ndarray) -> None:
        if self.knee:
            self.bend = self._best_bend(scores, values, self.knee)
        errors = np.abs(self._learned(self.numbers(scores)) - self._learned(values))
        self.reach = _conformal_reach(errors)

    def _best_bend(self, scores: np.ndarray, values: np.ndarray, knee: float) -> float:
        """The bend with the least absolute error. The farthest must halve it, since validation
        seldom holds one of the rare wild scores that a bend is for."""

        def error(bend: float) -> float:
            return float(np.abs(replace(self, bend=bend).numbers(scores) - values).mean())

        distances = np.abs(values - self.origin)
        *near, farthest = np.maximum(np.quantile(distances, _BENDS), knee).tolist()
        best = min(near, key=error)
        return farthest if 2 * error(farthest) < error(best) else best

    def measure(self, scores: np.ndarray, values: np.ndarray) -> dict[str, float]:
        loss = float(np.square(scores - self.encoded(values)).mean())
        return metrics.regression_scores(values, self.numbers(scores)) | {"loss": loss}

    def measure_answers(self, scores: np.ndarray, values: np.ndarray) -> dict[str, float]:
        measured = self.measure(scores, values)
        if ends := self.ends(scores):
            lower, upper = ends["lower"], ends["upper"]
            measured["coverage"] = float(((lower <= values) & (values <= upper)).mean())
            measured["interval_width"] = float(np.median(upper - lower))
        return measured

    def columns(self, scores: np.ndarray, probabilities: bool = False) -> dict[str, pa.Array]:
        columns = {"prediction": self.numbers(scores)} | self.ends(scores)
        return {name: pa.array(numbers) for name, numbers in columns.items()}

    def ends(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        """The 90% interval, if there is one. With a heavy tail it widens with the prediction."""
        if self.reach is None:
            return {}
        predicted = self.numbers(scores)
        centre = self._learned(predicted)
        lower, upper = ((centre + way * self.reach) * self.deviation + self.mean for way in (-1, 1))
        if self.knee:
            lower, upper = (np.sinh(end) * self.knee + self.origin for end in (lower, upper))
        if self.is_never_negative:
            lower = np.maximum(lower, np.minimum(predicted, 0))
        return {"lower": self._rounded(lower), "upper": self._rounded(upper)}

    def details(self, scores: np.ndarray, values: np.ndarray) -> dict[str, Any]:
        rows = np.sort(np.random.default_rng(0).permutation(len(values))[:_MOST_DRAWN])
        predicted = self.numbers(scores[rows])
        return {"sample": {"true": values[rows].tolist(), "predicted": predicted.tolist()}}

    def mistakes(self, scores: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.abs(scores - self.encoded(values))[:, 0]

    def continues(self, earlier: Self) -> bool:
        return (self.knee is None) == (earlier.knee is None)

    def explained(self, answer: np.ndarray) -> str:
        return "the predicted number"

    def explained_value(self, scores: np.ndarray, answer: np.ndarray) -> float:
        return float(self.numbers(scores)[0])

    def numbers(self, scores: np.ndarray) -> np.ndarray:
        """Scores in the user's units."""
        learned = np.clip(scores[:, 0].astype(np.float64), self.low, self.high)
        numbers = learned * self.deviation + self.mean
        if self.knee:
            limit = np.arcsinh(self.bend / self.knee) if self.bend else np.inf
            inner = numbers.clip(-limit, limit)
            numbers = (
                np.sinh(inner) + np.cosh(inner) * np.arcsinh(numbers - inner)
            ) * self.knee + self.origin
        return self._rounded(numbers)

    def _rounded(self, numbers: np.ndarray) -> np.ndarray:
        """To a millionth of the labels' spread."""
        return numbers.round(5 - int(np.floor(np.log10(self.knee or self.deviation))))

    def _learned(self, numbers: np.ndarray) -> np.ndarray:
        if self.knee:
            numbers = np.arcsinh((numbers - self.origin) / self.knee)
        return (numbers - self.mean) / self.deviation


class Regress(LabelTask):
    title = "Regression"
    target_type = Numbers
    metrics = ("rmse", "mae", "r2", "spearman")
    aim = "For each item in the data, called a node, the model predicts {label}, a number."
    told_first = ("mae", "coverage")
    mistakes_title = "largest errors"

    def strata(self, codes: np.ndarray) -> np.ndarray:
        """Each number's quantile."""
        numbers = label_numbers(self.graph)
        bins = min(_MOST_QUANTILES, max(1, int((codes >= 0).sum()) // 20))
        cuts = np.nanquantile(numbers, np.arange(1, bins) / bins)
        return np.where(codes >= 0, np.searchsorted(cuts, numbers), -1)

    def fit_target(self, known: np.ndarray, earlier: Numbers | None = None) -> Numbers:
        numbers = label_numbers(self.graph)[np.sort(known)]
        if np.ptp(numbers) == 0:
            raise InputError(
                f"The label {self.graph.label_name!r} is {numbers[0]:g} on every training and "
                "validation node, so there is nothing to learn."
            )
        return Numbers.fit(numbers, self.settings.gentle_tails)

    @property
    def selection_metric(self) -> str:
        """The loss ranks as RMSE does, except that a few giants do not decide it."""
        return "loss" if self.settings.metric == "auto" else self.metric

    @cached_property
    def headline_metric(self) -> str:
        """With a heavy tail, RMSE says only how a few giants fared."""
        known = label_numbers(self.graph)[self.split(self.settings.seed).known]
        return (
            "spearman" if self.settings.metric == "auto" and has_heavy_tail(known) else self.metric
        )

    @classmethod
    def guessing(cls, details: Mapping[str, Any], part: str) -> dict[str, float]:
        """One range for all nodes would have to hold the middle nine tenths of the values."""
        ends = np.quantile(details["sample"]["true"], [0.5 - _COVERAGE / 2, 0.5 + _COVERAGE / 2])
        ranges = {"coverage": _COVERAGE, "interval_width": float(np.ptp(ends))}
        return super().guessing(details, part) | ranges

    @classmethod
    def colourings(cls, labels: list, predictions: list, settings: Settings) -> list[Colouring]:
        if predictions.count(None) == len(predictions):
            return by_true_number(labels)
        predicted = Amounts(title="predicted value", values=np.array(predictions, float))
        return in_order(labels, by_true_number(labels), [predicted])

    @classmethod
    def in_words(cls, prediction: Any) -> str:
        return str(prediction).removesuffix(".0")


def _conformal_reach(errors: np.ndarray) -> float:
    """What the error of one more example stays within, nine times in ten.

    Fewer than nine errors cannot promise that, so then they are taken to be normal as well.
    """
    rank = math.ceil(round(_COVERAGE * (len(errors) + 1), 6))
    if rank <= len(errors):
        return float(np.partition(errors, rank - 1)[rank - 1])
    normal = stdtrit(len(errors), (1 + _COVERAGE) / 2) * np.sqrt(np.square(errors).mean())
    return float(max(errors.max(), normal))


def label_numbers(graph: LabelledGraph) -> np.ndarray:
    if graph.label_numbers is not None:
        return graph.label_numbers
    assert graph.labels is not None
    number = pc.match_substring_regex(graph.labels, r"^\s*[+-]?[\d.,]+([eE][+-]?\d+)?\s*$")
    node = pc.index(number, False).as_py()
    example = f": the node {graph.ids[node].as_py()!r} has {graph.labels[node].as_py()!r}"
    raise InputError(
        f"--task regress needs numbers in the label {graph.label_name!r}{example * (node >= 0)}. "
        "Mend or blank such cells, or use --task classify."
    )


def has_heavy_tail(numbers: np.ndarray) -> bool:
    return _kurtosis(numbers) > _HEAVY_KURTOSIS


def _kurtosis(numbers: np.ndarray) -> float:
    return float(np.mean(((numbers - numbers.mean()) / (numbers.std() or 1)) ** 4))
