"""Which reader a dataset needs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from graphbert_cli.data.graph import LabelledGraph
from graphbert_cli.data.readers import linqs, networks, npz, planetoid, table_files, tables
from graphbert_cli.data.readers.objects import read_object
from graphbert_cli.data.readers.options import ReadOptions, Roles
from graphbert_cli.data.readers.parts import parts_of
from graphbert_cli.errors import InputError


class Format(NamedTuple):
    # The files that `read` needs, or none if the dataset is not in this format.
    find: Callable[[Path | None, ReadOptions], list[Path]]
    read: Callable[[list[Path], ReadOptions, Roles], LabelledGraph]


# The first that finds its files reads them. The last takes any file for a table.
FORMATS = (
    Format(planetoid.find, planetoid.read),
    Format(linqs.find, linqs.read),
    Format(table_files.find_named, tables.read),
    Format(npz.find, npz.read),
    Format(networks.find, networks.read),
    Format(table_files.find, tables.read),
)


def read(source: Any, options: ReadOptions, roles: Roles = None) -> LabelledGraph:
    """Read a folder, a file, the files that `options` names (`source` is None) or an object."""
    if source is not None and not isinstance(source, str | os.PathLike):
        return read_object(source, options, roles)
    found, files = _find(None if source is None else Path(source), options)
    graph = found.read(files, options, roles)
    unread = table_files.unread_files(None if source is None else Path(source), files)
    table_files.tell_of_unread_files(unread, graph.findings)
    return graph


def source_files(path: Path | None, options: ReadOptions) -> list[Path]:
    """The files that `read` would open, found without reading more than their headers."""
    return list(dict.fromkeys(part for file in _find(path, options)[1] for part in parts_of(file)))


def _find(path: Path | None, options: ReadOptions) -> tuple[Format, list[Path]]:
    if path is None and not (options.nodes or options.edges):
        raise InputError("Name a dataset, or its tables with --nodes and --edges.")
    if path is not None and not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    for candidate in FORMATS:
        if files := candidate.find(path, options):
            return candidate, files
    raise InputError(
        f"{path} holds no graph. It needs a node table and an edge table (such as nodes.csv and "
        "edges.csv), or a GraphML, GEXF, GML, npz, LINQS or Planetoid dataset."
    )
