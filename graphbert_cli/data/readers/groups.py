"""The column of `--group-by`."""

import pyarrow as pa

from graphbert_cli.data.graph import Findings
from graphbert_cli.data.readers import checks
from graphbert_cli.data.readers.table import Table


def read_groups(table: Table, name: str, findings: Findings) -> pa.Array:
    groups = table.text(name)
    if blank := groups.null_count:
        said = findings.warnings if 2 * blank > len(groups) else findings.notes
        said.append(f"Nodes with a blank {name!r}: {blank:,}. Each is a group of its own.")
    if alike := checks.near_duplicates(groups):
        findings.warnings.append(
            f"The column {name!r} has groups that differ only in case or spaces: "
            f"{checks.listed(alike)}. A split may part them; spell them alike if they are one."
        )
    return groups
