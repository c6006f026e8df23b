"""An output never replaces the user's data or a run's own files."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from graphbert_cli.data.readers.formats import source_files
from graphbert_cli.errors import InputError
from graphbert_cli.experiment.request import read_options
from graphbert_cli.experiment.workspace import Workspace
from graphbert_cli.store.datasets import Remembered, Source
from graphbert_cli.store.runs import Run


def check_destination(
    workspace: Workspace, output: Path, sources: Iterable[Source], run: Run | None = None
) -> None:
    """Refuse a file of these sources, of a remembered dataset, or of the run and its sources."""
    if not output.exists():
        return
    output = output.resolve()
    if run and output.is_relative_to(run.path.resolve()):
        raise InputError(f"{output} belongs to the run {run.name}. Choose another file.")
    for source in (
        *sources,
        *(run.manifest.sources if run else ()),
        *Remembered(workspace.cache).all(),
    ):
        if source.kind == "path" and any(output.samefile(file) for file in _files(source)):
            raise InputError(f"{output} is a file of the dataset {source.name}. Choose another.")


def _files(source: Source) -> list[Path]:
    with suppress(InputError, OSError):  # a dataset that is gone has nothing to lose
        path = Path(source.location) if source.location else None
        return [file for file in source_files(path, read_options(source.options)) if file.exists()]
    return []
