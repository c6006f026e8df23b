"""A run's folder on its way: created, worked on, stopped and taken up again."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from typing import Any

from graphbert_cli import progress
from graphbert_cli.errors import GraphBertError, InputError
from graphbert_cli.experiment.datasets import open_dataset, portable_options, reopen
from graphbert_cli.experiment.drift import column_profile
from graphbert_cli.experiment.link_graphs import as_task_reads
from graphbert_cli.experiment.output_types import label_type
from graphbert_cli.experiment.planning import Plan
from graphbert_cli.experiment.request import FILES, Request
from graphbert_cli.experiment.workspace import RunLike, Workspace
from graphbert_cli.settings import Settings
from graphbert_cli.store.datasets import Dataset
from graphbert_cli.store.runs import Run, claiming


def create_run(
    workspace: Workspace, plan: Plan, stage: str, name: str | None, **fields: Any
) -> Run:
    """An unfinished run that holds all that is needed to carry out the plan, or to resume it."""
    settings, source, start = plan.settings, plan.dataset.source, plan.start
    stored = asdict(settings) | portable_options(source)
    if start:
        is_here = start.path.parent == workspace.runs.folder.absolute()
        stored["from_run"] = start.name if is_here else str(start.path)
        stored["from_run_created"] = start.manifest.created
    elif stage == "finetune":
        stored["scratch"] = True
    model = [] if settings.model == Settings.model else [settings.model]
    what = "pretrain" if stage == "pretrain" else settings.task
    stem = "-".join(["+".join(dataset.name for dataset in plan.datasets), *model, what])
    return workspace.runs.create(
        name,
        stem,
        stored,
        stage=stage,
        sources=[dataset.source for dataset in plan.datasets],
        keys=[dataset.keys for dataset in plan.datasets],
        roles=plan.dataset.graph.findings.node_roles,
        settled=plan.dataset.graph.findings.settled,
        label_type=label_type(plan.dataset.graph),
        roles_were_given=plan.roles is not None,
        columns=column_profile(plan.dataset.graph),
        pretrained=start and start.name,
        pretrained_created=start and start.manifest.created,
        pretrained_at=stored.get("from_run"),
        typed=sorted(plan.request.typed),
        **{"command": stage} | fields,
    )


def repeat_command(run: Run) -> str:
    """The command line that does this run again."""
    words = ["graphbert", run.manifest.command]
    for source in run.manifest.sources:
        if source.location:
            words.append(source.name if source.kind == "python" else source.location)
        words += [w for n in FILES if n in source.options for w in (f"--{n}", source.options[n])]
    return shlex.join([*words, "--config", str(run.path / "settings.toml")])


def stopped_run(workspace: Workspace, run: RunLike, request: Request, name: str | None) -> Run:
    """The run that `--resume` names."""
    found = workspace.runs.find(run)
    stored = asdict(found.settings) | found.manifest.sources[0].options
    changed = [n for n, v in (request.settings | request.reading).items() if stored.get(n) != v]
    if name not in (None, found.name):
        changed.append("name")
    if changed:
        raise InputError(
            f"--resume goes on with the settings that {found.name} was started with. Leave out: "
            f"{', '.join(changed)}."
        )
    return found


def datasets_of(workspace: Workspace, run: Run, given: Sequence[Any] = ()) -> list[Dataset]:
    """The datasets that a stopped run was training on, which must not have changed."""
    manifest, precedent = run.manifest, run.manifest.precedent
    # The first release guessed some roles otherwise.
    keeps_roles = precedent.first_release and len(manifest.sources) == 1
    roles = manifest.roles if manifest.roles_were_given or keeps_roles else None
    if given:
        request = Request(reading=portable_options(manifest.sources[0]))
        datasets = [
            open_dataset(workspace, dataset, request, roles=roles, precedent=precedent)
            for dataset in given
        ]
    else:
        datasets = [
            reopen(workspace, source, roles, precedent, keys)
            for source, keys in zip(manifest.sources, manifest.keys, strict=True)
        ]
    datasets = [as_task_reads(dataset, run.settings.task) for dataset in datasets]
    if [dataset.keys for dataset in datasets] != run.manifest.keys:
        raise InputError(
            f"The data is not what {run.name} was started on, so it cannot go on. Put the "
            "earlier files back, or start a new run."
        )
    return datasets


@contextmanager
def working_on(workspace: Workspace, run: Run, *, is_part: bool = False) -> Iterator[None]:
    """Claim a run. If it stops, say how to go on; if it fails with nothing to keep, remove it.

    A run that `is_part` of another may be shared with other commands, so it is waited for.
    """
    with claiming(run.path, wait=is_part) if workspace.host.ranks.leads else nullcontext():
        try:
            yield
        except KeyboardInterrupt:
            if not is_part:
                command = run.manifest.command
                progress.note(f"Stopped. Go on with: graphbert {command} --resume {run.name}")
            raise
        except GraphBertError:
            if workspace.host.ranks.leads:
                run.remove_if_empty()
            raise
