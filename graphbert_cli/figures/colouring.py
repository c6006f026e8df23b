"""What the colours on a map of nodes can stand for."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from graphbert_cli.settings import Settings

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


def colourings(nodes: dict[str, list], settings: Settings) -> list[Colouring]:
    """Those that suit the columns of a run's map, the most telling first. There is always one."""
    labels, predictions = nodes["label"], nodes["prediction"]
    known = sum(label is not None for label in labels)
    # A class has the same colour as a label and as a prediction.
    shared = predictions if settings.task in ("classify", "multilabel") else []
    true = _by_label(labels, shared, settings) if known else []
    predicted: list[Colouring] = []
    if any(prediction is not None for prediction in predictions):
        if settings.task == "regress":
            predicted = [Amounts(title="predicted value", values=np.array(predictions, float))]
        elif settings.task == "cluster":
            predicted = [_groups("cluster", [f"cluster {c}" for c in predictions], [])]
        elif settings.task == "multilabel":
            given, others = _commonest(settings.label_separator, predictions, labels)
            predicted = [_groups("commonest predicted label", given, others)]
        else:
            predicted = [_groups("predicted class", predictions, labels)]
    labels_lead = settings.task != "cluster" and 2 * known >= len(labels)
    found = true + predicted if labels_lead else predicted + true
    if settings.task == "classify" and known and predicted:
        verdicts = zip(labels, predictions, strict=True)
        codes = np.array([REST if one is None else int(one != other) for one, other in verdicts])
        names = ["right", "wrong"]
        found.append(Groups(title="right or wrong", names=names, codes=codes, rest="no label"))
    if any(nodes["split"]):
        found.append(_groups("split", nodes["split"], [], missing="in no part"))
    return found or [Groups(title="", names=["nodes"], codes=np.zeros(len(labels), int))]


def logarithmic_knee(values: np.ndarray) -> float | None:
    """For heavy tails, the size from which a scale should be logarithmic. Otherwise None."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if len(sizes) and sizes.max() > 30 * np.median(sizes):
        return float(10 ** np.floor(np.log10(np.quantile(sizes, 0.02))))
    return None


def _by_label(labels: list, predictions: list, settings: Settings) -> list[Colouring]:
    if settings.task == "multilabel":
        own, others = _commonest(settings.label_separator, labels, predictions)
        return [_groups("commonest true label", own, others)]
    distinct = set(labels) - {None}
    is_class = settings.task == "classify" and any(predictions)
    if settings.task == "regress" or (len(distinct) > MOST_GROUPS and not is_class):
        numbers = {label: _number(label) for label in distinct}
        if all(map(math.isfinite, numbers.values())):
            values = np.array([numbers.get(label, math.nan) for label in labels])
            return [Amounts(title="true value", values=values)]
        if settings.task == "regress":  # written in a way that only the reader of tables knows
            return []
    return [_groups("true class", labels, predictions)]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _commonest(separator: str, *columns: list) -> list[list[str | None]]:
    """Of each cell's labels, the one that is most frequent in all the columns."""
    sets = [
        [sorted({n.strip() for n in (cell or "").split(separator)} - {""}) for cell in column]
        for column in columns
    ]
    counts = Counter(name for column in sets for names in column for name in names)
    return [[max(names, key=counts.__getitem__, default=None) for names in own] for own in sets]


def _groups(title: str, cells: Sequence, others: Sequence, missing: str = "no label") -> Groups:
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
