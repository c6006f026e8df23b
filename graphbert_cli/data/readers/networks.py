"""networkx graphs, and the files that networkx reads: GraphML, GEXF and GML."""

from collections.abc import Mapping
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import pyarrow as pa

from graphbert_cli.data.graph import LabelledGraph
from graphbert_cli.data.readers.assemble import TEXT, assemble
from graphbert_cli.data.readers.files import parsing, read_bytes, read_text, single_file, suffix
from graphbert_cli.data.readers.options import ReadOptions, Roles
from graphbert_cli.data.readers.table import any_array, typed_table
from graphbert_cli.data.readers.tables import graph_parts
from graphbert_cli.errors import InputError

FORMAT_NAMES = {".graphml": "GraphML", ".gexf": "GEXF", ".gml": "GML"}


def find(path: Path | None, options: ReadOptions) -> list[Path]:
    return single_file(path, options, tuple(FORMAT_NAMES))


def read(files: list[Path], options: ReadOptions, roles: Roles) -> LabelledGraph:
    (path,) = files
    with parsing(path, FORMAT_NAMES[suffix(path)]):
        network = _load(path)
    return from_networkx(network, options, roles, str(path))


def _load(path: Path) -> Any:
    import networkx as nx

    if suffix(path) == ".gml":
        network = nx.parse_gml(read_text(path), label=None)
        # GML's ids are mere numbers, and a node's name is its label, unless labels repeat.
        captions = {
            node: str(own["label"]) for node, own in network.nodes.items() if "label" in own
        }
        if len(set(captions.values())) == len(network):
            for attributes in network.nodes.values():
                del attributes["label"]
            network = nx.relabel_nodes(network, captions)
        return network
    contents = BytesIO(read_bytes(path))
    if suffix(path) == ".graphml":
        return nx.read_graphml(contents)
    network = nx.read_gexf(contents)
    for node, attributes in network.nodes.items():
        if attributes.get("label") == node:
            del attributes["label"]  # what writers put for a node without one
    return network


def from_networkx(
    network: Any, options: ReadOptions, roles: Roles, origin: str = "The graph"
) -> LabelledGraph:
    if not len(network):
        raise InputError(f"{origin} has no nodes.")
    ids = [str(node) for node in network]
    columns = _columns(list(network.nodes.values()), network.graph.get("node_default", {}))
    id_name = "id"
    while id_name in columns:
        id_name = f"node {id_name}"
    nodes = typed_table(pa.table({id_name: pa.array(ids, TEXT), **columns}), origin)
    nodes = replace(nodes, place=lambda row: f"{origin}, node {ids[row]!r}" if row >= 0 else origin)

    links = list(network.edges(data=True))
    ends = {"source": [str(link[0]) for link in links], "target": [str(link[1]) for link in links]}
    defaults = network.graph.get("edge_default", {})
    columns = _columns([link[2] for link in links], defaults)
    for name, column in columns.items():
        # networkx counts a link without a weight as 1.
        if name in ("weight", options.edge_weight) and column.null_count:
            columns[name] = any_array([link[2].get(name, 1) for link in links])
    columns.pop("id", None)
    columns.update({name: pa.array(cells, TEXT) for name, cells in ends.items()})
    edges = replace(
        typed_table(pa.table(columns), origin),
        place=lambda row: f"{origin}, link {links[row][:2]!r}" if row >= 0 else origin,
    )

    if options.id not in (None, id_name) and roles is None:
        raise InputError(f"--id {options.id}: a graph's nodes have ids of their own. Leave it out.")
    options = replace(options, id=id_name, edge_source="source", edge_target="target")
    if roles is not None:
        roles = {name: role for name, role in roles.items() if role != "id"}
    found, joined, findings = graph_parts(nodes, edges, options, roles)
    return assemble(found, replace(joined, directed=network.is_directed()), findings)


def _columns(rows: list[dict[Any, Any]], defaults: Mapping[Any, Any]) -> dict[str, pa.Array]:
    """A column for each attribute, except nested ones, which say how to draw a node."""
    keys = dict.fromkeys(key for row in (*rows, defaults) for key in row)
    return {
        str(key): any_array([row.get(key, defaults.get(key)) for row in rows])
        for key in keys
        if not any(isinstance(row.get(key), dict) for row in rows)
    }
