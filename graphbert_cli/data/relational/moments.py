"""Moments and durations, as whole milliseconds. Moments count from 1970-01-01 UTC."""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbert_cli.errors import InputError

SECOND, DAY = 1000, 86_400_000
NEVER = np.iinfo(np.int64).max // 2  # the time of a row whose time is blank
_UNITS = {"week": 7 * DAY, "day": DAY, "hour": 3600 * SECOND, "minute": 60 * SECOND}
_UNITS["second"] = SECOND
_SHORT = {"w": "week", "d": "day", "h": "hour", "min": "minute", "s": "second"}
_LONGEST = 100 * 366 * DAY


def parse_duration(text: str, option: str = "--horizon") -> int:
    match = re.fullmatch(r"\s*(\d{1,12}(?:\.\d+)?)\s*([a-z]+)\s*", text.lower())
    unit = match and _UNITS.get(_SHORT.get(match[2], match[2].removesuffix("s")))
    if not (match and unit and SECOND <= float(match[1]) * unit <= _LONGEST):
        raise InputError(
            f"{option} {text} is no duration between a second and a century. Write it as 30d, "
            "with the unit w, d, h, min or s. Months and years differ in length: use 30d or 365d."
        )
    return round(float(match[1]) * unit)


def parse_moment(text: str, option: str) -> int:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(
            f"{option} {text} is no date. Write it as 2024-03-31 or 2024-03-31T18:00."
        ) from None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * SECOND)


def duration_in_words(duration: int) -> str:
    units = ("day", "hour", "minute", "second")
    unit = next((unit for unit in units if duration % _UNITS[unit] == 0), "second")
    count = duration / _UNITS[unit]
    return f"{count:,.10g} {unit}{'s' * (count != 1)}"


def as_iso(moments: np.ndarray) -> pa.Array:
    """Each as a date, or else as a timestamp in UTC."""
    distinct, places = np.unique(moments, return_inverse=True)
    texts = pa.array(np.datetime_as_string(distinct.astype("M8[ms]")), pa.large_string())
    return pc.replace_substring_regex(texts, r"(T00:00:00)?\.000$", "").take(places)


def iso(moment: int) -> str:
    return as_iso(np.array([moment]))[0].as_py()
