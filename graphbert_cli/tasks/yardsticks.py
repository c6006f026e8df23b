"""Cheap predictors that a model should beat, scored on the same split."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from graphbert_cli import progress
from graphbert_cli.context.propagation import Operator, column_blocks, diffuse
from graphbert_cli.graph import Matrix
from graphbert_cli.scores import signed
from graphbert_cli.tasks.classify import Classes
from graphbert_cli.tasks.multilabel import LabelSets
from graphbert_cli.tasks.targets import Examples, Target

MOST_FITTED = 20_000
MOST_SCORED = 50_000
_PENALTIES = (10.0, 1.0, 0.1, 0.01)  # relative to the rows' mean square norm

Scorer = Callable[[np.ndarray], np.ndarray]  # nodes -> their scores


@dataclass(frozen=True)
class Yardsticks:
    target: Target
    features: Matrix
    transition: Operator
    train: Examples

    def scores(self, parts: dict[str, Examples], metric: str) -> dict[str, dict[str, dict]]:
        """yardstick -> part -> metric -> score. Each yardstick is tuned on the part "val"."""
        if len(self.train.nodes) > MOST_FITTED or max(len(p.nodes) for p in parts.values()) > (
            MOST_SCORED
        ):
            progress.note(
                f"The yardsticks use samples: the linear model is fitted on up to {MOST_FITTED:,} "
                f"nodes, and each is scored on up to {MOST_SCORED:,}."
            )
        parts = {name: part.sample(MOST_SCORED, seed=0) for name, part in parts.items()}
        scored = np.unique(np.concatenate([part.nodes for part in parts.values()]))
        constant = "commonest class" if isinstance(self.target, Classes) else "constant"
        kinds = {
            constant: [lambda nodes: np.tile(self._as_scores(self._prior), (len(nodes), 1))],
            "linear model on features": self._linear_models(),
            "label propagation on links": [self._propagation(scored)],
        }
        results = {}
        for name, scorers in kinds.items():
            tuned = (self._measure(scorer, parts) for scorer in scorers)
            results[name] = max(tuned, key=lambda result: signed(metric, result["val"][metric]))
        return results

    def _measure(self, scorer: Scorer, parts: dict[str, Examples]) -> dict[str, dict]:
        scores = {name: scorer(part.nodes) for name, part in parts.items()}
        target = self.target.calibrated(scores["val"], parts["val"].values)
        return {name: target.measure(scores[name], part.values) for name, part in parts.items()}

    @property
    def _prior(self) -> np.ndarray:
        return self.target.mean_signal(self.train.values)

    def _as_scores(self, means: np.ndarray) -> np.ndarray:
        return np.log(means + 1e-9) if isinstance(self.target, Classes | LabelSets) else means

    def _linear_models(self) -> Iterator[Scorer]:
        train = self.train.sample(MOST_FITTED, seed=0)
        rows = self.features[train.nodes]
        size = float((rows * rows).sum()) / len(train.nodes) or 1.0
        present = np.unique(train.values) if isinstance(self.target, Classes) else None
        if present is not None and len(present) < 2:
            yield lambda nodes: np.tile(self._as_scores(self._prior), (len(nodes), 1))
            return
        logistic = LogisticRegression(max_iter=60, warm_start=True)
        for penalty in _PENALTIES:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "The number of unique classes")
                if present is None:
                    ridge = Ridge(alpha=10 * penalty * size)
                    ridge.fit(rows, self.target.goals(train.values))
                else:
                    logistic.set_params(C=1 / (penalty * size)).fit(rows, train.values)

            def scorer(nodes: np.ndarray) -> np.ndarray:
                if present is None:
                    return ridge.predict(self.features[nodes]).reshape(len(nodes), -1)  # noqa: B023
                shares = np.zeros((len(nodes), self.target.size))
                shares[:, present] = logistic.predict_proba(self.features[nodes])
                return self._as_scores(shares)

            yield scorer

    def _propagation(self, scored: np.ndarray) -> Scorer:
        """The training labels' mean, weighted by how much of each diffuses to the node."""
        count = self.features.shape[0]

        def spread(signal: np.ndarray) -> np.ndarray:
            seeds = np.zeros((count, signal.shape[1]), np.float32)
            seeds[self.train.nodes] = signal
            return diffuse(self.transition, seeds, strength=0.9)[scored]

        blocks = column_blocks(count, self.target.size)
        sums = np.hstack([spread(self.target.signal(self.train.values, block)) for block in blocks])
        mass = spread(np.ones((len(self.train.nodes), 1)))
        means = np.where(mass > 0, sums / np.maximum(mass, 1e-30), self._prior)
        return lambda nodes: self._as_scores(means[np.searchsorted(scored, nodes)])
