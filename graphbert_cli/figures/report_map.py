"""The report's map: its controls, and the data that report.js draws."""

from typing import Any

import numpy as np

from graphbert_cli.figures import style
from graphbert_cli.figures.markup import Markup, data_block, note, tag
from graphbert_cli.figures.node_map import GREY, NodeMap, dot_size
from graphbert_cli.tasks.colouring import Colouring, Groups, logarithmic_knee

# matplotlib's marker -> plotly's, and a character like it for the legend
_SYMBOLS = {
    "o": ("circle", "●"),
    "s": ("square", "■"),
    "^": ("triangle-up", "▲"),
    "D": ("diamond", "◆"),
    "v": ("triangle-down", "▼"),
    "P": ("cross", "✚"),
    "X": ("x", "✖\ufe0e"),
    "<": ("triangle-left", "◀\ufe0e"),
    "*": ("star", "★"),
    ">": ("triangle-right", "▶\ufe0e"),
}


def map_section(node_map: NodeMap) -> list[Markup]:
    points = node_map.points.astype(float)
    x, y = (100 * points / (np.abs(points).max() or 1)).round(3).T.tolist()
    data = {
        "x": x,
        "y": y,
        "nodes": node_map.nodes,
        "total": node_map.total,
        "size": 1.2 + 1.5 * dot_size(len(x)),
        "grey": GREY,
        "colourings": [_described(colouring) for colouring in node_map.colourings],
    }
    options = [tag("option", colouring.title) for colouring in node_map.colourings]
    controls = tag(
        "form",
        tag("input", id="query", type="search", placeholder="A node's id", aria_label="Node id"),
        tag("button", "Find"),
        tag("button", "Whole map", id="reset", type="button"),
        tag(
            "label",
            "Colour by ",
            tag("select", *options, id="colouring"),
            hidden=None if node_map.colourings[0].title else "",
        ),
        id="search",
    )
    advice = "Drag to zoom, and point at a node to see it. In a legend, click a name to hide it."
    return [
        note(f"{node_map.note} {advice}"),
        controls,
        tag("div", id="found", role="status"),
        tag("div", tag("div", id="plot"), tag("div", id="legend"), class_="map"),
        tag("div", id="tooltip", hidden=""),
        tag("noscript", "The map needs JavaScript."),
        data_block("map-data", data),
    ]


def _described(colouring: Colouring) -> dict[str, Any]:
    if isinstance(colouring, Groups):
        groups = []
        for code, name in enumerate(colouring.names):
            symbol, glyph = _SYMBOLS[style.marker(code)]
            groups.append(
                {"name": name, "color": style.color(code), "symbol": symbol, "glyph": glyph}
            )
        return {"groups": groups, "codes": colouring.codes.tolist(), "rest": colouring.rest}
    values, ticks = colouring.values, {}
    if knee := logarithmic_knee(values):
        powers = knee * 10.0 ** np.arange(np.log10(np.nanmax(np.abs(values)) / knee) + 1)
        marks = np.concatenate([-powers, [0], powers])
        values, places = np.arcsinh(values / knee), np.arcsinh(marks / knee)
        ticks = {"tickvals": places.tolist(), "ticktext": [style.short_number(m) for m in marks]}
    shades = [value if np.isfinite(value) else None for value in values.tolist()]
    return {"values": shades, "ticks": ticks, "rest": "no label"}
