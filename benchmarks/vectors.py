"""Do `embed`'s vectors carry what the model knows? A linear model on them, on twitch-ptbr.

python -m benchmarks.vectors
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import scale

import graphbert_cli
from benchmarks.results import DATA, markdown, mean, pretrained_and_tuned

GRAPH = DATA / "twitch-ptbr"
OPTIONS = {"id": "new_id", "ignore": ["id", "tags"], "label": "partner"}  # one tag is the label
SEEDS = range(3)
STRENGTHS = (0.001, 0.01, 0.1, 1, 10)


def linear_score(columns: np.ndarray, labels: np.ndarray, parts: np.ndarray) -> float:
    """Fitted to the run's training nodes. Its validation nodes choose the penalty."""
    columns = scale(columns.astype(np.float64))

    def score(model: LogisticRegression, part: str) -> float:
        rows = parts == part
        return 100 * average_precision_score(labels[rows], model.decision_function(columns[rows]))

    train = columns[parts == "train"], labels[parts == "train"]
    models = [LogisticRegression(C=strength, max_iter=1000).fit(*train) for strength in STRENGTHS]
    return score(max(models, key=lambda model: score(model, "val")), "test")


def scores(seed: int) -> dict[str, float]:
    run = pretrained_and_tuned(f"vectors-{seed}", GRAPH, seed=seed, **OPTIONS)
    vectors = graphbert_cli.embed(run.path).to_pandas().set_index("id")
    nodes = pd.read_csv(run.path / "predictions.csv", index_col="id").loc[vectors.index]
    degrees = pd.read_csv(GRAPH / "edges.csv").stack().value_counts().reindex(vectors.index)
    inputs = {
        "a linear model on the vectors": vectors.to_numpy(),
        "on the network's part of them alone": vectors.to_numpy()[:, : run.settings.hidden],
        "on the degree alone": np.log1p(degrees.fillna(0).to_numpy())[:, None],
    }
    known = nodes.label.to_numpy(bool), nodes.split.to_numpy()
    linear = {name: linear_score(columns, *known) for name, columns in inputs.items()}
    return {"the run": mean(run, "average_precision")} | linear


if __name__ == "__main__":
    table = pd.DataFrame(map(scores, SEEDS))
    rows = [[name, f"{own.mean():.1f} ± {own.std():.1f}"] for name, own in table.items()]
    print(markdown(["", "average precision"], rows))
