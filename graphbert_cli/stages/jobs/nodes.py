"""Fine-tuning on labelled nodes: classification, regression and several labels."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil
from torch import nn

from graphbert_cli import progress
from graphbert_cli.errors import InputError
from graphbert_cli.graph import TEST, TRAIN, UNUSED, VAL, Graph
from graphbert_cli.models.base import Encoder
from graphbert_cli.settings import Settings
from graphbert_cli.stages.artifacts import Artifacts
from graphbert_cli.stages.datasets import Dataset
from graphbert_cli.stages.jobs.finetuning import FinetuningJob
from graphbert_cli.stages.jobs.node_scoring import NodeScoring, examples
from graphbert_cli.stages.known_labels import KnownLabels, write_known_labels
from graphbert_cli.stages.outcomes import Outcome
from graphbert_cli.stages.saved_models import (
    SavedModel,
    continue_outputs,
    load_start,
    starting_model,
)
from graphbert_cli.stages.splitting import node_split
from graphbert_cli.stages.starts import Start
from graphbert_cli.store.files import check_arrays
from graphbert_cli.tasks.base import Phase
from graphbert_cli.tasks.classify import Classes
from graphbert_cli.tasks.contrastive import ContrastivePretraining
from graphbert_cli.tasks.shortcuts import Shortcuts
from graphbert_cli.tasks.supervised import TARGETS, NodeHead, supervised_phases
from graphbert_cli.tasks.targets import Examples, Target

_BYTES_A_SCORE = 8  # all nodes' float32 scores, and the copies that calibration makes of some


@dataclass(frozen=True, kw_only=True)
class _Network:
    start: Start | None
    artifacts: Artifacts
    encoder: Encoder
    head: NodeHead
    earlier_shortcuts: list[str]
    continues: bool  # the head is an earlier run's


class NodeJob(FinetuningJob):
    @classmethod
    def check(cls, dataset: Dataset, settings: Settings) -> None:
        graph = dataset.graph
        if graph.labels is None or graph.labels.null_count == graph.node_count:
            columns = ", ".join(column.name for column in graph.columns[:12])
            raise InputError(
                f"--task {settings.task} needs labels, and {dataset.name} has none. Name their "
                f"column with --label{f' (there are: {columns})' if columns else ''}, or use "
                "--task cluster --clusters N or --task link, which need none."
            )
        split = node_split(graph, settings, settings.seed)
        known = _nodes(split, TRAIN, VAL)
        if not len(known):
            _checked(split)
        target = TARGETS[settings.task].fit(graph, known, settings, None)
        _checked(split)
        _check_metric(target, settings)
        _check_memory(graph, target)

    def fit(self, seed: int, folder: Path) -> None:
        graph, settings, split = self.dataset.graph, self.settings, self._split(seed)
        network = self._network(seed, _nodes(split, TRAIN, VAL))
        head, encoder = network.head, network.encoder
        _check_metric(head.target, settings)
        train, val = (examples(head.target, graph, split, part) for part in (TRAIN, VAL))
        phases, parts = self._phases(network, train, val, seed)
        position = self.bench.train("Fine-tuning", seed, folder, phases, *parts)

        def evaluate() -> None:
            outputs = head.outputs(encoder)
            target, artifacts = head.target, network.artifacts
            shortcuts = Shortcuts.fit(target, outputs, artifacts, graph.ids, train, val, settings)
            if lost := [name for name in network.earlier_shortcuts if name not in shortcuts.names]:
                progress.warn(
                    f"The earlier model had shortcuts that this one has not kept: "
                    f"{', '.join(lost)}. Compare the two before you replace it."
                )
            scoring = NodeScoring(artifacts, head, split)
            alone = scoring.calibrated_scores(outputs) if settings.shortcuts else None
            shortcuts.apply(outputs, artifacts, graph.ids)
            if not shortcuts.labels:
                target.calibrate(outputs[val.nodes], val.values)
            self._save(folder, network, shortcuts, outputs, split, refitted=False)
            outcome = scoring.outcome(seed, outputs, shortcuts.names, alone)
            replace(outcome, history=position.history, kept_steps=position.kept_steps).write(folder)

        self.ranks.from_leader(evaluate)

    def delivered(self, best: Outcome) -> Path:
        """With `refit`: train again on every label, for as many steps as validation chose."""
        if not self.settings.refit:
            return super().delivered(best)
        graph, split = self.dataset.graph, self._split(best.seed)
        labelled = np.flatnonzero(graph.label_codes() >= 0)
        scored = SavedModel.load(
            super().delivered(best) / "model", self.settings, self.bench.workspace.device
        )
        assert isinstance(scored.head, NodeHead)
        network = self._network(best.seed, labelled)
        head, encoder = network.head, network.encoder
        head.adopt_choices(scored.head)
        everything = Examples(labelled, head.target.values(graph, labelled))
        phases, parts = self._phases(network, everything, None, best.seed)
        kept = best.kept_steps
        phases = [replace(p, stop_after=kept[p.name]) for p in phases if p.name in kept]
        progress.note("The scores are from before refitting; the predictions are from after.")
        folder = self.bench.run.work / "refit"
        self.bench.train("Refitting on all labels", best.seed, folder, phases, *parts)

        def save() -> None:
            artifacts = network.artifacts
            shortcuts = scored.shortcuts.refitted(head.target, artifacts, graph.ids, everything)
            outputs = shortcuts.apply(head.outputs(encoder), artifacts, graph.ids)
            self._save(folder, network, shortcuts, outputs, split, refitted=True)

        self.ranks.from_leader(save)
        return folder

    def _phases(
        self, network: _Network, train: Examples, val: Examples | None, seed: int
    ) -> tuple[list[Phase], list[nn.Module]]:
        """The phases, and the modules that they train."""
        encoder, head, start = network.encoder, network.head, network.start
        phases = supervised_phases(encoder, head, train, val, self.settings, seed)
        if start and not start.shares_features and self.settings.objective_form == "contrastive":
            task = ContrastivePretraining([encoder], self.settings).to(encoder.device)
            return [task.input_map_phase(), *phases], [encoder.model, head, task]
        if network.continues and head.blend and not self.settings.refit:
            # Each probe starts a new head, so the earlier one competes as it stands. It could not
            # be refitted, as no step of this run made it.
            unchanged = replace(phases[-1], name="earlier head", steps=0, prepare=None)
            phases = [replace(unchanged, validates_start=True), *phases]
        return phases, [encoder.model, head]

    def _split(self, seed: int) -> np.ndarray:
        """The seed's split, less any test on a label that an earlier model has learned."""
        graph = self.dataset.graph
        split = node_split(graph, self.settings, seed)
        if known := self._known_before(seed, split):
            use = known.use(graph)
            spoilt = ((use != UNUSED) & (split == TEST)) | ((use == TRAIN) & (split == VAL))
            if spoilt.any():
                progress.warn(
                    f"The earlier model learned the labels of {spoilt.sum():,} of the validation "
                    "and test nodes. They train instead, so that the scores stay honest."
                )
                split[spoilt] = TRAIN
                if not (split == VAL).any():
                    raise InputError(
                        "The earlier model has trained on every validation node, as --refit does. "
                        "Add newly labelled nodes, or start from its pretraining run instead."
                    )
        return _checked(split)

    def _known_before(self, seed: int, split: np.ndarray) -> KnownLabels | None:
        start = self.bench.start(self.dataset, seed)
        return KnownLabels.read(start.folder, self.dataset, split != TEST) if start else None

    def _network(self, seed: int, known: np.ndarray) -> _Network:
        bench, settings, device = self.bench, self.settings, self.bench.workspace.device
        start = bench.start(self.dataset, seed)
        artifacts = bench.artifacts(self.dataset, bench.fitted([self.dataset], start))
        earlier = self._earlier_on_same_task(start)
        old = earlier.head.target if earlier and isinstance(earlier.head, NodeHead) else None
        target = TARGETS[settings.task].fit(self.dataset.graph, known, settings, old)
        model = starting_model(settings, [artifacts], target.size, start, seed)
        head = NodeHead(target, model, settings)
        continues = old is not None and target.continues(old)
        if earlier and earlier.model and old and continues:
            continue_outputs(head, earlier.head)
            continue_outputs(model.readout, earlier.model.readout)
            if seed == settings.seed:
                added = target.size - old.size
                progress.note("Kept its head too" + f". New classes: {added}" * (added > 0) + ".")
        encoder = Encoder(model.to(device), artifacts)
        return _Network(
            start=start,
            artifacts=artifacts,
            encoder=encoder,
            head=head.to(device),
            earlier_shortcuts=earlier.shortcuts.names if earlier else [],
            continues=continues,
        )

    def _earlier_on_same_task(self, start: Start | None) -> SavedModel | None:
        if not start or not start.shares_features or start.run.settings.task != self.settings.task:
            return None
        return load_start(start) if start.run.stage == "finetune" else None

    def _save(
        self,
        folder: Path,
        network: _Network,
        shortcuts: Shortcuts,
        outputs: np.ndarray,
        split: np.ndarray,
        refitted: bool,
    ) -> None:
        saved = SavedModel(network.encoder.model, network.head, network.artifacts.fitted, shortcuts)
        saved.save(folder / "model", [self.dataset], network.start)
        before = self._known_before(self.settings.seed, split)
        write_known_labels(folder / "model", self.dataset.graph, split, refitted, before)
        np.save(folder / "outputs.npy", outputs)
        np.save(folder / "split.npy", split)
        check_arrays(folder)


