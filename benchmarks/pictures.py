"""Does a run learn what only the pictures tell? Each node's class is the shape in its picture.

Colours, sizes, places and angles are random, and so are the links and the table's one number.

python -m benchmarks.pictures [FOLDER]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

import graphbert_cli
from benchmarks.results import markdown

NODES, SIDE, MODEL = 300, 96, "facebook/dinov2-small"
# The distances of a shape's corners from its middle, all the way round.
SHAPES = {"triangle": [1] * 3, "square": [1] * 4, "disc": [0.9] * 40, "star": [1, 0.45] * 5}


def picture(shape: str, rng: np.random.Generator) -> Image.Image:
    back = rng.integers(256, size=3)
    pixels = (back + rng.normal(0, 12, (SIDE, SIDE, 3))).clip(0, 255)
    drawn, radii = Image.fromarray(pixels.astype(np.uint8)), np.array(SHAPES[shape])
    angles = 2 * np.pi * (rng.random() + np.arange(len(radii)) / len(radii))
    corners = rng.uniform(16, 30) * radii * np.array([np.cos(angles), np.sin(angles)])
    corners += rng.uniform(36, SIDE - 36, (2, 1))
    colour = (back + rng.integers(64, 192, 3)) % 256
    ImageDraw.Draw(drawn).polygon(corners.T.ravel().tolist(), tuple(colour.tolist()))
    return drawn


def main(home: Path) -> str:
    rng, folder = np.random.default_rng(0), home / "shapes"
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    nodes = pd.DataFrame({"id": range(NODES), "shape": rng.choice(list(SHAPES), NODES)})
    nodes = nodes.assign(price=rng.random(NODES), photo=[f"photos/{n}.png" for n in nodes.id])
    pictures = [picture(shape, rng) for shape in nodes["shape"]]
    for drawn, path in zip(pictures, nodes.photo, strict=True):
        drawn.save(folder / path)
    edges = pd.DataFrame(rng.integers(NODES, size=(3 * NODES, 2)), columns=["source", "target"])
    nodes.to_csv(folder / "nodes.csv", index=False)
    edges.to_csv(folder / "edges.csv", index=False)
    pixels = [np.ravel(drawn.resize((12, 12))) / 255 for drawn in pictures]
    cases = {
        "without the pictures": (folder, {"ignore": "photo"}),
        "their pixels, 12 by 12, as a vector": ((nodes.assign(photo=pixels), edges), {}),
        f"`--image photo --image-model {MODEL}`": (
            folder,
            {"image": "photo", "image_model": MODEL},
        ),
    }
    rows = []
    for name, (dataset, options) in cases.items():
        options |= {"label": "shape", "repeats": 3, "cache": home / "cache"}
        began = time.process_time()
        start = graphbert_cli.pretrain(dataset, **options)
        score = graphbert_cli.finetune(dataset, from_run=start, **options).metrics["test"][
            "accuracy"
        ]
        seconds = time.process_time() - began
        rows.append(
            [name, f"{100 * score['mean']:.1f} ± {100 * score['std']:.1f}", f"{seconds:.0f}"]
        )
    return markdown(["", "test accuracy", "processor seconds"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(main(Path(sys.argv[1] if sys.argv[1:] else temporary)))
