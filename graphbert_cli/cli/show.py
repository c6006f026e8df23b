"""Each command's result, for people."""

import importlib
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.filesize import decimal

from graphbert_cli.cli.terminal import plain, say, table
from graphbert_cli.scores import (
    METRIC_NAMES,
    describe_defeat,
    describe_shortcuts,
    format_score,
    format_summary,
)
from graphbert_cli.tasks import task_named

if TYPE_CHECKING:
    from graphbert_cli.api.cache import CacheResult
    from graphbert_cli.api.embed import EmbedResult
    from graphbert_cli.api.finetune import FinetuneResult
    from graphbert_cli.api.plot import PlotResult
    from graphbert_cli.api.predict import PredictResult
    from graphbert_cli.api.pretrain import PretrainResult
    from graphbert_cli.api.run import RunResult
    from graphbert_cli.api.runs import RunsResult
    from graphbert_cli.experiment.preprocessing import PreprocessResult

_MOST_COLUMNS_LISTED = 12


def short(path: Path) -> Path:
    """A path as the user would type it here."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _preprocess(console: Console, found: "PreprocessResult") -> None:
    rows: list[list[object]] = [
        ["nodes", f"{found.nodes:,} ({found.isolated:,} isolated)"],
        ["links", f"{found.edges:,}"],
        ["features", f"{found.features:,}"],
        ["labels", f"{found.labelled:,} nodes, {found.classes:,} distinct values"],
    ]
    if not found.labelled:
        rows[-1][1] = "none (--label names their column)"
    if found.split:
        sizes = " / ".join(f"{count:,} {part}" for part, count in found.split.items())
        rows.append(["split", f"{sizes} ({found.split_source})"])
    if found.recall is not None:
        rows.append(["contexts", f"k = {found.k}, estimated recall {found.recall:.1%}"])
        rows.append(["WL codes", f"{found.wl_codes:,}"])
    for kind, roles in (("node", found.node_roles), ("link", found.edge_roles)):
        if roles:
            rows.append([f"{kind} columns", _roles(roles)])
    rows += [["cleaned", f"{count:,} {what}"] for what, count in found.counts.items()]
    rows += [["note", note] for note in found.notes]
    rows.append(["computed", ", ".join(found.computed) or "nothing: all was in the cache"])
    say(console, found.dataset, "bold")
    console.print(table(["", ""], [[plain(name, "dim"), value] for name, value in rows]))


def _roles(roles: dict[str, str]) -> str:
    order = list(dict.fromkeys(roles.values()))
    lines = []
    for role, group in groupby(sorted(roles, key=lambda c: order.index(roles[c])), roles.get):
        columns = list(group)
        more = len(columns) - _MOST_COLUMNS_LISTED
        listed = ", ".join(columns[:_MOST_COLUMNS_LISTED]) + f" and {more:,} more" * (more > 0)
        lines.append(f"{role}: {listed}")
    return "\n".join(lines)


def _pretrain(console: Console, result: "PretrainResult") -> None:
    say(console, result.run, "bold")
    rows: list[list[object]] = [
        [name, f"{loss['first']:.4g}", f"{loss['last']:.4g}"]
        for name, loss in result.losses.items()
    ]
    console.print(table(["objective", "first loss", "last loss"], rows, numbers_from=1))
    say(console, f"Saved in {short(result.path)}")


def _finetune(console: Console, result: "FinetuneResult") -> None:
    origin = f"started from {result.pretrained}" if result.pretrained else "from scratch"
    task = task_named(result.task)
    if not task.supervised and not result.pretrained:
        origin = "not used: k-means on the raw features"
    seeds = f"; mean ± deviation over {len(result.seeds)} seeds" * (len(result.seeds) > 1)
    console.print(plain(result.run, "bold") + plain(f"  {result.model}, {origin}{seeds}"))
    (_supervised_scores if task.supervised else _clustering_scores)(console, result)
    if result.predictions:
        say(console, f"Predictions: {short(result.predictions)}")
    else:
        say(console, f"For new links: graphbert predict {result.run} --output links.csv")


def _supervised_scores(console: Console, result: "FinetuneResult") -> None:
    part = "test" if "test" in result.metrics else "val"
    names = list(result.metrics[part])

    def row(title: str, scores: dict[str, Any], style: str = "") -> list[object]:
        cells = [format_summary(n, scores[n]) if n in scores else "–" for n in names]
        return [plain(cell, style) for cell in (title, *cells)]

    rows = [row(name, scores, "bold" * (name == part)) for name, scores in result.metrics.items()]
    rows += [row(f"{part}, {n}", scores[part], "dim") for n, scores in result.yardsticks.items()]
    console.print(table(["", *(METRIC_NAMES[name] for name in names)], rows, numbers_from=1))
    unit = task_named(result.task).unit
    sentence = f"The {part} score rests on {result.counts[part]:,} {unit}"
    if result.interval:
        low, high = (format_score(result.metric, end) for end in result.interval)
        sentence += f": the 95% interval of its {METRIC_NAMES[result.metric]} is {low} to {high}"
    say(console, f"{sentence}.")
    if part == "val":
        say(console, "There is no test part, and validation chose the epoch, so this flatters.")
    if result.shortcuts:
        say(console, describe_shortcuts(result.shortcuts))
    if result.not_beaten:
        say(console, describe_defeat(result.metric, result.not_beaten), "yellow")


def _clustering_scores(console: Console, result: "FinetuneResult") -> None:
    titles = {"val": "without labels", "all": f"against {result.counts['all']:,} labels"}
    rows: list[list[object]] = [
        [titles[part] * (i == 0), METRIC_NAMES[name], format_summary(name, summary)]
        for part, scores in result.metrics.items()
        for i, (name, summary) in enumerate(scores.items())
    ]
    console.print(table(["", "", ""], rows, numbers_from=2))


def _plot(console: Console, result: "PlotResult | RunResult") -> None:
    for path in result.figures:
        say(console, f"Figure: {short(path)}")
    if result.report:
        say(console, f"Report: {short(result.report)}")


def _run(console: Console, result: "RunResult") -> None:
    _finetune(console, result)
    _plot(console, result)


def _predict(console: Console, result: "PredictResult") -> None:
    if result.metrics:
        scores = (f"{METRIC_NAMES[n]} {format_score(n, s)}" for n, s in result.metrics.items())
        nodes = f"{result.scored:,} labelled nodes that the model never learned from"
        say(console, f"On {nodes}: {', '.join(scores)}.")
    say(console, f"Wrote {result.rows:,} rows to {short(result.path)}")


def _embed(console: Console, result: "EmbedResult") -> None:
    say(console, f"Wrote {result.rows:,} vectors of {result.width} numbers to {short(result.path)}")
    if result.path.suffix.lower() == ".npy":
        say(console, f"Their ids are in {short(result.path.with_suffix('.ids.csv'))}")


def _runs(console: Console, result: "RunsResult") -> None:
    if not result.runs:
        say(console, "There are no runs yet. Start with: graphbert run digits")
        return
    rows: list[list[object]] = []
    for run in result.runs:
        task = "pretrain" if run.stage == "pretrain" else run.settings.get("task", "")
        part, metric = ("all", "nmi") if "all" in run.metrics else ("test", run.metric or "")
        cells = [
            _named_score(run.metrics, *which) for which in (("val", run.metric), (part, metric))
        ]
        if run.status != "finished":
            cells[0] = run.status
        model = "/".join(str(run.settings.get(name, "")) for name in ("model", "recipe"))
        what = f"{run.dataset}: {task}" + f", {model.removesuffix('/default')}" * (
            model != "graphbert/default"
        )
        rows.append([run.run, run.created[:10], what, run.pretrained or "", *cells])
    console.print(table(["run", "date", "what", "from", "validation", "test"], rows))
    if result.differences:
        console.print()
        differences = [[name, *values] for name, values in result.differences.items()]
        console.print(table(["setting", *(run.run for run in result.runs)], differences))


def _named_score(metrics: dict[str, Any], part: str, metric: str | None) -> str:
    if not metric or metric not in metrics.get(part, {}):
        return ""
    return f"{METRIC_NAMES[metric]} {format_summary(metric, metrics[part][metric])}"


def _cache(console: Console, result: "CacheResult") -> None:
    say(console, short(result.path), "bold")
    for title, sizes in (("can be rebuilt", result.artifacts), ("runs", result.runs)):
        rows: list[list[object]] = [[f"  {name}", decimal(size)] for name, size in sizes.items()]
        console.print(table([title, decimal(sum(sizes.values()))], rows, numbers_from=1))
    if result.datasets:
        sources: list[list[object]] = [[f"  {n}", where] for n, where in result.datasets.items()]
        console.print(table(["remembered datasets", ""], sources))
    if result.freed:
        say(console, f"Freed {decimal(result.freed)}.")


_SHOWN: dict[str, Callable[[Console, Any], None]] = {
    "preprocess": _preprocess,
    "pretrain": _pretrain,
    "finetune": _finetune,
    "plot": _plot,
    "run": _run,
    "predict": _predict,
    "embed": _embed,
    "runs": _runs,
    "cache": _cache,
}


def show(console: Console, command: str, result: object) -> None:
    """A command with more to show has a module of its own."""
    shown = _SHOWN.get(command) or importlib.import_module(f"{__name__}_{command}").show
    shown(console, result)