def _check_metric(target: Target, settings: Settings) -> None:
    needs_two = settings.metric in ("roc_auc", "average_precision")
    if isinstance(target, Classes) and needs_two and target.size != 2:
        raise InputError(
            f"--metric {settings.metric} needs two classes, and the model has {target.size}. "
            "Use accuracy or macro_f1."
        )


def _check_memory(graph: Graph, target: Target) -> None:
    needed, memory = _BYTES_A_SCORE * graph.node_count * target.size, psutil.virtual_memory().total
    if needed > memory:
        raise InputError(
            f"Scoring {target.size:,} classes for {graph.node_count:,} nodes takes about "
            f"{needed / 1e9:,.0f} GB, and this machine has {memory / 1e9:,.0f} GB. Merge the rare "
            f"values of {graph.label_name!r}, or blank them."
        )


def _nodes(split: np.ndarray, *parts: int) -> np.ndarray:
    return np.flatnonzero(np.isin(split, parts))


def _checked(split: np.ndarray) -> np.ndarray:
    for part, purpose in ((TRAIN, "to train on"), (VAL, "for validation, which picks the epoch")):
        if not (split == part).any():
            raise InputError(
                f"The split leaves no labelled node {purpose}. Label more nodes, or give another "
                "--split, such as 60/20/20."
            )
    return split
