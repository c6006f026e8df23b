"""A sparse linear model of which words a node has.

Reducing thousands of words to a few columns keeps their topics, and loses the single rare word
that gives an answer away.
"""

import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from graphbert_cli import progress
from graphbert_cli.data.examples import Examples
from graphbert_cli.data.graph import Matrix
from graphbert_cli.learners.shortcuts.stacking import Stacker, stacked
from graphbert_cli.tasks.targets import Target

_PENALTIES = (10.0, 1.0, 100.0)  # the likeliest first
_PROMISING = 1.0  # standard errors; with less from the first penalty, no other is tried
_ROUNDS = 3
_MOST_WORK, _FEWEST_FITTED = 2**24, 5000  # entries times outputs; nodes
_ROWS_AT_ONCE = 32_768


@dataclass(frozen=True, kw_only=True)
class WordShortcut:
    penalty: np.ndarray  # a scalar
    coefficients: np.ndarray  # [F, outputs]
    intercept: np.ndarray  # [outputs]
    weights: np.ndarray  # of the terms

    @classmethod
    def fit(cls, stacker: Stacker, features: Matrix, train: Examples) -> Self | None:
        rows, tried = features[stacker.val.subjects], []
        with progress.track("Trying the word shortcut", len(_PENALTIES)) as advance:
            for penalty in _PENALTIES:
                coefficients, intercept = _sparse_ridge(stacker.target, features, train, penalty)
                shortcut = cls(
                    penalty=np.array(penalty),
                    coefficients=coefficients,
                    intercept=intercept,
                    weights=np.zeros(0),
                )
                verdict = stacker(shortcut._terms(stacker.scores, rows))
                tried.append((verdict, replace(shortcut, weights=verdict.weights)))
                advance(1)
                if tried[0][0].significance < _PROMISING:
                    return None
        verdict, shortcut = max(tried, key=lambda pair: pair[0].gain)
        return shortcut if verdict.is_worth_keeping else None

    def refitted(self, target: Target, features: Matrix, train: Examples) -> Self:
        coefficients, intercept = _sparse_ridge(target, features, train, float(self.penalty))
        return replace(self, coefficients=coefficients, intercept=intercept)

    def __call__(self, scores: np.ndarray, rows: Matrix) -> np.ndarray:
        """The new scores of nodes with these rows of features."""
        return stacked(scores, self._terms(scores, rows), self.weights)

    def apply(self, outputs: np.ndarray, features: Matrix) -> None:
        for start in range(0, len(outputs), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            outputs[rows] = self(outputs[rows], features[rows])

    def save(self, folder: Path) -> None:
        for name, array in asdict(self).items():
            np.save(folder / f"{name}.npy", array)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**{name: np.load(folder / f"{name}.npy") for name in cls.__dataclass_fields__})

    def _terms(self, scores: np.ndarray, rows: Matrix) -> list[np.ndarray]:
        return [scores, _present(rows) @ self.coefficients + self.intercept, np.ones(1, np.float32)]


def _present(rows: Matrix) -> Matrix:
    """Not TF-IDF, under which a word would say less in a longer text."""
    return (rows > 0).astype(np.float32)


def _sparse_ridge(
    target: Target, features: Matrix, train: Examples, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression, repeated with each word's penalty divided by the size of its last weights.

    That tends to the lasso: most words fade out, and the telling ones are hardly held back.
    """
    work_per_node = max(1, features.size // features.shape[0]) * target.size
    train = train.sample(max(_FEWEST_FITTED, _MOST_WORK // work_per_node), seed=0)
    rows, targets = _present(features[train.subjects]), target.as_numbers(train.targets)
    freedom = np.ones(rows.shape[1], np.float32)
    ridge = Ridge(penalty, solver="sparse_cg", max_iter=60, tol=1e-3)
    for _ in range(_ROUNDS):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            ridge.fit(sparse.csr_array(rows * freedom), targets)
        coefficients = (ridge.coef_.reshape(target.size, -1) * freedom).T
        sizes = np.linalg.norm(coefficients, axis=1)
        freedom = np.sqrt(sizes / (sizes.mean() or 1))
    intercept = np.asarray(ridge.intercept_, np.float32).reshape(-1)
    return np.ascontiguousarray(coefficients, np.float32), intercept
