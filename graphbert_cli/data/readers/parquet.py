"""Parquet files."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from graphbert_cli.data.readers.files import check_unpacked_size, parsing, read_bytes
from graphbert_cli.data.readers.table import Table, check_width, is_list, typed_table

BATCH_ROWS = 32_768


def read_parquet(path: Path, wanted: str) -> Table:
    with parsing(path, "Parquet"), _open(path) as file:
        check_width(len(file.schema_arrow), str(path))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_unpacked_size(path, sum(max(g.total_byte_size, g.num_rows) for g in groups))
        # Decoding batch by batch, straight to float32, halves the memory that vectors need.
        schema = pa.schema([field.with_type(_narrow(field.type)) for field in file.schema_arrow])
        batches = [batch.cast(schema) for batch in file.iter_batches(BATCH_ROWS)]
    pa.default_memory_pool().release_unused()
    return typed_table(pa.Table.from_batches(batches, schema), str(path))


def parquet_names(path: Path) -> list[str]:
    with parsing(path, "Parquet"), _open(path) as file:
        return file.schema_arrow.names


def _open(path: Path) -> Any:
    from pyarrow.parquet import ParquetFile

    source = pa.BufferReader(read_bytes(path)) if path.suffix.lower() == ".gz" else path
    return ParquetFile(source, buffer_size=2**20, pre_buffer=False)


def _narrow(kind: pa.DataType) -> pa.DataType:
    if is_list(kind) and pa.types.is_float64(kind.value_type):
        return pa.large_list(pa.float32())
    return pa.large_string() if pa.types.is_string_view(kind) else kind
