"""Columns from which the label can be read off, found by measuring what each one predicts."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphbert_cli.data.graph import Column, Matrix, dense
from graphbert_cli.data.readers.checks import ENOUGH_ROWS, SAMPLE

FLATTERS = "so scores will flatter"

_NEARLY_ALL, _PURE = 0.92, 0.9
_LEAST_ALIKE, _LEAST_IN_A_STRETCH = 3, 5  # rows. Fewer share a class by chance
_LARGE_CLASSES = 10  # for these, it counts that a column singles out one of them
_STRAYS = 0.03  # of the rows that a mark picks, those of other classes
_UNEXPLAINED = 0.015  # the share of a numeric label's variance, in ranks
_MOST_TEXTS, _MOST_VALUES, _VECTOR_PARTS = 4000, 2**22, 12


def giveaway_warnings(
    columns: tuple[Column, ...], labels: pa.Array, numbers: np.ndarray | None, name: str | None
) -> list[str]:
    label = f"the label {name!r}" if name else "the label"
    columns = tuple(column for column in columns if column.kind != "image")  # no model reads paths
    return [
        f"The column {column!r} gives {label} away, {FLATTERS}. "
        "Unless new nodes will have it too, "
        + (f"use --ignore {column}." if name else "take the label out of it.")
        for column in giveaways(columns, labels, numbers)
    ]


def giveaways(
    columns: tuple[Column, ...], labels: pa.Array, numbers: np.ndarray | None
) -> list[str]:
    labelled = np.flatnonzero(np.asarray(labels.is_valid()))
    rows = np.random.default_rng(0).choice(labelled, min(SAMPLE, len(labelled)), replace=False)
    names = labels.take(rows)
    classes = _by_frequency(names.dictionary_encode().indices.to_numpy())
    if len(rows) < ENOUGH_ROWS or not classes.any():
        return []
    if numbers is not None and classes.max() >= ENOUGH_ROWS:
        ranks = _ranks(numbers[rows])
        return [c.name for c in columns if _gives_number(c, rows, ranks, names, classes)]
    found, partly = set(), {}
    for column in columns:
        gives, partly[column.name] = _gives_class(column, rows, classes, names)
        found |= {column.name} if gives else set()
    # A number may well set one class apart. Numbers that do so for each are the label, spread out.
    rest = {name: told for name, told in partly.items() if told and name not in found}
    if len(set().union(*rest.values())) >= classes.max():
        found |= rest.keys()
    return [column.name for column in columns if column.name in found]


def _gives_class(
    column: Column, rows: np.ndarray, classes: np.ndarray, names: pa.Array
) -> tuple[bool, set[int]]:
    """Whether it gives the label away, and the classes that have a stretch of it to themselves."""
    if column.kind == "vector":
        rows = rows[: _most_rows(column.values)]
        vectors, classes = column.values[rows], classes[: len(rows)]
        if _singles_out(sparse.csr_array(vectors != 0), classes, _NEARLY_ALL):
            return True, set()
        parts = _closest_parts(vectors, _one_hot(classes, _LARGE_CLASSES))
        results = [_values_give_class(part, classes, ordered=True) for part in parts]
        return any(gives for gives, _ in results), set().union(*(told for _, told in results))
    values, filled = _cells(column, rows)
    presence = sparse.csr_array(np.column_stack([filled, ~filled]))
    if _singles_out(presence, classes, 0.5):
        return True, set()
    is_text = isinstance(column.values, pa.Array)
    if is_text and _words_give_class(column, rows[filled], classes[filled], names.filter(filled)):
        return True, set()
    return _values_give_class(values[filled], classes[filled], ordered=not is_text)


def _values_give_class(
    values: np.ndarray, classes: np.ndarray, ordered: bool
) -> tuple[bool, set[int]]:
    if len(values) < ENOUGH_ROWS:
        return False, set()
    codes = np.unique(values, return_inverse=True)[1]
    told, sizes = _told(codes, classes, ordered), np.bincount(classes)
    shares = np.bincount(classes, told) / np.maximum(sizes, 1)
    apart = (shares >= _NEARLY_ALL) & (sizes >= 10) & (sizes <= len(classes) / 2)
    gives = _nearly_all(told, classes) or _singles_out(_one_hot(codes), classes, _NEARLY_ALL)
    return gives, set(np.flatnonzero(apart).tolist())


def _told(codes: np.ndarray, classes: np.ndarray, ordered: bool) -> np.ndarray:
    """bool: the rows whose value, or whose stretch of ordered values, belongs to their class."""
    pairs, inverse, counts = np.unique(
        codes * np.int64(classes.max() + 1) + classes, return_inverse=True, return_counts=True
    )
    sizes = np.bincount(codes)
    agrees = (counts >= _PURE * sizes[pairs // (classes.max() + 1)])[inverse]
    if not ordered:
        return agrees & (sizes[codes] >= _LEAST_ALIKE)
    owners = np.full(len(sizes), -1)
    owners[codes[agrees]] = classes[agrees]
    stretches = np.cumsum(np.diff(owners, prepend=-2) != 0)[codes]
    is_long = np.bincount(stretches)[stretches] >= _LEAST_IN_A_STRETCH
    return agrees & (is_long | (sizes[codes] >= _LEAST_ALIKE))


def _nearly_all(told: np.ndarray, classes: np.ndarray) -> bool:
    """Whether the rows are told that guessing the commonest class would get wrong."""
    others = told[classes != np.bincount(classes).argmax()]
    return len(others) >= 5 and others.mean() >= _NEARLY_ALL


def _singles_out(marks: sparse.csr_array, classes: np.ndarray, least_share: float) -> bool:
    """Whether some column of `marks` marks this share of a large class, and hardly another row."""
    members = _one_hot(classes, _LARGE_CLASSES)
    found, sizes = sparse.coo_array(marks.T @ members), members.sum(axis=0)
    hits, size = found.data, sizes[found.col]
    strays, others = marks.sum(axis=0)[found.row] - hits, len(classes) - size
    is_no_chance = (hits >= 10) & (others * hits / size >= 10)
    is_pure = strays <= _STRAYS * np.minimum(hits, others * hits / size)
    return bool((is_no_chance & is_pure & (hits >= least_share * size)).any())


def _words_give_class(
    column: Column, rows: np.ndarray, classes: np.ndarray, names: pa.Array
) -> bool:
    if len(rows) < ENOUGH_ROWS:
        return False
    texts = pc.utf8_lower(pc.utf8_slice_codeunits(column.values.take(rows[:_MOST_TEXTS]), 0, 2000))
    if _spells_out(texts[:500].to_pylist(), pc.utf8_lower(names[:500]).to_pylist()):
        return True
    words = pc.split_pattern_regex(texts, r"[\s,;|.:!?()/]+")
    codes = words.flatten().dictionary_encode().indices.to_numpy()
    places = pc.list_parent_indices(words).to_numpy(), codes
    marks = sparse.csr_array((np.ones(len(codes)), places), (len(texts), codes.max() + 1)) > 0
    return _singles_out(marks, classes[: len(texts)], _NEARLY_ALL)


def _spells_out(texts: list[str], names: list[str]) -> bool:
    """Whether nearly every cell holds its own label's name, and seldom another's."""
    own = np.array([name in text for name, text in zip(names, texts, strict=True)])
    if not _nearly_all(own, np.unique(names, return_inverse=True)[1]):
        return False
    others = list(dict.fromkeys(names))[:20]
    wrong = [
        o in text for name, text in zip(names, texts, strict=True) for o in others if o != name
    ]
    return sum(wrong) < 0.2 * len(wrong)


def _gives_number(
    column: Column, rows: np.ndarray, ranks: np.ndarray, names: pa.Array, classes: np.ndarray
) -> bool:
    if column.kind == "vector":
        rows = rows[: _most_rows(column.values)]
        ranks = ranks[: len(rows)]
        parts = _closest_parts(column.values[rows], ranks[:, None])
        return any(_values_give_number(part, ranks) for part in parts)
    values, filled = _cells(column, rows)
    if filled.sum() < ENOUGH_ROWS:
        return False
    if isinstance(column.values, pa.Array):
        texts = column.values.take(rows[filled][:500]).to_pylist()
        if _spells_out(texts, names.filter(filled)[:500].to_pylist()):
            return True
    # A column may be filled just where the label is not its commonest value, such as 0.
    presence = sparse.csr_array(np.column_stack([filled, ~filled]))
    return _values_give_number(values[filled], ranks[filled]) or _singles_out(
        presence, classes, _NEARLY_ALL
    )


def _values_give_number(values: np.ndarray, ranks: np.ndarray) -> bool:
    """Whether the values are bands of the label, or rows of like value have like labels."""
    codes = np.unique(values, return_inverse=True)[1]
    label_codes = np.unique(ranks, return_inverse=True)[1]
    if codes.max() < ENOUGH_ROWS and _nearly_all(_told(label_codes, codes, True), codes):
        return True
    ranks = ranks[np.argsort(values, kind="stable")]
    around = np.lib.stride_tricks.sliding_window_view(ranks, 5)
    guesses = np.median(around[:, [0, 1, 3, 4]], axis=1)

    def error(misses: np.ndarray) -> float:
        """Without the worst twentieth, which may be outliers."""
        return float(np.square(np.sort(np.abs(misses))[: len(misses) * 19 // 20]).mean())

    return error(around[:, 2] - guesses) < _UNEXPLAINED * error(ranks - np.median(ranks))


def _cells(column: Column, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some cells as numbers, and which of them are filled."""
    if isinstance(column.values, pa.Array):
        codes = column.values.take(rows).dictionary_encode().indices.fill_null(-1).to_numpy()
        return codes, codes >= 0
    return column.values[rows], ~np.isnan(column.values[rows])


