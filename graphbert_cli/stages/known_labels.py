"""The labelled nodes that a model has met, so that it is never scored on those it learned from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from graphbert_cli.graph import UNUSED, Graph

_FILE = "labels.parquet"
# Two graphs that both number their nodes from 0 share ids, but not nodes.
_AGREEMENT_OF_SAME_NODES = 0.8


@dataclass(frozen=True)
class KnownLabels:
    """Rows of id, label, part (of the run's split) and learned (trained or validated on)."""

    table: pa.Table

    @classmethod
    def read(cls, model_folder: Path) -> Self | None:
        path = model_folder / _FILE
        return cls(pq.ParquetFile(path).read()) if path.exists() else None

    @classmethod
    def of(cls, graph: Graph, split: np.ndarray, learned: np.ndarray, earlier: Self | None) -> Self:
        assert graph.labels is not None
        nodes = np.flatnonzero((split != UNUSED) | learned)
        columns = {"id": graph.ids, "label": graph.labels, "part": split, "learned": learned}
        table = pa.table(columns).take(nodes)
        if earlier is None:
            return cls(table)
        old = earlier.table.filter(pc.invert(pc.is_in(earlier.table["id"], table["id"])))
        old = old.filter(old["learned"])
        old = old.set_column(2, "part", pa.array(np.full(len(old), UNUSED, np.int8)))
        return cls(pa.concat_tables([table, old]))

    def write(self, model_folder: Path) -> None:
        pq.write_table(self.table, model_folder / _FILE)

    def is_about(self, graph: Graph, among: np.ndarray | None = None) -> bool:
        """Whether the same ids mean the same nodes, going by the labels that were learned.

        Only the labels of the nodes where `among` is true are read.
        """
        rows = self._rows(graph)
        if graph.labels is None:
            return rows.null_count < len(rows)
        agree = pc.equal(self.table["label"].take(rows), graph.labels)
        asked = self.learned(graph) if among is None else self.learned(graph) & among
        share = pc.mean(agree.filter(asked)).as_py()
        return rows.null_count < len(rows) if share is None else share >= _AGREEMENT_OF_SAME_NODES

    def learned(self, graph: Graph) -> np.ndarray:
        """bool [N]."""
        return self.table["learned"].take(self._rows(graph)).fill_null(False).to_numpy()

    def split(self, graph: Graph) -> np.ndarray:
        """int8 [N]: each node's part in the run's split."""
        return self.table["part"].take(self._rows(graph)).fill_null(UNUSED).to_numpy()

    def _rows(self, graph: Graph) -> pa.Array:
        return pc.index_in(graph.ids, self.table["id"].combine_chunks())
