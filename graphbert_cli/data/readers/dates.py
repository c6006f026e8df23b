"""Dates as people write them, as days since 1970-01-01 (UTC, where a time has a zone)."""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from graphbert_cli.data.readers.numbers import without_missing
from graphbert_cli.data.readers.table import Table, mask
from graphbert_cli.errors import InputError

SECONDS_A_DAY = 86_400
SAMPLE = 100
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
)
_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(date + _TIME, re.IGNORECASE)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<year>\d{4})-(?P<month>\d\d)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        rf"(?P<one>\d\d?)[-/](?P<other>\d\d?)[-/]{_YEAR}",
        rf"(?P<day>\d\d?)\.?[- ]{_NAME}[- ,]+{_YEAR}",
        rf"{_NAME} (?:(?P<day>\d\d?),? )?(?P<year>\d{{4}})",
    )
]


def is_temporal(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def looks_like_dates(cells: pa.Array) -> bool:
    sample = without_missing(cells.drop_null()[:SAMPLE]).drop_null().to_pylist()
    return 2 * sum(_parts(cell) is not None for cell in sample) > len(sample)


def read_dates(table: Table, name: str, order: str | None) -> tuple[np.ndarray, np.ndarray]:
    """A column as days, NaN where blank, and which cells hold something else than a date."""
    column = table.column(name)
    if is_temporal(column.type):
        moments = column.cast(pa.timestamp("ms"), safe=False).cast(pa.int64())
        return np.asarray(moments, np.float64) / (1000 * SECONDS_A_DAY), np.zeros(len(column), bool)
    cells = without_missing(table.text(name)).dictionary_encode()
    parts = [_parts(cell) for cell in cells.dictionary.to_pylist()]
    rows = cells.indices.fill_null(len(parts)).to_numpy()
    orders = [order] if order else ["day-first", "month-first"]
    if not any(part and "one" in part for part in parts):
        orders = orders[:1]
    readings = [np.array([*(_days(p, each) for p in parts), np.nan])[rows] for each in orders]
    readings.sort(key=lambda days: np.isnan(days).sum())
    days, other = readings[0], readings[-1]
    differing = ~np.isnan(days) & (days != other)
    if np.isnan(days).sum() == np.isnan(other).sum() and differing.any():
        row = int(differing.argmax())
        raise InputError(
            f"{table.place(row)}: {cells[row].as_py()!r} in the column {name!r} could have the "
            "day or the month first. Use --date-order day-first or --date-order month-first."
        )
    return days, mask(cells.is_valid()) & np.isnan(days)


def _parts(cell: str) -> dict[str, str] | None:
    for form in _FORMS:
        if match := form.fullmatch(cell):
            return {name: part.lower() for name, part in match.groupdict().items() if part}
    return None


def _days(parts: dict[str, str] | None, order: str) -> float:
    if parts is None:
        return np.nan
    day, month = parts.get("day", "1"), parts.get("month", "")
    if "one" in parts:
        day, month = parts["one"], parts["other"]
        if order == "month-first":
            day, month = month, day
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    hour = int(parts.get("hour", 0))
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    month_number = _MONTHS.index(month) + 1 if month in _MONTHS else int(month)
    try:
        moment = datetime(
            year, month_number, int(day), hour, int(parts.get("minute", 0)), 0, 0, UTC
        )
    except ValueError:
        return np.nan
    seconds = moment.timestamp() + float(parts.get("second", 0))
    if (zone := parts.get("zone", "z").replace(":", ""))[0] in "+-":
        seconds -= int(f"{zone[0]}1") * (3600 * int(zone[1:3]) + 60 * int(zone[3:] or 0))
    return seconds / SECONDS_A_DAY
