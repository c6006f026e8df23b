"""scores + Σₖ θₖ·termₖ, with a few weights θ that all outputs share, fitted on validation.

Training nodes cannot serve, because the network's scores for them are too good to be true.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from graphbert_cli.data.examples import Examples
from graphbert_cli.scores import signed
from graphbert_cli.tasks.targets import Target
from graphbert_cli.training.losses import Loss

_PENALTY = 0.1
_GROUPS = 32  # of validation nodes, whose gains give a standard error
_LEAST_SIGNIFICANCE = 2.0


def stacked(scores: np.ndarray, terms: Iterable[np.ndarray], weights: np.ndarray) -> np.ndarray:
    total = scores.copy()
    for term, weight in zip(terms, weights, strict=True):
        total += weight * term
    return total


@dataclass(frozen=True, kw_only=True)
class Verdict:
    weights: np.ndarray  # θ
    gain: float  # the fall in the loss
    significance: float  # that fall, in standard errors
    raises_metric: bool

    @property
    def is_worth_keeping(self) -> bool:
        return self.raises_metric and self.significance > _LEAST_SIGNIFICANCE


@dataclass(frozen=True)
class Stacker:
    """Weighs terms on each half of the validation nodes, and scores them on the other half."""

    target: Target
    scores: np.ndarray  # of the nodes in `val`
    val: Examples
    loss: Loss
    metric: str

    def __call__(self, terms: Iterable[np.ndarray]) -> Verdict:
        table = self._table(terms)
        unseen = self._cross_fitted(table)
        gains = self._rescaled_losses - self._group_losses(unseen)
        error = gains.std(ddof=1) / _GROUPS**0.5
        return Verdict(
            weights=self._weights(table, slice(None)).numpy(),
            gain=float(gains.mean()),
            significance=float(gains.mean() / max(error, 1e-9)),
            raises_metric=self._measured(unseen.numpy()) > self._measured(self.scores),
        )

    @cached_property
    def _targets(self) -> Tensor:
        return torch.tensor(self.target.encoded(self.val.targets))

    @cached_property
    def _rescaled_losses(self) -> np.ndarray:
        """What terms must beat. Mending the scale of the scores is no news."""
        return self._group_losses(self._cross_fitted(self._table([self.scores, np.ones(1)])))

    def _table(self, terms: Iterable[np.ndarray]) -> Tensor:
        """[nodes, outputs, terms]."""
        whole = [np.broadcast_to(term, self.scores.shape) for term in terms]
        return torch.from_numpy(np.stack(whole, axis=2, dtype=np.float32))

    def _cross_fitted(self, table: Tensor) -> Tensor:
        scores, halves = torch.tensor(self.scores), (slice(0, None, 2), slice(1, None, 2))
        for half, other in (halves, halves[::-1]):
            scores[half] += table[half] @ self._weights(table, other)
        return scores

    @torch.enable_grad()
    def _weights(self, table: Tensor, rows: slice) -> Tensor:
        scores, terms = torch.tensor(self.scores[rows]), table[rows].contiguous()
        weights = torch.zeros(table.shape[2], requires_grad=True)
        optimiser = torch.optim.LBFGS([weights], max_iter=80, line_search_fn="strong_wolfe")

        def cost() -> Tensor:
            optimiser.zero_grad()
            total = self.loss(scores + terms @ weights, self._targets[rows])
            total = total + _PENALTY / scores.numel() * weights.square().sum()
            total.backward()
            return total.detach()

        optimiser.step(cost)
        return weights.detach()

    def _group_losses(self, scores: Tensor) -> np.ndarray:
        groups = (slice(start, None, _GROUPS) for start in range(_GROUPS))
        return np.array([float(self.loss(scores[rows], self._targets[rows])) for rows in groups])

    def _measured(self, scores: np.ndarray) -> float:
        measured = self.target.measure_uncalibrated(scores, self.val.targets)
        return signed(self.metric, measured[self.metric])
