"""HTML in which every string is text, unless one of these functions made it."""

import html
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

_VOID = ("img", "input", "meta", "link")


class Markup(str):
    """HTML that is ready to be written."""


def joined(parts: Iterable[object]) -> Markup:
    texts = (p if isinstance(p, Markup) else html.escape(str(p)) for p in parts if p is not None)
    return Markup("".join(texts))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`class_` and `aria_label` give the attributes `class` and `aria-label`."""
    opening = name + "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{opening}>" if name in _VOID else f"<{opening}>{joined(children)}</{name}>")


def note(text: str) -> Markup:
    return tag("p", text, class_="note")


def table(header: list[str], rows: Iterable[Sequence], numbers_from: float = math.inf) -> Markup:
    """Columns from `numbers_from` on are aligned to the right."""

    def line(kind: str, cells: Sequence[object]) -> Markup:
        classes = ("number" if column >= numbers_from else None for column in range(len(cells)))
        return tag("tr", *(tag(kind, c, class_=k) for c, k in zip(cells, classes, strict=True)))

    head = tag("thead", line("th", header)) if header else None
    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", head, body), class_="table" if header else "table facts")


def data_block(name: str, value: Any) -> Markup:
    """JSON for a script to read. Without a `<` in it, nothing in it can end the block."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return tag("script", Markup(text), type="application/json", id=name)
