"""The Planetoid format of Yang et al. (2016): `ind.NAME.PART`, Python 2 pickles and an index."""

import codecs
import collections
import io
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from graphbert_cli.data.graph import TEST, TRAIN, VAL, LabelledGraph
from graphbert_cli.data.readers.arrays import choose_parts, class_labels, matrix_graph
from graphbert_cli.data.readers.assemble import Links
from graphbert_cli.data.readers.files import files_at, parsing, read_bytes, read_text
from graphbert_cli.data.readers.options import ReadOptions, Roles
from graphbert_cli.errors import InputError

PARTS = ("allx", "ally", "graph", "test.index", "tx", "ty", "y")
VALIDATION_NODES = 500
_FILE_NAME = re.compile(r"ind\.(.+)\.(allx|ally|graph|test\.index|tx|ty|x|y)")

# Pickles name numpy's and scipy's classes by modules that have moved between versions.
_ALLOWED = {
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy._core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("scipy.sparse.csr", "csr_matrix"): sparse.csr_matrix,
    ("scipy.sparse._csr", "csr_matrix"): sparse.csr_matrix,
    ("collections", "defaultdict"): collections.defaultdict,
    ("__builtin__", "list"): list,
    ("builtins", "list"): list,
    ("_codecs", "encode"): codecs.encode,
}


def find(path: Path | None, options: ReadOptions) -> list[Path]:
    names = {match[1] for file in files_at(path) if (match := _FILE_NAME.fullmatch(file.name))}
    if path is None or not names or options.nodes or options.edges:
        return []
    if len(names) > 1:
        raise InputError(
            f"{path} holds several Planetoid datasets: {', '.join(sorted(names))}. "
            f"Name one by a file of it, such as {path / f'ind.{min(names)}.graph'}."
        )
    folder = path if path.is_dir() else path.parent
    files = [folder / f"ind.{min(names)}.{part}" for part in PARTS]
    if missing := [file.name for file in files if not file.is_file()]:
        raise InputError(f"{folder} lacks {', '.join(missing)}. Copy the whole dataset there.")
    return files


def read(files: list[Path], options: ReadOptions, roles: Roles) -> LabelledGraph:
    part = {name: _load(file) for name, file in zip(PARTS, files, strict=True)}
    origin = files[0].with_suffix(".*")
    with parsing(origin, "a Planetoid dataset"):
        known, test = part["allx"].shape[0], part["test.index"]
        if not len(test) == part["tx"].shape[0] == len(np.unique(test[test >= known])):
            raise ValueError("test.index does not name one further node for each row of tx")
        # Citeseer's test range skips some nodes, which have neither features nor a label.
        node_count = max(known, len(part["graph"]), int(test.max(initial=-1)) + 1)
        rows = np.concatenate([np.arange(known), test])
        stacked = sparse.vstack([part["allx"], part["tx"]], format="coo")
        features = sparse.coo_array(
            (stacked.data, (rows[stacked.row], stacked.col)), (node_count, stacked.shape[1])
        )
        one_hot = np.zeros((node_count, part["ally"].shape[1]), np.int8)
        one_hot[rows] = np.vstack([part["ally"], part["ty"]])
        splits = np.zeros((1, node_count), np.int8)
        training = len(part["y"])
        splits[0, :training] = TRAIN
        splits[0, training : min(training + VALIDATION_NODES, known)] = VAL
        splits[0, test] = TEST
        pairs = [(node, other) for node, others in part["graph"].items() for other in others]
        ends = np.array(pairs, np.int64).reshape(-1, 2)
    graph = matrix_graph(
        str(origin),
        node_count,
        Links(ends[:, 0], ends[:, 1], directed=False),
        features=features,
        labels=class_labels(one_hot, str(origin)),
        splits=splits,
    )
    return choose_parts(graph, options, roles)


def _load(path: Path) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) not in _ALLOWED:
                raise InputError(
                    f"{path} is a pickle that asks for {module}.{name}, which is outside the "
                    "allow-list and could run code. Get the dataset again from its source."
                )
            return _ALLOWED[module, name]

    with parsing(path, "a Planetoid file"):
        if path.name.endswith(".index"):
            return np.array(read_text(path).split(), np.int64)
        loaded = Unpickler(io.BytesIO(read_bytes(path)), encoding="latin1").load()
        if sparse.issparse(loaded):
            loaded.check_format()
        return loaded
