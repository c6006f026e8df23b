"""Run the GRAPH-BERT paper's experiments, for "The paper, reproduced" in docs/benchmarks.md.

    python -m benchmarks.paper [SECTION...]

It prints the sections named, or else all of them, as Markdown.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

from benchmarks.results import cell, error, markdown, mean, run_once
from graphbert_cli import GraphBertError
from graphbert_cli.store.runs import Run

GRAPHS = {"Cora": "cora-linqs", "Citeseer": "citeseer", "Pubmed": "pubmed"}
SEEDS = {"cora-linqs": 5, "citeseer": 3, "pubmed": 3}
FIFTH_OF_EPOCHS = {"cora-linqs": 30, "citeseer": 400, "pubmed": 200}
OBJECTIVES = ("none", "attributes", "structure", "both")
DEPTHS = (1, 2, 3, 10, 50)

# Zhang, Zhang, Xia and Sun, 2020. Triples are Cora, Citeseer and Pubmed.
RESIDUALS = {"none": (80.4, 61.6, 78.6), "raw": (81.7, 65.3, 78.6), "graph-raw": (84.3, 71.2, 79.3)}
EMBEDDINGS = {"features": 79.5, "role": 45.7, "rank": 32.3, "hop": 30.7}
BY_K = {1: 80.4, 3: 81.9, 5: 82.4, 7: 84.3, 20: 81.9, 50: 75.9}
PRETRAINED = ((80.5, 65.4, 78.6), (82.7, 64.9, 78.0), (82.3, 66.2, 78.8), (83.6, 67.2, 79.1))
CLUSTERED = ((8.0, 24.9, 28.1), (40.0, 31.2, 2.7), (12.3, 9.0, 13.2), (17.7, 20.3, 15.9))
# The published figure, and the official code's with its epoch chosen on validation.
HEADLINES = {
    "cora-linqs": ("84.3", "81.8 ± 0.9"),
    "cora": ("", "78.9 ± 0.6"),
    "citeseer": ("71.2", ""),
    "pubmed": ("79.3", "72.7"),
}
UNCHANGED = {"residual": "graph-raw", "k": 7, "layers": 2}


def official(dataset: str, **changes: Any) -> Run:
    changes = {name: value for name, value in changes.items() if UNCHANGED.get(name) != value}
    repeats = SEEDS[dataset] if changes else 10
    if changes.get("k", 0) >= 20 or changes.get("layers", 0) >= 10:
        changes["validate_every"] = 5
    name = "-".join(["paper", dataset, f"x{repeats}", *(f"{k}={v}" for k, v in changes.items())])
    start = changes.pop("start", None)
    origin = {"from_run": pretraining(dataset, start).name} if start else {"scratch": True}
    settings = {"recipe": "official", "repeats": repeats} | changes
    return run_once("finetune", name, dataset, **origin, **settings)


def pretraining(dataset: str, objective: str) -> Run:
    name = f"paper-{dataset}-pretrain-{objective}"
    return run_once("pretrain", name, dataset, recipe="official", objective=objective)


def verdict(better: Run, worse: Run, metric: str = "accuracy", part: str = "test") -> str:
    """Whether `better` is ahead by more than two standard errors of the difference."""
    gap = mean(better, metric, part) - mean(worse, metric, part)
    noise = 2 * math.hypot(error(better, metric, part), error(worse, metric, part))
    word = "holds" if gap > noise else "**fails**" if gap < -noise else "within noise"
    return f"{word} ({gap:+.1f})"


def by_graph(
    title: str, published: dict[str, tuple[float, ...]], measure: Callable[[str, str], str]
) -> str:
    header = [title, *(f"{graph}{kind}" for graph in GRAPHS for kind in (", paper", ""))]
    rows = [
        [f"`{row}`"]
        + [
            x
            for d, figure in zip(GRAPHS.values(), figures, strict=True)
            for x in (figure, measure(d, row))
        ]
        for row, figures in published.items()
    ]
    return markdown(header, rows)


def claims(rows: dict[str, Callable[[str], str]]) -> str:
    verdicts = [[claim, *map(judge, GRAPHS.values())] for claim, judge in rows.items()]
    return markdown(["claim", *GRAPHS], verdicts)


def headline() -> str:
    rows = [[f"`{d}`", *others, cell(official(d))] for d, others in HEADLINES.items()]
    own = cell(official("cora-linqs", recipe="paper"))
    return (
        "## The headline figures\n\nTen seeds. The second column of figures is the authors' code "
        "with its epoch chosen on validation.\n\n"
        + markdown(["dataset", "paper", "authors' code", "measured"], rows)
        + f"\n\n`--recipe paper`, which follows the text instead of the code, scores {own} on "
        "`cora-linqs` over five seeds."
    )


def residuals() -> str:
    def gain(better: str, worse: str) -> Callable[[str], str]:
        return lambda d: verdict(official(d, residual=better), official(d, residual=worse))

    table = by_graph("residual", RESIDUALS, lambda d, kind: cell(official(d, residual=kind)))
    judged = claims(
        {
            "`graph-raw` beats `none`": gain("graph-raw", "none"),
            "`graph-raw` beats `raw`": gain("graph-raw", "raw"),
            "`raw` beats `none`": gain("raw", "none"),
        }
    )
    return f"## Residuals\n\n{table}\n\n{judged}"


def embeddings() -> str:
    runs = {name: official("cora-linqs", residual="none", embeddings=name) for name in EMBEDDINGS}
    together = official("cora-linqs", residual="none")
    rows = [[f"`{name}`", figure, cell(runs[name])] for name, figure in EMBEDDINGS.items()]
    rows.append(["all four", RESIDUALS["none"][0], cell(together)])
    runner_up = max((runs[name] for name in ("role", "rank", "hop")), key=mean)
    judged = [
        ["features alone beat any other embedding alone", verdict(runs["features"], runner_up)],
        ["the other three add to the features", verdict(together, runs["features"])],
    ]
    return (
        "## Each embedding alone\n\nCora, without a residual.\n\n"
        f"{markdown(['embedding', 'paper', 'measured'], rows)}\n\n"
        f"{markdown(['claim', 'Cora'], judged)}"
    )


def context_size() -> str:
    runs = {k: official("cora-linqs", k=k) for k in BY_K}
    chosen = max(runs, key=lambda k: mean(runs[k], part="val"))
    rival = max((runs[k] for k in runs if k != 7), key=mean)
    rows = [[k, figure, cell(runs[k])] for k, figure in BY_K.items()]
    judged = [
        ["k = 7 beats k = 1", verdict(runs[7], runs[1])],
        ["k = 7 beats k = 50", verdict(runs[7], runs[50])],
        ["k = 7 beats every other k", verdict(runs[7], rival)],
    ]
    return (
        f"## Context size\n\nCora. Validation chooses k = {chosen}.\n\n"
        f"{markdown(['k', 'paper', 'measured'], rows)}\n\n{markdown(['claim', 'Cora'], judged)}"
    )


def depth() -> str:
    bert = {n: official("cora-linqs", layers=n) for n in DEPTHS}

    def baseline(model: str, layers: int) -> Run | None:
        limit = {"epochs": 200} if model == "gcn" or layers >= 10 else {}
        try:
            return official("cora-linqs", model=model, recipe="paper", layers=layers, **limit)
        except GraphBertError as failure:
            if "turned NaN" not in str(failure):
                raise
            return None

    others = {model: {n: baseline(model, n) for n in DEPTHS} for model in ("gcn", "gat")}
    rows = [
        [
            n,
            *(
                cell(run) if run else "diverges"
                for run in (bert[n], *(o[n] for o in others.values()))
            ),
        ]
        for n in DEPTHS
    ]
    shallow, rest = (max((bert[n] for n in DEPTHS if (n in (2, 3)) == s), key=mean) for s in (1, 0))
    judged = [
        ["two or three layers are best", verdict(shallow, rest)],
        *(
            [
                f"at {n} layers it beats {name.upper()}",
                verdict(bert[n], runs[n]) if runs[n] else "holds",
            ]
            for n in (50, 2)
            for name, runs in others.items()
        ),
    ]
    return (
        "## Depth\n\nCora. The paper gives only a figure: best at two or three layers, and still "
        "training at 50. GCN and GAT have their own papers' settings, which were tuned for two "
        "layers, and no skip connections. From 10 layers GAT is cut off at 200 epochs, which "
        "may be too few for it. "
        "GRAPH-BERT's residual term also goes straight to its scores, so at any depth it has a "
        "linear model on Â·X to fall back on.\n\n"
        f"{markdown(['layers', 'GRAPH-BERT', 'GCN', 'GAT'], rows)}\n\n"
        f"{markdown(['claim', 'Cora'], judged)}"
    )


def after_pretraining() -> str:
    def after(dataset: str, objective: str, **settings: Any) -> Run:
        return official(
            dataset, **settings, **({} if objective == "none" else {"start": objective})
        )

    def tuned(dataset: str, objective: str) -> Run:
        return after(dataset, objective, epochs=FIFTH_OF_EPOCHS[dataset])

    def clustered(dataset: str, objective: str) -> Run:
        return after(dataset, objective, task="cluster")

    accuracy, ari = (dict(zip(OBJECTIVES, t, strict=True)) for t in (PRETRAINED, CLUSTERED))
    judged = claims(
        {
            "`both` classifies better than `none`": lambda d: verdict(
                tuned(d, "both"), tuned(d, "none")
            ),
            "`attributes` clusters better than the raw features": lambda d: verdict(
                clustered(d, "attributes"), clustered(d, "none"), "ari", "all"
            ),
        }
    )
    return (
        "## Pretraining\n\nThe seeds of a cell share one pretraining run. Accuracy after a fifth "
        "of the fine-tuning epochs:\n\n"
        + by_graph("objective", accuracy, lambda d, o: cell(tuned(d, o)))
        + "\n\nClustering, as ARI. `none` is k-means on the raw features.\n\n"
        + by_graph("objective", ari, lambda d, o: cell(clustered(d, o), "ari", "all"))
        + f"\n\n{judged}"
    )


SECTIONS = {
    section.__name__: section
    for section in (headline, residuals, embeddings, context_size, depth, after_pretraining)
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        print(SECTIONS[name](), end="\n\n", flush=True)
