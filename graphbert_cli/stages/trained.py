"""A finished run's model, set to work on a graph."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from graphbert_cli import progress
from graphbert_cli.errors import InputError
from graphbert_cli.graph import TRAIN
from graphbert_cli.models.base import Encoder
from graphbert_cli.models.graphbert import GraphBert
from graphbert_cli.stages.artifacts import Artifacts
from graphbert_cli.stages.datasets import Dataset, open_dataset, portable_options, reopen
from graphbert_cli.stages.drift import warn_of_drift
from graphbert_cli.stages.known_labels import KnownLabels
from graphbert_cli.stages.request import parse_request
from graphbert_cli.stages.saved_models import SavedModel
from graphbert_cli.stages.starts import Start
from graphbert_cli.stages.workspace import Workspace
from graphbert_cli.store.runs import Run
from graphbert_cli.tasks.cluster import ClusterHead
from graphbert_cli.tasks.shortcuts import Shortcuts
from graphbert_cli.tasks.supervised import NodeHead


@dataclass(frozen=True)
class Trained:
    run: Run
    folder: Path
    saved: SavedModel
    dataset: Dataset
    artifacts: Artifacts

    @classmethod
    def open(
        cls, workspace: Workspace, run: Run, dataset: Any, reading: dict[str, Any]
    ) -> "Trained":
        """Without `dataset`, the graph is the one that the run was trained on."""
        opened = _read_as_trained(workspace, run, dataset, reading)
        folder = Start.of(run, opened, run.settings, run.settings.seed).folder
        saved = SavedModel.load(folder, run.settings, workspace.device)
        return cls(
            run, folder, saved, opened, Artifacts(workspace, opened, run.settings, saved.fitted)
        )

    @cached_property
    def encoder(self) -> Encoder | None:
        """None for a clustering of raw features."""
        return self.saved.model and Encoder(self.saved.model, self.artifacts)

    def outputs(self) -> np.ndarray:
        """Every node's scores or cluster."""
        head = self.saved.head
        if isinstance(head, ClusterHead):
            return head.outputs(self.encoder, self.artifacts)
        assert isinstance(head, NodeHead) and self.encoder
        outputs = head.outputs(self.encoder)
        return self.shortcuts.apply(outputs, self.artifacts, self.dataset.graph.ids)

    @cached_property
    def known(self) -> KnownLabels | None:
        return KnownLabels.read(self.folder, self.dataset)

    @cached_property
    def shortcuts(self) -> Shortcuts:
        """The model's own, with the labels of those training nodes that are in this graph."""
        shortcuts, graph = self.saved.shortcuts, self.dataset.graph
        if not shortcuts.labels or not self.known:
            return shortcuts
        labels = shortcuts.labels.among(graph.ids.filter(self.known.use(graph) == TRAIN))
        here, count = len(labels.ids), len(shortcuts.labels.ids)
        if 2 * here < count:
            progress.warn(
                f"The model leans on the labels of its {count:,} training nodes, and this graph "
                f"has {here:,} of them. Expect a score nearer that of the network alone."
            )
        return replace(shortcuts, labels=labels)

    def novelties(self) -> dict[str, int]:
        """Count, and tell of, what the model has never met in this graph."""
        if asdict(self.dataset.keys) in self.run.record["keys"]:
            return {}
        if len(self.run.sources) == 1:
            warn_of_drift(self.run.record["columns"], self.dataset.graph)
        counts, model = dict(self.artifacts.unseen), self.saved.model
        if isinstance(model, GraphBert) and "role" in model.tables:
            codes = pa.array(self.artifacts.wl_codes).unique().to_numpy()
            known = np.isin(codes, model.vocabulary, assume_unique=True)
            counts["WL codes outside the vocabulary"] = int((~known).sum())
        counts = {what: count for what, count in counts.items() if count}
        if counts:
            listed = "; ".join(f"{what}: {count:,}" for what, count in counts.items())
            progress.note(f"New to the model, and handled as unknown: {listed}.")
        return counts


def _read_as_trained(
    workspace: Workspace, run: Run, dataset: Any, reading: dict[str, Any]
) -> Dataset:
    request, source = parse_request(reading), run.sources[0]
    if request.settings:
        raise InputError(
            f"A trained model's settings cannot change. Leave out: {', '.join(request.settings)}."
        )
    # With several graphs, or a column named anew, the first graph's roles do not apply.
    roles = run.record["roles"] if len(run.sources) == 1 else None
    if roles and {"id", "label"} & request.reading.keys():
        renamed = {"id", "label"} & request.reading.keys()
        roles = {column: role for column, role in roles.items() if role not in renamed}
        roles |= {request.reading[role]: role for role in renamed}
    if dataset is None and not {"nodes", "edges"} & request.reading.keys():
        source = replace(source, options=source.options | request.reading)
        return reopen(workspace, source, roles)
    request = replace(request, reading=portable_options(source) | request.reading)
    return open_dataset(workspace, dataset, request, roles=roles)
