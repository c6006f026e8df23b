"""From the ids at the ends of links to rows of the node table, unknown ids included."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbert_cli.data.graph import Findings
from graphbert_cli.data.readers.assemble import TEXT, Links, count
from graphbert_cli.errors import InputError

# Below this share, links and nodes have met by chance.
NEXT_TO_NONE = 0.1


@dataclass(frozen=True)
class NamedLinks:
    """Link r joins names[sources[r]] and names[targets[r]], and stands at `place(r)`."""

    names: pa.Array
    sources: np.ndarray
    targets: np.ndarray
    place: Callable[[int], str]
    weights: np.ndarray | None = None
    directed: bool = True
    # Whether to refuse links that hardly meet the nodes. Old runs were trained on such.
    checked: bool = True


def refuse_repeated_ids(ids: pa.Array, place: Callable[[int], str]) -> None:
    codes = ids.dictionary_encode().indices.to_numpy()
    # Until the first repeat, each row's code is its own number.
    if len(repeats := np.flatnonzero(codes != np.arange(len(codes)))):
        row = int(repeats[0])
        raise InputError(
            f"{place(row)}: the id {ids[row].as_py()!r} is repeated; it is also at "
            f"{place(int(codes[row]))}. Give each node one row, or name another column with --id."
        )


def spelling_hint(unknown: pa.Array, ids: pa.Array) -> tuple[np.ndarray, str]:
    """Which `unknown` ids are among `ids` in another spelling, and a sentence with one pair."""
    twins = pc.index_in(_unspelt(unknown), value_set=_unspelt(ids), skip_nulls=True)
    respelt = np.asarray(twins.is_valid())
    if not respelt.any():
        return respelt, ""
    row = int(respelt.argmax())
    pair = f"{unknown[row].as_py()!r} and {ids[twins[row].as_py()].as_py()!r}"
    return respelt, f" Some ids differ only in spelling, such as {pair}."


def _unspelt(ids: pa.Array) -> pa.Array:
    """Without case, spaces, quotation marks, zeros in front, thousands marks or a last `.0`."""
    ids = pc.utf8_lower(pc.utf8_normalize(ids.cast(TEXT), "NFKC"))
    ids = pc.replace_substring_regex(ids, r"""^b'|[\s"']|[.,]0{1,2}$""", "")
    grouped = pc.match_substring_regex(ids, r"^\d{1,3}(,\d{3})+$")
    ids = pc.if_else(grouped, pc.replace_substring(ids, ",", ""), ids)
    return pc.replace_substring_regex(ids, r"^0+(\d+)$", r"\1")


def join(
    ids: pa.Array, named: NamedLinks, choice: str | None, has_features: bool, findings: Findings
) -> tuple[Links, pa.Array]:
    """The links between rows of `ids`, and the ids of the nodes to add after those rows."""
    rows = pc.index_in(named.names, value_set=ids).fill_null(-1).to_numpy().copy()
    unknown = rows < 0
    added, kept = pa.array([], TEXT), slice(None)
    if unknown.any():
        # A few unknown ids are usually strays, and would have no features to be judged by.
        was_chosen = choice is not None
        choice = choice or ("drop" if has_features and unknown.sum() <= len(ids) else "add")
        stray = unknown[named.sources] | unknown[named.targets]
        first = int(stray.argmax())
        end = named.sources[first] if unknown[named.sources[first]] else named.targets[first]
        problem = (
            f"{named.place(first)}: the id {named.names[int(end)].as_py()!r} is not among the "
            f"nodes (unknown ids: {unknown.sum():,}; links that name them: {stray.sum():,})."
        )
        respelt = np.zeros(len(unknown), bool)
        respelt[unknown], hint = spelling_hint(named.names.filter(unknown), ids)
        problem += hint
        if choice == "drop":
            hardly_meet = stray.all() if was_chosen else stray.mean() > 1 - NEXT_TO_NONE
        else:  # a table may label few of a graph's nodes, but then the links name those
            met = np.count_nonzero(~unknown)
            hardly_meet = not was_chosen and met < NEXT_TO_NONE * min(len(ids), len(unknown))
        misspelt = not was_chosen and (respelt[named.sources] | respelt[named.targets]).mean() > 0.5
        if named.checked and (hardly_meet or misspelt):
            raise InputError(
                f"{problem} Only {np.count_nonzero(~stray):,} of {len(stray):,} links join two "
                "nodes of the node table. Write the ids alike in both tables, or name the right "
                "columns with --id, --edge-source and --edge-target. If the unknown ids are "
                "further nodes, use --unknown-nodes add."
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
