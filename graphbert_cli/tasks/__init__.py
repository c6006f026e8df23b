"""What can be asked of a graph. Each task is one file, and nothing else knows their names."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from graphbert_cli.errors import InputError

if TYPE_CHECKING:
    from graphbert_cli.data.graph import LabelledGraph
    from graphbert_cli.settings import Settings
    from graphbert_cli.tasks.base import Task

# Loaded on first use, so that `--help` starts at once.
TASKS = {
    "classify": "graphbert_cli.tasks.classify:Classify",
    "cluster": "graphbert_cli.tasks.cluster:Cluster",
    "link": "graphbert_cli.tasks.link:Link",
    "regress": "graphbert_cli.tasks.regress:Regress",
    "multilabel": "graphbert_cli.tasks.multilabel:Multilabel",
}


def task_named(name: str) -> "type[Task]":
    if name not in TASKS:
        raise InputError(f"task cannot be {name!r}. Choose from: {', '.join(TASKS)}.")
    return resolve_name(TASKS[name])


def task_on(graph: "LabelledGraph", settings: "Settings") -> "Task":
    return task_named(settings.task)(settings, graph)
