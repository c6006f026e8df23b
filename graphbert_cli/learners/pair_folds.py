"""What a learner of links trains on.

A link that a model can see gives itself away. So the training links are dealt into folds, and each
is learned from the graph without it: just as at test time, the link to find is missing.
"""

from collections.abc import Iterator

import numpy as np

from graphbert_cli.context.pair_space import PairSpace
from graphbert_cli.data.examples import sample_rows
from graphbert_cli.data.pairs import AskedLinks

_CANDIDATES, _MOST_SOURCES = 50, 500


def folds_of(
    asked: AskedLinks, links: np.ndarray, count: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, AskedLinks]]:
    """Each fold, and the links that remain. With times, the folds are periods of the later half,
    the latest first, and only earlier links remain."""
    links, dealt = rng.permutation(links), 0
    times = asked.at(links) if asked.timed else np.zeros(1)
    end = np.inf
    for start in np.unique(np.quantile(times, 1 - np.arange(1, count + 1) / (2 * count)))[::-1]:
        if start > times.min():
            rest = asked.without(links[times >= start])
            fold = links[(times >= start) & (times < end)]
            if len(fold := fold[rest.has_links()[fold].all(1)]):
                yield fold, rest
                dealt += 1
        end = start
    if not dealt:  # the training links have no order in time
        for fold in np.array_split(links, min(count, len(links))):
            yield fold, asked.without(fold)


def hard_non_links(space: PairSpace, hidden: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The candidates of some nodes, [P, 2], less the links that are `hidden` from `space`.

    Nearly every random pair is plainly no link, while `--top` has to choose among the few that
    might be. A learner needs both: without random pairs it misjudges whatever is no candidate.
    """
    asked = space.asked
    sources = np.flatnonzero(asked.is_source & ((space.degrees > 0) | (not asked.timed)))
    sources = sources[sample_rows(len(sources), _MOST_SOURCES, rng)]
    rows, others = space.candidates(sources, _CANDIDATES).nonzero()
    pairs = np.column_stack([sources[rows], others])
    return pairs[~asked.is_among(pairs, hidden)]
