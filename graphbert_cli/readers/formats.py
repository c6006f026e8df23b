"""Which reader a dataset needs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphbert_cli.errors import InputError
from graphbert_cli.graph import Graph
from graphbert_cli.readers import linqs, npz, planetoid
from graphbert_cli.readers.options import ReadOptions

FORMATS: tuple[Any, ...] = (planetoid, linqs, npz)


def read(source: Any, options: ReadOptions, roles: Mapping[str, str] | None = None) -> Graph:
    reader, files = _find(source, options)
    return reader.read(files, options, roles)


def source_files(path: Path | None, options: ReadOptions) -> list[Path]:
    return _find(path, options)[1]


def _find(path: Path | None, options: ReadOptions) -> tuple[Any, list[Path]]:
    for reader in FORMATS:
        if files := reader.find(path, options):
            return reader, files
    raise InputError(f"{path} holds no graph.")
