"""`preprocess`: read a graph, and cache all that training will need of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from graphbert_cli import progress
from graphbert_cli.graph import PART_NAMES, Findings
from graphbert_cli.settings import Settings
from graphbert_cli.stages import splitting
from graphbert_cli.stages.artifacts import Artifacts, FittedFeatures
from graphbert_cli.stages.datasets import Dataset
from graphbert_cli.stages.destinations import check_destination
from graphbert_cli.stages.planning import make_plan
from graphbert_cli.stages.request import parse_request
from graphbert_cli.stages.workspace import PathLike, Workspace, open_workspace
from graphbert_cli.store.tables import check_output, write_table

_NODES_AT_ONCE = 32_768


@dataclass(frozen=True, kw_only=True)
class PreprocessResult:
    dataset: str
    nodes: int
    edges: int
    features: int
    classes: int
    labelled: int
    isolated: int
    split: dict[str, int]  # nodes or links in each part, for the first seed
    split_source: str
    k: int | None  # None for a model that needs no contexts
    recall: float | None
    wl_codes: int | None
    node_roles: dict[str, str]
    edge_roles: dict[str, str]
    counts: dict[str, int]  # what was merged, dropped or added
    notes: list[str]
    warnings: list[str]
    computed: list[str]  # what was not in the cache


def preprocess(
    dataset: Any = None,
    *,
    export: PathLike | None = None,
    config: PathLike | None = None,
    force: bool = False,
    cache: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> PreprocessResult:
    """Read a graph and cache its features, WL codes, contexts and hops.

    `options` are settings and reading options. `export` names a table to write the contexts to.
    """
    request = parse_request(options, config, scratch=True)
    with open_workspace(cache, force=force, device=device, threads=threads) as workspace:
        if export:
            check_output(Path(export))
        splits_nodes = request.settings.get("task") != "link"
        remember = ("text_model", "split") if splits_nodes else ("text_model",)
        plan = make_plan(workspace, [dataset], request, remember)
        if export:
            check_destination(workspace, Path(export), [plan.dataset.source])
        artifacts = prepare(workspace, plan.dataset, plan.settings)
        if export and workspace.ranks.leads:
            write_table(Path(export), _context_tables(artifacts), plan.settings.verbatim)
            progress.note(f"Wrote the contexts to {export}")
        return summarise(plan.dataset, artifacts)


def prepare(
    workspace: Workspace, dataset: Dataset, settings: Settings, fitted: FittedFeatures | None = None
) -> Artifacts:
    visible = splitting.visible_graph(dataset, settings, settings.seed)
    fitted = fitted or FittedFeatures.fit(workspace, [visible], settings)
    artifacts = Artifacts(workspace, visible, settings, fitted)
    needed = ["features"]
    if settings.model == "graphbert":
        needed += ["wl_codes", "contexts"]
        needed += ["views"] * (settings.view_width > 0)
        needed += ["propagated_features"] * (settings.residual == "graph-raw")
    for name in needed:
        getattr(artifacts, name)
    return artifacts


def summarise(dataset: Dataset, artifacts: Artifacts) -> PreprocessResult:
    graph, settings, workspace = dataset.graph, artifacts.settings, artifacts.workspace
    findings: Findings = graph.findings
    codes, has_contexts = graph.label_codes(), settings.model == "graphbert"
    split, split_source = _split_summary(dataset, codes, settings)
    return PreprocessResult(
        dataset=dataset.name,
        nodes=graph.node_count,
        edges=graph.link_count,
        features=artifacts.fitted.encoders.width,
        classes=int(codes.max()) + 1,
        labelled=int((codes >= 0).sum()),
        isolated=int((graph.degrees == 0).sum()),
        split=split,
        split_source=split_source,
        k=settings.k if has_contexts else None,
        recall=round(artifacts.contexts.recall, 4) if has_contexts else None,
        wl_codes=len(pa.array(artifacts.wl_codes).unique()) if has_contexts else None,
        node_roles=findings.node_roles,
        edge_roles=findings.edge_roles,
        counts=findings.counts,
        notes=findings.notes,
        warnings=list(workspace.warnings),
        computed=list(dict.fromkeys(workspace.cache.built)),
    )


def _split_summary(
    dataset: Dataset, codes: np.ndarray, settings: Settings
) -> tuple[dict[str, int], str]:
    graph = dataset.graph
    if settings.task == "link":
        links = splitting.link_split(dataset, settings, settings.seed)
        return {name: len(getattr(links, name).links) for name in PART_NAMES.values()}, "links"
    if codes.max() < 0 or settings.task == "cluster":
        return {}, "none"
    split = splitting.node_split(graph, settings, settings.seed)
    sizes = {name: int((split == part).sum()) for part, name in PART_NAMES.items()}
    if graph.splits is None or not splitting.uses_stored_split(graph, settings):
        return sizes, "generated"
    return sizes, "stored" if len(graph.splits) == 1 else f"first of {len(graph.splits)} stored"


def _context_tables(artifacts: Artifacts) -> Iterator[pa.Table]:
    """A row for each filled slot. A node without any gets one row, for its WL code."""
    graph, contexts = artifacts.dataset.graph, artifacts.contexts
    for start in range(0, graph.node_count, _NODES_AT_ONCE):
        block = graph.user_order[start : start + _NODES_AT_ONCE]
        listed = contexts.neighbours[block] >= 0
        listed[:, 0] = True
        rows, ranks = listed.nonzero()
        slots = (block[rows], ranks)
        empty = contexts.neighbours[slots] < 0
        yield pa.table(
            {
                "node": graph.ids.take(slots[0]),
                "wl_code": artifacts.wl_codes[slots[0]],
                "rank": pa.array(ranks + 1, mask=empty),
                "neighbour": graph.ids.take(pa.array(contexts.neighbours[slots], mask=empty)),
                "intimacy": pa.array(contexts.intimacy[slots], mask=empty),
                "hops": pa.array(contexts.hops[slots], mask=empty),
            }
        )
