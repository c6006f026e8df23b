"""Excel workbooks. One workbook may hold both tables, on sheets named for them."""

import datetime
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from graphbert_cli.data.readers import names
from graphbert_cli.data.readers.files import check_archive, parsing, read_bytes
from graphbert_cli.data.readers.layout import HEAD_ROWS, Record, gather, header_position, text_table
from graphbert_cli.data.readers.table import Table
from graphbert_cli.errors import InputError

_SHEET_NAMES = {"nodes": names.NODE_TABLES, "edges": names.EDGE_TABLES}


def read(path: Path, wanted: str) -> Table:
    with _sheets(path) as sheets:
        fitting = _fitting(sheets, wanted)
        origin = f"{path}, sheet {fitting[0].title!r}" if len(sheets) > 1 else str(path)
        records = list(_records(fitting[0]))
    position = header_position(records[:HEAD_ROWS], origin)
    # A workbook leaves out the empty cells at the end of a row.
    width = max(len(record.cells) for record in records[position:])
    for record in records[position:]:
        record.cells.extend([""] * (width - len(record.cells)))
    header, *body = records[position:]
    lines = [record.line for record in body]
    columns = gather(iter(body), header, origin)
    table = text_table(origin, records[:position], header, columns, lines.__getitem__)
    if len(fitting) > 1:
        table.warnings.append(
            f"{path} has several sheets that could hold the {wanted}, and {fitting[0].title!r} is "
            f"read. To choose another, name it {wanted!r}."
        )
    return table


def first_row(path: Path) -> list[str]:
    with _sheets(path) as sheets:
        return _header(sheets[0])


def holds_both_tables(path: Path) -> bool:
    with _sheets(path) as sheets:
        nodes, edges = (_fitting(sheets, wanted)[0] for wanted in ("nodes", "edges"))
        return nodes is not edges and bool(
            _is_named(nodes, "nodes") or names.usual_name_count(_header(nodes))
        )


@contextmanager
def _sheets(path: Path) -> Iterator[list[Any]]:
    import openpyxl

    with parsing(path, "an Excel workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        contents = BytesIO(read_bytes(path))
        check_archive(path, contents)
        with closing(openpyxl.load_workbook(contents, read_only=True, data_only=True)) as book:
            sheets = [sheet for sheet in book.worksheets if next(_records(sheet), None)]
            if not sheets:
                raise InputError(f"{path}, row 1: the file is empty. Save it again with its rows.")
            yield sheets


def _fitting(sheets: list[Any], wanted: str) -> list[Any]:
    """The sheets named for the wanted table, else those with its columns, else all."""

    def has_columns(sheet: Any) -> bool:
        header = _header(sheet)
        if names.end_names(header):
            return wanted == "edges"
        return wanted == "nodes" and any(map(names.suggests_id, header))

    named = [sheet for sheet in sheets if _is_named(sheet, wanted)]
    return named or list(filter(has_columns, sheets)) or sheets


def _is_named(sheet: Any, wanted: str) -> bool:
    return bool(set(names.words(sheet.title)) & set(_SHEET_NAMES[wanted]))


def _header(sheet: Any) -> list[str]:
    head = list(islice(_records(sheet), HEAD_ROWS))
    return head[header_position(head, f"sheet {sheet.title!r}")].cells


def _records(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs store a wrong size, which would cut the table off
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_text(cell) for cell in row]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield Record(number, cells)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        value = int(value)
    if type(value) is int and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))  # 7 in the format 000 is shown as 007
    return str(value)
