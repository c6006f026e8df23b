"""Scoring a blend's members, and the simple learners that a model should beat, on its split."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphbert_cli import progress
from graphbert_cli.context.graph_data import GraphData
from graphbert_cli.data.examples import Examples
from graphbert_cli.learners import BASELINES, baseline_named
from graphbert_cli.learners.base import Applied, Predictor, Setup
from graphbert_cli.scores import Scores
from graphbert_cli.store.code import code_key
from graphbert_cli.store.files import key_of, read_json, write_json
from graphbert_cli.store.graphs import values_key
from graphbert_cli.tasks.base import Split, Task
from graphbert_cli.tasks.targets import Target

_MOST_SCORED = 50_000


def member_scores(task: Task, answers: Applied, split: Split) -> list[dict[str, Any]]:
    """Each learner that a blend tried, on its own."""
    parts = _scored_parts(task, answers.target, split) if answers.predictor.members else {}
    return [
        {"name": member.name, "weight": member.weight, "seconds": member.seconds}
        | {"scores": _measured(member.predictor, answers.data, parts)}
        for member in answers.predictor.members
    ]


def baseline_scores(task: Task, data: GraphData, split: Split, setup: Setup) -> dict[str, Scores]:
    """By each baseline's title."""
    if not task.own_baselines:
        return {}
    target = setup.target
    parts = _scored_parts(task, target, split)
    train = task.examples(target, split.train)

    def build(folder: Path) -> None:
        results = {}
        with progress.track("Scoring the baselines"):
            for title, name in task.own_baselines.items():
                learner = baseline_named(name, task.settings)
                fitted = learner.fit(data, train, parts["val"], replace(setup, earlier=None))
                listed = task.list_scores(Applied(fitted, data), split)
                scores = _measured(fitted, data, parts).items()
                results[title] = {part: listed.get(part, {}) | own for part, own in scores}
        data.release_features()
        write_json(folder / "scores.json", results)

    code = code_key(
        type(task).__module__, *(BASELINES[n].split(":")[0] for n in task.own_baselines.values())
    )
    examples = [
        values_key(array)
        for part in (train, *parts.values())
        for array in (part.subjects, part.targets)
    ]
    asked = (setup.metric, task.settings.metric, task.settings.class_weight, target.size)
    key = key_of(code, data.keys.unlabelled, data.fitted.encoders_key, *asked, *examples)
    return read_json(data.cache.artifact("yardsticks", key, build) / "scores.json")


def _scored_parts(task: Task, target: Target, split: Split) -> dict[str, Examples]:
    if max(map(len, split.scored.values())) > _MOST_SCORED:
        progress.note(f"Baselines and members are scored on samples of up to {_MOST_SCORED:,}.")
    return {n: task.examples(target, part).sample(_MOST_SCORED) for n, part in split.scored.items()}


def _measured(predictor: Predictor, data: GraphData, parts: dict[str, Examples]) -> Scores:
    """With a calibration of its own."""
    together = predictor.predict(data, np.concatenate([part.subjects for part in parts.values()]))
    outputs = dict(zip(parts, np.split(together, [len(parts["val"])]), strict=False))
    target = predictor.target.calibrated(outputs["val"], parts["val"].targets)
    return {name: target.measure(outputs[name], part.targets) for name, part in parts.items()}
