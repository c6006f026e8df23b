"""Values that stand for "unknown", such as the label -1 or the number -999.

Each is real somewhere, as -1 is among -1, 0 and 1. So they are warned of, and never guessed away.
"""

import shlex
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbert_cli.data.graph import Findings, LabelledGraph
from graphbert_cli.data.readers import names
from graphbert_cli.data.readers.numbers import MISSING, MISSING_SIGNS
from graphbert_cli.data.readers.options import ReadOptions
from graphbert_cli.data.readers.table import mask

_WORDS = {
    *("unknown", "unk", "unlabeled", "unlabelled", "nolabel", "notlabeled", "notlabelled"),
    *("missing", "undefined", "unassigned", "unclassified", "unspecified", "notavailable", "tbd"),
    *map(names.plain, (*MISSING, *MISSING_SIGNS, "??", "???")),
}
_NINES = [10.0**digits - 1 + tail for digits in range(2, 10) for tail in (0, 0.9, 0.99)]
_NUMBERS = {round(n, 2) for n in (*_NINES, 2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31)}
_HUGE = 1e30  # such as the largest float32, which marks "no data" in rasters
MOST_CLASSES = 1000


def without_unlabelled(labels: pa.Array, options: ReadOptions, findings: Findings) -> pa.Array:
    """Blank where --unlabelled names the label, in any case, and -1 also as -1.0."""
    if not options.unlabelled:
        return labels

    def key(text: str) -> str | float:
        try:
            return number if np.isfinite(number := float(text)) else text.strip().casefold()
        except ValueError:
            return text.strip().casefold()

    wanted = set(map(key, options.unlabelled))
    found = [label for label in pc.unique(labels).drop_null().to_pylist() if key(label) in wanted]
    unknown = pc.is_in(labels, pa.array(found, labels.type))
    if found:
        findings.counts["labels read as unknown"] = int(mask(unknown).sum())
    if absent := [value for value in options.unlabelled if key(value) not in map(key, found)]:
        findings.notes.append(f"No label is {' or '.join(map(repr, absent))} (--unlabelled).")
    return pc.if_else(unknown, None, labels)


def label_placeholder(labels: pa.Array, numbers: np.ndarray | None) -> tuple[int, str] | None:
    """The first row whose label probably means unknown, and the warning."""
    if numbers is not None:
        value = number_placeholder(numbers, is_label=True)
        found = None if value is None else labels[int((numbers == value).argmax())].as_py()
    else:
        classes = pc.unique(labels).drop_null()[:MOST_CLASSES].to_pylist()
        codes = ("-1", "-1.0", "-99", "-999", "-9999")
        found = next((c for c in classes if c in codes or names.plain(c) in _WORDS), None)
    if found is None:
        return None
    rows = mask(pc.equal(labels, found))
    return int(rows.argmax()), (
        f"the label {found!r} is read as a {'class' if numbers is None else 'real label'} "
        f"({rows.sum():,} nodes). If it means unknown, use --unlabelled {shlex.quote(found)}."
    )


def number_placeholder(values: np.ndarray, *, is_label: bool = False) -> float | None:
    """The least or the greatest value, if it is a usual placeholder and stands apart."""
    known = values[~np.isnan(values)]
    for value in (known.min(), known.max()) if len(known) else ():
        if not (value == -1 or abs(value) in _NUMBERS or abs(value) > _HUGE):
            continue
        rest = np.unique(known[known != value])
        if len(rest) < 2:
            continue
        if value == -1:
            repeats = np.count_nonzero(known == value) > 2
            if rest[0] >= 0 and (is_label or (repeats and len(rest) > 10)):
                return -1
        elif value < 0 <= rest[0] or np.abs(rest - value).min() > 2 * (rest[-1] - rest[0]):
            return float(value)
    return None


def settle_labels(graph: LabelledGraph, options: ReadOptions) -> LabelledGraph:
    """Apply --unlabelled to a graph that was not read from a table, and warn of placeholders."""
    if graph.labels is None:
        return graph
    labels, numbers = without_unlabelled(graph.labels, options, graph.findings), graph.label_numbers
    if numbers is not None:
        numbers = np.where(mask(labels.is_valid()), numbers, np.nan)
    if found := label_placeholder(labels, numbers):
        graph.findings.warnings.append(f"Node {graph.ids[found[0]].as_py()!r}: {found[1]}")
    return replace(graph, labels=labels, label_numbers=numbers)
