"""What a task hands to the training loop: phases, each with a loss and perhaps a validation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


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
    frozen: torch.nn.Module | None = None
