"""What the accuracy benchmarks share: named runs that are made once, and Markdown tables.

Each cell is an ordinary run in the cache, so a stopped benchmark goes on where it was.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import graphbert_cli
from graphbert_cli.store.cache import Cache
from graphbert_cli.store.runs import Run, Runs

DATA = Path(os.environ.get("GRAPHBERT_DATA", "data"))


def run_once(command: str, name: str, *datasets: Any, **options: Any) -> Run:
    """The run of this name: found, resumed or made by `pretrain` or `finetune`."""
    name, runs = re.sub(r"[^\w.+=-]+", "-", name), Runs(Cache())
    function = getattr(graphbert_cli, command)
    if not (runs.folder / name).exists():
        function(*datasets, name=name, **options)
        print(f"finished {name}", flush=True)
    elif not runs.find(name).finished:
        function(resume=name)
    return runs.find(name)


def pretrained_and_tuned(name: str, dataset: Any, **options: Any) -> Run:
    """What `graphbert run` does, less the figures."""
    start = run_once("pretrain", f"{name}-pretrain", dataset, **options)
    return run_once("finetune", name, dataset, from_run=start.name, **options)


def mean(run: Run, metric: str = "accuracy", part: str = "test") -> float:
    return 100 * run.metrics[part][metric]["mean"]


def error(run: Run, metric: str = "accuracy", part: str = "test") -> float:
    """The standard error of `mean`."""
    summary = run.metrics[part][metric]
    return 100 * summary["std"] / len(summary["values"]) ** 0.5


def cell(run: Run, metric: str = "accuracy", part: str = "test") -> str:
    summary = run.metrics[part][metric]
    deviation = f" ± {100 * summary['std']:.1f}" if len(summary["values"]) > 1 else ""
    return f"{100 * summary['mean']:.1f}{deviation}"


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