def _most_rows(vectors: Matrix) -> int:
    return max(500, _MOST_VALUES * vectors.shape[0] // max(vectors.size, 1))


def _closest_parts(vectors: Matrix, targets: Matrix) -> list[np.ndarray]:
    """The few parts of a vector that correlate most with some column of `targets`."""
    if isinstance(vectors, np.ndarray):  # so that an outlier hides nothing
        vectors = vectors.clip(*np.quantile(vectors[:1000], [0.01, 0.99], axis=0))
    wide, centred = vectors.astype(np.float64, copy=False), dense(targets).astype(np.float64)
    centred -= centred.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    squares = (
        (wide * wide).sum(axis=0) if sparse.issparse(wide) else np.einsum("ij,ij->j", wide, wide)
    )
    variances = squares / wide.shape[0] - np.square(wide.mean(axis=0))
    closeness = np.square(wide.T @ centred).sum(axis=1) / np.where(variances > 0, variances, np.inf)
    return list(dense(vectors[:, np.argsort(-closeness)[:_VECTOR_PARTS]]).T)


def _one_hot(codes: np.ndarray, most: int | None = None) -> sparse.csr_array:
    marks = np.ones(len(codes), np.int32), codes, np.arange(len(codes) + 1)
    return sparse.csr_array(marks)[:, :most]


def _by_frequency(codes: np.ndarray) -> np.ndarray:
    """Codes anew, with 0 for the commonest."""
    return np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes]


def _ranks(values: np.ndarray) -> np.ndarray:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[codes]
