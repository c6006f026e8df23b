"""A graph as pairs are judged in it: a table of numbers for any pairs, and each node's candidates.

Nothing here is learned. Every node has a few short rows, and a pair's numbers are their products.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np
from scipy import sparse

from graphbert_cli import progress
from graphbert_cli.context.graph_data import GraphData
from graphbert_cli.context.hop_features import deep_average
from graphbert_cli.context.kernels import Links
from graphbert_cli.context.pair_features import AROUND, DEGREES, FEATURES, PATHS, SHARED
from graphbert_cli.context.propagation import normalised_adjacency
from graphbert_cli.context.shared import shared_neighbours
from graphbert_cli.context.short_rows import row_dots, short_product, shortened
from graphbert_cli.data.examples import sample_rows
from graphbert_cli.data.features.reduction import Reduction
from graphbert_cli.data.graph import dense
from graphbert_cli.store.code import code_key
from graphbert_cli.store.files import key_of, read_matrix, write_matrix

_WIDTH = 128  # of the reduced features
_MOST_REACHED, _MOST_WORDS, _MOST_NUMBERS = 64, 96, 8
_MOST_SEARCHED = 50_000
_SIMILARITIES_AT_ONCE, _PAIRS_AT_ONCE = 2**22, 2048
_IN_USE: "WeakValueDictionary[tuple[str, str], PairSpace]" = WeakValueDictionary()


@dataclass(frozen=True)
class _Traits:
    """What no link changes. Only cosines are read, so each graph has a basis of its own."""

    reduced: np.ndarray  # [N, width]
    words: sparse.csr_array | None  # of sparse features: rows of length 1, rare columns first
    numbers: np.ndarray

    @classmethod
    def of(cls, data: GraphData) -> "_Traits":
        features, words = data.features, None

        def reduce(folder: Path) -> None:
            with progress.track("Reducing the features"):
                reduction = Reduction.fit([features], _WIDTH, data.is_raw)
                write_matrix(folder, "matrix", reduction.transform(features))

        key = key_of(code_key("data.features.reduction"), data.features_key, _WIDTH)
        reduced = dense(read_matrix(data.cache.artifact("reduction", key, reduce), "matrix"))
        if isinstance(features, sparse.csr_array):
            counts = np.bincount(features.indices, minlength=features.shape[1])
            rarity = np.log((1 + data.node_count) / (1 + counts))
            words = _unit_rows(shortened((features * (features > 0) * rarity).tocsr(), _MOST_WORDS))
        places = data.fitted.encoders.number_places[:_MOST_NUMBERS]
        return cls(reduced, words, dense(data.encoded_features[:, places]))


class PairSpace:
    def __init__(self, adjacency: sparse.csr_array, traits: _Traits) -> None:
        self.adjacency, self.traits = adjacency, traits
        self.degrees = np.diff(adjacency.indptr)

    @classmethod
    def of(cls, data: GraphData) -> "PairSpace":
        """A blend's members share one, for as long as any of them holds it."""
        key = data.keys.links, data.features_key
        if (space := _IN_USE.get(key)) is None:
            space = _IN_USE[key] = cls(data.adjacency, _Traits.of(data))
        return space

    def without(self, links: np.ndarray) -> "PairSpace":
        return PairSpace(without_links(self.adjacency, links), self.traits)

    def table(self, pairs: np.ndarray) -> np.ndarray:
        """float32 [P, columns], the same for (i, j) and (j, i)."""
        return np.column_stack([column for _, column in self._columns(pairs)]).astype(np.float32)

    @property
    def kinds(self) -> list[str]:
        """The kind of evidence in each column of the table."""
        return [kind for kind, _ in self._columns(np.zeros((1, 2), np.int64))]

    def candidates(self, sources: np.ndarray, count: int) -> sparse.csr_array:
        """[sources, N]: the unlinked nodes that short walks reach, and the `count` most alike.

        The nodes with most links are everybody's candidates.
        """
        size = len(self.degrees)
        known = self.adjacency[sources] + _marked(sources[:, None], size)
        reached = self._walks[3][sources] + shortened(self._walks[1][sources], count)
        popular = np.tile(self._popular[: count // 10], (len(sources), 1))
        found = reached + _marked(popular, size) + self._alike(sources, known, count)
        found = found.sign()
        return found - found * known.sign()

    def _alike(self, sources: np.ndarray, known: sparse.csr_array, count: int) -> sparse.csr_array:
        searched, pool = self._pool
        nearest, count = [], min(count, len(searched))
        step = max(1, _SIMILARITIES_AT_ONCE // len(searched))
        for start in range(0, len(sources), step):
            distances = -self._points(sources[start : start + step]) @ pool.T
            distances[known[start : start + step][:, searched].nonzero()] = np.inf
            nearest.append(searched[distances.argpartition(count - 1)[:, :count]])
        return _marked(np.vstack(nearest), len(self.degrees))

    def _points(self, nodes: np.ndarray) -> np.ndarray:
        own, _, deep = self._vectors
        return own[nodes] + deep[nodes]

    @cached_property
    def _pool(self) -> tuple[np.ndarray, np.ndarray]:
        searched = sample_rows(len(self.degrees), _MOST_SEARCHED, np.random.default_rng(0))
        return searched, _unit(self._points(searched))

    @cached_property
    def _popular(self) -> np.ndarray:
        return np.argsort(-self.degrees, kind="stable")

    @cached_property
    def _transition(self) -> sparse.csr_array:
        return normalised_adjacency(self.adjacency)

    @cached_property
    def _walks(self) -> list[sparse.csr_array]:
        """Where one step leads; two; up to two; and up to four."""
        one = shortened(self._transition, _MOST_REACHED)
        two = short_product(one, one, _MOST_REACHED)
        near = shortened(one + two, _MOST_REACHED // 2)
        far = shortened(near + short_product(near, near, _MOST_REACHED), _MOST_REACHED)
        return [one, two, near, far]

    @cached_property
    def _vectors(self) -> list[np.ndarray]:
        """The reduced features of a node, of its neighbours, and of its wide surroundings."""
        own = self.traits.reduced
        return [
            _unit(v) for v in (own, self._transition @ own, deep_average(self._transition, own))
        ]

    @cached_property
    def _words(self) -> list[Links]:
        """Those of a node, and of its neighbours. Dense features have none."""
        if (words := self.traits.words) is None:
            return [Links.of(sparse.csr_array((len(self.degrees), 1)))] * 2
        around = _unit_rows(short_product(self._walks[0], words, _MOST_WORDS))
        return [Links.of(words), Links.of(around)]

    @cached_property
    def _of_nodes(self) -> list[tuple[str, np.ndarray]]:
        own, around, _ = self._vectors
        one, two, *_ = self._walks
        return [
            (DEGREES, self.degrees),
            (DEGREES, self.adjacency.sign() @ self.degrees / np.maximum(self.degrees, 1)),
            (PATHS, (one * two).sum(axis=1)),  # how far its neighbours know each other
            (AROUND, np.einsum("ij,ij->i", own, around)),
            (AROUND, own @ own.mean(0)),
        ]

    def _columns(self, pairs: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """The end with fewer links comes first."""
        order = self.degrees[pairs].astype(np.int64) * len(self.degrees) + pairs
        pairs = np.where(order[:, :1] > order[:, 1:], pairs[:, ::-1], pairs)
        for kind, values in self._of_nodes:
            yield from ((kind, end) for end in values[pairs.T])
        counts, weighted = shared_neighbours(Links.of(self.adjacency), pairs).values()
        yield SHARED, weighted
        yield SHARED, counts / np.maximum(self.degrees[pairs].sum(1) - counts, 1)
        one, two, _, far = map(Links.of, self._walks)
        yield SHARED, row_dots(one, one, pairs)
        yield PATHS, row_dots(one, two, pairs) + row_dots(two, one, pairs)
        yield PATHS, row_dots(two, two, pairs)
        yield PATHS, row_dots(far, far, pairs)
        for i, first in enumerate(self._words):
            for j, second in enumerate(self._words):
                yield AROUND if i or j else FEATURES, row_dots(first, second, pairs)
        for i, cosines in enumerate(self._cosines(pairs)):
            yield AROUND if i else FEATURES, cosines
        for first, second in self.traits.numbers[pairs].transpose(2, 1, 0):
            yield from ((FEATURES, column) for column in (abs(first - second), first + second))

    def _cosines(self, pairs: np.ndarray) -> np.ndarray:
        """[9, P]: between each of the first end's vectors and each of the second's."""
        cosines = np.empty((3, 3, len(pairs)), np.float32)
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            rows = slice(start, start + _PAIRS_AT_ONCE)
            firsts, seconds = ([v[end] for v in self._vectors] for end in pairs[rows].T)
            for i, j in np.ndindex(3, 3):
                cosines[i, j, rows] = np.einsum("ij,ij->i", firsts[i], seconds[j])
        return cosines.reshape(9, -1)


def without_links(adjacency: sparse.csr_array, links: np.ndarray) -> sparse.csr_array:
    hidden = sparse.csr_array((np.ones(len(links), np.float32), tuple(links.T)), adjacency.shape)
    rest = adjacency - adjacency * (hidden + hidden.T)
    rest.eliminate_zeros()
    rest.sort_indices()
    kinds = adjacency.indices.dtype
    arrays = (rest.data, rest.indices.astype(kinds), rest.indptr.astype(kinds))
    return sparse.csr_array(arrays, adjacency.shape)


def _marked(columns: np.ndarray, width: int) -> sparse.csr_array:
    """Ones at `columns` [rows, count]."""
    count, each = columns.shape
    ends = np.repeat(np.arange(count), each), columns.ravel()
    return sparse.csr_array((np.ones(columns.size, np.float32), ends), shape=(count, width))


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)


def _unit_rows(rows: sparse.csr_array) -> sparse.csr_array:
    """In place."""
    rows.data /= np.repeat(np.sqrt((rows * rows).sum(axis=1)), np.diff(rows.indptr))
    return rows
