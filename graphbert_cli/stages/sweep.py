"""`sweep`: run a grid of settings as ordinary runs, and rank them on validation."""

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from graphbert_cli import progress
from graphbert_cli.errors import GraphBertError, InputError
from graphbert_cli.scores import METRIC_NAMES, format_summary, signed
from graphbert_cli.stages.finetune import Summary, resume_run, train
from graphbert_cli.stages.request import Request, parse_request
from graphbert_cli.stages.splitting import headline_metric
from graphbert_cli.stages.starts import pretraining_key
from graphbert_cli.stages.sweep_grid import (
    Cell,
    Grid,
    Vary,
    as_typed,
    describe,
    parse_grid,
    plan_cells,
)
from graphbert_cli.stages.workspace import PathLike, Workspace, open_workspace
from graphbert_cli.store.files import key_of, replacing
from graphbert_cli.store.runs import Run
from graphbert_cli.store.tables import check_output, write_table

_NAME = re.compile(r"\w[\w.+=-]{0,119}")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#!@:]")


@dataclass(frozen=True, kw_only=True)
class CellResult:
    settings: dict[str, Any]  # the varied ones
    status: str  # "trained", "reused" or "failed"
    rank: int | None = None  # None without a validation score; ties share a rank
    run: str | None = None
    metrics: Summary = field(default_factory=dict)
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    sweep: str
    path: Path
    dataset: str
    task: str
    vary: Grid
    metric: str  # its mean on validation ranks the cells
    cells: list[CellResult]  # the best first
    winner: str | None  # a run's name
    csv: Path
    markdown: Path
    figure: Path
    warnings: list[str]

    @property
    def shown_scores(self) -> dict[str, tuple[str, str]]:
        """Title -> part and metric: the score that ranks, then the one that had no say."""
        name = METRIC_NAMES[self.metric]
        if self.task == "cluster":
            first = {f"{name} (no labels)": ("val", self.metric)}
            title, second = "NMI (against labels)", ("all", "nmi")
        else:
            first = {f"validation {name}": ("val", self.metric)}
            title, second = f"test {name}", ("test", self.metric)
        is_there = any(_summary(cell, *second) for cell in self.cells)
        return first | ({title: second} if is_there else {})

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and the rows, for people."""
        scores, rows = self.shown_scores, []
        for cell in self.cells:
            found = [(metric, _summary(cell, part, metric)) for part, metric in scores.values()]
            shown = [format_summary(name, summary) if summary else "–" for name, summary in found]
            values = map(as_typed, cell.settings.values())
            rows.append([str(cell.rank or "–"), cell.run or cell.status, *values, *shown])
        return ["rank", "run", *self.vary, *scores], rows

    def remarks(self) -> list[str]:
        """What a reader of the table should know."""
        ranked = [c.metrics["val"][self.metric] for c in self.cells if c.rank is not None]
        seeds = sorted({len(summary["values"]) for summary in ranked})
        said = [f"Ranked by {next(iter(self.shown_scores))}."]
        if seeds == [1]:
            said.append("One seed cannot tell a lead from noise: add --repeats 5.")
        elif seeds:
            said.append(f"Mean ± deviation over {' or '.join(map(str, seeds))} seeds.")
            pair = ranked[:2]
            error = math.sqrt(sum(one["std"] ** 2 / len(one["values"]) for one in pair))
            if len(pair) == 2 and abs(pair[0]["mean"] - pair[1]["mean"]) <= 2 * error:
                said.append("The first two are within two standard errors of each other.")
        return said


def sweep(
    dataset: Any = None,
    *,
    vary: Vary,
    name: str | None = None,
    output: PathLike | None = None,
    format: str = "png",
    from_run: PathLike | None = None,
    scratch: bool = False,
    config: PathLike | None = None,
    force: bool = False,
    cache: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> SweepResult:
    """Run every combination of the values in `vary`, but for those that have been run before.

    `vary` is a list such as ["layers=1,2,5"], or a mapping such as {"layers": [1, 2, 5]}.
    `options` are the settings and reading options that all cells share.
    """
    from graphbert_cli.figures.style import check_format

    request = parse_request(options, config, from_run=from_run, scratch=scratch)
    grid, format = parse_grid(vary, options), check_format(format)
    if name is not None and not _NAME.fullmatch(name):
        raise InputError(
            f"--name {name!r} cannot name a folder: use up to 120 letters, digits and . _ + = -"
        )
    with open_workspace(cache, force=force, device=device, threads=threads) as workspace:
        cells = plan_cells(workspace, dataset, request, grid)
        first, name = cells[0].plan, name or _default_name(cells, grid)
        folder = Path(output or workspace.cache.root / "sweeps" / name).expanduser().absolute()
        workspace.join_ranks()
        workspace.ranks.from_leader(lambda: check_output(folder / "sweep.csv"))
        metric = headline_metric(first.dataset.graph, first.settings)
        ranked = _ranked(_Runner(workspace, name).run_all(cells), metric)
        if all(cell.status == "failed" for cell in ranked):
            raise GraphBertError(f"Every cell failed. The first: {ranked[0].error}")
        result = SweepResult(
            sweep=name,
            path=folder,
            dataset=first.dataset.name,
            task=first.settings.task,
            vary=grid,
            metric=metric,
            cells=ranked,
            winner=ranked[0].run if ranked[0].rank else None,
            csv=folder / "sweep.csv",
            markdown=folder / "sweep.md",
            figure=folder / f"sweep.{format}",
            warnings=[],
        )
        if workspace.ranks.leads:
            write_table(result.csv, [_csv_table(result)], first.settings.verbatim)
            _write_markdown(result)
            _draw(result)
        return replace(result, warnings=list(workspace.warnings))


def _default_name(cells: list[Cell], grid: Grid) -> str:
    """The same sweep gets the same folder again, and another sweep never does."""
    stem = re.sub(r"[^\w+-]+", "-", "-".join([cells[0].plan.dataset.name, *grid])).strip("+-")
    return f"{stem[:100]}-{key_of([cell.key for cell in cells])[:6]}"


@dataclass
class _Runner:
    workspace: Workspace
    name: str
    # Pretraining that this sweep has done, which even `--force` does only once.
    pretrained: dict[str, Run] = field(default_factory=dict)

    def run_all(self, cells: list[Cell]) -> list[CellResult]:
        results = []
        for number, cell in enumerate(cells, 1):
            try:
                results.append(self._run(cell, f"Cell {number} of {len(cells)}"))
            except KeyboardInterrupt:
                progress.note("To go on with the whole sweep, repeat its command.")
                raise
            except Exception as error:
                is_ours = isinstance(error, GraphBertError)
                # A full disk fails every cell, and one rank's own error leaves the others behind.
                if isinstance(error, OSError) or (not is_ours and self.workspace.ranks.size > 1):
                    raise
                cause = str(error) if is_ours else f"{type(error).__name__}: {error}"
                progress.warn(f"The cell {describe(cell.values)} failed. {cause}")
                results.append(CellResult(settings=cell.values, status="failed", error=cause))
        return results

    def _run(self, cell: Cell, title: str) -> CellResult:
        workspace = self.workspace
        run = workspace.ranks.from_leader(lambda: self._earlier_run(cell))
        reused = run is not None and run.finished
        known = f", already finished as {run.name}" if run and reused else ""
        progress.note(f"{title}: {describe(cell.values)}{known}")
        if run is None:
            run = self._train(cell)
        elif not reused:
            run = resume_run(workspace, run.path, None, Request(), None)
        status = "reused" if reused else "trained"
        return CellResult(settings=cell.values, status=status, run=run.name, metrics=run.metrics)

    def _earlier_run(self, cell: Cell) -> Run | None:
        """The newest whole run of this cell, or else one that was stopped."""
        runs, key = [] if self.workspace.cache.force else self.workspace.runs.all(), cell.key
        same = [run for run in reversed(runs) if run.record.get("cell_key") == key]
        for run in sorted(same, key=lambda run: not run.finished):
            try:
                if not run.finished and (start := run.record["pretrained_at"]):
                    self.workspace.runs.find(start)  # it cannot go on if that is gone
                return run.check() if run.finished else run
            except InputError as error:
                progress.warn(f"{error} The cell of {run.name} is run again.")
        return None

    def _train(self, cell: Cell) -> Run:
        plan, key = cell.plan, pretraining_key(cell.plan.datasets, cell.plan.settings)
        key = key_of(key, list(plan.settings.seeds), cell.is_scratch)
        plan = replace(plan, start=plan.start or self.pretrained.get(key))
        run = train(self.workspace, plan, None, command="run", sweep=self.name, cell_key=cell.key)
        if start := run.record["pretrained_at"]:
            self.pretrained[key] = self.workspace.runs.find(start)
        return run


def _summary(cell: CellResult, part: str, metric: str) -> dict[str, Any] | None:
    return cell.metrics.get(part, {}).get(metric)


def _ranked(cells: list[CellResult], metric: str) -> list[CellResult]:
    """By validation alone. Equal cells keep the grid's order."""

    def level(cell: CellResult) -> float:
        summary = _summary(cell, "val", metric)
        return signed(metric, summary["mean"]) if summary else -math.inf

    cells = sorted(cells, key=level, reverse=True)
    levels = [level(cell) for cell in cells]
    return [
        replace(cell, rank=levels.index(own) + 1) if own > -math.inf else cell
        for cell, own in zip(cells, levels, strict=True)
    ]


