"""An explanation as a picture: the node among its context, and bars for what counted most."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from scipy import sparse
from scipy.sparse.csgraph import depth_first_order

from graphbert_cli.figures import style

if TYPE_CHECKING:
    from graphbert_cli.explanation.result import ExplainResult, NodeInfluence

_MOST_NODES, _MOST_FEATURES = 12, 10
_RAISES, _LOWERS = style.COLORS[0], style.COLORS[3]
_LINK = "#aab2bb"


def draw_explanation(result: "ExplainResult") -> Figure:
    nodes, features = result.context[:_MOST_NODES], result.features[:_MOST_FEATURES]
    sure = "" if result.confidence is None else f" ({result.confidence:.1%})"
    title = f"Why {style.shown(result.node.id)} gets {style.shown(result.headline, 48)}{sure}"
    unit = ", in percentage points" * result.is_probability
    note = f"An effect is what a thing adds to {style.shown(result.explained, 70)}{unit}: "
    note += "the model's answer with it, less its answer without it."
    own = [(one.name, one.effect) for one in features]
    own = own or [("all its own features", result.node.effect)]
    own_title = _counted("Its own features", len(features), result.feature_count)
    if not nodes:
        figure = style.blank_figure(title, (7, 1.9 + 0.26 * len(own)), note)
        _bars(figure.add_subplot(xlabel="Effect"), result, own_title, own)
        return figure
    figure = style.blank_figure(title, (12, max(5.4, 2 + 0.22 * (len(nodes) + len(own)))), note)
    halves = figure.add_gridspec(1, 2, width_ratios=[4, 5])
    left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    _subgraph(left.add_subplot(), result, nodes)
    upper, lower = right.subplots(2, sharex=True, height_ratios=[len(nodes) + 1, len(own) + 1])
    kind = "Its context" if result.reads == "contexts" else "Its neighbours"
    named = [(_name(one), one.effect) for one in nodes]
    _bars(upper, result, _counted(kind, len(nodes), result.context_size), named)
    _bars(lower, result, own_title, own)
    lower.set_xlabel("Effect")
    return figure


def _counted(title: str, shown: int, count: int) -> str:
    return title if shown == count else f"{title}: the top {shown} of {count:,}"


def _name(node: "NodeInfluence") -> str:
    return style.shown(node.id, 16) + f"  {node.text}" if node.text else node.id


def _bars(
    axes: Axes, result: "ExplainResult", title: str, named: Sequence[tuple[str, float]]
) -> None:
    effects = np.array([effect for _, effect in named])
    lengths = effects * (100 if result.is_probability else 1)
    bars = axes.barh(range(len(named)), lengths, 0.68, color=[_color(e) for e in effects])
    axes.bar_label(bars, [result.shown(effect) for effect in effects], padding=3, fontsize=8)
    names = [style.shown(name if len(name) <= 42 else f"{name[:41]}…", 42) for name, _ in named]
    axes.set_yticks(range(len(named)), names)
    axes.set_ylim(len(named) - 0.3, -0.7)
    axes.set_title(title, loc="left", fontweight="bold")
    axes.axvline(0, color=style.MUTED, linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(x=0.22)
    axes.locator_params("x", nbins=5)
    axes.spines["left"].set_visible(False)
    axes.tick_params("y", length=0)


def _color(effect: float) -> str:
    return _RAISES if effect >= 0 else _LOWERS


def _subgraph(axes: Axes, result: "ExplainResult", context: "list[NodeInfluence]") -> None:
    nodes = [result.node, *context]
    places = {node.id: i for i, node in enumerate(nodes)}
    links = [(places[a], places[b]) for a, b in result.links if a in places and b in places]
    hops = np.array([node.hops for node in nodes])
    points = _rings(hops, links)
    by_attention = result.reads == "links" and result.node.attention is not None
    for link in links:
        first, second = sorted(link)
        width, attention = 1.6 if first == 0 else 0.8, nodes[second].attention
        if by_attention and first == 0 and attention is not None:
            width = 0.6 + 14 * attention
            middle = points[second] * 0.56
            _write(axes, f"{attention:.0%}", middle, (0, 0), va="center", fontsize=8)
        axes.plot(*points[[first, second]].T, color=_LINK, linewidth=width, zorder=1)
    largest = max(abs(node.effect) for node in context) or 1
    areas = [420, *(40 + 620 * abs(node.effect) / largest for node in context)]
    colors = [style.INK, *(_color(node.effect) for node in context)]
    x, y = points.T
    axes.scatter(x, y, areas, colors, edgecolors="white", linewidths=1.2, zorder=2)
    for node, point, area in zip(nodes, points, areas, strict=True):
        label = f"\n[{style.shown(node.label, 18)}]" if node.label else ""
        name = style.shown(node.id, 18) + label
        up = point[1] > 0.05
        offset = (0, (area**0.5 / 2 + 2) * (1 if up else -1))
        weight = "bold" if node is result.node else "normal"
        _write(axes, name, point, offset, va="bottom" if up else "top", fontweight=weight)
    axes.set(xlim=(-1.25, 1.25), ylim=(-1.22, 1.22), aspect="equal")
    axes.set_axis_off()
    keys = [Line2D([], [], marker="o", linestyle="", color=c) for c in (_RAISES, _LOWERS)]
    keys.append(Line2D([], [], color=_LINK))
    is_number = isinstance(result.prediction, float)
    names = ["raises it", "lowers it"] if is_number else ["speaks for it", "speaks against it"]
    names.append("link, with attention" if by_attention else "link")
    hint = "Larger: more effect." + " Further out: more hops." * int(hops.max() > 1)
    hint += " In brackets: training label." * any(node.label for node in nodes)
    style.legend(
        axes, keys, names, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, title=hint
    ).get_title().set(fontsize=8.5, color=style.MUTED)


def _write(axes: Axes, text: str, point: np.ndarray, offset: tuple, **options: Any) -> None:
    look: dict = {"fontsize": 8.5, "path_effects": [withStroke(linewidth=3, foreground="white")]}
    axes.annotate(
        text, tuple(point), offset, textcoords="offset points", ha="center", **(look | options)
    )


def _rings(hops: np.ndarray, links: list[tuple[int, int]]) -> np.ndarray:
    """The first node in the middle, and a ring for each hop. Linked nodes lie side by side."""
    count = len(hops)
    matrix = np.zeros((count, count))
    for first, second in links:
        matrix[first, second] = 1
    order = depth_first_order(sparse.csr_array(matrix), 0, directed=False)[0][1:].tolist()
    order += sorted(set(range(1, count)) - set(order))
    angles = np.zeros(count)
    angles[order] = 0.3 + 2 * np.pi * np.arange(count - 1) / max(count - 1, 3)
    rings = np.unique(hops, return_inverse=True)[1]
    radii = np.interp(rings, [0, 1, rings.max()], [0, 0.62, 1]) if rings.max() > 1 else rings * 0.9
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
