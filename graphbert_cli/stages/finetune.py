"""`finetune`: train for a task, from a pretrained encoder where there is one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphbert_cli import progress
from graphbert_cli.errors import InputError
from graphbert_cli.stages import starts
from graphbert_cli.stages.datasets import Dataset
from graphbert_cli.stages.planning import (
    Plan,
    create_run,
    datasets_of,
    make_plan,
    stopped_run,
    working_on,
)
from graphbert_cli.stages.pretrain import carry_out_pretraining, create_pretraining
from graphbert_cli.stages.request import Request, parse_request
from graphbert_cli.stages.workspace import PathLike, Workspace, open_workspace
from graphbert_cli.store.runs import Run

if TYPE_CHECKING:
    from graphbert_cli.stages.jobs.finetuning import FinetuningJob

Summary = dict[str, dict[str, dict[str, Any]]]  # part -> metric -> "mean", "std" and "values"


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
    predictions: Path | None
    warnings: list[str]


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
            return result_of(workspace, resume_run(workspace, resume, dataset, request, name))
        if name:
            workspace.runs.check_free(name)
        plan = make_plan(workspace, [dataset], request)
        check_plan(plan)
        return result_of(workspace, train(workspace, plan, name))


def check_plan(plan: Plan) -> None:
    settings = plan.settings
    if settings.task in ("cluster", "link") and (settings.refit or settings.labels_per_class):
        flag = "--refit" if settings.refit else "--labels-per-class"
        raise InputError(f"{flag} is about labels, which --task {settings.task} never uses.")
    start = plan.start and starts.Start.of(plan.start, plan.dataset, settings, settings.seed)
    if settings.task == "cluster" and start and not start.shares_features:
        raise InputError(
            f"--from {start.run.name} does not fit: it has other features, and clustering "
            f"trains no input map. First run: graphbert pretrain DATASET --from {start.run.name}"
        )
    _job(settings.task).check(plan.dataset, settings)
    _warn_of_idle_options(plan)


def _warn_of_idle_options(plan: Plan) -> None:
    task, request = plan.settings.task, plan.request
    has_text = any(column.kind == "text" for column in plan.dataset.graph.columns)
    idle = {
        "clusters": task != "cluster" and "without --task cluster",
        "label_separator": task != "multilabel" and "without --task multilabel",
        "class_weight": task not in ("classify", "multilabel") and f"with --task {task}",
        "shortcuts": task in ("cluster", "link") and f"with --task {task}",
        "text_model": not has_text and "without a text column. Name one with --text",
    }
    idle |= dict.fromkeys(("epochs", "lr", "split"), task == "cluster" and "with --task cluster")
    if plan.settings.model != "graphbert":
        idle |= dict.fromkeys(("k", "residual"), f"with --model {plan.settings.model}")
    if request.scratch or (plan.start and not request.from_config):
        cause = "with --scratch" if request.scratch else "with --from, whose run is trained already"
        idle |= dict.fromkeys(("objective", "pretrain_epochs", "pretrain_lr"), cause)
    for name in sorted(request.typed):
        if idle.get(name):
            progress.warn(f"--{name.replace('_', '-')} has no effect {idle[name]}.")


def train(
    workspace: Workspace, plan: Plan, name: str | None, command: str = "finetune", **record: Any
) -> Run:
    """Create the run and carry it out. Any command but `finetune` pretrains first."""
    workspace.join_ranks()

    def create() -> Run:
        # Under the lock, a second command finds this one's pretraining instead of repeating it.
        with workspace.cache.lock("new-run"):
            start = plan.start or _choose_start(workspace, plan, command, name)
            settings = plan.settings
            if start and start.stage == "pretrain":  # so that the saved settings tell the truth
                settings = replace(settings, **start.settings.within("pretraining"))
            whole = replace(plan, start=start, settings=settings)
            return create_run(workspace, whole, "finetune", name, command=command, **record)

    return _carry_out(workspace, workspace.ranks.from_leader(create), plan.dataset)


def resume_run(
    workspace: Workspace, resume: PathLike, dataset: Any, request: Request, name: str | None
) -> Run:
    run = stopped_run(workspace, resume, request, name)
    if run.stage == "pretrain":
        waiting = [
            other
            for other in workspace.runs.all()
            if other.record["pretrained"] == run.name and other.stage == "finetune"
        ]
        if not waiting:
            raise InputError(f"Go on with: graphbert pretrain --resume {resume}")
        run = waiting[-1]
    if run.finished:
        progress.note(f"The run {run.name} is already finished.")
        return run.check()
    (opened,) = datasets_of(workspace, run, [] if dataset is None else [dataset])
    workspace.join_ranks()
    return _carry_out(workspace, run, opened)


def _choose_start(workspace: Workspace, plan: Plan, command: str, name: str | None) -> Run | None:
    request, settings = plan.request, plan.settings
    if request.scratch or request.settings.get("objective") == "none":
        return None
    lost_start = request.from_run is not None
    if command == "finetune" and not lost_start:
        if found := starts.newest_fitting(workspace, plan.dataset, settings, request.settings):
            return found
        if settings.task != "cluster":
            if settings.objective != "none":
                progress.note(
                    "No pretraining run fits, so this trains from scratch. `graphbert run` "
                    "pretrains first."
                )
            return None
        progress.note("No pretraining run fits, and clustering needs one: pretraining first.")
    elif settings.objective == "none" and settings.task != "cluster":
        return None
    if settings.objective == "none":
        plan = replace(plan, settings=replace(settings, objective="both"))
    done = starts.identical_pretraining(workspace, plan.dataset, plan.settings)
    if done and not workspace.cache.force:
        return done
    own_name = f"{name[:100]}-pretrain" if name else None
    is_free = own_name and not (workspace.runs.folder / own_name).exists()
    return create_pretraining(workspace, plan, own_name if is_free else None)


def _carry_out(workspace: Workspace, run: Run, dataset: Dataset) -> Run:
    from graphbert_cli.stages.jobs.bench import Bench

    with working_on(workspace, run):
        if run.record["pretrained_at"]:
            _finish_pretraining(workspace, run.record["pretrained_at"], dataset)
        _job(run.settings.task)(Bench.of(workspace, run), dataset).carry_out()
    return Run(run.path)


def _finish_pretraining(workspace: Workspace, where: str, dataset: Dataset) -> None:
    """Carry out the pretraining that a run waits for, unless another command does or did."""
    ranks, earlier = workspace.ranks, workspace.runs.find(where)
    if ranks.from_leader(lambda: earlier.finished):
        return
    with working_on(workspace, earlier, is_part=True):
        if not ranks.from_leader(lambda: Run(earlier.path).finished):
            carry_out_pretraining(workspace, earlier, [dataset])


def _job(task: str) -> "type[FinetuningJob]":
    from graphbert_cli.stages.jobs.clusters import ClusterJob
    from graphbert_cli.stages.jobs.links import LinkJob
    from graphbert_cli.stages.jobs.nodes import NodeJob

    jobs: dict[str, type[FinetuningJob]] = {"cluster": ClusterJob, "link": LinkJob}
    return jobs.get(task, NodeJob)


def result_of(workspace: Workspace, run: Run) -> FinetuneResult:
    predictions, details = run.path / "predictions.csv", run.details
    return FinetuneResult(
        run=run.name,
        path=run.path,
        pretrained=run.record["pretrained"],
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
        predictions=predictions if predictions.exists() else None,
        warnings=list(workspace.warnings),
    )
