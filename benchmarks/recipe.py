"""The tables of scores in docs/benchmarks.md.

python -m benchmarks.recipe [SECTION...]
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

import graphbert_cli
from benchmarks.results import DATA, cell, markdown, mean, pretrained_and_tuned, run_once
from graphbert_cli.scores import format_summary
from graphbert_cli.store.runs import Run

CITATIONS = ("cora", "citeseer", "pubmed")
MINILM = {"text_model": "sentence-transformers/all-MiniLM-L6-v2"}
TWITCH = {"id": "new_id", "ignore": "id", "label": "mature", "text": "tags"}
GRAPHS: dict[str, tuple[Any, dict[str, Any]]] = {
    **{name: (name, {}) for name in CITATIONS},
    **{n: (DATA / "npz" / f"{n}.npz", {}) for n in ("chameleon_filtered", "actor", "minesweeper")},
    **{f"twitch-{name}": (DATA / f"twitch-{name}", TWITCH) for name in ("engb", "es", "ptbr")},
    "cora-text": (DATA / "cora-text", {}),
    "cora-text-minilm": (DATA / "cora-text", MINILM),
    "arxiv-2023": (DATA / "arxiv-2023", MINILM),
}
# These act only after pretraining, so runs that differ in nothing else share theirs.
AFTER_PRETRAINING = (
    "task",
    "labels_per_class",
    "agreement",
    "self_training",
    "head_views",
    "epochs",
    "blend",
)


def measured(graph: str, repeats: int = 5, **changes: Any) -> Run:
    """`graphbert run GRAPH --repeats 5`, with `changes`. Classes are learned without a blend."""
    changes = changes if "task" in changes else {"blend": "none"} | changes
    dataset, options = GRAPHS[graph]
    name = "-".join([graph, f"x{repeats}", *(f"{k}={v}" for k, v in changes.items())])
    if changes.get("scratch") or "from_run" in changes or "model" in changes:
        return run_once("finetune", name, dataset, repeats=repeats, **options, **changes)
    before = {k: v for k, v in changes.items() if k not in AFTER_PRETRAINING or v == "link"}
    start = pretrained(graph, repeats, **before)
    return run_once(
        "finetune", name, dataset, from_run=start, repeats=repeats, **options, **changes
    )


def pretrained(graph: str, repeats: int = 5, **changes: Any) -> str:
    dataset, options = GRAPHS[graph]
    name = "-".join([graph, f"x{repeats}", *(f"{k}={v}" for k, v in changes.items()), "pretrain"])
    return run_once("pretrain", name, dataset, repeats=repeats, **options, **changes).name


def metric_of(graph: str) -> str:
    return "roc_auc" if graph == "minesweeper" else "accuracy"


def score(graph: str, run: Run, part: str = "test") -> str:
    return cell(run, metric_of(graph), part)


def against_baselines(graphs: tuple[str, ...], models: tuple[str, ...]) -> str:
    rows = [
        [g, score(g, measured(g))] + [score(g, measured(g, model=m, scratch=True)) for m in models]
        for g in graphs
    ]
    return markdown(["graph", "GRAPH-BERT", *(model.upper() for model in models)], rows)


def citations() -> str:
    rows = [
        ["accuracy", *(cell(measured(graph)) for graph in CITATIONS)],
        ["NMI", *(cell(measured(graph, task="cluster"), "nmi", "all") for graph in CITATIONS)],
    ]
    return markdown(["", *CITATIONS], rows)


def citation_baselines() -> str:
    return against_baselines(CITATIONS, ("gat",))


def few_labels() -> str:
    variants: dict[str, dict[str, Any]] = {
        "pretrained": {},
        "pretrained, no agreement loss": {"agreement": False},
        "`--scratch`": {"scratch": True},
        "`--scratch --epochs 50`": {"scratch": True, "epochs": 50},
    }
    rows = []
    for title, changes in variants.items():
        runs = [measured(graph, labels_per_class=5, **changes) for graph in CITATIONS]
        rows.append([title, *map(cell, runs), f"{statistics.fmean(map(mean, runs)):.1f}"])
    return markdown(["5 labels a class", *CITATIONS, "mean"], rows)


def ablation() -> str:
    """With few labels. On validation, where the recipe was developed."""
    graphs = CITATIONS
    variants: dict[str, dict[str, Any]] = {
        "the recipe": {},
        "no transformer layer": {"layers": 0},
        "no pretraining": {"scratch": True},
        "attributes only": {"objective": "attributes"},
        "structure only": {"objective": "structure"},
        "tokens without the deep view": {"token_views": "own"},
        "no views in the head": {"head_views": False},
        "no agreement loss": {"agreement": False},
        "no self-training": {"self_training": False},
        "with role and hop embeddings": {"embeddings": "features+role+rank+hop"},
    }

    def entry(graph: str, changes: dict[str, Any]) -> str:
        return score(graph, measured(graph, repeats=2, **changes), "val")

    rows = [[title, *(entry(g, changes) for g in graphs)] for title, changes in variants.items()]
    unrefined = (measured(g, task="cluster", agreement=False) for g in CITATIONS)
    rows.append(["NMI of k-means alone", *(cell(run, "nmi", "all") for run in unrefined)])
    return markdown(["", *graphs], rows)


def transfer() -> str:
    both = [GRAPHS[f"twitch-{name}"][0] for name in ("es", "ptbr")]
    sources = {
        ("pubmed", "cora"): lambda: pretrained("pubmed"),
        ("cora", "citeseer"): lambda: pretrained("cora"),
        ("twitch-es + twitch-ptbr", "twitch-engb"): lambda: (
            run_once("pretrain", "twitch-es+ptbr", *both, repeats=5, **TWITCH).name
        ),
        ("arxiv-2023", "cora-text-minilm"): lambda: pretrained("arxiv-2023", repeats=1),
    }
    rows = [
        [source, graph, labels]
        + [
            cell(measured(graph, labels_per_class=labels, **start))
            for start in ({"scratch": True}, {}, {"from_run": foreign()})
        ]
        for (source, graph), foreign in sources.items()
        for labels in (5, 20)
    ]
    return markdown(["from", "to", "labels a class", "scratch", "own", "foreign"], rows)


def beside_yardsticks(title: str, run: Run, *metrics: str) -> list[list[str]]:
    scores = {"GRAPH-BERT": run.metrics} | run.details["yardsticks"]
    return [
        [title, name]
        + [format_summary(m, found["test"][m]) if m in found["test"] else "" for m in metrics]
        for name, found in scores.items()
    ]


def links() -> str:
    runs = {graph: measured(graph, 3, task="link") for graph in CITATIONS}
    metrics = ("hits_at_10", "precision_at_10", "mrr", "roc_auc", "average_precision")
    rows = [row for graph, run in runs.items() for row in beside_yardsticks(graph, run, *metrics)]
    return markdown(["graph", "", *metrics], rows)


def unseen_nodes() -> str:
    """A fifth of cora-text is removed, or only unlabelled; both models then predict for it."""
    source = DATA / "cora-text"
    text = csv.ConvertOptions(
        column_types=dict.fromkeys(("id", "label", "source", "target"), "string")
    )
    nodes, edges = (
        csv.read_csv(source / f"{n}.csv", convert_options=text) for n in ("nodes", "edges")
    )
    scores: dict[str, list[float]] = {"removed": [], "unlabelled": []}
    for seed in range(3):
        hidden = np.random.default_rng(seed).permutation(len(nodes)) < len(nodes) // 5
        gone = nodes["id"].filter(hidden)
        touches = pc.or_(*(pc.is_in(edges[end], gone) for end in ("source", "target")))
        graphs = {
            "removed": (nodes.filter(~hidden), edges.filter(pc.invert(touches))),
            "unlabelled": (
                nodes.set_column(1, "label", pc.if_else(hidden, "", nodes["label"])),
                edges,
            ),
        }
        scored = hidden & (np.array(nodes["label"]) != "")
        for kind, graph in graphs.items():
            run = pretrained_and_tuned(f"cora-text-{kind}-{seed}", graph, seed=seed)
            output = Path(tempfile.mkdtemp()) / "predictions.csv"
            graphbert_cli.predict(run.name, source, output=output)
            predicted = csv.read_csv(output)["prediction"].cast(pa.string())
            shutil.rmtree(output.parent)
            scores[kind].append(100 * np.array(pc.equal(predicted, nodes["label"]))[scored].mean())
    rows = [
        [k, f"{statistics.fmean(v):.1f} ± {statistics.stdev(v):.1f}"] for k, v in scores.items()
    ]
    return markdown(["in training, the fifth was", "accuracy on it"], rows)


SECTIONS = {
    section.__name__: section
    for section in (
        *(citations, citation_baselines, few_labels, ablation),
        *(transfer, unseen_nodes, links),
    )
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        print(f"\n## {name}\n\n{SECTIONS[name]()}", flush=True)
