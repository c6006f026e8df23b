"""Losses and scores against the epoch, as a mean and a band over seeds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from graphbert_cli.figures import style
from graphbert_cli.scores import METRIC_NAMES, PERCENTAGES
from graphbert_cli.store.runs import Run

_OBJECTIVES = {"attributes": "Attribute reconstruction", "structure": "Structure recovery"}


@dataclass(frozen=True, kw_only=True)
class Curve:
    """One number of a history. Each phase starts at the same epoch for every seed."""

    seeds: list[int]
    epochs: np.ndarray  # [T]
    values: np.ndarray  # [seeds, T]; NaN where a seed had stopped
    starts: dict[str, int]  # phase -> the epochs before it

    @classmethod
    def of(cls, history: list[dict[str, Any]], key: str, *, own_phases: bool = False) -> Self:
        """With `own_phases`, the phases that never record `key` take up no epochs."""
        phases = {row["phase"] for row in history if key in row or not own_phases}
        rows = [row for row in history if row["phase"] in phases]
        before: dict[tuple[int, str], int] = {}
        lengths: dict[str, int] = {}
        for row in rows:
            first = before.setdefault((row["seed"], row["phase"]), row["step"] - 1)
            lengths[row["phase"]] = max(lengths.get(row["phase"], 0), row["step"] - first)
        starts = dict(zip(lengths, np.cumsum([0, *lengths.values()]).tolist(), strict=False))
        rows = [row for row in rows if key in row]
        at = [starts[r["phase"]] + r["step"] - before[r["seed"], r["phase"]] for r in rows]
        epochs, columns = np.unique(np.array(at, int), return_inverse=True)
        seeds, lines = np.unique(np.array([r["seed"] for r in rows], int), return_inverse=True)
        values = np.full((len(seeds), len(epochs)), np.nan)
        values[lines, columns] = [row[key] for row in rows]
        return cls(seeds=seeds.tolist(), epochs=epochs, values=values, starts=starts)

    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the sample deviation over the seeds still running; NaN for too few."""
        values = np.ma.masked_invalid(self.values)
        return values.mean(0).filled(np.nan), values.std(0, ddof=1).filled(np.nan)

    def chosen(self, kept_steps: dict[str, dict[str, int]]) -> list[tuple[int, float]]:
        """Each seed's kept epoch and its value there. A later phase overrules an earlier one."""
        found = []
        for seed, values in zip(self.seeds, self.values, strict=True):
            kept = kept_steps.get(str(seed), {})
            epoch = max((self.starts[phase] + step for phase, step in kept.items()), default=0)
            found += [(epoch, float(value)) for value in values[self.epochs == epoch]]
        return found


def draw_pretraining(runs: Mapping[str, Run]) -> Figure:
    """A panel for each objective, since their losses differ in size."""
    keys = [key for run in runs.values() for row in run.history for key in row]
    terms = [k for k in dict.fromkeys(keys) if k.endswith("_loss") and not k.startswith("val_")]
    curves = {
        term: [Curve.of(run.history, term, own_phases=True) for run in runs.values()]
        for term in terms or ["loss"]
    }
    figure, panels = _panels(runs, "pretraining losses", curves)
    lines: dict[int, Line2D] = {}
    for axes, (term, own) in zip(panels, curves.items(), strict=True):
        name = term.removesuffix("_loss")
        axes.set(title=_OBJECTIVES.get(name, name.replace("_", " ").capitalize()), ylabel="Loss")
        lines |= {i: _draw(axes, curve, i) for i, curve in enumerate(own) if curve.seeds}
        _fit_scale(axes, own)
    if len(runs) > 1:
        style.legend(figure, list(lines.values()), [list(runs)[i] for i in lines])
    return figure


