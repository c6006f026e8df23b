"""CSV, TSV and lists separated by white space.

pyarrow parses a regular file. One with comments among its rows, stray quotation marks or uneven
rows goes through the `csv` module, which is slower but strict, and knows each row's line.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from graphbert_cli.data.readers import limits
from graphbert_cli.data.readers.files import read_text, read_text_and_utf8
from graphbert_cli.data.readers.layout import (
    HEAD_ROWS,
    Record,
    gather,
    header_position,
    is_blank,
    text_table,
)
from graphbert_cli.data.readers.names import usual_name_count
from graphbert_cli.data.readers.table import CELL_TOO_LONG, Table, mask
from graphbert_cli.errors import InputError

# On a tie the earlier wins: a semicolon file may have a decimal comma in every row.
DELIMITERS = ("\t", ";", ",", "|")
SPACE = " "
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_DECLARED = re.compile(r'"?sep=(.)"?[\r\n]')
# networkx's write_edgelist ends each row with a dictionary of the link's attributes.
_ATTRIBUTES = re.compile(r" \{(?:(?:'.*)?'weight': ([^,}]+).*|'.*)?\}(?=\s*$)")
_SPACED_WITH_COMMA = re.compile(r"[^ ,;|]+ [^ ,;|]+ (\d+(,\d+)?|weight)")
_END_COMMENT = re.compile(r"\s#\s.*")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool = True


def read_delimited(path: Path, wanted: str) -> Table:
    text, utf8 = read_text_and_utf8(path)
    dialect = _dialect(text, path)
    head = list(islice(_records(text, dialect, path), HEAD_ROWS))
    position = header_position(head, str(path))
    header = head[position]
    columns = _regular_columns(text, utf8, dialect, header)
    if columns is None:
        body = islice(_records(text, dialect, path), position + 1, None)
        columns = gather(body, header, str(path))

    def line_of(row: int) -> int:
        # Reading again for a message is cheaper than keeping the text or every row's line.
        return next(islice(_records(read_text(path), dialect, path), position + 1 + row, None)).line

    return text_table(str(path), head[:position], header, columns, line_of, dialect.delimiter)


def delimited_names(path: Path) -> list[str]:
    text, _ = read_text_and_utf8(path, at_most=2**20)
    head = _sample(text, _dialect(text, path), path)
    return head[header_position(head, str(path))].cells


def _dialect(text: str, path: Path) -> Dialect:
    """The delimiter that gives the most of the first rows one width."""
    if declared := _DECLARED.match(text):
        return Dialect(declared[1])
    if re.match(r"\S+ \S+ \{['}]", text):
        return Dialect(SPACE)
    tabs = Dialect("\t", quoted="\t" not in text[:100_000] or _quotes_are_regular(text, "\t"))
    dialects = [tabs, *map(Dialect, DELIMITERS[1:]), Dialect(SPACE)]
    samples = {dialect: _sample(text, dialect, path) for dialect in dialects}

    def even_rows(dialect: Dialect) -> int:
        widths = Counter(len(record.cells) for record in samples[dialect] if len(record.cells) > 1)
        return max(widths.values(), default=0)

    *marked, spaced = dialects
    best = max(marked, key=even_rows)
    if best is tabs and even_rows(tabs):
        mixed = any(len(record.cells) == 1 for record in samples[tabs])
        return spaced if mixed and even_rows(spaced) == len(samples[spaced]) else tabs
    if all(_SPACED_WITH_COMMA.fullmatch(" ".join(record.cells)) for record in samples[spaced]):
        return spaced if samples[spaced] else best
    if even_rows(best) and 2 * even_rows(best) >= min(len(samples[best]), even_rows(spaced)):
        return best
    # One column of names such as "New York" has a header of one word.
    if samples[spaced] and len(samples[spaced][0].cells) > 1 and even_rows(spaced):
        return spaced
    return Dialect(",")


def _sample(text: str, dialect: Dialect, path: Path) -> list[Record]:
    records: list[Record] = []
    with suppress(InputError):  # a wrong delimiter can make a cell too long
        records.extend(islice(_records(text[: 2**21], dialect, path, strict=False), HEAD_ROWS))
    return records


def _records(text: str, dialect: Dialect, path: Path, *, strict: bool = True) -> Iterator[Record]:
    """The rows that are neither blank nor comments."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_BYTES))
    spaced = dialect.delimiter == SPACE
    start, in_record, width = 0, False, 0

    def lines() -> Iterator[str]:
        nonlocal start, in_record
        for number, match in enumerate(_LINE.finditer(text), 1):
            line = match[0]
            if not in_record:
                if number == 1 and _DECLARED.match(line):
                    continue
                if line.lstrip(" ")[:1] in ("#", "%") and _is_comment(line, dialect, width):
                    continue
                start, in_record = number, True
            yield _spaced_cells(line) if spaced else line

    reader = csv.reader(
        lines(),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    try:
        for cells in reader:
            in_record = False
            if "".join(cells).strip():
                if not width and cells[0].startswith("#") and usual_name_count(cells[:1]):
                    cells[0] = cells[0].lstrip("# ")
                width = len(cells)
                yield Record(start, cells)
    except csv.Error as error:
        problem = (
            "a quotation mark is not closed, or is followed by more text. Close it, and double "
            "each quotation mark inside a quoted cell."
        )
        raise InputError(
            f"{path}, line {start}: {CELL_TOO_LONG if 'limit' in str(error) else problem}"
        ) from None


def _is_comment(line: str, dialect: Dialect, width: int) -> bool:
    """Whether a line that starts with # or % is a comment. `#python,#java` is a link.

    `width` is that of the row before, and 0 above the first.
    """
    line = line.lstrip(" ")
    if dialect.delimiter == SPACE:
        return line[0] == "#" or not line[1:2].isalnum()
    cells = next(csv.reader([line], delimiter=dialect.delimiter))
    set_off = line[1:2] in "# \r\n"
    if len(cells) == 1:
        return set_off or (line[0] == "#" and width != 1)
    if not width:
        return set_off and not usual_name_count(cells[:1])  # numpy's header is a comment
    return set_off and (len(cells) != width or (dialect.delimiter == "\t" and width <= 3))


def _spaced_cells(line: str) -> str:
    if "{" in line:
        line = _ATTRIBUTES.sub(lambda match: f" {match[1] or ''}", line)
    if "#" in line:
        line = _END_COMMENT.sub("", line)
    return line.replace("\t", " ").strip() + "\n"


def _quotes_are_regular(text: str, delimiter: str) -> bool:
    """Whether each cell that starts with a quotation mark ends with its partner."""
    if '"' not in text:
        return True
    mark = f"\\x{{{ord(delimiter):x}}}"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" {mark}\r\n][^{mark}\r\n]*)?)'
    whole = pa.array([text], pa.large_string())
    return pc.match_substring_regex(whole, rf"\A{cell}(?:[{mark}\r\n]{cell})*\z")[0].as_py()


def _regular_columns(
    text: str, utf8: bytes, dialect: Dialect, header: Record
) -> list[pa.ChunkedArray] | None:
    """The columns below the header, or None if the file needs the careful parser."""
    if any("\n" in cell or "\r" in cell for cell in header.cells):
        return None
    start = next(islice(_LINE.finditer(text), header.line - 1, None)).end()
    if dialect.delimiter == SPACE and any(text.find(sign, start) >= 0 for sign in "\t#{"):
        return None
    if dialect.quoted and not _quotes_are_regular(text, dialect.delimiter):
        return None
    names = [str(number) for number in range(len(header.cells))]
    try:
        data = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(utf8).slice(len(text[:start].encode()))),
            arrow_csv.ReadOptions(column_names=names, block_size=2**22),
            arrow_csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char='"' if dialect.quoted else False,
                newlines_in_values='"' in text,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    for sign in "#%":
        if text.find(sign, start) >= 0:
            leading = pc.starts_with(pc.utf8_ltrim(data.column(0), " "), sign)
            if pc.any(leading).as_py():
                return None
    blank = np.ones(data.num_rows, bool)
    for column in data.columns:
        if blank.any():
            blank &= mask(is_blank(column))
    return (data.filter(~blank) if blank.any() else data).columns
