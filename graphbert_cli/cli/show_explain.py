"""An explanation, for people."""

from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from graphbert_cli.cli.terminal import one_line, plain, say, short, table

if TYPE_CHECKING:
    from graphbert_cli.explanation.result import ExplainResult, Influence, Titled

_MOST_NODES, _MOST_FEATURES = 15, 10
_SHORTEST_TEXT = 24  # with less room than this, a node's text gets a line of its own
_PARTS = {"train": "a training", "val": "a validation", "test": "a test"}


def show(console: Console, result: "ExplainResult") -> None:
    node = result.node
    about = [f"as of {result.time}"] if result.time else []
    about += (
        [f"{_PARTS[result.part]} {'node' if result.rows is None else 'example'}"]
        if result.part
        else []
    )
    about += [f"labelled {node.label}"] if node.label else []
    about += [] if result.degree is None else [result.links_in_words]
    console.print(one_line(node.id, "bold") + one_line(f"  {', '.join(about)}".rstrip(), "dim"))
    if node.text:
        console.print(one_line(node.text))
    sure = "" if result.confidence is None else f" (confidence {result.confidence:.1%})"
    console.print(Text("Prediction: ") + one_line(result.headline, "bold") + Text(sure))
    console.print(one_line(result.reason))
    unit = ", in percentage points" if result.is_probability else ""
    unit += f" (now {result.value:.3g})" if isinstance(result.prediction, int) else ""
    console.print()
    meaning = f"An effect is what a thing adds to {result.explained}{unit}: the model's answer"
    console.print(one_line(f"{meaning} with it, less its answer without it.", "dim"))
    _effects(console, result, "overall", result.overall, 70)
    (_context if result.rows is None else _rows)(console, result)
    if features := result.features[:_MOST_FEATURES]:
        _effects(console, result, "own feature", [(one.title, one) for one in features], 60)
        _left_out(console, "features", len(features), len(result.features), result.feature_count)
    if result.figure:
        console.print()
        say(console, f"Figure: {short(result.figure)}")


def _rows(console: Console, result: "ExplainResult") -> None:
    if not result.rows:
        console.print()
        console.print("No row that it may see refers to it.")
        return
    _effects(console, result, "all rows of a role", [(one.name, one) for one in result.roles], 70)
    shown = result.rows[:_MOST_NODES]
    console.print()
    console.print(plain("single rows", "dim"))
    width = max(len(result.shown(one.effect)) for one in shown)
    for one in shown:
        effect, room = _effect(result, one), console.width - width - 2
        effect.align("right", width)
        console.print(effect + Text("  ") + one_line(f"{one.title} ({one.role})", width=room))
        if one.text:
            console.print(Text(" " * (width + 2)) + one_line(one.text, "dim", room))
    _left_out(console, "rows", len(shown), len(result.rows), result.context_size)


def _context(console: Console, result: "ExplainResult") -> None:
    console.print()
    if not result.context:
        cause = "The model reads no links" if result.degree else "The node has no links"
        if not result.model:
            cause = "This run clusters raw features"
        console.print(f"{cause}, so there is no context.")
        return
    nodes = result.context[:_MOST_NODES]
    columns: dict[str, list] = {
        result.context_word[:-1]: [one_line(one.id, width=20) for one in nodes],
        "training label": [one_line(one.label or "", width=16) for one in nodes],
        "intimacy": [Text("" if n.intimacy is None else f"{n.intimacy:.3f}") for n in nodes],
        "hops": [Text(str(one.hops) * (one.intimacy is not None)) for one in nodes],
        "attention": [Text("" if n.attention is None else f"{n.attention:.0%}") for n in nodes],
        "effect": [_effect(result, one) for one in nodes],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    used = sum(2 + max(len(name), *(c.cell_len for c in cells)) for name, cells in columns.items())
    beside = console.width - used >= _SHORTEST_TEXT and any(one.text for one in nodes)
    if beside:
        columns["text"] = [one_line(one.text or "", "dim", console.width - used) for one in nodes]
    rows = list(zip(*columns.values(), strict=True))
    grid = table(list(columns), rows, numbers_from=1 + ("training label" in columns))
    if beside:
        grid.columns[-1].justify = "left"
    header, *lines = console.render_lines(grid, pad=False)
    for line, one in zip([header, *lines], [None, *nodes, *[None] * len(lines)], strict=False):
        console.print(Text.assemble(*((part.text, part.style or "") for part in line)))
        if one and one.text and not beside:
            console.print(one_line(f"  {one.text}", "dim", console.width))
    for one in nodes:
        if one.instead is not None:
            console.print(one_line(f"Without {one.id}, the prediction is {_other(result, one)}."))
    if result.node.attention is not None:
        console.print(f"The node gives {result.node.attention:.0%} of its attention to itself.")
    _left_out(console, result.context_word, len(nodes), len(result.context), result.context_size)


def _effects(
    console: Console,
    result: "ExplainResult",
    title: str,
    named: "list[Titled]",
    width: int,
) -> None:
    rows = [
        [one_line(name, width=width), _effect(result, one), one_line(_other(result, one), width=24)]
        for name, one in named
    ]
    flips = any(one.instead is not None for _, one in named)
    grid = table([title, "effect", "prediction without" * flips], rows)
    grid.columns[1].justify = "right"
    console.print()
    console.print(grid)


def _left_out(console: Console, things: str, shown: int, measured: int, count: int) -> None:
    if shown < count:
        among = f"{count:,}" if measured == count else f"{measured:,} measured, out of {count:,}"
        sentence = f"The {shown} {things} that count most, of {among}. --json lists more."
        console.print(plain(sentence, "dim"))


def _effect(result: "ExplainResult", influence: "Influence") -> Text:
    return Text(result.shown(influence.effect), "blue" if influence.effect > 0 else "yellow")


def _other(result: "ExplainResult", influence: "Influence") -> str:
    return "" if influence.instead is None else result.in_words(influence.instead)
