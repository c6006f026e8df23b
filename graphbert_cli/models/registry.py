"""The models by name, and their files."""

import shutil
from pathlib import Path

from safetensors import SafetensorError

from graphbert_cli.host import quiet_transformers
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
        with quiet_transformers():
            model.save_pretrained(folder)
    except SafetensorError as error:  # how safetensors reports a full disk
        raise OSError(f"Cannot write {folder}: {error}") from error
    for weights in folder.glob("*.safetensors"):  # made for their owner alone, whatever the umask
        shutil.copymode(folder / "config.json", weights)


def load_model(name: str, folder: Path) -> NodeModel:
    with quiet_transformers():
        return MODELS[name].from_pretrained(folder, local_files_only=True, use_safetensors=True)
