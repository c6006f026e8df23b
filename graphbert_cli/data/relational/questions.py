"""Making a database's table of examples: entities at moments, or the rows that hold a label."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbert_cli.data.graph import Column, NodeTable
from graphbert_cli.data.relational.database import (
    EARLIER_LABELS,
    EXAMPLES,
    LABEL,
    LABEL_NUMBER,
    TEXT,
    Database,
    Key,
    LabelledDatabase,
    joined,
    places_of,
    rows_of,
    taken,
)
from graphbert_cli.data.relational.forecast import Forecast
from graphbert_cli.data.relational.moments import DAY, NEVER, as_iso, duration_in_words, iso
from graphbert_cli.data.splits import stable_hash
from graphbert_cli.errors import InputError

MOST_EXAMPLES = 2_000_000  # that a forecast makes
_FEWEST_MOMENTS, _MOST_OVERLAP, _MOST_MOMENTS = 20, 4, 5000
_MOST_CLASSES_OF_NUMBERS = 10


@dataclass(frozen=True)
class Labels:
    """As a `LabelledGraph` holds them."""

    labels: pa.Array | None = None
    label_numbers: np.ndarray | None = None
    splits: np.ndarray | None = None

    @classmethod
    def of_numbers(cls, numbers: np.ndarray) -> "Labels":
        return cls(pa.array(numbers, from_pandas=True).cast(TEXT), numbers)

    def rows(self, rows: np.ndarray) -> "Labels":
        own = (self.labels, self.label_numbers)
        texts, numbers = (values if values is None else taken(values, rows) for values in own)
        return Labels(texts, numbers, None if self.splits is None else self.splits[:, rows])

    def columns(self) -> tuple[Column, ...]:
        if self.label_numbers is None:
            return (Column(LABEL, "category", self.labels),)
        number = Column(LABEL_NUMBER, "number", self.label_numbers)
        return Column(LABEL, "category", self.labels), number

    @property
    def are_amounts(self) -> bool:
        """Whether they are numbers with too many values, or fractions, to be classes."""
        if self.label_numbers is None:
            return False
        distinct = np.unique(self.label_numbers[~np.isnan(self.label_numbers)])
        return len(distinct) > _MOST_CLASSES_OF_NUMBERS or bool((distinct % 1).any())


def at_moments(
    database: LabelledDatabase, ids: pa.Array, moments: np.ndarray, labels: Labels | None = None
) -> LabelledDatabase:
    """With these entities as its examples. Without `labels`, a forecast finds those that it can."""
    asked = database.asked
    assert asked.entity
    order = np.lexsort((stable_hash(ids, 0), moments))
    ids, moments, columns = ids.take(order), moments[order], ()
    labels = (labels or Labels()).rows(order)
    entities = pc.index_in(ids, database.by_name[asked.entity].ids).fill_null(-1).to_numpy()
    if asked.forecast and asked.horizon:
        forecast = Forecast.on(database, asked.forecast, asked.entity, asked.horizon)
        # An entity that came into being later is as unknown as one that never did.
        born = database.by_name[asked.entity].times
        seen = entities if born is None else np.where(born[entities] < moments, entities, -1)
        columns = forecast.looking_back(seen, moments)  # type: ignore[assignment]
        if labels.labels is None:
            found = Labels.of_numbers(forecast.labels(entities, moments))
            labels = replace(found, splits=labels.splits)
    table = NodeTable(
        name=EXAMPLES,
        ids=joined(ids, " at ", as_iso(moments)),
        user_order=places_of(order).astype(np.int64),
        columns=columns,
        times=moments,
    )
    database = database.with_table(table, [Key(EXAMPLES, "id", asked.entity, entities)])
    return replace(database, names=(Column("id", "category", ids),), **vars(labels))


def of_rows(database: LabelledDatabase, labels: Labels) -> LabelledDatabase:
    """With an example for each row of the labelled table that has a time, if any row has."""
    source = database.by_name[name := str(database.asked.labelled)]
    count = len(source.ids) if source.times is None else int(source.times.searchsorted(NEVER))
    rows, keys = np.arange(count), database.keys_from(name)
    times = None if source.times is None else source.times[:count]
    table = NodeTable(
        name=EXAMPLES,
        ids=database.labelled_ids[:count],
        user_order=source.user_order[source.user_order < count].astype(np.int64),
        # Without a time, the row itself can be seen, and with it all that refers to it.
        columns=() if times is None else rows_of(_unlabelled(source.columns), rows),
        times=times,
    )
    own = [Key(EXAMPLES, key.column, key.target, key.rows[:count]) for key in keys]
    if times is None:
        own = [Key(EXAMPLES, "id", name, rows.astype(np.int32))]
    shown = tuple(Column(end, "category", own[:count]) for end, own in database.row_names().items())
    return replace(database.with_table(table, own), names=shown, **vars(labels.rows(rows)))


def with_earlier_labels(database: LabelledDatabase) -> LabelledDatabase:
    """Its examples' labels become rows, each dated at the end of its window."""
    asked, times = database.asked, database.examples.times
    if times is None or asked.horizon is None or database.labels is None:
        return database
    labels = Labels(database.labels, database.label_numbers)
    if asked.labelled and not asked.horizon:  # known with the row, so simply a column of it
        source = database.by_name[asked.labelled]
        rows = pa.array(every := np.arange(len(source.ids)), mask=every >= len(times))
        numbers = labels.label_numbers
        numbers = None if numbers is None else np.asarray(pa.array(numbers).take(rows))
        columns = source.columns + Labels(database.labels.take(rows), numbers).columns()
        table, keys = replace(source, columns=columns), database.keys_from(source.name)
    else:
        known = np.flatnonzero(np.asarray(database.labels.is_valid()))
        table = NodeTable(
            name=EARLIER_LABELS,
            ids=pa.nulls(len(known)),
            user_order=np.arange(len(known), dtype=np.int32),
            columns=labels.rows(known).columns(),
            times=times[known] + asked.horizon,
        )
        keys = [
            Key(table.name, k.column, k.target, k.rows[known]) for k in database.keys_from(EXAMPLES)
        ]
    return replace(database.with_table(table, keys), asked=replace(asked, history=table.name))


