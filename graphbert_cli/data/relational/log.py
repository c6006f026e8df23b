"""A log: one table of links from sources to targets, taken out of a database."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from graphbert_cli.data.graph import TEST, TRAIN, LabelledGraph, LinkTable, NodeTable
from graphbert_cli.data.relational.database import LabelledDatabase, follow, rows_of
from graphbert_cli.data.relational.moments import NEVER
from graphbert_cli.errors import InputError

# Among `Findings.settled`: the table of links, and the keys that hold their two ends.
LINKS, SOURCE, TARGET = "(links)", "(source)", "(target)"


@dataclass(frozen=True)
class Links:
    """Each source's links, the oldest first. Without times, their order is that of a hash."""

    starts: np.ndarray  # int64 [sources + 1]
    targets: np.ndarray  # int32
    times: np.ndarray | None
    entries: np.ndarray  # int32: each one's place in the log's `LinkTable`

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    def each(self, by_source: np.ndarray) -> np.ndarray:
        """For each link, its source's value."""
        return np.repeat(by_source, self.counts)

    @property
    def sources(self) -> np.ndarray:
        return self.each(np.arange(len(self.starts) - 1, dtype=np.int32))

    @property
    def places(self) -> np.ndarray:
        """How many links of its source come before each."""
        return np.arange(len(self)) - self.each(self.starts[:-1])

    def where(self, kept: np.ndarray) -> "Links":
        places = np.flatnonzero(kept)
        return self._taken(places.searchsorted(self.starts), places)

    def of(self, sources: np.ndarray) -> "Links":
        """The links of these sources, which are numbered anew."""
        firsts = self.starts[sources]
        counts = self.starts[sources + 1] - firsts
        starts = np.concatenate([[0], np.cumsum(counts)])
        return self._taken(starts, np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1]))

    def _taken(self, starts: np.ndarray, places: np.ndarray) -> "Links":
        times = None if self.times is None else self.times[places]
        return Links(starts, self.targets[places], times, self.entries[places])

    def matrix(self, target_count: int) -> sparse.csr_array:
        """bool [sources, targets], with each pair once."""
        parts = np.ones(len(self), bool), self.targets.copy(), self.starts.copy()
        matrix = sparse.csr_array(parts, shape=(len(self.starts) - 1, target_count))
        matrix.sum_duplicates()
        return matrix

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each link's number among its source's distinct times, and how many each source has."""
        if self.times is None:
            return self.places, self.counts
        is_new = np.diff(self.times, prepend=0) != 0
        is_new[self.starts[:-1][self.counts > 0]] = True
        so_far = np.concatenate([[0], np.cumsum(is_new)])
        return so_far[1:] - 1 - self.each(so_far[self.starts[:-1]]), np.diff(so_far[self.starts])


@dataclass(frozen=True, kw_only=True)
class Log(LabelledGraph):
    """Its nodes are the sources, and its second table holds the targets.

    The matrix has an entry for each link, in the order of `Links`, whose value is the link's part
    of the split. What is asked about is a source and a part: it sees the parts before that one.
    """

    row_numbers: np.ndarray  # of each link in the user's table, from 0
    is_one_kind: bool  # whether source i is target i
    lists_targets: bool  # whether a target is known by its row, even without a link
    until: int = NEVER  # no row from this moment on is known
    val_from: int | None = None
    test_from: int | None = None
    tables: list[dict[str, Any]] = field(default_factory=list)  # the schema, for people

    @classmethod
    def of(cls, database: LabelledDatabase) -> Self:
        named = database.findings.settled
        table = database.by_name[named[LINKS]]
        (sources, source_of), (targets, target_of) = (
            _end(database, table.name, named[end]) for end in (SOURCE, TARGET)
        )
        is_whole = (source_of >= 0) & (target_of >= 0)
        is_whole &= True if table.times is None else table.times < NEVER
        is_whole &= source_of != target_of if sources is targets else True
        if not len(rows := np.flatnonzero(is_whole)):
            raise InputError(f"No row of {table.name} joins {sources.name} to {targets.name}.")
        rows = rows[source_of[rows].argsort(kind="stable")]
        starts = source_of[rows].searchsorted(np.arange(len(sources.ids) + 1))
        entries = np.full(len(rows), TRAIN, np.int8), target_of[rows], starts
        links = LinkTable(
            name=table.name,
            source=sources.name,
            target=targets.name,
            matrix=sparse.csr_array(entries, shape=(len(sources.ids), len(targets.ids))),
            directed=True,
            columns=rows_of(table.columns, rows),
            times=None if table.times is None else table.times[rows],
        )
        # One table may hold both users and films. Then no target is ever a source.
        is_one_kind = sources is targets and bool(np.diff(starts)[target_of[rows]].any())
        has_rows = any(own["name"] == targets.name and own["columns"] for own in database.tables)
        numbers = np.empty(len(table.ids), np.int32)
        numbers[table.user_order] = np.arange(len(table.ids))
        return cls(
            node_tables=(sources, targets),
            link_tables=(links,),
            findings=database.findings,
            row_numbers=numbers[rows],
            is_one_kind=is_one_kind,
            lists_targets=has_rows and (is_one_kind or sources is not targets),
            val_from=database.asked.val_from,
            test_from=database.asked.test_from,
            tables=database.tables,
        )

    @property
    def sources(self) -> NodeTable:
        return self.node_tables[0]

    @property
    def targets(self) -> NodeTable:
        return self.node_tables[1]

    @property
    def table(self) -> LinkTable:
        return self.link_tables[0]

    @property
    def target_count(self) -> int:
        return len(self.targets.ids)

    @property
    def link_count(self) -> int:
        return len(self.row_numbers)

    @property
    def degrees(self) -> np.ndarray:
        return self.links.counts

    @property
    def adjacency(self) -> sparse.csr_array:
        """No source is linked to another but through the targets."""
        return sparse.csr_array((self.node_count, self.node_count), dtype=np.float32)

    @cached_property
    def links(self) -> Links:
        matrix, entries = self.table.matrix, np.arange(self.link_count, dtype=np.int32)
        starts, targets = matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32)
        return Links(starts, targets, self.table.times, entries)

    def before(self, part: int) -> Links:
        is_seen = self.table.matrix.data < part
        return self.links if is_seen.all() else self.links.where(is_seen)

    def in_parts(self, parts: np.ndarray) -> sparse.csr_array:
        """Its matrix, with these parts for its links."""
        matrix = self.table.matrix
        return sparse.csr_array((parts, matrix.indices, matrix.indptr), shape=matrix.shape)

    def with_links(self, adjacency: sparse.csr_array) -> Self:
        """Without the links that `in_parts` has put in the test."""
        kept, times = self.links.where(adjacency.data < TEST), self.table.times
        entries = adjacency.data[kept.entries], kept.targets, kept.starts
        table = replace(
            self.table,
            matrix=sparse.csr_array(entries, shape=adjacency.shape),
            columns=rows_of(self.table.columns, kept.entries),
            times=kept.times,
        )
        until = NEVER if times is None else times[adjacency.data == TEST].min(initial=self.until)
        numbers = self.row_numbers[kept.entries]
        return replace(self, link_tables=(table,), row_numbers=numbers, until=int(until))

    def existing_targets(self, links: Links, until: int) -> np.ndarray:
        """bool [targets]. One that only a later link mentions would give that link away."""
        exists = np.bincount(links.targets, minlength=self.target_count) > 0
        if self.is_one_kind:
            exists |= links.counts > 0
        if self.lists_targets:
            exists |= True if self.targets.times is None else self.targets.times < until
        return exists


def _end(database: LabelledDatabase, table: str, name: str) -> tuple[NodeTable, np.ndarray]:
    """The table that a key leads to, and each link's row there. The key may be one table away."""
    key = database.key(name)
    if key.table == table:
        return database.by_name[key.target], key.rows
    first = next(own for own in database.keys_from(table) if own.target == key.table)
    return database.by_name[key.target], follow(key.rows, first.rows)
