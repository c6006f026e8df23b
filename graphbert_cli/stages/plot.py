"""`plot`: figures and the report, from run records alone."""

from pathlib import Path

from graphbert_cli.stages.workspace import Workspace
from graphbert_cli.store.runs import Run


def draw_after_run(workspace: Workspace, run: Run) -> tuple[list[Path], Path | None]:
    return [], None
