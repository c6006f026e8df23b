"""`pretrain`: learn from one graph or several, without labels."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from graphbert_cli.errors import InputError
from graphbert_cli.stages.datasets import Dataset
from graphbert_cli.stages.planning import (
    Plan,
    create_run,
    datasets_of,
    make_plan,
    stopped_run,
    working_on,
)
from graphbert_cli.stages.request import parse_request
from graphbert_cli.stages.starts import pretraining_code, pretraining_key
from graphbert_cli.stages.workspace import PathLike, Workspace, open_workspace
from graphbert_cli.store.runs import Run

# On this command, the short names mean pretraining's own settings.
_SHORT_NAMES = ("epochs", "lr", "weight_decay", "batch_size")


@dataclass(frozen=True, kw_only=True)
class PretrainResult:
    run: str
    path: Path
    pretrained: str | None  # the run that this one went on from
    losses: dict[str, dict[str, float]]  # objective -> its "first" and "last" loss, first seed
    warnings: list[str]


def pretrain(
    *datasets: Any,
    from_run: PathLike | None = None,
    name: str | None = None,
    config: PathLike | None = None,
    resume: PathLike | None = None,
    force: bool = False,
    cache: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> PretrainResult:
    """Train one encoder on the datasets' attributes and structure, and save it as a run.

    `options` are settings and reading options. With `task="link"` it sees training links only.
    """
    options = {key: value for key, value in options.items() if value is not None}
    for short in options.keys() & _SHORT_NAMES:
        options.setdefault(f"pretrain_{short}", options.pop(short))
    request = parse_request(options, config, from_run=from_run)
    with open_workspace(cache, force=force, device=device, threads=threads) as workspace:
        if resume:
            run = stopped_run(workspace, resume, request, name)
            if run.stage != "pretrain":
                raise InputError(f"Go on with: graphbert {run.record['command']} --resume {resume}")
            opened = [] if run.finished else datasets_of(workspace, run, datasets)
            workspace.join_ranks()
        else:
            if request.settings.get("objective") == "none" and "objective" in options:
                raise InputError("With --objective none there is nothing to pretrain.")
            if name:
                workspace.runs.check_free(name)
            plan = make_plan(workspace, datasets or [None], request)
            workspace.join_ranks()
            opened = plan.datasets
            run = workspace.ranks.from_leader(lambda: create_pretraining(workspace, plan, name))
        if not run.finished:
            with working_on(workspace, run):
                carry_out_pretraining(workspace, run, opened)
        return _result(workspace, Run(run.path))


def create_pretraining(workspace: Workspace, plan: Plan, name: str | None) -> Run:
    if plan.settings.objective == "none":  # a recipe that pretrains only when asked to
        plan = replace(plan, settings=replace(plan.settings, objective="both"))
    return create_run(
        workspace,
        plan,
        "pretrain",
        name,
        code=pretraining_code(),
        data=[dataset.unlabelled_key for dataset in plan.datasets],
        pretraining_key=None if plan.start else pretraining_key(plan.datasets, plan.settings),
    )


def carry_out_pretraining(workspace: Workspace, run: Run, datasets: list[Dataset]) -> None:
    from graphbert_cli.stages.jobs.pretraining import PretrainingJob

    PretrainingJob(workspace, run, datasets).carry_out()


def _result(workspace: Workspace, run: Run) -> PretrainResult:
    losses: dict[str, dict[str, float]] = {}
    for row in run.history:
        for key, value in row.items():
            if key.endswith("_loss") and row["seed"] == run.settings.seed:
                losses.setdefault(key.removesuffix("_loss"), {"first": value})["last"] = value
    return PretrainResult(
        run=run.name,
        path=run.path,
        pretrained=run.record["pretrained"],
        losses=losses,
        warnings=list(workspace.warnings),
    )
