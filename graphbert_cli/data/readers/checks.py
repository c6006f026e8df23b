"""Signs that a column is not what its user thinks. None of them looks for a better score."""

import unicodedata
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbert_cli.data.graph import Column

# Fewer rows than this show any pattern by chance.
ENOUGH_ROWS = 20
SAMPLE = 20_000
# The share of the errors of always guessing the commonest class that a giveaway may leave.
GIVEAWAY_ERRORS = 0.02


def near_duplicates(cells: pa.Array) -> list[list[str]]:
    """Groups of values that differ only in case, spaces or the way an accent is stored."""
    groups = defaultdict(list)
    for value in pc.unique(cells).drop_null()[:SAMPLE].to_pylist():
        groups["".join(unicodedata.normalize("NFKC", value).casefold().split())].append(value)
    return sorted(sorted(group) for group in groups.values() if len(group) > 1)


def near_duplicate_ids(ids: pa.Array) -> list[list[str]]:
    """As `near_duplicates`, for any number of distinct values."""
    is_ascii = pc.all(pc.string_is_ascii(ids)).as_py()
    folded = pc.ascii_lower(ids) if is_ascii else pc.utf8_lower(pc.utf8_normalize(ids, "NFKC"))
    if folded.equals(ids):
        return []
    codes = folded.dictionary_encode().indices.to_numpy()
    return near_duplicates(ids.filter(np.bincount(codes)[codes] > 1))


def listed(groups: list[list[str]]) -> str:
    shown = "; ".join(" and ".join(map(repr, group[:4])) for group in groups[:3])
    return shown + ("; ..." if len(groups) > 3 else "")


def distinct_share(cells: pa.Array) -> float:
    filled = len(cells) - cells.null_count
    return pc.count_distinct(cells).as_py() / filled if filled else 0.0


def counts_rows(column: Column) -> bool:
    """Whether a column holds the numbers of the rows, in any order."""
    if column.kind != "number" or len(column.values) < ENOUGH_ROWS:
        return False
    low, high = column.values.min(), column.values.max()
    return bool(
        low in (0, 1)
        and high - low + 1 == len(column.values)
        and np.array_equal(np.sort(column.values), np.arange(low, high + 1))
    )


def giveaways(columns: list[Column], labels: pa.Array, numbers: np.ndarray | None) -> list[str]:
    """The names of the columns from which the label can be read off."""
    rows = np.flatnonzero(np.asarray(labels.is_valid()))
    rows = rows[:: len(rows) // SAMPLE + 1]
    labels = labels.take(rows)
    classes = labels.dictionary_encode().indices.to_numpy()
    if len(rows) < ENOUGH_ROWS or classes.max() == 0:
        return []

    def gives_away(column: Column) -> bool:
        if column.kind == "vector":
            return False
        if column.kind in ("text", "category"):
            cells = column.values.take(rows)
            codes = cells.dictionary_encode(null_encoding="encode").indices.to_numpy()
            return (
                _determines(codes, classes)
                or _spells_out(cells, labels)
                or (column.kind == "text" and _has_telltale_words(cells, classes))
            )
        values = column.values[rows]
        distinct, codes = np.unique(values, return_inverse=True)
        if _determines(codes, classes):
            return True
        if len(distinct) < ENOUGH_ROWS or np.isnan(distinct[-1]):
            return False
        if numbers is not None and classes.max() >= ENOUGH_ROWS:
            label_ranks = np.unique(numbers[rows], return_inverse=True)[1]
            return abs(np.corrcoef(codes, label_ranks)[0, 1]) > 0.995
        # Each class has a stretch of the values to itself.
        changes = np.count_nonzero(np.diff(classes[np.argsort(values)]))
        return changes == classes.max() and len(rows) - np.bincount(classes).max() >= 5 * changes

    return [column.name for column in columns if gives_away(column)]


def _determines(codes: np.ndarray, classes: np.ndarray) -> bool:
    """Whether nodes that share a value, as most do, share their class."""
    if codes.max() >= len(codes) / 3:
        return False
    pairs, sizes = np.unique(codes * np.int64(len(codes)) + classes, return_counts=True)
    commonest = np.zeros(codes.max() + 1, np.int64)
    np.maximum.at(commonest, pairs // len(codes), sizes)
    guessing_errors = len(codes) - np.bincount(classes).max()
    return (
        guessing_errors >= 5 and len(codes) - commonest.sum() <= GIVEAWAY_ERRORS * guessing_errors
    )


def _has_telltale_words(cells: pa.Array, classes: np.ndarray) -> bool:
    """Whether each class, or all but one, has a word that its nodes have and no others."""
    step = len(cells) // 2000 + 1
    classes, sizes = classes[::step], np.bincount(classes[::step])
    if len(sizes) > ENOUGH_ROWS or sizes.min() < ENOUGH_ROWS:
        return False
    texts = pc.utf8_slice_codeunits(cells[::step], 0, 2000).fill_null("").to_pylist()
    words = [set(text.split()) for text in texts]
    anywhere = Counter(word for own in words for word in own)
    told = 0
    for number, size in enumerate(sizes):
        inside = Counter(word for row in np.flatnonzero(classes == number) for word in words[row])
        errors = min((size + anywhere[w] - 2 * n for w, n in inside.items()), default=size)
        told += errors <= GIVEAWAY_ERRORS * min(size, len(classes) - size)
    return told >= len(sizes) - 1


def _spells_out(cells: pa.Array, labels: pa.Array) -> bool:
    """Whether nearly every cell holds its own label's name, and seldom another's."""
    step = len(cells) // 500 + 1
    texts = pc.utf8_lower(cells[::step]).fill_null("").to_pylist()
    names = pc.utf8_lower(labels[::step]).to_pylist()
    if np.mean([name in text for name, text in zip(names, texts, strict=True)]) < 0.95:
        return False
    others = list(dict.fromkeys(names))[:20]
    wrong = [
        o in text for name, text in zip(names, texts, strict=True) for o in others if o != name
    ]
    return sum(wrong) < 0.2 * len(wrong)
