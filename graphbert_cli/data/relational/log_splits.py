"""Which links of a log are held out."""

import numpy as np

from graphbert_cli.data.graph import TEST, TRAIN, VAL
from graphbert_cli.data.relational.log import Links, Log
from graphbert_cli.data.relational.moments import iso
from graphbert_cli.data.splits import Fractions
from graphbert_cli.errors import InputError

OF_EACH_SOURCE = "validation on each source's latest links before that"
_ENOUGH_RETURNING = 200  # sources with links on both sides of a moment, to validate on


def split_log(log: Log, shares: Fractions, seed: int) -> tuple[np.ndarray, str]:
    """Each link's part, and how it came about, in words."""
    links, rng, name = log.links, np.random.default_rng(seed), log.table.name
    val_share = shares[1] / (shares[0] + shares[1])
    parts = np.full(len(links), TRAIN, np.int8)
    if (times := links.times) is None:
        if (log.val_from, log.test_from) != (None, None):
            raise InputError(
                f"--val-from and --test-from need a time, and {name} has none. Name it with "
                f"--time {name}.COLUMN."
            )
        parts[drawn(links, shares[2], rng)] = TEST
        known = links.where(parts < TEST)
        parts[known.entries[drawn(known, val_share, rng)]] = VAL
        return parts, "a random share of each source's links"
    if times.min() == times.max():
        raise InputError(f"All of {name} has one time. To do without it, use --time {name}=none.")
    test_from = _start_of_last(times, shares[2]) if log.test_from is None else log.test_from
    parts[times >= test_from] = TEST
    known, how = links.where(parts < TEST), f"test from {iso(test_from)}"
    if known.times is None or not len(known):
        return parts, how
    val_from = _start_of_last(known.times, val_share) if log.val_from is None else log.val_from
    is_late = known.times >= val_from
    late = known.where(is_late).counts
    if log.val_from is not None or ((late > 0) & (late < known.counts)).sum() >= _ENOUGH_RETURNING:
        parts[known.entries[is_late]] = VAL
        return parts, f"validation from {iso(val_from)}, {how}"
    numbers, counts = known.moments()
    parts[known.entries[numbers >= known.each(counts - _rounded(val_share * counts, rng))]] = VAL
    return parts, f"{how}; {OF_EACH_SOURCE}"


def drawn(links: Links, share: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """bool: a random share of each source's links."""
    is_drawn, order = np.empty(len(links), bool), np.argsort(links.sources + rng.random(len(links)))
    is_drawn[order] = links.places < links.each(_rounded(share * links.counts, rng))
    return is_drawn


def repeated_share(links: Links) -> float:
    """Of the links that their source had before. Copies at one moment count once."""
    pairs = links.sources.astype(np.int64) << 32 | links.targets
    order = pairs.argsort(kind="stable")
    again = np.diff(pairs[order]) == 0
    if links.times is not None:
        again &= np.diff(links.times[order]) > 0
    return int(again.sum()) / max(len(links), 1)


def _rounded(amounts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Up or down by chance, so that a source with a single link is sometimes held out too."""
    return (amounts + rng.random(len(amounts))).astype(np.int64)


def _start_of_last(times: np.ndarray, share: float) -> int:
    """Never the first moment, so that something comes before it."""
    start, first = np.quantile(times, 1 - share, method="higher"), times.min()
    return int(start if start > first else times[times > first].min(initial=times.max()))
