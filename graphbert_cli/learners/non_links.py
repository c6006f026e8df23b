"""Pairs that are not linked, for a learner to tell from links.

Nearly every random pair is plainly no link, while `--top` has to choose among the few that might
be. A learner needs both kinds: without the random ones it misjudges whatever is no candidate.
"""

import numpy as np

from graphbert_cli.context.pair_space import PairSpace
from graphbert_cli.data.examples import sample_rows
from graphbert_cli.data.pairs import is_among

_CANDIDATES, _MOST_SOURCES = 50, 500


def hard_non_links(space: PairSpace, hidden: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The candidates of some nodes, [P, 2], less the links that are `hidden` from `space`."""
    sources = sample_rows(len(space.degrees), _MOST_SOURCES, rng)
    rows, others = space.candidates(sources, _CANDIDATES).nonzero()
    pairs = np.column_stack([sources[rows], others])
    return pairs[~is_among(pairs, hidden)]
