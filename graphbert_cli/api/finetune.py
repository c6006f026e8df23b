"""`finetune`: train for a task, from a pretrained encoder where there is one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphbert_cli import progress
from graphbert_cli.experiment import experiment
from graphbert_cli.experiment.request import parse_request
from graphbert_cli.experiment.workspace import PathLike, open_workspace
from graphbert_cli.scores import Summary
from graphbert_cli.store.runs import Run


@dataclass(frozen=True, kw_only=True)
class FinetuneResult:
    run: str
    path: Path
    pretrained: str | None
    task: str
    model: str
    seeds: list[int]
    metrics: Summary
    metric: str  # the one that the run is judged by
    counts: dict[str, int]  # how many nodes or links each part has
    interval: list[float] | None  # 95%, of `metric` on the test part
    yardsticks: dict[str, Summary]
    not_beaten: list[str]  # the yardsticks that score as well as the model or better
    shortcuts: list[str]  # those that the delivered model kept
    threshold: float | None  # the probability from which a rare or positive class is predicted
    decision: dict[str, Any] | None  # those `classes`, their test `cases`, `are_rare` and the `aim`
    predictions: Path | None
    warnings: list[str]
    question: str | None = None  # of a database, in words
    members: list[dict[str, Any]]  # each learner tried: its name, weight, seconds and metrics


def finetune(
    dataset: Any = None,
    *,
    from_run: PathLike | None = None,
    scratch: bool = False,
    name: str | None = None,
    config: PathLike | None = None,
    resume: PathLike | None = None,
    force: bool = False,
    cache: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> FinetuneResult:
    """Train for `task`, and save the model, its scores and its predictions as a run.

    It starts from `from_run`, or from the newest pretraining run that fits, or with `scratch` from
    nothing. `options` are settings and reading options.
    """
    request = parse_request(options, config, from_run=from_run, scratch=scratch)
    with open_workspace(cache, force=force, device=device, threads=threads) as workspace:
        if resume:
            return result_of(experiment.resume(workspace, resume, dataset, request, name))
        return result_of(experiment.run_experiment(workspace, dataset, request, name, "finetune"))


def result_of(run: Run) -> FinetuneResult:
    predictions, details = run.path / "predictions.csv", run.details
    return FinetuneResult(
        run=run.name,
        path=run.path,
        pretrained=run.manifest.pretrained,
        task=run.settings.task,
        model=run.settings.model,
        seeds=list(run.settings.seeds),
        metrics=run.metrics,
        metric=details["metric"],
        counts=details["counts"],
        interval=details["interval"],
        yardsticks=details["yardsticks"],
        not_beaten=details["not_beaten"],
        shortcuts=details.get("shortcuts", []),
        threshold=details.get("threshold"),
        decision=details.get("decision"),
        members=details.get("members", []),
        predictions=predictions if predictions.exists() else None,
        question=details["data"].get("question"),
        warnings=progress.warnings_so_far(),
    )
