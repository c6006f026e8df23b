"""Splits of directed links: by time where they have one. A non-link is a pair that could be one."""

import numpy as np
import pyarrow as pa

from graphbert_cli.data.pairs import AskedLinks
from graphbert_cli.data.splits import (
    Fractions,
    LinkSplit,
    Pairs,
    distinct_below,
    mix,
    part_sizes,
    stable_hash,
)
from graphbert_cli.errors import InputError


def split_directed(asked: AskedLinks, ids: pa.Array, fractions: Fractions, seed: int) -> LinkSplit:
    """With times, only links between nodes that have a training link are scored.

    Any other node is in the data because of its later links, which would give those away.
    """
    links = np.column_stack(asked.matrix.nonzero()).astype(np.int64)
    if len(links) < 3:
        raise InputError(f"Link prediction needs at least 3 links, and there are {len(links)}.")
    hashes = stable_hash(ids, seed)
    order = asked.at(links) if asked.timed else mix(mix(hashes[links[:, 0]]) + hashes[links[:, 1]])
    (train,), (val,) = part_sizes(np.array([len(links)]), fractions)
    first, second = np.sort(order)[[train, train + val]]
    if (val_from := asked.cuts[0]) is not None or asked.cuts[1] is not None:
        first, second = _at_given_times(order, fractions, val_from, asked.cuts[1])
    places = (order >= first).astype(np.int8) + (order >= second)
    visible = asked.without(links[places > 0])
    is_known = visible.has_links() if asked.timed else np.ones(len(ids), bool)
    parts = [links[(places == part) & is_known[links].all(1)] for part in range(3)]
    for name, part in zip(("training", "validation", "the test"), parts, strict=True):
        if not len(part):
            raise InputError(
                f"Split by time, no link between known nodes is left for {name}. Choose other "
                "times with --val-from and --test-from, or leave the time out with --ignore."
            )
    sizes, rng = list(map(len, parts)), np.random.default_rng(int(seed) % 2**64)
    others = np.split(_non_links(asked, is_known, sum(sizes), rng), np.cumsum(sizes)[:-1])
    train_part, val_part, test_part = map(Pairs, parts, others)
    return LinkSplit(train_adjacency=visible.matrix, train=train_part, val=val_part, test=test_part)


def _at_given_times(
    times: np.ndarray, fractions: Fractions, val_from: int | None, test_from: int | None
) -> tuple[float, float]:
    """The time that is not given cuts its side of the other in the usual shares."""
    train, val, test = fractions

    def cut(some: np.ndarray, share: float) -> float:
        return np.sort(some)[int(share * len(some))] if len(some) else np.inf

    if test_from is None:
        return val_from or 0, cut(times[times >= (val_from or 0)], val / (val + test))
    return val_from or cut(times[times < test_from], train / (train + val)), test_from


def _non_links(
    asked: AskedLinks, is_known: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Distinct and uniform, by numbering the pairs and stepping over those that are taken."""
    sources, targets = (
        np.flatnonzero(is_known & end) for end in (asked.is_source, asked.is_target)
    )
    rows, columns = asked.matrix[sources][:, targets].nonzero()
    _, own_rows, own_columns = np.intersect1d(sources, targets, return_indices=True)
    taken = np.sort(np.append(rows, own_rows) * len(targets) + np.append(columns, own_columns))
    if count > (free := len(sources) * len(targets) - len(taken)):
        raise InputError(
            f"The graph is too dense for link prediction: it needs {count:,} pairs that could be "
            f"linked and are not, and has {free:,}. Keep only the strongest links."
        )
    numbers = distinct_below(free, count, rng)
    numbers += np.searchsorted(taken - np.arange(len(taken)), numbers, side="right")
    rows, columns = np.divmod(rng.permutation(numbers), len(targets))
    return np.column_stack([sources[rows], targets[columns]])
