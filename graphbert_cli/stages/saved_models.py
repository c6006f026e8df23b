"""A saved model's folder: weights, head, fitted features and lineage. And starting from one."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import nn

from graphbert_cli import progress
from graphbert_cli.models.base import GraphData, NodeModel
from graphbert_cli.models.registry import MODELS, load_model, save_model
from graphbert_cli.settings import Settings
from graphbert_cli.stages import known_labels
from graphbert_cli.stages.artifacts import FittedFeatures
from graphbert_cli.stages.datasets import Dataset
from graphbert_cli.stages.lineage import Seen, read_seen, write_seen
from graphbert_cli.stages.starts import Start
from graphbert_cli.store.files import read_json, write_json
from graphbert_cli.tasks.base import Head
from graphbert_cli.tasks.cluster import ClusterHead
from graphbert_cli.tasks.link import LinkHead
from graphbert_cli.tasks.shortcuts import Shortcuts
from graphbert_cli.tasks.supervised import TARGETS, NodeHead

HEADS: dict[str, type[Head]] = {
    "cluster": ClusterHead,
    "link": LinkHead,
    **dict.fromkeys(TARGETS, NodeHead),
}


@dataclass(frozen=True)
class SavedModel:
    """A clustering of raw features has no model, and a pretraining run has no head."""

    model: NodeModel | None
    head: Head | None
    fitted: FittedFeatures
    shortcuts: Shortcuts = field(default_factory=Shortcuts)

    @classmethod
    def load(cls, folder: Path, settings: Settings, device: torch.device) -> "SavedModel":
        model = head = None
        if (folder / "config.json").exists():
            model = load_model(settings.model, folder).to(device).eval()
        if (folder / "head.json").exists():
            head = HEADS[settings.task].restore(read_json(folder / "head.json"), model, settings)
            head.load_state_dict(load_file(folder / "head.safetensors"))
            head.to(device).eval()
        saved = cls(model, head, FittedFeatures(folder / "features"))
        if isinstance(head, NodeHead):
            return replace(saved, shortcuts=Shortcuts.load(folder / "shortcuts", head.target))
        return saved

    def save(self, folder: Path, datasets: Sequence[Dataset], start: Start | None) -> None:
        shutil.rmtree(folder, ignore_errors=True)  # what a stopped attempt left
        folder.mkdir(parents=True)
        if self.model:
            save_model(self.model, folder)
        if self.head:
            weights = {name: w.cpu().contiguous() for name, w in self.head.state_dict().items()}
            (folder / "head.safetensors").write_bytes(save(weights))
            write_json(folder / "head.json", self.head.describe())
        self.shortcuts.save(folder / "shortcuts")
        self.fitted.copy_to(folder / "features")
        if start and (start.folder / known_labels.FILE).exists():
            shutil.copyfile(start.folder / known_labels.FILE, folder / known_labels.FILE)
        inherited = read_seen(start.folder) if start else []
        write_seen(folder, inherited + [Seen.of(dataset) for dataset in datasets])


def load_start(start: Start | None) -> SavedModel | None:
    if start is None:
        return None
    return SavedModel.load(start.folder, start.run.settings, torch.device("cpu"))


def starting_model(
    settings: Settings, graphs: Sequence[GraphData], outputs: int, start: Start | None, seed: int
) -> NodeModel:
    """A model with seeded weights, and on top of them all that applies of the earlier model's."""
    saved = load_start(start)
    earlier = saved.model if saved else None
    torch.manual_seed(seed)
    model = MODELS[settings.model].create(settings, graphs, outputs, earlier)
    if start and earlier:
        left_out = ("readout.",) if start.shares_features else ("readout.", "inputs.")
        weights = {n: w for n, w in earlier.state_dict().items() if not n.startswith(left_out)}
        model.load_state_dict(weights, strict=False)
    return model


def as_in_pretraining(settings: Settings) -> Settings:
    """The settings of the encoder that pretraining really trains."""
    if settings.objective_form == "contrastive":
        rate = settings.corruption
        settings = replace(settings, input_dropout=rate, view_dropout=rate, context_dropout=rate)
    residual = settings.residual if settings.pretrain_residual else "none"
    return replace(settings, residual=residual, tuning_views="")


def continue_outputs(new: nn.Module | None, earlier: nn.Module | None) -> None:
    """Copy an earlier head's weights. Those of added outputs, which come last, stay as they are."""
    if new is None or earlier is None:
        return
    weights = new.state_dict()
    for name, old in earlier.state_dict().items():
        if name in weights:
            shared = tuple(
                slice(min(sizes)) for sizes in zip(old.shape, weights[name].shape, strict=True)
            )
            weights[name][shared] = old[shared]


def announce(start: Start) -> None:
    if start.shares_features:
        kept = "the whole encoder and its fitted feature encoders"
    else:
        kept = (
            "the encoder's layers and tables. The features differ, so the feature encoders and "
            "the input map are new"
        )
    progress.note(f"Starting from {start.run.name}: kept {kept}.")