def first_seen(database: Database, entity: str) -> np.ndarray:
    """When each entity came into being: at its own time, or else with its first timed row.

    One that only later rows mention must not be asked about, since its coming gives it away.
    """
    table = database.by_name[entity]
    if table.times is not None and not _has_borrowed_time(database, entity):
        return table.times
    first = np.full(len(table.ids), NEVER)
    for key in database.keys_to(entity):
        times = database.by_name[key.table].times
        if times is not None and key.table not in (EXAMPLES, EARLIER_LABELS):
            np.minimum.at(first, key.rows[key.rows >= 0], times[key.rows >= 0])
    return first if table.times is None else np.maximum(first, table.times)


def _has_borrowed_time(database: Database, table: str) -> bool:
    return any(own["name"] == table and own["time_through"] for own in database.tables)


def existing(database: Database, moment: int) -> pa.Array:
    """The ids to answer for at a moment, in the user's order.

    A row without a time is among them even if nothing mentions it yet, unless something does later.
    """
    table = database.by_name[entity := str(database.asked.entity)]
    first = first_seen(database, entity)
    is_possible = True if table.times is None else table.times < moment
    exists = (first < moment) | ((first == NEVER) & is_possible)
    return table.ids.take(table.user_order[exists[table.user_order]])


def regular_examples(database: Database, notes: list[str]) -> tuple[pa.Array, np.ndarray]:
    """A forecast's entities and moments. A moment is a multiple of the step, counted from 1970."""
    asked = database.asked
    assert asked.forecast and asked.entity and asked.horizon
    forecast = Forecast.on(database, asked.forecast, asked.entity, asked.horizon)
    oldest, newest = forecast.span
    room = newest - asked.horizon - oldest
    step = max(room // _FEWEST_MOMENTS, asked.horizon // _MOST_OVERLAP)
    step = min(asked.horizon, step - step % DAY if step > DAY else step - step % 1000 or 1000)
    moments = np.arange(oldest // step + 1, (newest - asked.horizon) // step + 1)[-_MOST_MOMENTS:]
    first = first_seen(database, asked.entity)
    order = first.argsort(kind="stable")
    counts = first[order].searchsorted(moments := moments * step)
    if not counts.sum():
        raise InputError(
            f"--horizon: the rows of {forecast.table} run from {iso(oldest)} to {iso(newest)}, "
            f"which leaves no whole window of {duration_in_words(asked.horizon)} for any of "
            f"{asked.entity}. Give a shorter one."
        )
    share, ids = min(1.0, MOST_EXAMPLES / counts.sum()), database.by_name[asked.entity].ids
    hashes, parts = stable_hash(ids, 0)[order], []
    for moment, count in zip(moments.tolist(), counts, strict=True):
        drawn = (hashes[:count] * np.uint64(2 * abs(moment) + 1) >> np.uint64(40)) < share * 2**24
        parts.append(order[:count][drawn])
    if share < 1:
        notes.append(f"Of {counts.sum():,} possible examples, a sample of {share:.0%} is made.")
    entities, times = np.concatenate(parts), np.repeat(moments, list(map(len, parts)))
    defined = ~np.isnan(forecast.labels(entities, times))
    notes.append(
        f"Examples are made every {duration_in_words(step)}, at {len(moments):,} moments."
        + f" {(~defined).sum():,} without a row in their window are left out." * (not defined.all())
    )
    if not defined.any():
        raise InputError(f"--forecast: no window holds a row of {forecast.table} to measure.")
    return ids.take(entities[defined]), times[defined]


def _unlabelled(columns: tuple[Column, ...]) -> tuple[Column, ...]:
    return tuple(column for column in columns if column.name not in (LABEL, LABEL_NUMBER))
