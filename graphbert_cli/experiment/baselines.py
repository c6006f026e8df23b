"""Scoring a blend's members, and the simple learners that a model should beat, on its split."""

import math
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
        | {"scores": _measured(*_answered(member.predictor, answers.data, parts), parts)}
        for member in answers.predictor.members
    ]


def baseline_scores(
    task: Task, data: GraphData, split: Split, setup: Setup
) -> tuple[dict[str, Scores], dict[str, dict[str, float]]]:
    """By each baseline's title: its scores, and its headline score on each of the task's slices."""
    if not task.own_baselines:
        return {}, {}
    target = setup.target
    parts = _scored_parts(task, target, split)
    train = task.examples(target, split.train)

    def build(folder: Path) -> None:
        results, sliced = {}, {}
        with progress.track("Scoring the baselines"):
            for title, name in task.own_baselines.items():
                learner = baseline_named(name, task.settings)
                fitted = learner.fit(data, train, parts["val"], replace(setup, earlier=None))
                listed = task.list_scores(Applied(fitted, data), split)
                answered = _answered(fitted, data, parts)
                scores = _measured(*answered, parts).items()
                sliced[title] = _on_slices(task, split, *answered, parts)
                results[title] = {part: listed.get(part, {}) | own for part, own in scores}
        data.release_features()
        write_json(folder / "scores.json", [results, sliced])

    code = code_key(
        type(task).__module__, *(BASELINES[n].split(":")[0] for n in task.own_baselines.values())
    )
    examples = [
        values_key(array)
        for part in (train, *parts.values())
        for array in (part.subjects, part.targets)
    ]
    asked = (setup.metric, task.settings.metric, task.settings.class_weight, target.size)
    key = key_of(
        code,
        data.keys.unlabelled,
        data.fitted.encoders_key,
        *asked,
        task.settings.effort,
        *examples,
    )
    scores, sliced = read_json(data.cache.artifact("yardsticks", key, build) / "scores.json")
    return scores, sliced


def _scored_parts(task: Task, target: Target, split: Split) -> dict[str, Examples]:
    if max(map(len, split.scored.values())) > _MOST_SCORED:
        progress.note(f"Baselines and members are scored on samples of up to {_MOST_SCORED:,}.")
    return {n: task.examples(target, part).sample(_MOST_SCORED) for n, part in split.scored.items()}


def _answered(
    predictor: Predictor, data: GraphData, parts: dict[str, Examples]
) -> tuple[Target, dict[str, np.ndarray]]:
    """Its target, with a calibration of its own, and its outputs for each part."""
    together = predictor.predict(data, np.concatenate([part.subjects for part in parts.values()]))
    outputs = dict(zip(parts, np.split(together, [len(parts["val"])]), strict=False))
    return predictor.target.calibrated(outputs["val"], parts["val"].targets), outputs


def _measured(target: Target, outputs: dict[str, np.ndarray], parts: dict[str, Examples]) -> Scores:
    return {name: target.measure(outputs[name], part.targets) for name, part in parts.items()}


def _on_slices(
    task: Task,
    split: Split,
    target: Target,
    outputs: dict[str, np.ndarray],
    parts: dict[str, Examples],
) -> dict[str, float]:
    scores = {
        key: target.measure(outputs[name][rows], part.targets[rows]).get(task.headline_metric)
        for name, part in parts.items()
        for key, rows in task.slices(split, name, part.subjects).items()
    }
    return {key: own for key, own in scores.items() if own is not None and math.isfinite(own)}
