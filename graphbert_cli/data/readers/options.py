"""How to read a dataset. These options are remembered with it, and stored in each run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from graphbert_cli.errors import InputError, suggestion

# A trained run's `Findings.node_roles`. With them, no column's role is inferred.
Roles: TypeAlias = Mapping[str, str] | None

CHOICES = {
    "unknown_nodes": ("drop", "add", "stop"),
    "decimal": ("point", "comma"),
    "date_order": ("day-first", "month-first"),
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is the command-line option of the same name. None means: find it."""

    nodes: str | None = None
    edges: str | None = None
    id: str | None = None
    label: str | None = None
    text: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    split_column: tuple[str, ...] = ()
    group_by: str | None = None
    edge_source: str | None = None
    edge_target: str | None = None
    edge_weight: str | None = None
    unknown_nodes: str | None = None  # a link to an id that the node table lacks: drop, add, stop
    decimal: str | None = None  # the decimal mark, where 1,234 could be either: point, comma
    date_order: str | None = None  # where 01/02/2024 could be either: day-first, month-first

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) is not None and value not in choices:
                option = name.replace("_", "-")
                raise InputError(f"--{option} {value} is unknown. {suggestion(value, choices)}")
