"""What the colours on a map of nodes can stand for."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

MOST_GROUPS = 47  # with the rest in grey, two columns of a legend
REST = -1


@dataclass(frozen=True, kw_only=True)
class Groups:
    title: str  # completes "coloured by"
    names: list[str] = field(default_factory=list)
    codes: np.ndarray  # each node's place in `names`, or REST
    rest: str = ""  # what the nodes outside every group are


@dataclass(frozen=True, kw_only=True)
class Amounts:
    title: str
    values: np.ndarray  # NaN where a node has none


Colouring = Groups | Amounts


def by_true_label(labels: list, predictions: list, as_classes: bool) -> list[Colouring]:
    """`predictions` are those that share the labels' colours. Many numbers become a scale."""
    if not (distinct := set(labels) - {None}):
        return []
    if len(distinct) > MOST_GROUPS and not as_classes and (scale := by_true_number(labels)):
        return scale
    return [groups("true class", labels, predictions)]


def by_true_number(labels: list) -> list[Colouring]:
    """Nothing, if the numbers are written in a way that only the reader of tables knows."""
    numbers = {label: _number(label) for label in set(labels) - {None}}
    if not numbers or not all(map(math.isfinite, numbers.values())):
        return []
    values = np.array([numbers.get(label, math.nan) for label in labels])
    return [Amounts(title="true value", values=values)]


def in_order(labels: list, true: list[Colouring], predicted: list[Colouring]) -> list[Colouring]:
    """The labels come first, unless most nodes have none."""
    return true + predicted if 2 * labels.count(None) <= len(labels) else predicted + true


def logarithmic_knee(values: np.ndarray) -> float | None:
    """For heavy tails, the size from which a scale should be logarithmic. Otherwise None."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if len(sizes) and sizes.max() > 30 * np.median(sizes):
        return float(10 ** np.floor(np.log10(np.quantile(sizes, 0.02))))
    return None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def groups(title: str, cells: Sequence, others: Sequence, missing: str = "no label") -> Groups:
    """The most frequent values of `cells` and `others` together, in their natural order."""
    counts = Counter(cell for cell in (*cells, *others) if cell is not None)
    frequent = sorted(counts, key=lambda name: (-counts[name], name))[:MOST_GROUPS]
    names = sorted(frequent, key=natural_order)
    places = {name: place for place, name in enumerate(names)}
    left_out = set(cells) - set(names)
    rest = [f"{len(left_out - {None}):,} others"] * bool(left_out - {None})
    rest += [missing] * (None in left_out)
    codes = np.array([places.get(cell, REST) for cell in cells])
    return Groups(title=title, names=names, codes=codes, rest=", ".join(rest))


def natural_order(name: str) -> tuple[str, str]:
    """`class 2` comes before `class 10`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(24), name.casefold()), name
