"""A linear model of a node's own features: logistic for classes, and otherwise ridge."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphbert_cli import progress
from graphbert_cli.context.graph_data import GraphData
from graphbert_cli.data.examples import Examples
from graphbert_cli.data.graph import Matrix
from graphbert_cli.learners.base import Learner, Predictor, Setup
from graphbert_cli.scores import signed
from graphbert_cli.tasks.targets import Target

_MOST_FITTED = 20_000
_PENALTIES = (10.0, 1.0, 0.1, 0.01)  # relative to the rows' mean square norm
_NEVER = -20.0  # the score of a class without training nodes


@dataclass(kw_only=True)
class Weights(Predictor):
    coefficients: np.ndarray  # [F, outputs]
    intercept: np.ndarray

    def predict(self, data: GraphData, subjects: np.ndarray) -> np.ndarray:
        return data.encoded_features[subjects] @ self.coefficients + self.intercept


@dataclass(frozen=True, kw_only=True)
class Linear(Learner):
    predictor_type = Weights

    def fit(self, data: GraphData, train: Examples, val: Examples, setup: Setup) -> Weights:
        def on_validation(candidate: Weights) -> float:
            scores = candidate.predict(data, val.subjects)
            measured = setup.target.calibrated(scores, val.targets).measure(scores, val.targets)
            return signed(setup.metric, measured[setup.metric])

        if len(train) > _MOST_FITTED:
            progress.note(f"The linear model is fitted on a sample of {_MOST_FITTED:,} nodes.")
        train, target = train.sample(_MOST_FITTED), setup.target
        path = _logistic if target.activation == "softmax" else _ridge
        with warnings.catch_warnings(action="ignore"):  # of slow convergence, and of many classes
            found = list(path(target, data.encoded_features[train.subjects], train.targets))
        return max(found, key=on_validation) if len(val) else found[1]


def _penalties(rows: Matrix) -> list[float]:
    size = float((rows * rows).sum()) / rows.shape[0] or 1.0
    return [penalty * size for penalty in _PENALTIES]


def _logistic(target: Target, rows: Matrix, classes: np.ndarray) -> Iterator[Weights]:
    from sklearn.linear_model import LogisticRegression

    logistic, present = LogisticRegression(max_iter=60, warm_start=True), np.unique(classes)
    for penalty in _penalties(rows):
        coefficients = np.zeros((rows.shape[1], target.size), np.float32)
        intercept = np.full(target.size, _NEVER, np.float32)
        intercept[present] = 0
        if len(present) > 1:
            logistic.set_params(C=1 / penalty).fit(rows, classes)
            fitted = present[-len(logistic.coef_) :]  # of two classes, only the second
            coefficients[:, fitted], intercept[fitted] = logistic.coef_.T, logistic.intercept_
        yield Weights(target=target, coefficients=coefficients, intercept=intercept)


def _ridge(target: Target, rows: Matrix, values: np.ndarray) -> Iterator[Weights]:
    from sklearn.linear_model import Ridge

    for penalty in _penalties(rows):
        ridge = Ridge(alpha=10 * penalty).fit(rows, target.encoded(values))
        coefficients = ridge.coef_.reshape(target.size, -1).T
        yield Weights(
            target=target, coefficients=coefficients, intercept=np.array(ridge.intercept_)
        )
