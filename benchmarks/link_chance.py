"""Is a suggestion's `chance` true? A tenth of cora-text's links is kept from the product.

python -m benchmarks.link_chance
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import graphbert_cli
from benchmarks.results import DATA, markdown


def main(home: Path) -> str:
    source, folder, cache = DATA / "cora-text", home / "papers", home / "cache"
    edges = pd.read_csv(source / "edges.csv", dtype=str)
    links = sorted(
        {(min(ends), max(ends)) for ends in zip(edges.source, edges.target, strict=True)}
    )
    is_kept = np.random.default_rng(0).random(len(links)) >= 0.1
    hidden = {frozenset(link) for link, kept in zip(links, is_kept, strict=True) if not kept}
    folder.mkdir()
    shutil.copy(source / "nodes.csv", folder)
    visible = pd.DataFrame(links, columns=["source", "target"])[is_kept]
    visible.to_csv(folder / "edges.csv", index=False)
    graphbert_cli.pretrain(folder, task="link", cache=cache)
    run = graphbert_cli.finetune(folder, task="link", cache=cache).run
    graphbert_cli.predict(run, output=home / "new.csv", top=10, cache=cache)
    new = pd.read_csv(home / "new.csv", dtype={"source": str, "target": str})
    new["right"] = [frozenset(ends) in hidden for ends in zip(new.source, new.target, strict=True)]
    bands = new.groupby(pd.cut(new.chance, [0, 0.01, 0.03, 0.1, 0.3, 1]), observed=True)
    rows = [
        [name, f"{len(own):,}", f"{own.chance.mean():.1%}", f"{own.right.mean():.1%}"]
        for name, own in [*bands, ("score > 0.99", new[new.score > 0.99]), ("all", new)]
    ]
    return markdown(["chance", "suggestions", "their mean chance", "right"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(main(Path(temporary)))