def draw_learning(runs: Mapping[str, Run]) -> Figure:
    """The runs share a task. The score is the one that the first of them selected by."""
    metric = next(iter(runs.values())).details["metric"]
    keys = ("loss", "val_loss", f"val_{metric}")
    curves = {key: [Curve.of(run.history, key) for run in runs.values()] for key in keys}
    handles: list[Artist] = []
    if len(runs) == 1:
        both = curves["loss"] + curves["val_loss"]
        figure, (losses, scores) = _panels(runs, "learning curves", {"": both, metric: []})
        lines = [_draw(losses, curve, i) for curve, i in zip(both, (1, 0), strict=True)]
        style.legend(losses, lines, ["training", "validation"])
        losses.set(title="Loss", ylabel="Loss")
        _fit_scale(losses, both, may_be_log=_spans_widely(curves["val_loss"]))
    else:
        figure, (*panels, scores) = _panels(runs, "learning curves", curves)
        for axes, key, title in zip(panels, keys, ("Training", "Validation"), strict=False):
            handles = [_draw(axes, curve, i) for i, curve in enumerate(curves[key])]
            axes.set(title=f"{title} loss", ylabel="Loss")
            _fit_scale(axes, curves[key])
    epochs = []
    for i, (run, curve) in enumerate(zip(runs.values(), curves[keys[2]], strict=True)):
        _draw(scores, curve, i)
        for epoch, value in curve.chosen(run.details["kept_steps"]):
            scores.plot(epoch, value, **_chosen_mark(style.color(i), style.marker(i)))
            epochs.append(epoch)
    name = METRIC_NAMES[metric]
    scores.set(title=f"Validation {name}", ylabel=name[0].upper() + name[1:])
    if metric in PERCENTAGES:
        scores.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        scores.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        _fit_scale(scores, curves[keys[2]], may_be_log=metric in ("rmse", "mae"))
    chosen = f"chosen epoch: {epochs[0]}" if len(epochs) == 1 else "each seed's chosen epoch"
    mark = Line2D([], [], **_chosen_mark(style.INK if handles else style.color(0), "o"))
    if handles:
        style.legend(figure, [*handles, mark], [*runs, chosen])
    else:
        style.legend(scores, [mark], [chosen], handletextpad=0.2)
    return figure


def _panels(
    runs: Mapping[str, Run], subject: str, curves: dict[str, list[Curve]]
) -> tuple[Figure, list[Axes]]:
    every = [curve for own in curves.values() for curve in own]
    note = ""
    if seeds := sorted({len(curve.seeds) for curve in every if len(curve.seeds) > 1}):
        over = f"{seeds[0]} seeds" if len(runs) == 1 else "each run's seeds"
        note = f"Mean over {over}; the band is one standard deviation either way."
        if any(np.isnan(curve.values).any() for curve in every):
            note += " A seed counts until it stops."
    title, width = f"{next(iter(runs))}: {subject}", max(3.7 * len(curves), 5.4)
    if len(runs) > 1:
        title = subject.capitalize()
        longest = max(24, *(len(style.shown(name, 40)) for name in runs))
        width += (0.6 + 0.065 * longest) * (1 + len(runs) // 24)
    figure = style.blank_figure(title, (width, max(3.5, 0.21 * min(len(runs), 24) + 1.2)), note)
    panels = list(figure.subplots(1, len(curves), squeeze=False)[0])
    for axes in panels:
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(
            MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        axes.grid(axis="y")
    return figure, panels


def _draw(axes: Axes, curve: Curve, index: int) -> Line2D:
    mean, deviation = curve.band()
    if len(curve.seeds) > 1:
        edges = (mean - deviation, mean + deviation)
        axes.fill_between(curve.epochs, *edges, color=style.color(index), alpha=0.18, linewidth=0)
    for phase, start in list(curve.starts.items())[1:] if index == 0 else ():
        axes.axvline(start + 0.5, color=style.FAINT, linewidth=1, zorder=0)
        place = {"transform": axes.get_xaxis_transform(), "rotation": 90, "ha": "right"}
        axes.text(start + 0.5, 0.5, phase, size=7.5, color=style.MUTED, va="center", **place)  # type: ignore[arg-type]
    marker = style.marker(index) if len(mean) < 4 else ""  # one epoch makes no line
    return axes.plot(curve.epochs, mean, marker=marker, markersize=4, **style.line_style(index))[0]


def _chosen_mark(color: str, marker: str) -> dict[str, Any]:
    edge = {"markeredgecolor": color, "markeredgewidth": 1.4, "markerfacecolor": "white"}
    return edge | {"marker": marker, "markersize": 6, "linestyle": "", "zorder": 4}


def _finite_values(curves: list[Curve]) -> np.ndarray:
    return np.concatenate([curve.values[np.isfinite(curve.values)] for curve in curves])


def _spans_widely(curves: list[Curve]) -> bool:
    values = _finite_values(curves)
    return bool(len(values) and values.max() > 50 * values.min() > 0)


def _fit_scale(axes: Axes, curves: list[Curve], may_be_log: bool = True) -> None:
    values = _finite_values(curves)
    if may_be_log and _spans_widely(curves):
        axes.set_yscale("log")
        axes.set_ylim(values.min() / 1.3, values.max() * 1.3)  # a band may reach below zero
        style.plain_ticks(axes.yaxis)
    elif values.max(initial=0) >= 10_000:
        style.plain_ticks(axes.yaxis)
