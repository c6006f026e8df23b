"""Reading labels as each task sees them. No torch is needed for this."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbert_cli.errors import InputError
from graphbert_cli.graph import Graph
from graphbert_cli.settings import Settings

_MOST_QUANTILES = 10
_HEAVY_KURTOSIS = 10  # a normal distribution has 3


def strata(graph: Graph, settings: Settings) -> np.ndarray:
    """The group that a generated split balances for each node, or -1 without a label.

    It is the node's class, its number's quantile, or the rarest of its labels.
    """
    codes = graph.label_codes()
    if codes.max() < 0:
        return codes
    if settings.task == "regress":
        numbers = label_numbers(graph)
        bins = min(_MOST_QUANTILES, max(1, int((codes >= 0).sum()) // 20))
        cuts = np.nanquantile(numbers, np.arange(1, bins) / bins)
        return np.where(codes >= 0, np.searchsorted(cuts, numbers), -1)
    if settings.task == "multilabel":
        owners, labels = split_cells(graph.labels, settings.label_separator)
        names = pc.unique(labels).sort()
        places = pc.index_in(labels, names).to_numpy()
        by_rarity = np.argsort(np.argsort(np.bincount(places), kind="stable"))
        rarest = np.full(graph.node_count, len(names))
        np.minimum.at(rarest, owners, by_rarity[places])
        return np.where(codes >= 0, rarest, -1)
    return codes


def split_cells(cells: pa.Array, separator: str) -> tuple[np.ndarray, pa.Array]:
    """Every label in the cells, trimmed, and the row that each stands in."""
    lists = pc.split_pattern(cells, separator)
    labels = pc.utf8_trim_whitespace(pc.list_flatten(lists))
    filled = pc.not_equal(labels, "")
    return pc.list_parent_indices(lists).filter(filled).to_numpy(), labels.filter(filled)


def label_numbers(graph: Graph) -> np.ndarray:
    if graph.label_numbers is not None:
        return graph.label_numbers
    assert graph.labels is not None
    number = pc.match_substring_regex(graph.labels, r"^\s*[+-]?[\d.,]+([eE][+-]?\d+)?\s*$")
    node = pc.index(number, False).as_py()
    example = f": the node {graph.ids[node].as_py()!r} has {graph.labels[node].as_py()!r}"
    raise InputError(
        f"--task regress needs numbers in the label {graph.label_name!r}{example * (node >= 0)}. "
        "Mend or blank such cells, or use --task classify."
    )


def has_heavy_tail(numbers: np.ndarray) -> bool:
    standardised = (numbers - numbers.mean()) / (numbers.std() or 1)
    return bool(np.mean(standardised**4) > _HEAVY_KURTOSIS)
