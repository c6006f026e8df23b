"""The models by name, and their files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError
from transformers.utils import logging

from graphbert_cli.models.base import NodeModel
from graphbert_cli.models.gat import Gat
from graphbert_cli.models.gcn import Gcn
from graphbert_cli.models.graphbert import GraphBert
from graphbert_cli.models.mlp import Mlp

MODELS: dict[str, type[NodeModel]] = {
    "graphbert": GraphBert,
    "gat": Gat,
    "gcn": Gcn,
    "mlp": Mlp,
}


def save_model(model: NodeModel, folder: Path) -> None:
    try:
        with _no_progress_bars():
            model.save_pretrained(folder)
    except SafetensorError as error:  # how safetensors reports a full disk
        raise OSError(f"Cannot write {folder}: {error}") from error


def load_model(name: str, folder: Path) -> NodeModel:
    with _no_progress_bars():
        return MODELS[name].from_pretrained(folder, local_files_only=True, use_safetensors=True)


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if enabled:
            logging.enable_progress_bar()
