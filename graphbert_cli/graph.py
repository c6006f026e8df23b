"""The graph as every room sees it, whatever file it came from."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

Matrix: TypeAlias = np.ndarray | sparse.csr_array
ColumnKind: TypeAlias = Literal["number", "boolean", "date", "category", "text", "vector"]

# A node's place in a split.
UNUSED, TRAIN, VAL, TEST = 0, 1, 2, 3
PART_NAMES = {TRAIN: "train", VAL: "val", TEST: "test"}


@dataclass(frozen=True)
class Column:
    """One feature column as it was read, before any encoder is fitted to it.

    number, boolean, date: float64 [N], NaN where blank. Dates are days since 1970-01-01.
    category, text: a `large_string` array [N], null where blank.
    vector: a float32 `Matrix` [N, F] of finite values, such as a benchmark's bag of words.
    """

    name: str
    kind: ColumnKind
    values: Any


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a reader found and decided, for the summary. It holds only what JSON can."""

    # Column name -> its role: "id", "label", "split", "ignored", or a `ColumnKind`.
    node_roles: dict[str, str] = field(default_factory=dict)
    # Column name -> "source", "target", "weight" or "ignored".
    edge_roles: dict[str, str] = field(default_factory=dict)
    # What was merged, dropped or added, such as {"self-loops dropped": 124}. No zeros.
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Graph:
    """An undirected graph whose nodes are sorted by id, so that row order changes nothing.

    Ids sort by length in bytes and then by bytes, which puts plain numbers in numeric order.
    """

    ids: pa.Array  # large_string [N], exactly as the user wrote them
    user_order: np.ndarray  # int64 [N]: the user's row r is node user_order[r]
    adjacency: sparse.csr_array  # float32 weights > 0; symmetric, sorted indices, no diagonal
    columns: tuple[Column, ...] = ()
    labels: pa.Array | None = None  # large_string [N], null where blank; a task interprets them
    label_numbers: np.ndarray | None = None  # float64 [N], NaN where blank, if all are numbers
    label_name: str | None = None
    splits: np.ndarray | None = None  # int8 [S, N] of UNUSED/TRAIN/VAL/TEST: the stored splits
    findings: Findings = field(default_factory=Findings)

    @property
    def node_count(self) -> int:
        return len(self.ids)

    @property
    def link_count(self) -> int:
        return int(self.adjacency.nnz) // 2

    @property
    def degrees(self) -> np.ndarray:
        """Each node's number of neighbours."""
        return np.diff(self.adjacency.indptr)

    def label_codes(self) -> np.ndarray:
        """Each node's place among the sorted distinct labels, or -1 without a label."""
        if self.labels is None:
            return np.full(self.node_count, -1)
        names = self.labels.drop_null().unique().sort()
        return pc.index_in(self.labels, names).fill_null(-1).to_numpy().astype(np.int64)

    def texts(self, nodes: np.ndarray, length: int = 200) -> pa.Array:
        """The start of each node's first text column, by which people know it."""
        for column in self.columns:
            if column.kind == "text":
                return pc.utf8_slice_codeunits(column.values.take(nodes), 0, length)
        return pa.nulls(len(nodes), pa.large_string())
