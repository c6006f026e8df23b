"""`plot`: figures and the report, from run records alone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from graphbert_cli import progress
from graphbert_cli.errors import InputError
from graphbert_cli.figures import gallery, style
from graphbert_cli.figures.node_map import NodeMap
from graphbert_cli.figures.report import write_report
from graphbert_cli.stages.workspace import PathLike, Workspace, open_workspace
from graphbert_cli.store.runs import Run


@dataclass(frozen=True, kw_only=True)
class PlotResult:
    runs: list[str]
    figures: list[Path]
    report: Path | None
    warnings: list[str]


def plot(
    *runs: PathLike,
    output: PathLike | None = None,
    format: str = "png",
    report: PathLike | None = None,
    cache: PathLike | None = None,
) -> PlotResult:
    """Draw the figures of the named runs, or of the newest one and its pretraining.

    They go into each run's `figures/`, or into `output` with the run's name before their own.
    `report` is an HTML file about the first run.
    """
    format = style.check_format(format)
    with open_workspace(cache) as workspace:
        folder = None if output is None else _output_folder(workspace, output)
        page = None if report is None else _report_file(workspace, report)
        named = (workspace.runs.find(run).check() for run in runs)
        chosen = list({run.path.resolve(): run for run in named}.values()) or _newest(workspace)
        if page and runs and len(chosen) > 1:
            progress.warn(f"A report is about one run: this one is about {chosen[0].name}.")
        figures = _draw(workspace, chosen, folder, format, page)
        return PlotResult(
            runs=[run.name for run in chosen],
            figures=figures,
            report=page,
            warnings=list(workspace.warnings),
        )


def draw_after_run(workspace: Workspace, run: Run) -> tuple[list[Path], Path | None]:
    page = run.path / "report.html"
    try:
        return _draw(workspace, [run], None, "png", page), page
    except OSError as error:  # the run is whole, and its scores should still be shown
        progress.warn(
            f"The figures could not be written ({error}). To try again: "
            f"graphbert plot {run.name} --report report.html"
        )
        return [], None


def _draw(
    workspace: Workspace, runs: Sequence[Run], folder: Path | None, format: str, page: Path | None
) -> list[Path]:
    named = _by_distinct_names(runs)
    paths: list[Path] = []
    pictures: dict[str, bytes] = {}  # for the report

    def save(figures: gallery.Figures, run: Run, prefix: str) -> None:
        for name, figure in figures:
            stem = folder / f"{prefix}{name}" if folder else run.path / "figures" / name
            paths.append(path := style.save(figure, stem.with_name(f"{stem.name}.{format}")))
            if page and run is runs[0] and name != "map":
                pictures[name] = path.read_bytes() if format == "png" else style.as_png(figure)

    with style.styled(), progress.track("Drawing", len(runs)) as advance:
        maps = [NodeMap.of(run) for run in runs]
        for (name, run), node_map in zip(named.items(), maps, strict=True):
            figures = gallery.figures_of(run, node_map)
            if run.stage != "pretrain" and (earlier := _pretraining_of(workspace, run)):
                losses = gallery.pretraining_figures(earlier)
                if not any(earlier.path.samefile(other.path) for other in runs):
                    figures = chain(losses, figures)
                elif page and run is runs[0]:
                    pictures |= {own: style.as_png(figure) for own, figure in losses}
            save(figures, run, f"{name}-")
            advance()
        save(gallery.comparisons(named), runs[0], "")
        if page:
            write_report(page, runs[0], maps[0], pictures)
    return paths


def _by_distinct_names(runs: Sequence[Run]) -> dict[str, Run]:
    """Runs from different folders may have the same name."""
    named: dict[str, Run] = {}
    for run in runs:
        name, number = run.name, 1
        while name in named:
            number += 1
            name = f"{run.name}~{number}"
        named[name] = run
    return named


def _newest(workspace: Workspace) -> list[Run]:
    finished = [run for run in workspace.runs.all() if run.finished]
    if not finished:
        raise InputError(
            f"There is no finished run in {workspace.runs.folder}. Name a run's folder, or make "
            "one with: graphbert run digits"
        )
    earlier = _pretraining_of(workspace, finished[-1])
    return [finished[-1].check(), *([earlier] if earlier else [])]


def _pretraining_of(workspace: Workspace, run: Run) -> Run | None:
    """The pretraining that a run started from, if it is at hand and whole."""
    if not (name := run.record["pretrained"]):
        return None
    for place in (run.path.parent / name, run.record["pretrained_at"] or name):
        with suppress(InputError):
            found = workspace.runs.find(place).check()
            # Names such as cora-pretrain-1 recur from one machine to the next.
            if found.created == run.record["pretrained_created"]:
                return found if found.stage == "pretrain" else None
    progress.note(f"{run.name} started from {name}, which is not here, so its losses are left out.")
    return None


def _output_folder(workspace: Workspace, given: PathLike) -> Path:
    folder = Path(given).expanduser().absolute()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--output {given} is a file. Give it a folder for the figures.")
    _check_place(workspace, folder, f"--output {given}")
    return folder


def _report_file(workspace: Workspace, given: PathLike) -> Path:
    path = Path(given).expanduser().absolute()
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {given} must name an HTML file, such as report.html.")
    _check_place(workspace, path, f"--report {given}")
    return path


def _check_place(workspace: Workspace, path: Path, option: str) -> None:
    if file := next((p for p in path.parents if p.exists() and not p.is_dir()), None):
        raise InputError(f"{option} cannot be written: {file} is a file, not a folder.")
    path = path.resolve()
    for folder in (path, *path.parents):
        if (folder / "run.json").is_file() and (folder / "settings.toml").is_file():
            if path.relative_to(folder).parts[:1] in (("figures",), ("report.html",)):
                return
            raise InputError(
                f"{option} is inside the run {folder.name}, where only figures/ and report.html "
                "may be written. Choose one of those, or a place outside the run."
            )
    if path.is_relative_to(workspace.runs.folder.resolve()):
        raise InputError(f"{option} is in the folder that holds the runs. Choose another place.")
