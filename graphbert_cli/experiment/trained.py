"""A finished run's model, set to work on a graph."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from graphbert_cli import progress
from graphbert_cli.context.database_data import DatabaseData
from graphbert_cli.context.graph_data import GraphData
from graphbert_cli.context.log_data import LogData
from graphbert_cli.context.opening import data_of
from graphbert_cli.data.graph import TRAIN
from graphbert_cli.errors import InputError
from graphbert_cli.experiment import drift
from graphbert_cli.experiment.asking import Asking
from graphbert_cli.experiment.datasets import open_dataset, portable_options, reopen
from graphbert_cli.experiment.link_graphs import as_task_reads
from graphbert_cli.experiment.request import Request, parse_request
from graphbert_cli.experiment.saved_models import load_predictor
from graphbert_cli.experiment.starts import Start
from graphbert_cli.experiment.workspace import Workspace
from graphbert_cli.learners.base import Applied, Predictor
from graphbert_cli.settings import Settings
from graphbert_cli.store.datasets import Dataset
from graphbert_cli.store.features import FittedFeatures
from graphbert_cli.store.known_labels import KnownLabels
from graphbert_cli.store.lineage import read_seen
from graphbert_cli.store.runs import Run
from graphbert_cli.store.text_models import check_text_model


@dataclass(frozen=True)
class Trained:
    run: Run
    dataset: Dataset
    data: GraphData
    stored: Predictor
    known: KnownLabels | None  # the labels that it has met

    @classmethod
    def open(
        cls, workspace: Workspace, run: Run, dataset: Any, reading: dict[str, Any], asking: Asking
    ) -> Self:
        """Without `dataset`, the graph is the one that the run was trained on."""
        request = parse_request(reading)
        opened = asking.put_to(_read_as_trained(workspace, run, dataset, request), run)
        opened = as_task_reads(opened, run.settings.task)
        folder = Start.of(run, opened, run.settings, run.settings.seed).folder
        fitted = FittedFeatures(folder / "features")
        settings = _with_text_model(run, fitted, request.settings.get("text_model"))
        data = data_of(workspace.cache, workspace.host, opened, settings, fitted)
        predictor = load_predictor(run, folder, workspace.host)
        return cls(run, opened, data, predictor, KnownLabels.read(folder, opened))

    def predictor(self) -> Predictor:
        """With the labels of those training nodes that are in this graph."""
        if self.known is None:
            return self.stored
        graph = self.dataset.graph
        predictor = self.stored.with_labels_of(graph.ids.filter(self.known.use(graph) == TRAIN))
        if 2 * predictor.label_count < self.stored.label_count:
            progress.warn(
                f"The model leans on the labels of its {self.stored.label_count:,} training nodes, "
                f"and this graph has {predictor.label_count:,} of them. Where they are missing it "
                "answers from features and links alone, so expect a lower score."
            )
        return predictor

    @property
    def is_elsewhere(self) -> bool:
        """Whether the nodes, links or columns differ from those of training."""
        return not self.run.has_seen(self.dataset.keys)

    def check_answers(self, answers: Applied) -> None:
        if self.is_elsewhere and answers.target.form not in ("pairs", "rankings"):
            drift.warn_of_answers(self.run, answers)

    def novelties(self) -> dict[str, int]:
        """Count, and tell of, what the model has never met in this graph."""
        if not self.is_elsewhere:
            return {}
        manifest, graph, fitted = self.run.manifest, self.dataset.graph, self.data.fitted
        if not isinstance(self.data, DatabaseData | LogData):
            if len(manifest.sources) == 1:
                drift.warn_of_columns(manifest.columns, graph, fitted.encoders)
                drift.warn_of_links(self.run, graph, fitted.encoders)
            drift.warn_of_ids(read_seen(fitted.folder.parent), self.dataset, fitted.encoders)
        counts = self.data.unseen | self.stored.main.novelties(self.data)
        counts = {what: count for what, count in counts.items() if count}
        if counts:
            listed = "; ".join(f"{what}: {count:,}" for what, count in counts.items())
            progress.note(f"New to the model, and handled as unknown: {listed}.")
        return counts


def _with_text_model(run: Run, fitted: FittedFeatures, moved_to: str | None) -> Settings:
    """The run's settings, with the place where its text model is now."""
    settings = replace(run.settings, text_model=moved_to or run.settings.text_model)
    if moved_to and not fitted.encoders.text_model:
        raise InputError(f"{run.name} was trained without a text model. Leave out --text-model.")
    # One that is gone is missed only when a text has to be encoded.
    if moved_to or Path(settings.text_model).is_dir():
        check_text_model(fitted.folder, settings)
    if moved_to and fitted.is_text_model(settings) is None:
        progress.warn(
            f"{run.name} is too old to have recorded its text model, so it cannot tell whether "
            f"{moved_to} is the same."
        )
    return settings


def _read_as_trained(workspace: Workspace, run: Run, dataset: Any, request: Request) -> Dataset:
    source = run.manifest.sources[0]
    if fixed := [name for name in request.settings if name != "text_model"]:
        raise InputError(
            f"A trained model's settings cannot change. Leave out: {', '.join(fixed)}."
        )
    request = replace(request, settings={})
    # With several graphs, or a column named anew, the first graph's roles do not apply.
    roles = run.manifest.roles if len(run.manifest.sources) == 1 else None
    if roles and {"id", "label"} & request.reading.keys():
        renamed = {"id", "label"} & request.reading.keys()
        roles = {column: role for column, role in roles.items() if role not in renamed}
        roles |= {request.reading[role]: role for role in renamed}
    if dataset is None and not {"nodes", "edges"} & request.reading.keys():
        source = replace(source, options=source.options | request.reading)
        return reopen(workspace, source, roles, run.manifest.precedent)
    request = replace(request, reading=portable_options(source) | request.reading)
    return open_dataset(workspace, dataset, request, roles=roles, precedent=run.manifest.precedent)
