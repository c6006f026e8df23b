"""What a task hands to the training loop: phases, each with a loss and perhaps a validation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from graphbert_cli.models.base import NodeModel
from graphbert_cli.settings import Settings

# The most nodes or links that choose the epoch.
MOST_VALIDATED = 4096


class Head(nn.Module):
    """What a task adds to an encoder. A run stores its weights and its description."""

    def columns(self, outputs: np.ndarray, probabilities: bool = False) -> dict[str, Any]:
        """A node task's `prediction` and `confidence`, from its outputs for some nodes."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """All but the weights, as JSON values."""
        raise NotImplementedError

    @classmethod
    def restore(
        cls, description: dict[str, Any], model: NodeModel | None, settings: Settings
    ) -> Self:
        raise NotImplementedError


@dataclass(frozen=True)
class Step:
    """One optimiser step. Every rank has the same `rng`, and takes its own share of a batch."""

    index: int
    rng: np.random.Generator
    rank: int = 0
    ranks: int = 1

    def sample(self, population: int, most: int) -> np.ndarray:
        """This rank's share of up to `most` distinct indices, sorted. All of them if they fit."""
        if population <= most:
            chosen = np.arange(population)
        else:
            chosen = np.sort(self.rng.choice(population, most, replace=False, shuffle=False))
        return chosen[self.rank :: self.ranks] if len(chosen) >= self.ranks else chosen


@dataclass(frozen=True, kw_only=True)
class Validation:
    """Split in two, so that a GPU can go on training while its scores wait to be measured."""

    scores: Callable[[], Tensor]
    measure: Callable[[Tensor], dict[str, float]]  # gives "loss" and `metric`, at least
    metric: str
    selection: str
    every: int
    patience: int
    handicap: float = 0.0  # taken off the metric when it is compared with other phases

    @classmethod
    def of(
        cls,
        settings: Settings,
        scores: Callable[[], Tensor],
        measure: Callable[[Tensor], dict[str, float]],
    ) -> Self:
        return cls(
            scores=scores,
            measure=measure,
            metric=settings.selected_by,
            selection=settings.selection,
            every=settings.validate_every,
            patience=settings.patience,
        )


@dataclass(frozen=True, kw_only=True)
class Phase:
    """Steps with one optimiser. It starts from the best weights of the phases before it."""

    name: str
    steps: int
    lr: float
    weight_decay: float
    losses: Callable[[Step], dict[str, Tensor]]  # named terms, whose sum is minimised
    validation: Validation | None = None
    # Called with the phase's first weights, also when it resumes.
    prepare: Callable[[], None] | None = None
    frozen: tuple[nn.Module, ...] = ()
    validates_start: bool = False  # whether the first weights are a candidate too
    decays: bool = False  # the learning rate falls to zero over the second half
    quick: nn.Module | None = None  # learns at `quick_lr` instead
    quick_lr: float = 0.0
    stop_after: int | None = None  # ends the phase early, on the same schedule

    def lr_share(self, index: int) -> float:
        return min(1.0, 2 * (1 - index / self.steps)) if self.decays else 1.0
