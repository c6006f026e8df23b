"""From a request to datasets and whole settings, before any run exists. No torch is needed yet."""

import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from scipy import sparse

from graphbert_cli import progress, recipes
from graphbert_cli.errors import GraphBertError, InputError
from graphbert_cli.settings import FIELDS, Settings
from graphbert_cli.stages.datasets import Dataset, open_dataset, portable_options, reopen
from graphbert_cli.stages.drift import column_profile
from graphbert_cli.stages.request import FILES, Request
from graphbert_cli.stages.splitting import training_size
from graphbert_cli.stages.starts import encoder_settings, refuse_unfit
from graphbert_cli.stages.workspace import PathLike, Workspace
from graphbert_cli.store.runs import Run, claiming


@dataclass(frozen=True, kw_only=True)
class Plan:
    request: Request
    datasets: list[Dataset]
    settings: Settings
    start: Run | None  # the run named by `--from`
    # The roles that the columns were read with, if they are those of `start`.
    roles: dict[str, str] | None = None

    @property
    def dataset(self) -> Dataset:
        return self.datasets[0]


def make_plan(
    workspace: Workspace, datasets: Sequence[Any], request: Request, remember: Sequence[str] = ()
) -> Plan:
    """With `remember`, the dataset is remembered, and those settings with it."""
    start = _named_start(workspace, request)
    kept = {n: request.settings[n] for n in remember if n in request.settings} if remember else None
    opened, roles = [], None
    for dataset in datasets:
        like_start = _open_like(start, workspace, dataset, request, kept) if start else None
        if start and like_start and len(datasets) == 1:
            opened, roles = [like_start], start.record["roles"]
        else:
            opened.append(_open_plainly(start, workspace, dataset, request, kept))
    given = {n: v for n, v in opened[0].source.options.items() if n in FIELDS}
    if request.settings.get("task") == "link":
        given.pop("split", None)  # what was remembered is a drawn split of nodes
    if start:
        given |= _inherited(start, request)
    settings = recipes.resolve(
        given | request.settings, _situation(opened, given | request.settings)
    )
    if start:
        for dataset in opened:
            refuse_unfit(start, dataset, settings)
    return Plan(request=request, datasets=opened, settings=settings, start=start, roles=roles)


def _named_start(workspace: Workspace, request: Request) -> Run | None:
    if request.from_run is None:
        return None
    if not request.from_config:
        return workspace.runs.find(request.from_run).check()
    with suppress(InputError):
        start = workspace.runs.find(request.from_run).check()
        if request.from_run_created in (None, start.created):
            shaping = start.settings.within("encoder", "pretraining")
            shaping |= {"seed": start.settings.seed} if start.stage == "pretrain" else {}
            if all(request.settings[n] == shaping[n] for n in request.typed & shaping.keys()):
                return start
    progress.warn(
        f"These settings started from the run {request.from_run}, which is not here or does not "
        "have the options given now. Pretraining is done anew on this graph."
    )
    return None


def _open_like(
    start: Run, workspace: Workspace, dataset: Any, request: Request, kept: dict[str, Any] | None
) -> Dataset | None:
    """Read a dataset just as the earlier run's was, if it has the same columns and no other wish.

    Kinds of columns are guessed from their values, so they could otherwise differ by chance.
    """
    earlier = portable_options(start.sources[0])
    if any(value != earlier.get(n) for n, value in request.reading.items() if n not in FILES):
        return None
    with suppress(InputError):
        like = replace(request, reading=earlier | request.reading)
        opened = open_dataset(workspace, dataset, like, roles=start.record["roles"])
        same_roles = opened.graph.findings.node_roles == start.record["roles"]
        if same_roles and portable_options(opened.source) == earlier:
            return open_dataset(
                workspace, dataset, like, remember=kept, roles=start.record["roles"]
            )
    return None


def _open_plainly(
    start: Run | None,
    workspace: Workspace,
    dataset: Any,
    request: Request,
    kept: dict[str, Any] | None,
) -> Dataset:
    """Going on from a fine-tuned run, its reading options apply unless others are given."""
    if start and start.stage == "finetune" and request.reading.keys() <= set(FILES):
        with suppress(InputError):
            like = replace(request, reading=portable_options(start.sources[0]) | request.reading)
            return open_dataset(workspace, dataset, like, remember=kept)
    return open_dataset(workspace, dataset, request, remember=kept)


