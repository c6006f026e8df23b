"""From the ids at the ends of links to rows of the node table, unknown ids included."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbert_cli.data.graph import Findings
from graphbert_cli.data.readers.assemble import TEXT, Links, count
from graphbert_cli.errors import InputError


@dataclass(frozen=True)
class NamedLinks:
    """Link r joins names[sources[r]] and names[targets[r]], and stands at `place(r)`."""

    names: pa.Array
    sources: np.ndarray
    targets: np.ndarray
    place: Callable[[int], str]
    weights: np.ndarray | None = None
    directed: bool = True


def refuse_repeated_ids(ids: pa.Array, place: Callable[[int], str]) -> None:
    codes = ids.dictionary_encode().indices.to_numpy()
    # Until the first repeat, each row's code is its own number.
    if len(repeats := np.flatnonzero(codes != np.arange(len(codes)))):
        row = int(repeats[0])
        raise InputError(
            f"{place(row)}: the id {ids[row].as_py()!r} is repeated; it is also at "
            f"{place(int(codes[row]))}. Give each node one row, or name another column with --id."
        )


def join(
    ids: pa.Array, named: NamedLinks, choice: str | None, has_features: bool, findings: Findings
) -> tuple[Links, pa.Array]:
    """The links between rows of `ids`, and the ids of the nodes to add after those rows."""
    rows = pc.index_in(named.names, value_set=ids).fill_null(-1).to_numpy().copy()
    unknown = rows < 0
    added, kept = pa.array([], TEXT), slice(None)
    if unknown.any():
        # A few unknown ids are usually strays, and would have no features to be judged by.
        choice = choice or ("drop" if has_features and unknown.sum() <= len(ids) else "add")
        stray = unknown[named.sources] | unknown[named.targets]
        first = int(stray.argmax())
        end = named.sources[first] if unknown[named.sources[first]] else named.targets[first]
        problem = (
            f"{named.place(first)}: the id {named.names[int(end)].as_py()!r} is not among the "
            f"nodes (unknown ids: {unknown.sum():,}; links that name them: {stray.sum():,})."
        )
        if choice == "stop":
            raise InputError(f"{problem} Mend the ids, or use --unknown-nodes drop or add.")
        if choice == "add":
            added = named.names.filter(unknown)
            rows[unknown] = len(ids) + np.arange(len(added))
            count(findings, "unknown nodes added", len(added))
            outcome = "They are added with blank columns; --unknown-nodes drop or stop"
        else:
            kept = ~stray
            count(findings, "links to unknown nodes dropped", stray.sum())
            outcome = "Those links are dropped; --unknown-nodes add or stop"
        findings.warnings.append(f"{problem} {outcome} changes that.")
    weights = None if named.weights is None else named.weights[kept]
    links = Links(rows[named.sources[kept]], rows[named.targets[kept]], weights, named.directed)
    return links, added