def _csv_table(result: SweepResult) -> pa.Table:
    scores = dict.fromkeys(
        (part, metric) for c in result.cells for part in c.metrics for metric in c.metrics[part]
    )
    rows = []
    for cell in result.cells:
        row = {"rank": cell.rank, "run": cell.run, **cell.settings}
        row["seeds"] = len((_summary(cell, "val", result.metric) or {}).get("values", [])) or None
        for part, metric in scores:
            summary = _summary(cell, part, metric) or {}
            row |= {f"{part}_{metric}_{name}": summary.get(name) for name in ("mean", "std")}
        rows.append(row | {"status": cell.status, "error": cell.error})
    return pa.Table.from_pylist(rows)


def _write_markdown(result: SweepResult) -> None:
    def text(value: object) -> str:
        line = "".join(c if c.isprintable() else " " for c in str(value))
        # An underscore inside a word, as in most settings' names, marks nothing.
        words = re.split(r"((?<=[^\W_])_(?=[^\W_]))", line)
        return "".join(w if i % 2 else _MARKDOWN.sub(r"\\\g<0>", w) for i, w in enumerate(words))

    header, rows = result.table()
    lines = [f"# Sweep on {text(result.dataset)}", ""]
    for row in (header, ["---"] * len(header), *rows):
        lines.append(f"| {' | '.join(map(text, row))} |")
    lines += ["", " ".join(result.remarks())]
    for cell in result.cells:
        if cell.error:
            lines += ["", f"The cell {text(describe(cell.settings))} failed. {text(cell.error)}"]
    with replacing(result.markdown) as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _draw(result: SweepResult) -> None:
    from graphbert_cli.figures.sweep import Panel, draw_sweep

    panels = []
    for title, (part, metric) in result.shown_scores.items():
        found = ((tuple(c.settings.values()), _summary(c, part, metric)) for c in result.cells)
        panels.append(Panel(title, metric, {values: score for values, score in found if score}))
    winner = tuple(result.cells[0].settings.values()) if result.winner else None
    draw_sweep(result.figure, result.dataset, result.vary, panels, winner)
