"""`run`: the four stages in a row."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphbert_cli import progress
from graphbert_cli.stages.finetune import FinetuneResult, check_plan, result_of, resume_run, train
from graphbert_cli.stages.planning import Plan, make_plan
from graphbert_cli.stages.plot import draw_after_run
from graphbert_cli.stages.preprocess import prepare, summarise
from graphbert_cli.stages.request import parse_request
from graphbert_cli.stages.starts import Start
from graphbert_cli.stages.workspace import PathLike, Workspace, open_workspace


@dataclass(frozen=True, kw_only=True)
class RunResult(FinetuneResult):
    figures: list[Path]
    report: Path | None


def run(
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
) -> RunResult:
    """Preprocess, pretrain once for each seed, fine-tune, and draw the figures and the report.

    `from_run` and `scratch` skip pretraining. `options` are settings and reading options.
    """
    request = parse_request(options, config, from_run=from_run, scratch=scratch)
    with open_workspace(cache, force=force, device=device, threads=threads) as workspace:
        if resume:
            finished = resume_run(workspace, resume, dataset, request, name)
        else:
            if name:
                workspace.runs.check_free(name)
            plan = make_plan(workspace, [dataset], request, remember=("text_model",))
            check_plan(plan)
            _preprocess(workspace, plan)
            finished = train(workspace, plan, name, command="run")
        drawn = draw_after_run(workspace, finished) if workspace.ranks.leads else ([], None)
        return RunResult(**vars(result_of(workspace, finished)), figures=drawn[0], report=drawn[1])


def _preprocess(workspace: Workspace, plan: Plan) -> None:
    dataset, settings = plan.dataset, plan.settings
    fitted = Start.of(plan.start, dataset, settings, settings.seed).fitted if plan.start else None
    progress.found(summarise(dataset, prepare(workspace, dataset, settings, fitted)))
