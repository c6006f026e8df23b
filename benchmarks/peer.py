"""Time to a given accuracy, beside a GCN in PyTorch Geometric.

python -m benchmarks.peer GRAPH [--folder DIR] [--nodes N] [--minutes M]

GRAPH is `arxiv` or `generated`. All contenders read one npz file with one split, in a process of
their own, and validate on the same nodes. Their clocks count processor seconds from the start of
the process, so GRAPH-BERT's includes all its preprocessing.
"""

import argparse
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import processes
from benchmarks.results import DATA, markdown
from benchmarks.scale import generated

LEVELS = {"arxiv": (0.70, 0.75, 0.77), "generated": (0.90, 0.95, 0.97)}
PARTS = ("train", "val", "test")
HIDDEN, PATIENCE = 64, 50

# The validation accuracies with their times, and the test accuracy of the model that they chose.
Race = dict[str, Any]


def arxiv(folder: Path) -> Path:
    """Its titles are embedded beforehand, since all contenders need the same vectors."""
    from graphbert_cli.context.graph_data import GraphData
    from graphbert_cli.context.opening import fit_features
    from graphbert_cli.experiment.planning import make_plan
    from graphbert_cli.experiment.request import parse_request
    from graphbert_cli.experiment.workspace import open_workspace

    with open_workspace(None) as workspace:
        request = parse_request({"text_model": "sentence-transformers/all-MiniLM-L6-v2"})
        plan = make_plan(workspace, [DATA / "arxiv-2023"], request)
        cache, host = workspace.cache, workspace.host
        fitted = fit_features(cache, host, [plan.dataset], plan.settings)
        features = GraphData.of(cache, host, plan.dataset, plan.settings, fitted).features
    graph = plan.dataset.graph
    edges = np.column_stack(graph.adjacency.nonzero())
    arrays = {"node_features": features, "node_labels": graph.label_codes()}
    split = plan.task.split(seed=0).places
    return with_split(folder / "arxiv.npz", arrays | {"edges": edges[np.less(*edges.T)]}, split)


def with_split(path: Path, arrays: dict[str, Any], split: np.ndarray) -> Path:
    masks = {f"{name}_masks": split == number for number, name in enumerate(PARTS, 1)}
    np.savez(path, allow_pickle=False, **arrays, **masks)
    return path


def graphbert(path: Path, minutes: float, scratch: bool = False, **options: Any) -> Race:
    """Its one point is the finished model, since a user could get no earlier one."""
    import graphbert_cli

    with tempfile.TemporaryDirectory(dir=path.parent) as cache:
        options["cache"] = cache
        start = None if scratch else graphbert_cli.pretrain(path, **options)
        result = graphbert_cli.finetune(path, from_run=start, scratch=scratch, **options)
        seconds = time.process_time()
    val, test = (result.metrics[part]["accuracy"]["mean"] for part in ("val", "test"))
    return {"curve": [(seconds, val)], "test": test}


def pyg(path: Path, minutes: float) -> Race:
    """Two full-batch layers, helped in two ways.

    Â is a sparse tensor, since a list of edges would need 10 GB for each layer's messages. And each
    layer has a skip connection, without which a GCN averages a node's own features away.
    """
    import torch
    from torch import nn
    from torch.nn import functional
    from torch_geometric.nn import GCNConv

    from graphbert_cli.context.propagation import normalised_adjacency
    from graphbert_cli.data.examples import Examples
    from graphbert_cli.training.phases import MOST_VALIDATED

    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
    torch.manual_seed(0)
    with np.load(path) as arrays:
        features, labels = (torch.from_numpy(arrays[f"node_{n}"]) for n in ("features", "labels"))
        train, val, test = (np.flatnonzero(arrays[f"{name}_masks"]) for name in PARTS)
        matrix = normalised_adjacency(symmetric(arrays["edges"], len(labels)))
    features = features.sub_(features.mean(0)).div_(features.std(0))
    links = torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape)
    val = Examples(val, val).sample(MOST_VALIDATED, seed=0).subjects
    sizes = ((features.shape[1], HIDDEN), (HIDDEN, int(labels.max()) + 1))
    layers = nn.ModuleList(GCNConv(*size, normalize=False) for size in sizes)
    skips = nn.ModuleList(nn.Linear(*size) for size in sizes)
    optimiser = torch.optim.Adam([*layers.parameters(), *skips.parameters()], lr=0.01)

    def scores(training: bool) -> torch.Tensor:
        hidden = (layers[0](features, links) + skips[0](features)).relu_()
        hidden = functional.dropout(hidden, 0.5, training)
        return layers[1](hidden, links) + skips[1](hidden)

    curve: list[tuple[float, float]] = []
    best, best_epoch = -1.0, 0
    while time.process_time() < 60 * minutes and len(curve) < best_epoch + PATIENCE:
        optimiser.zero_grad()
        functional.cross_entropy(scores(training=True)[train], labels[train]).backward()
        optimiser.step()
        with torch.no_grad():
            predicted = scores(training=False).argmax(1)
        accuracy = float((predicted[val] == labels[val]).float().mean())
        curve.append((time.process_time(), accuracy))
        if accuracy > best:
            best, best_epoch, kept = accuracy, len(curve), predicted
    return {"curve": curve, "test": float((kept[test] == labels[test]).float().mean())}


def symmetric(edges: np.ndarray, count: int) -> Any:
    from scipy import sparse

    upper = sparse.csr_array((np.ones(len(edges), np.float32), tuple(edges.T)), (count, count))
    return upper + upper.T


CONTENDERS: dict[str, Callable[[Path, float], Race]] = {
    "pyg": pyg,
    "barest": partial(graphbert, effort="quick", blend="none", scratch=True),
    "quick": partial(graphbert, effort="quick"),
    "standard": partial(graphbert, effort="standard"),
}


def race(options: argparse.Namespace) -> None:
    if options.graph == "arxiv":
        path = arxiv(options.folder)
    else:
        split = np.random.default_rng(0).choice([1, 2, 3], options.nodes, p=[0.6, 0.2, 0.2])
        with np.load(generated(options.folder, options.nodes)) as arrays:
            path = with_split(options.folder / "generated-split.npz", dict(arrays), split)
    levels, rows = LEVELS[options.graph], []
    for name in CONTENDERS:
        words = (options.graph, "--run", name, path, "--minutes", options.minutes)
        cost = processes.python("-m", "benchmarks.peer", *words)
        curve = cost.result["curve"]
        times = (next((f"{t:.0f} s" for t, a in curve if a >= level), "–") for level in levels)
        ends = f"{max(a for _, a in curve):.1%}", f"{cost.result['test']:.1%}"
        rows.append(
            [name, *times, *ends, f"{cost.processor_seconds:.0f} s", f"{cost.peak_gb:.1f} GB"]
        )
        print(name, cost.output, end="", file=sys.stderr)
    header = [
        "",
        *(f"to {level:.0%}" for level in levels),
        "validation",
        "test",
        "in all",
        "memory",
    ]
    print(markdown(header, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", choices=LEVELS)
    parser.add_argument("--folder", type=Path, help="for the graph's file and the cache")
    parser.add_argument("--nodes", type=int, default=2_000_000)
    parser.add_argument("--minutes", type=float, default=30, help="after which the GCN is stopped")
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.run:
        print(json.dumps(CONTENDERS[given.run[0]](Path(given.run[1]), given.minutes)))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            given.folder = given.folder or Path(scratch)
            race(given)
