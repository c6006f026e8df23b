"""A baseline: the mean of the last labels of the same entity, drawn toward the overall mean."""

from dataclasses import dataclass

import numpy as np

from graphbert_cli.context.database_data import DatabaseData
from graphbert_cli.context.graph_data import GraphData
from graphbert_cli.data.examples import Examples
from graphbert_cli.data.graph import LabelledGraph, NodeTable
from graphbert_cli.data.relational.database import EXAMPLES, LABEL, LABEL_NUMBER, Database, Key
from graphbert_cli.data.relational.past_rows import PastRows
from graphbert_cli.learners.base import Learner, Predictor, Setup
from graphbert_cli.learners.constant import as_scores
from graphbert_cli.tasks.targets import Target

_LAST = 10


@dataclass(kw_only=True)
class LastLabels(Predictor):
    mean: np.ndarray
    key: str  # of the examples: whose past it is
    train: Examples

    def predict(self, data: GraphData, subjects: np.ndarray) -> np.ndarray:
        assert isinstance(data, DatabaseData)
        own = data.graph.key(self.key)
        past, key = (data.past, None) if data.graph.asked.history else self._of_training(data.graph)
        key = key or data.graph.key(f"{data.graph.asked.history}.{own.column}")
        anchors = data.past.up(own, subjects.astype(np.int32))[:, None]
        rows, _ = past.down(key, anchors, data.graph.moments[subjects], _LAST)
        owners, seen = np.nonzero(rows >= 0)[0], rows[rows >= 0]
        if data.graph.asked.history:
            is_labelled, values = _labels(self.target, data.graph.by_name[key.table], seen)
            owners = owners[is_labelled]
        else:
            values = self.train.targets[seen]
        sums = np.tile(self.mean, (len(subjects), 1))
        np.add.at(sums, owners, self.target.as_numbers(values))
        return as_scores(
            self.target, sums / (1 + np.bincount(owners, minlength=len(sums)))[:, None]
        )

    def _of_training(self, database: Database) -> tuple[PastRows, Key]:
        """Where nobody knows when a label was known, only the training labels surely were."""
        own, subjects = database.key(self.key), self.train.subjects
        table = NodeTable(
            name="(training)",
            ids=database.ids.take(subjects),
            user_order=np.arange(len(subjects)),
            times=np.full(len(subjects), database.moments[subjects].max()),
        )
        key = Key(table.name, own.column, own.target, own.rows[subjects])
        return PastRows(database.with_table(table, [key])), key


@dataclass(frozen=True, kw_only=True)
class OwnPast(Learner):
    predictor_type = LastLabels

    def fit(self, data: GraphData, train: Examples, val: Examples, setup: Setup) -> LastLabels:
        """Where an example has several keys, as a link has, validation picks one."""
        assert isinstance(data, DatabaseData)
        target, mean = setup.target, setup.target.mean_numbers(train.targets)

        def loss(one: LastLabels) -> float:
            return target.measure_uncalibrated(one.predict(data, val.subjects), val.targets)["loss"]

        keys = sorted(key.name for key in data.graph.keys_from(EXAMPLES))
        return min(
            (LastLabels(target=target, mean=mean, key=k, train=train) for k in keys), key=loss
        )


def _labels(target: Target, table: NodeTable, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of these rows have a label, and those labels as the target's values."""
    columns = {column.name: column.values for column in table.columns}
    is_labelled = np.asarray(columns[LABEL].take(rows).is_valid())
    known = LabelledGraph(
        node_tables=(table,),
        link_tables=(),
        labels=columns[LABEL],
        label_numbers=columns.get(LABEL_NUMBER),
    )
    return is_labelled, target.values(known, rows[is_labelled])
