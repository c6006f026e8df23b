"""A tiny image model with random weights, and pictures that it can tell apart."""

import numpy as np
from PIL import Image

SIZES = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 8}
COLOURS = np.array([[220, 40, 40], [40, 220, 40], [40, 40, 220]])


def save_model(folder, network=None, seed=0):
    import torch
    from transformers import Dinov2Config, Dinov2Model, ViTImageProcessorPil

    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = network() if network else Dinov2Model(Dinov2Config(patch_size=4, **SIZES))
    network.save_pretrained(folder)
    ViTImageProcessorPil(size={"height": 8, "width": 8}).save_pretrained(folder)
    return folder


def draw(folder, colours):
    """`photos/N.png` in the folder, each of its colour with noise. Gives those relative paths."""
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    for number, colour in colours.items():
        noise = np.random.default_rng(number).integers(-30, 30, (10, 12, 3))
        Image.fromarray((COLOURS[colour] + noise).astype("u1")).save(
            folder / f"photos/{number}.png"
        )
    return [f"photos/{number}.png" for number, _ in colours.items()]
