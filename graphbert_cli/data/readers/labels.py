"""The label column and the split columns."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbert_cli.data.cell_types import LABEL
from graphbert_cli.data.graph import TEST, TRAIN, UNUSED, VAL, Findings
from graphbert_cli.data.readers import checks, limits, names
from graphbert_cli.data.readers.arrays import FLOAT32_MAX
from graphbert_cli.data.readers.cell_errors import refuse_cell_errors
from graphbert_cli.data.readers.kinds import MEND_HUGE, MEND_INFINITE, MISTAKE_SHARE, read_booleans
from graphbert_cli.data.readers.numbers import MISSING, read_numbers, without_missing
from graphbert_cli.data.readers.options import ReadOptions
from graphbert_cli.data.readers.placeholders import label_placeholder, without_unlabelled
from graphbert_cli.data.readers.table import Table, as_text, mask
from graphbert_cli.errors import InputError

PARTS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("unused", "unlabelled", "unlabeled", *MISSING), UNUSED),
}
_MASKS = {"trainmask": TRAIN, "valmask": VAL, "validmask": VAL, "testmask": TEST}


def read_labels(
    table: Table, name: str, options: ReadOptions, findings: Findings
) -> tuple[pa.Array, np.ndarray | None]:
    """The labels as text, and as numbers if they all are."""
    labels = table.text(name)
    findings.types.update(table.type_as(LABEL, name))
    if options.unlabelled:
        labels = without_unlabelled(labels, options, findings)
        kept = pa.array(np.arange(len(table)), mask=mask(labels.is_null()))
        table = _with_column(table, name, table.column(name).take(kept))
    refuse_cell_errors(table, name)
    known = without_missing(labels)
    numbers, wrong = read_numbers(table, name, options.decimal)
    good = np.count_nonzero(~np.isnan(numbers))
    if good and not wrong.any():
        table.refuse(np.isinf(numbers), f"the label is infinite. {MEND_INFINITE}")
        if not table.precedent.first_release:
            table.refuse(np.abs(numbers) > FLOAT32_MAX, f"the label is beyond ±3e38. {MEND_HUGE}")
        _warn_of_spellings(known, numbers, findings)
        _warn_of_placeholder(table, known, numbers, findings)
        return known, numbers

    if wrong.any() and wrong.sum() <= MISTAKE_SHARE * good:
        row = int(wrong.argmax())
        findings.warnings.append(
            f"{table.place(row)}: the label {labels[row].as_py()!r} is no number, though most "
            "are, so all are read as class names. Mend or empty the cell."
        )
    _warn_of_placeholder(table, labels, None, findings)
    classes = pc.count_distinct(pc.split_pattern(pc.unique(labels), ";").flatten()).as_py()
    if classes > limits.MAX_CLASSES:
        raise InputError(
            f"{table.origin}: the label column {name!r} has {classes:,} classes, more than the "
            f"limit of {limits.MAX_CLASSES:,}. Name another with --label, or --ignore {name}."
        )
    if alike := checks.near_duplicates(labels):
        findings.warnings.append(
            f"Some labels differ only in case or spaces: {checks.listed(alike)}. "
            "They are kept as separate classes; spell them alike if they are one."
        )
    written = pc.unique(as_text(table.column(name))).drop_null().to_pylist()
    plain = set(written)
    padded = [[cell.strip(), cell] for cell in written if cell.strip() in plain - {cell, ""}]
    if padded:
        findings.warnings.append(
            f"Some labels differ only in the spaces around them: {checks.listed(sorted(padded))}. "
            "They are read as one class."
        )
    return labels, None


def _with_column(table: Table, name: str, column: pa.ChunkedArray) -> Table:
    named = zip(table.names, table.columns, strict=True)
    return replace(table, columns=[column if own == name else old for own, old in named])


def _warn_of_placeholder(
    table: Table, labels: pa.Array, numbers: np.ndarray | None, findings: Findings
) -> None:
    if found := label_placeholder(labels, numbers):
        findings.warnings.append(f"{table.place(found[0])}: {found[1]}")


def _warn_of_spellings(labels: pa.Array, numbers: np.ndarray, findings: Findings) -> None:
    if pc.count_distinct(labels).as_py() > len(np.unique(numbers[~np.isnan(numbers)])):
        findings.warnings.append(
            "Some labels are one number written in two ways, such as 1 and 1.0. A regression "
            "reads them alike, but as classes they are kept apart."
        )


def split_columns(table: Table, free: list[str]) -> list[str]:
    """The columns that hold stored splits, going by their names."""

    def is_split(name: str) -> bool:
        plain = names.plain(name)
        if not re.fullmatch(r"(splits?|set|subset|partition|fold|dataset)\d*", plain):
            return False
        cells = pc.unique(pc.utf8_lower(table.text(name))).drop_null().to_pylist()
        return any(PARTS.get(cell) for cell in cells) or (plain == "split" and bool(cells))

    return list(filter(is_split, free)) or [name for name in free if names.plain(name) in _MASKS]


def read_splits(table: Table, columns: list[str]) -> np.ndarray | None:
    splits = [_parts(table, name) for name in columns if names.plain(name) not in _MASKS]
    if masks := [name for name in columns if names.plain(name) in _MASKS]:
        splits.append(_parts_from_masks(table, masks))
    return np.stack(splits) if splits else None


def _parts(table: Table, name: str) -> np.ndarray:
    cells = table.text(name)
    found = pc.index_in(pc.utf8_lower(cells), value_set=pa.array(PARTS, cells.type))
    if (wrong := mask(cells.is_valid()) & mask(found.is_null())).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{table.place(row)}: {cells[row].as_py()!r} in the split column {name!r} is not "
            f"train, val, test or blank. Mend it, or use --ignore {name} for a generated split."
        )
    return pa.array(PARTS.values(), pa.int8()).take(found).fill_null(UNUSED).to_numpy()


def _parts_from_masks(table: Table, columns: list[str]) -> np.ndarray:
    parts = np.zeros(len(table), np.int8)
    for name in columns:
        values, wrong = read_booleans(table, name)
        table.refuse(
            wrong | ((values == 1) & (parts != UNUSED)),
            f"{name!r} must be true or false, and a node can be in only one of training, "
            "validation and test.",
        )
        parts[values == 1] = _MASKS[names.plain(name)]
    return parts
