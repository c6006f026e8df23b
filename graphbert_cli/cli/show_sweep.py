"""A sweep's result, for people."""

from typing import TYPE_CHECKING

from rich.console import Console

from graphbert_cli.cli.show import short
from graphbert_cli.cli.terminal import plain, say, table

if TYPE_CHECKING:
    from graphbert_cli.experiment.sweep_results import SweepResult


def show(console: Console, result: "SweepResult") -> None:
    header, rows = result.table()
    styles = ["red" if cell.error else "bold" * (cell.rank == 1) for cell in result.cells]
    styled: list[list[object]] = [
        [plain(text, style) for text in row] for row, style in zip(rows, styles, strict=True)
    ]
    say(console, result.sweep, "bold")
    console.print(table(header, styled, numbers_from=len(header) - len(result.shown_scores)))
    say(console, " ".join(result.remarks()))
    if failed := sum(cell.status == "failed" for cell in result.cells):
        cells = f"{failed} of {len(result.cells)} cells"
        say(console, f"{cells} failed. The Markdown table gives the causes.", "yellow")
    if result.winner:
        say(console, f"Best run: {result.winner}")
    say(console, f"Tables: {short(result.csv)}, {short(result.markdown)}")
    say(console, f"Figure: {short(result.figure)}")