def _inherited(start: Run, request: Request) -> dict[str, Any]:
    """What `--from` implies, unless the caller says otherwise."""
    earlier = start.settings
    inherited = {"recipe": earlier.recipe} | encoder_settings(start)
    if any(request.settings.get(n, inherited[n]) != inherited[n] for n in ("recipe", "model")):
        inherited = {}  # the other recipe's own settings apply, and must happen to fit
    if start.stage == "finetune":
        inherited |= {"shortcuts": earlier.shortcuts} if earlier.shortcuts else {}
        return inherited | {"task": earlier.task, "label_separator": earlier.label_separator}
    return inherited


def _situation(datasets: Sequence[Dataset], given: dict[str, Any]) -> recipes.Situation:
    graph = datasets[0].graph
    is_vector = [column.kind for column in graph.columns] == ["vector"]
    return recipes.Situation(
        task=given.get("task", "classify"),
        nodes=sum(dataset.graph.node_count for dataset in datasets),
        links=sum(dataset.graph.link_count for dataset in datasets),
        labelled=training_size(graph, given),
        vector_is_sparse=is_vector and sparse.issparse(graph.columns[0].values),
        has_text=any(column.kind == "text" for column in graph.columns),
        has_own_lr="lr" in given,
        vector_width=graph.columns[0].values.shape[1] if is_vector else 0,
    )


def create_run(
    workspace: Workspace, plan: Plan, stage: str, name: str | None, **record: Any
) -> Run:
    """An unfinished run that holds all that is needed to carry out the plan, or to resume it."""
    settings, source, start = plan.settings, plan.dataset.source, plan.start
    stored = asdict(settings) | portable_options(source)
    if start:
        is_here = start.path.parent == workspace.runs.folder.absolute()
        stored["from_run"] = start.name if is_here else str(start.path)
        stored["from_run_created"] = start.created
    elif stage == "finetune":
        stored["scratch"] = True
    model = [] if settings.model == "graphbert" else [settings.model]
    what = "pretrain" if stage == "pretrain" else settings.task
    stem = "-".join(["+".join(dataset.name for dataset in plan.datasets), *model, what])
    base = {
        "stage": stage,
        "command": stage,
        "sources": [asdict(dataset.source) for dataset in plan.datasets],
        "keys": [asdict(dataset.keys) for dataset in plan.datasets],
        "roles": plan.dataset.graph.findings.node_roles,
        "columns": column_profile(plan.dataset.graph),
        "roles_were_given": plan.roles is not None,
        "pretrained": start and start.name,
        "pretrained_created": start and start.created,
        "pretrained_at": stored.get("from_run"),
    }
    return workspace.runs.create(name, stem, stored, base | record)


def repeat_command(run: Run) -> str:
    """The command line that does this run again."""
    words = ["graphbert", run.record["command"]]
    for source in run.sources:
        if source.location:
            words.append(source.name if source.kind == "python" else source.location)
        words += [w for n in FILES if n in source.options for w in (f"--{n}", source.options[n])]
    return shlex.join([*words, "--config", str(run.path / "settings.toml")])


def stopped_run(workspace: Workspace, run: PathLike, request: Request, name: str | None) -> Run:
    """The run that `--resume` names."""
    found = workspace.runs.find(run)
    stored = asdict(found.settings) | found.sources[0].options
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
    roles = run.record["roles"] if run.record["roles_were_given"] else None
    if given:
        request = Request(reading=portable_options(run.sources[0]))
        datasets = [open_dataset(workspace, dataset, request, roles=roles) for dataset in given]
    else:
        datasets = [reopen(workspace, source, roles) for source in run.sources]
    if [asdict(dataset.keys) for dataset in datasets] != run.record["keys"]:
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
    with claiming(run.path, wait=is_part) if workspace.ranks.leads else nullcontext():
        try:
            yield
        except KeyboardInterrupt:
            if not is_part:
                command = run.record["command"]
                progress.note(f"Stopped. Go on with: graphbert {command} --resume {run.name}")
            raise
        except GraphBertError:
            if workspace.ranks.leads and not run.finished and not any(run.work.glob("*")):
                shutil.rmtree(run.path)
            raise
