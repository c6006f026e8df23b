"""Learning from labelled nodes, whatever kind of label they have."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from graphbert_cli import progress
from graphbert_cli.models.base import Encoder, Encoding
from graphbert_cli.models.rows import to_device
from graphbert_cli.settings import Settings
from graphbert_cli.tasks.base import MOST_VALIDATED, Head, Phase, Step, Validation
from graphbert_cli.tasks.classify import Classes
from graphbert_cli.tasks.multilabel import LabelSets
from graphbert_cli.tasks.regress import Numbers
from graphbert_cli.tasks.targets import Target

TARGETS: dict[str, type[Target]] = {
    "classify": Classes,
    "regress": Numbers,
    "multilabel": LabelSets,
}


@dataclass(frozen=True)
class Examples:
    nodes: np.ndarray
    values: np.ndarray

    def sample(self, most: int, seed: int) -> "Examples":
        rows = Step(0, np.random.default_rng(seed)).sample(len(self.nodes), most)
        return Examples(self.nodes[rows], self.values[rows])


class NodeHead(Head):
    """A node's scores: a linear map of its vector, and what the model's own readout adds."""

    def __init__(self, target: Target, width: int, settings: Settings) -> None:
        super().__init__()
        self.target = target
        self.linear = None if settings.readout == "layer" else nn.Linear(width, target.size)
        if self.linear:
            nn.init.normal_(self.linear.weight, std=0.02)
            nn.init.zeros_(self.linear.bias)

    def forward(self, encoding: Encoding) -> Tensor:
        if self.linear is None:
            assert encoding.scores is not None
            return encoding.scores
        scores = self.linear(encoding.vectors)
        return scores if encoding.scores is None else scores + encoding.scores

    @torch.no_grad()
    def scores(self, encoder: Encoder, nodes: np.ndarray) -> Tensor:
        return torch.cat([self(encoding) for encoding in encoder.stream(nodes)])

    @torch.no_grad()
    def outputs(self, encoder: Encoder) -> np.ndarray:
        """Every node's scores, [N, size]."""
        scores = np.empty((encoder.graph.node_count, self.target.size), np.float32)
        for rows, encoding in encoder.stream_all("Predicting"):
            scores[rows] = self(encoding).cpu().numpy()
        return scores

    def columns(self, outputs: np.ndarray, probabilities: bool = False) -> dict[str, Any]:
        return self.target.columns(outputs, probabilities)

    def adopt_choices(self, validated: Self) -> None:
        """Take over what validation chose for a head like this one."""
        self.target.adopt_calibration(validated.target)

    def describe(self) -> dict[str, Any]:
        return {"target": asdict(self.target)}  # type: ignore[call-overload]

    @classmethod
    def restore(cls, description: dict[str, Any], width: int, settings: Settings) -> Self:
        return cls(TARGETS[settings.task](**description["target"]), width, settings)


def supervised_phases(
    encoder: Encoder, head: NodeHead, train: Examples, val: Examples | None, settings: Settings
) -> list[Phase]:
    """Without `val`, as when refitting, each phase keeps its last step."""
    goals, loss = head.target.goals(train.values), head.target.loss(train.values, settings)

    def losses(step: Step) -> dict[str, Tensor]:
        rows = step.sample(len(train.nodes), encoder.batch_limit(settings.batch_size))
        scores = head(encoder(train.nodes[rows]))
        return {"train": loss(scores, to_device(goals[rows], encoder.device))}

    return [
        Phase(
            name="finetune",
            steps=settings.epochs,
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            losses=losses,
            validation=val and _validation(encoder, head, val, settings),
        )
    ]


def _validation(encoder: Encoder, head: NodeHead, val: Examples, settings: Settings) -> Validation:
    if len(val.nodes) > (most := encoder.batch_limit(MOST_VALIDATED)):
        progress.note(
            f"The epoch is chosen on a sample of {most:,} of the {len(val.nodes):,} validation "
            "nodes. The final scores use them all."
        )
        val = val.sample(most, seed=0)
    return Validation.of(
        settings,
        scores=partial(head.scores, encoder, val.nodes),
        measure=lambda scores: head.target.measure_uncalibrated(scores.cpu().numpy(), val.values),
    )
