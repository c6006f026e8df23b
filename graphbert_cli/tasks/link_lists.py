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

    def measure(self, links: np.ndarray) -> dict[str, float]:
        """A link is looked for in the list of each of its ends, or of its source."""
        ends = links[:, 0] if self.visible.directed else links
        if not (sought := np.isin(ends, self.sources).sum()):
            return {}
        places = places_in_lists(self.pairs[:, 0])[self.holds(links)]
        hits = (places <= 10).sum()
        return {
            "hits_at_10": float(hits / sought),
            "precision_at_10": float(hits / (10 * len(self.sources))),
            "mrr": float((1 / places).sum() / sought),
        }
