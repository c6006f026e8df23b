"""`cache`: what takes up the space, and removing what can be rebuilt."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from graphbert_cli import progress
from graphbert_cli.errors import InputError, suggestion
from graphbert_cli.experiment.datasets import GIVEN_GRAPHS
from graphbert_cli.experiment.workspace import PathLike, Workspace, open_workspace
from graphbert_cli.store.datasets import Remembered
from graphbert_cli.store.files import folder_size
from graphbert_cli.store.runs import claiming


@dataclass(frozen=True, kw_only=True)
class CacheResult:
    path: Path
    artifacts: dict[str, int]  # bytes by kind
    runs: dict[str, int]  # bytes by run
    datasets: dict[str, str]  # remembered name -> its source
    freed: int  # bytes


def cache(
    *,
    clear: bool = False,
    remove_run: str | Sequence[str] = (),
    forget: str | Sequence[str] = (),
    cache: PathLike | None = None,
) -> CacheResult:
    """The sizes, after removing what can be rebuilt, named runs or remembered names."""
    with open_workspace(cache) as workspace:
        remembered = Remembered(workspace.cache)
        runs = {path.name: path for path in workspace.runs.paths()}
        to_remove = _known(remove_run, list(runs), "run")
        to_forget = _known(forget, [source.name for source in remembered.all()], "dataset")
        freed = 0
        for name in to_remove:
            with claiming(runs[name]):
                freed += _remove(runs.pop(name))
            progress.note(f"Removed the run {name}.")
        for name in to_forget:
            remembered.forget(name)
        if clear:
            freed += _clear(workspace)
        kinds = sorted((workspace.cache.root / "artifacts").glob("*"))
        return CacheResult(
            path=workspace.cache.root,
            artifacts={kind.name: size for kind in kinds if (size := folder_size(kind))},
            runs={name: folder_size(path) for name, path in runs.items()},
            datasets={
                source.name: "(from Python)"
                if source.kind == "python"
                else source.location or source.options.get("nodes") or source.options["edges"]
                for source in remembered.all()
            },
            freed=freed,
        )


def _known(given: str | Sequence[str], valid: list[str], kind: str) -> list[str]:
    names = list(dict.fromkeys([given] if isinstance(given, str) else given))
    for name in names:
        if name not in valid:
            raise InputError(f"There is no {kind} {name!r}. {suggestion(name, valid)}")
    return names


def _clear(workspace: Workspace) -> int:
    """Graphs from Python cannot be read again, so they stay while a name or a run needs them."""
    sources = Remembered(workspace.cache).all()
    runs = workspace.runs.all()
    sources += [source for run in runs for source in run.manifest.sources]
    needed = {
        workspace.cache.folder(GIVEN_GRAPHS, s.location) for s in sources if s.kind == "python"
    }
    if len(runs) < len(workspace.runs.paths()):  # a damaged run may need any of them
        needed |= set((workspace.cache.root / "artifacts" / GIVEN_GRAPHS).glob("*"))
    freed = 0
    for entry in sorted(set((workspace.cache.root / "artifacts").glob("*/*")) - needed):
        # What another command is building right now is left to it.
        with suppress(Timeout), workspace.cache.lock(entry.stem).acquire(blocking=False):
            freed += _remove(entry)
    return freed


def _remove(folder: Path) -> int:
    """Renamed first, so that a stop halfway leaves nothing that looks whole."""
    size, doomed = folder_size(folder), folder.with_name(f".{folder.name}.removed")
    shutil.rmtree(doomed, ignore_errors=True)
    shutil.rmtree(folder.rename(doomed))
    return size
