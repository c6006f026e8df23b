"""How to read a dataset. These options are remembered with it, and stored in each run."""

from dataclasses import dataclass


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
    edge_source: str | None = None
    edge_target: str | None = None
    edge_weight: str | None = None
    unknown_nodes: str | None = None  # a link to an id that the node table lacks: drop, add, stop
