"""The two common npz layouts: an array of links with masks, and the parts of CSR matrices."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphbert_cli.data.graph import TEST, TRAIN, UNUSED, VAL, LabelledGraph
from graphbert_cli.data.readers.arrays import choose_parts, class_labels, matrix_graph, matrix_links
from graphbert_cli.data.readers.assemble import TEXT, Links
from graphbert_cli.data.readers.files import check_archive, parsing, single_file
from graphbert_cli.data.readers.options import ReadOptions, Roles
from graphbert_cli.errors import InputError

MASKS = {"train_masks": TRAIN, "val_masks": VAL, "test_masks": TEST}


def find(path: Path | None, options: ReadOptions) -> list[Path]:
    return single_file(path, options, (".npz",))


def read(files: list[Path], options: ReadOptions, roles: Roles) -> LabelledGraph:
    (path,) = files
    with parsing(path, "an npz file"):
        check_archive(path)
        with np.load(path, allow_pickle=False) as arrays:
            if "edges" in arrays:
                graph = _from_link_array(arrays, str(path))
            elif "adj_indptr" in arrays:
                graph = _from_csr_parts(arrays, str(path))
            else:
                raise InputError(
                    f"{path} holds {', '.join(arrays) or 'nothing'}, and no links. It needs "
                    "`edges`, or `adj_data`, `adj_indices`, `adj_indptr` and `adj_shape`."
                )
    return choose_parts(graph, options, roles)


def _from_link_array(arrays: Any, origin: str) -> LabelledGraph:
    ends = arrays["edges"]
    if not ends.size:
        ends = np.empty((0, 2), np.int32)
    if ends.ndim != 2 or 2 not in ends.shape or ends.dtype.kind not in "iu":
        raise InputError(
            f"{origin}: `edges` must be pairs of node numbers, "
            f"not {ends.dtype} of shape {ends.shape}."
        )
    ends = ends.T if ends.shape[1] == 2 else ends
    features = arrays.get("node_features")
    labels = class_labels(arrays["node_labels"], origin) if "node_labels" in arrays else None
    sized = features if features is not None else labels
    node_count = int(ends.max(initial=-1)) + 1 if sized is None else len(sized)
    return matrix_graph(
        origin,
        node_count,
        Links(ends[0], ends[1]),
        features=features,
        labels=labels,
        splits=_splits(arrays, origin),
    )


def _splits(arrays: Any, origin: str) -> np.ndarray | None:
    masks = {part: np.atleast_2d(arrays[key]) for key, part in MASKS.items() if key in arrays}
    if not masks:
        return None
    stacked = np.stack(list(masks.values()))
    if not np.isin(stacked, (0, 1)).all() or (stacked.sum(axis=0, dtype=np.int8) > 1).any():
        raise InputError(
            f"{origin}: the masks must be true or false for each node, and put no node in two "
            "of training, validation and test."
        )
    return np.select(list(stacked.astype(bool)), list(masks), UNUSED).astype(np.int8)


def _from_csr_parts(arrays: Any, origin: str) -> LabelledGraph:
    adjacency = _csr(arrays, "adj")
    features = _csr(arrays, "attr") if "attr_indptr" in arrays else arrays.get("attr_matrix")
    codes = _csr(arrays, "labels").toarray() if "labels_indptr" in arrays else arrays.get("labels")
    names = _unless_pickled(arrays, "class_names")
    ids = _unless_pickled(arrays, "node_names")
    if ids is not None:
        ids = pa.array(ids).cast(TEXT)
        if len(pc.unique(ids)) < len(ids):
            raise InputError(f"{origin}: `node_names` repeats an id. Give each node its own.")
    return matrix_graph(
        origin,
        adjacency.shape[0],
        matrix_links(adjacency, origin),
        ids=ids,
        features=features,
        labels=None if codes is None else class_labels(codes, origin, names),
        splits=_splits(arrays, origin),
    )


def _csr(arrays: Any, name: str) -> sparse.csr_array:
    parts = tuple(arrays[f"{name}_{part}"] for part in ("data", "indices", "indptr"))
    matrix = sparse.csr_array(parts, shape=tuple(arrays[f"{name}_shape"]))
    matrix.check_format()
    return matrix


def _unless_pickled(arrays: Any, key: str) -> np.ndarray | None:
    try:
        return arrays.get(key)
    except ValueError:
        raise InputError(
            f"{arrays.zip.filename}: `{key}` is pickled, and loading it could run code. "
            "Save it as an array of strings, with `.astype(str)`."
        ) from None
