"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, (12), $12 or 12 kg."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbert_cli.data.readers.table import Table, first, is_text, mask
from graphbert_cli.errors import InputError

# What programs write for a missing number. In a column of words these are words.
MISSING = ("na", "n/a", "nan", "-nan", "null", "none", "nil", "#n/a", "<na>", "nat", "\\n")
MISSING_SIGNS = ("-", "--", "–", "—", "?", ".")
_MISSING = pa.array((*MISSING, *MISSING_SIGNS), pa.large_string())
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_WITH_UNIT = (
    r"^(?P<sign>[+-]?)(?P<before>\p{Sc}|USD|EUR|GBP|CHF)? ?(?P<number>[+-]?[\d.,][\d.,' ]*?)"
    r"(?P<exponent>[eE][+-]?\d+)?(?: ?(?P<after>\p{Sc}|%)| (?P<word>[\pL°/]{1,5}))?$"
)


def without_missing(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), value_set=_MISSING), None, cells)


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def read_numbers(table: Table, name: str, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """A column as float64, NaN where blank, and which cells hold something else than a number."""
    column = table.column(name)
    nothing_wrong = np.zeros(len(column), bool)
    if is_numeric(column.type):
        return _floats(column), nothing_wrong
    if decimal != "comma" and (decimal or not _doubts_points(table, name)) and is_text(column.type):
        with suppress(pa.ArrowInvalid):
            values = _floats(column)
            if pc.any(pc.match_substring(column, ".")).as_py():
                table.settled[name] = "point"
            return values, nothing_wrong
    cells = without_missing(table.text(name)).dictionary_encode()
    bare = _bare(cells.dictionary)
    readings = {
        mark: _floats(_with_mark(bare, *_MARKS[mark]).take(cells.indices))
        for mark in ([decimal] if decimal else _MARKS)
    }
    filled = mask(cells.is_valid())
    wrong = {mark: filled & np.isnan(values) for mark, values in readings.items()}
    mark = min(readings, key=lambda mark: wrong[mark].sum())
    if decimal is None and (differing := filled & (readings["point"] != readings["comma"])).any():
        if not any(flags.any() for flags in wrong.values()):
            row = int(differing.argmax())
            mark = _likely_mark(table, name, row, cells[row].as_py())
        if not wrong[mark].any():
            table.settled[name] = mark
    return readings[mark], wrong[mark]


def _doubts_points(table: Table, name: str) -> bool:
    """Whether 1.234 could be more than a thousand."""
    was_comma = table.precedent.choice(name, "decimal") == "comma"
    return table.delimiter == ";" or (was_comma and table.delimiter not in (None, ","))


def _floats(cells: pa.Array) -> np.ndarray:
    return np.asarray(cells.cast(pa.float64(), safe=False), np.float64)


def _bare(cells: pa.Array) -> pa.Array:
    """Without a unit or currency, if the column has just one, and with an ordinary minus sign."""
    cells = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), "[−–]", "-")
    cells = pc.replace_substring(cells, "’", "'")
    cells = pc.replace_substring_regex(cells, r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2")
    parts = pc.extract_regex(cells, _WITH_UNIT)

    def joined(*fields: str) -> pa.Array:
        texts = (pc.struct_field(parts, field) for field in fields)
        return pc.binary_join_element_wise(*texts, pa.scalar("", cells.type))

    if len(set(pc.unique(joined("before", "after", "word")).to_pylist()) - {None, ""}) > 1:
        return cells
    return pc.coalesce(joined("sign", "number", "exponent"), cells)


def _with_mark(cells: pa.Array, decimal: str, thousands: str) -> pa.Array:
    """The cells in the form that Arrow parses, null where they do not fit these marks."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}' ]\d{{3}})+)"
    number = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?"
    fits = pc.match_substring_regex(cells, rf"(?i)^[+-]?({number}|inf|infinity)$")
    cells = pc.replace_substring_regex(cells, rf"^\+|[{thousands}' ]", "")
    return pc.if_else(fits, pc.replace_substring(cells, decimal, "."), None)


def _likely_mark(table: Table, name: str, row: int, cell: str) -> str:
    """Settle a column of cells such as 1,234 by the other numbers, a run, or the delimiter."""
    if "." in cell and not _doubts_points(table, name):
        return "point"
    seen = set()
    for column in table.columns:
        if is_text(column.type):
            for mark, (sign, _) in _MARKS.items():
                plain = rf"^ *-?(0[{sign}]\d+|\d+[{sign}](\d\d?|\d{{4,}})) *$"
                fits = pc.match_substring_regex(column[:1000], plain)
                if len(fits) and fits[first(fits)].as_py():
                    seen.add(mark)
    if len(seen) == 1:
        return seen.pop()
    if trained := table.precedent.choice(name, "decimal"):
        return trained
    if "," in cell and not seen and table.delimiter in (",", ";"):
        return "point" if table.delimiter == "," else "comma"
    raise InputError(
        f"{table.place(row)}: {cell!r} in the column {name!r} could have a decimal mark or a "
        "thousands mark. Give the file's decimal mark with --decimal point or --decimal comma."
    )
