"""Ridge regression on the windowed summaries. It does best where labels are few and texts long."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.linalg import solve

from graphbert_cli.context.graph_data import GraphData
from graphbert_cli.data.examples import Examples
from graphbert_cli.learners.base import Learner, Setup
from graphbert_cli.learners.database.on_summaries import OnSummaries, labels_to_read, summaries_of
from graphbert_cli.tasks.targets import Target

_MOST_CELLS = 2**24
_MOST_VALIDATED = 10_000
_STRENGTHS = (10.0, 1.0, 0.1, 0.01, 0.001)  # one over the penalty, in an example's mean square norm
_SHARPNESS = (1.0, 2.0, 3.0, 5.0, 8.0, 12.0, 20.0, 40.0)  # from a fitted share to a logit
_FACTORS = (0.0, 0.3, 3.0)  # on one block's strength
_VALIDATED_A_BLOCK, _MOST_TRIED = 50, 20


@dataclass(kw_only=True)
class Ridge(OnSummaries):
    centre: np.ndarray  # [columns], which also stands in for a blank
    weights: np.ndarray  # [columns, outputs]
    intercept: np.ndarray
    strengths: np.ndarray  # for each block
    sharpness: np.ndarray

    def score(self, table: np.ndarray, threads: int) -> np.ndarray:
        return _centred(table, self.centre) @ self.weights + self.intercept

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.save_labels(folder)

    @classmethod
    def load(cls, folder: Path, target: Target) -> Self:
        ridge = super().load(folder, target)
        ridge.labels = cls.load_labels(folder)
        return ridge


@dataclass(frozen=True, kw_only=True)
class SummaryLinear(Learner):
    predictor_type = Ridge

    def fit(self, data: GraphData, train: Examples, val: Examples, setup: Setup) -> Ridge:
        target = setup.target
        summaries = summaries_of(data, labels := labels_to_read(data, train, target), target)
        train = train.favouring_recent().sample(_MOST_CELLS // summaries.width, setup.seed)
        problem = _Problem(summaries.of(train.subjects), summaries.block_widths, train, target)
        blocks, sharpnesses = len(summaries.block_widths), problem.sharpnesses
        if isinstance(before := setup.validated, Ridge):
            strengths, sharpness = before.strengths, float(before.sharpness)
        elif len(val := val.sample(_MOST_VALIDATED)):
            strengths, sharpness = problem.chosen(summaries.of(val.subjects), val)
        else:
            strengths, sharpness = np.full(blocks, 0.1), sharpnesses[len(sharpnesses) // 2]
        return Ridge(
            target=target,
            labels=labels,
            centre=problem.centre,
            weights=problem.weights(strengths) * np.float32(sharpness),
            intercept=problem.intercept,
            strengths=strengths,
            sharpness=np.array(sharpness),
        )


class _Problem:
    """The blocks of columns are scaled to the same weight, and each has a penalty of its own."""

    def __init__(
        self, table: np.ndarray, widths: list[int], train: Examples, target: Target
    ) -> None:
        filled = np.maximum((~np.isnan(table)).sum(0), 1).astype(np.float32)
        self.target, self.centre = target, np.nansum(table, 0) / filled
        table, self.blocks = _centred(table, self.centre), np.repeat(range(len(widths)), widths)
        norms = np.bincount(self.blocks, np.square(table).mean(0)) * len(widths)
        self.evenness = np.where(norms > 1e-6, 1 / norms.clip(1e-6), 0)
        labels = target.as_numbers(train.targets)
        self.intercept = mean = labels.mean(0)
        self.gram, self.moments = (table.T @ table).astype(np.float64), table.T @ (labels - mean)
        self.sharpnesses: tuple[float, ...] = (1.0,)
        if target.activation != "identity":
            share = mean.clip(1e-4, 1 - 1e-4)
            self.intercept = np.log(share / (1 - share if target.activation == "sigmoid" else 1))
            self.sharpnesses = _SHARPNESS

    def weights(self, strengths: np.ndarray) -> np.ndarray:
        scale = np.sqrt(strengths * self.evenness)[self.blocks, None]
        system = scale * self.gram * scale.T + np.eye(len(scale))
        return (scale * solve(system, scale * self.moments, assume_a="sym")).astype(np.float32)

    def chosen(self, held: np.ndarray, val: Examples) -> tuple[np.ndarray, float]:
        """One strength for all; then, if validation is large enough to tell, one for each block."""
        held, count = _centred(held, self.centre), len(self.evenness)

        def loss(strengths: np.ndarray) -> tuple[float, float]:
            fitted = held @ self.weights(strengths)
            scores = ((fitted * own + self.intercept, own) for own in self.sharpnesses)
            measure = self.target.measure_uncalibrated
            return min((measure(one, val.targets)["loss"], own) for one, own in scores)

        best = min((np.full(count, own) for own in _STRENGTHS), key=loss)
        if count <= min(len(val) // _VALIDATED_A_BLOCK, _MOST_TRIED):
            for block in np.eye(count, dtype=bool):
                best = min(
                    (best, *(np.where(block, own * best, best) for own in _FACTORS)), key=loss
                )
        return best, loss(best)[1]


def _centred(table: np.ndarray, centre: np.ndarray) -> np.ndarray:
    table -= centre
    return np.nan_to_num(table, copy=False)
