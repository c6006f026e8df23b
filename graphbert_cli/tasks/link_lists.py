"""What `predict --top` delivers: its lists for a sample of the nodes, against held-out links."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from graphbert_cli.data.examples import sample_rows
from graphbert_cli.data.pairs import AskedLinks
from graphbert_cli.tasks.base import Answers

DEPTH = 50  # of a list. A link that is not in it has a reciprocal rank of 0
_MOST_SOURCES, _FEWEST_SOURCES, _MOST_COMPARED = 3000, 300, 3 * 10**8


def _sampled_sources(visible: AskedLinks) -> np.ndarray:
    """Whatever their held-out links. A baseline compares each with all nodes."""
    most = np.clip(_MOST_COMPARED // len(visible.is_source), _FEWEST_SOURCES, _MOST_SOURCES)
    sources = np.flatnonzero(visible.is_source & (visible.has_links() if visible.timed else True))
    return sources[sample_rows(len(sources), int(most), np.random.default_rng(0))]


def places_in_lists(sources: np.ndarray) -> np.ndarray:
    """From 1, for rows in which each source's lie together."""
    firsts = np.flatnonzero(np.diff(sources, prepend=-1))
    return 1 + np.arange(len(sources)) - np.repeat(firsts, np.diff(firsts, append=len(sources)))


@dataclass(frozen=True)
class Lists:
    visible: AskedLinks
    sources: np.ndarray
    pairs: np.ndarray  # [P, 2]: source after source, each one's best first
    scores: np.ndarray

    @classmethod
    def of(cls, answers: Answers, visible: AskedLinks) -> Self:
        sources = _sampled_sources(visible)
        blocks = [(np.zeros((0, 2), np.int64), np.zeros(0)), *answers.suggestions(sources, DEPTH)]
        return cls(visible, sources, *map(np.concatenate, zip(*blocks, strict=True)))

    def holds(self, links: np.ndarray) -> np.ndarray:
        """For each suggestion, whether it is one of these links."""
        return self.visible.is_among(self.pairs, links)

    def without(self, links: np.ndarray) -> "Lists":
        kept = ~self.holds(links)
        return Lists(self.visible, self.sources, self.pairs[kept], self.scores[kept])

    def strongest(self, count: int) -> "Lists":
        """Of each source's first suggestion the best, with each pair once."""
        firsts = np.flatnonzero(places_in_lists(self.pairs[:, 0]) == 1)
        rows = firsts[np.argsort(-self.scores[firsts], kind="stable")]
        pairs = self.pairs[rows] if self.visible.directed else np.sort(self.pairs[rows])
        kept = rows[np.sort(np.unique(pairs, axis=0, return_index=True)[1])[:count]]
        return Lists(self.visible, self.sources, self.pairs[kept], self.scores[kept])

    def _sought(self, links: np.ndarray) -> int:
        """A link is looked for in the list of each of its ends, or of its source."""
        return int(np.isin(links[:, 0] if self.visible.directed else links, self.sources).sum())

    def random_scores(self, links: np.ndarray) -> dict[str, float]:
        """What `measure` would give, about, if every target were as likely at every place."""
        pool = max(int(self.visible.is_target.sum()) - 1, 10)
        return {
            "hits_at_10": 10 / pool,
            "precision_at_10": self._sought(links) / (pool * max(len(self.sources), 1)),
            "mrr": float((1 / np.arange(1, min(DEPTH, pool) + 1)).sum() / pool),
        }

    def measure(self, links: np.ndarray) -> dict[str, float]:
        if not (sought := self._sought(links)):
            return {}
        places = places_in_lists(self.pairs[:, 0])[self.holds(links)]
        hits = (places <= 10).sum()
        return {
            "hits_at_10": float(hits / sought),
            "precision_at_10": float(hits / (10 * len(self.sources))),
            "mrr": float((1 / places).sum() / sought),
        }
