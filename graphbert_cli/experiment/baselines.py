"""Scoring the simple learners that a model should beat, on the same split."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from graphbert_cli import progress
from graphbert_cli.context.graph_data import GraphData
from graphbert_cli.data.examples import Examples
from graphbert_cli.learners import BASELINES, baseline_named
from graphbert_cli.learners.base import Applied, Predictor, Setup
from graphbert_cli.scores import Scores
from graphbert_cli.store.code import code_key
from graphbert_cli.store.files import key_of, read_json, release, write_json
from graphbert_cli.tasks.base import Split, Task

NETWORK_ALONE = "network alone"  # stands among the baselines of a model with shortcuts
_MOST_SCORED = 50_000


def scores(
    task: Task, answers: Applied, split: Split, setup: Setup, own: Scores
) -> dict[str, Scores]:
    """By each baseline's title. `own` are the scores of the model itself."""
    if not task.baselines:
        return {}
    data, predictor, target = answers.data, answers.predictor, setup.target
    parts = {name: task.examples(target, subjects) for name, subjects in split.scored.items()}
    found = {}
    if predictor.main is not predictor:
        found[NETWORK_ALONE] = (
            _measured(predictor.main, data, parts) if predictor.shortcuts else own
        )
    train = task.examples(target, split.train)

    def build(folder: Path) -> None:
        if max(map(len, parts.values())) > _MOST_SCORED:
            progress.note(f"Each baseline is scored on a sample of up to {_MOST_SCORED:,}.")
        samples, results = {name: part.sample(_MOST_SCORED) for name, part in parts.items()}, {}
        with progress.track("Scoring the baselines"):
            for title, name in task.baselines.items():
                learner = baseline_named(name, task.settings)
                fitted = learner.fit(data, train, samples["val"], replace(setup, earlier=None))
                results[title] = _measured(fitted, data, samples)
        release(data.encoded_features)
        write_json(folder / "scores.json", results)

    code = code_key(
        type(task).__module__, *(BASELINES[n].split(":")[0] for n in task.baselines.values())
    )
    examples = [
        array for part in (train, *parts.values()) for array in (part.subjects, part.targets)
    ]
    asked = (setup.metric, task.settings.metric, task.settings.class_weight, target.size)
    key = key_of(code, data.keys.unlabelled, data.fitted.encoders_key, *asked, *examples)
    return found | read_json(data.cache.artifact("yardsticks", key, build) / "scores.json")


def _measured(predictor: Predictor, data: GraphData, parts: dict[str, Examples]) -> Scores:
    """With a calibration of its own."""
    together = predictor.predict(data, np.concatenate([part.subjects for part in parts.values()]))
    outputs = dict(zip(parts, np.split(together, [len(parts["val"])]), strict=False))
    target = predictor.target.calibrated(outputs["val"], parts["val"].targets)
    return {name: target.measure(outputs[name], part.targets) for name, part in parts.items()}
