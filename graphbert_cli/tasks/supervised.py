"""Learning from labelled nodes, whatever kind of label they have."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from graphbert_cli import progress
from graphbert_cli.models.base import Encoder, Encoding, NodeModel
from graphbert_cli.models.rows import to_device
from graphbert_cli.settings import Settings
from graphbert_cli.tasks.base import MOST_VALIDATED, Head, Phase, Step, Validation
from graphbert_cli.tasks.blend import Blend
from graphbert_cli.tasks.classify import Classes
from graphbert_cli.tasks.multilabel import LabelSets
from graphbert_cli.tasks.probes import Probing
from graphbert_cli.tasks.regress import Numbers
from graphbert_cli.tasks.targets import Examples, Target

TARGETS: dict[str, type[Target]] = {
    "classify": Classes,
    "regress": Numbers,
    "multilabel": LabelSets,
}
_HEAD_PACE = 20  # a new head learns this many times faster than the pretrained encoder


class NodeHead(Head):
    """A node's scores: a linear map of its vector, and what the model's own readout adds."""

    def __init__(self, target: Target, model: NodeModel, settings: Settings) -> None:
        super().__init__()
        self.target = target
        self.blend = Blend(model.width, model.view_widths) if model.view_widths else None
        width = self.blend.size if self.blend else model.width
        self.linear = None if settings.readout == "layer" else nn.Linear(width, target.size)
        if self.linear:
            nn.init.normal_(self.linear.weight, std=0.02)
            nn.init.zeros_(self.linear.bias)

    def forward(self, encoding: Encoding) -> Tensor:
        if self.linear is None:
            assert encoding.scores is not None
            return encoding.scores
        scores = self.linear(self.blend(encoding) if self.blend else encoding.vectors)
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
    def restore(
        cls, description: dict[str, Any], model: NodeModel | None, settings: Settings
    ) -> Self:
        assert model
        return cls(TARGETS[settings.task](**description["target"]), model, settings)


def supervised_phases(
    encoder: Encoder,
    head: NodeHead,
    train: Examples,
    val: Examples | None,
    settings: Settings,
    seed: int,
) -> list[Phase]:
    """Without `val`, as when refitting, each phase keeps its last step."""
    goals, loss = head.target.goals(train.values), head.target.loss(train.values, settings)

    def losses(step: Step) -> dict[str, Tensor]:
        rows = step.sample(len(train.nodes), encoder.batch_limit(settings.batch_size))
        scores = head(encoder(train.nodes[rows]))
        return {"train": loss(scores, to_device(goals[rows], encoder.device))}

    val = _at_most(encoder.batch_limit(MOST_VALIDATED), val) if val else None
    validation = _validation(encoder, head, val, settings) if val else None
    whole = Phase(
        name="finetune",
        steps=settings.epochs,
        lr=settings.lr,
        weight_decay=settings.weight_decay,
        losses=losses,
        validation=validation,
    )
    if head.blend is None:
        return [whole]
    probing = Probing(encoder, head, train, settings, seed)
    whole = replace(whole, decays=True)
    if settings.tuning_views and settings.epochs:  # labels enough for a head on all the evidence
        quick_lr = _HEAD_PACE * settings.lr
        whole = replace(whole, prepare=probing.widen_head, quick=head, quick_lr=quick_lr)
    return [*probing.phases(val.nodes if val else None, validation), whole]


def _validation(encoder: Encoder, head: NodeHead, val: Examples, settings: Settings) -> Validation:
    return Validation.of(
        settings,
        scores=partial(head.scores, encoder, val.nodes),
        measure=lambda scores: head.target.measure_uncalibrated(scores.cpu().numpy(), val.values),
    )


def _at_most(most: int, val: Examples) -> Examples:
    if len(val.nodes) > most:
        progress.note(
            f"The epoch is chosen on a sample of {most:,} of the {len(val.nodes):,} validation "
            "nodes. The final scores use them all."
        )
    return val.sample(most, seed=0)
