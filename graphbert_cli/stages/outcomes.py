"""Each seed's outcome, and the files that sum them up in a finished run."""

import math
import shutil
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbert_cli import progress
from graphbert_cli.graph import PART_NAMES, UNUSED, Graph
from graphbert_cli.stages.planning import repeat_command
from graphbert_cli.store.files import check_arrays, read_json, write_json
from graphbert_cli.store.runs import Run

if TYPE_CHECKING:
    from graphbert_cli.tasks.base import Head

MOST_ON_MAP = 20_000
NETWORK_ALONE = "network alone"  # stands among the yardsticks of a model with shortcuts
_CELLS_AT_ONCE = 2**20

Scores = dict[str, dict[str, float]]  # part -> metric -> score


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What one seed's training gave. Its folder is whole once `outcome.json` is there."""

    seed: int
    scores: Scores = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    interval: tuple[float, float] | None = None
    yardsticks: dict[str, Scores] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    kept_steps: dict[str, int] = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        write_json(folder / "outcome.json", asdict(self))

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        path = folder / "outcome.json"
        return cls(**read_json(path)) if path.exists() else None


def seed_folder(run: Run, seed: int) -> Path:
    return run.work / f"seed-{seed}"


def copy_folder(source: Path, destination: Path) -> None:
    shutil.rmtree(destination, ignore_errors=True)  # what a stopped attempt left
    shutil.copytree(source, destination)


def over_seeds(scores: Sequence[Scores]) -> dict[str, dict[str, dict[str, Any]]]:
    """part -> metric -> mean, sample deviation and values. Undefined scores are left out."""
    summary: dict[str, dict[str, dict[str, Any]]] = {}
    for part, metrics in scores[0].items():
        summary[part] = {}
        for metric in metrics:
            values = [seed.get(part, {}).get(metric, math.nan) for seed in scores]
            if metric != "loss" and (values := [v for v in values if math.isfinite(v)]):
                deviation = statistics.stdev(values) if len(values) > 1 else 0.0
                mean = statistics.fmean(values)
                summary[part][metric] = {"mean": mean, "std": deviation, "values": values}
    return summary


def write_records(run: Run, outcomes: Sequence[Outcome], details: dict[str, Any]) -> None:
    history = [
        {"seed": outcome.seed} | {k: v for k, v in row.items() if v == v}  # JSON has no NaN
        for outcome in outcomes
        for row in outcome.history
    ]
    kept = {str(outcome.seed): outcome.kept_steps for outcome in outcomes}
    write_json(run.path / "history.json", history, indent=None)
    write_json(run.path / "metrics.json", over_seeds([outcome.scores for outcome in outcomes]))
    shared = {"kept_steps": kept, "repeat_command": repeat_command(run)}
    write_json(run.path / "details.json", details | shared)


def node_table(
    graph: Graph,
    nodes: np.ndarray,
    head: "Head | None",
    outputs: np.ndarray | None,
    split: np.ndarray | None,
    probabilities: bool = False,
) -> pa.Table:
    """The columns id, prediction, confidence, label and split, then any probabilities."""
    blank = pa.nulls(len(nodes), pa.large_string())
    columns = {"prediction": blank, "confidence": pa.nulls(len(nodes), pa.float64())}
    if head is not None and outputs is not None:
        columns = head.columns(outputs[nodes], probabilities)
    parts = pa.array([PART_NAMES.get(part) for part in range(UNUSED, 4)], pa.large_string())
    first = {
        "id": graph.ids.take(nodes),
        "prediction": columns.pop("prediction"),
        "confidence": columns.pop("confidence"),
        "label": blank if graph.labels is None else graph.labels.take(nodes),
        "split": blank if split is None else parts.take(split[nodes]),
    }
    return pa.table(first | columns)


def prediction_tables(
    graph: Graph,
    head: "Head",
    outputs: np.ndarray,
    split: np.ndarray | None,
    probabilities: bool = False,
) -> Iterator[pa.Table]:
    """`node_table` for every node, a block at a time, in the user's order."""
    block = max(1024, _CELLS_AT_ONCE // (outputs[0].size + 4))
    for start in range(0, graph.node_count, block):
        nodes = graph.user_order[start : start + block]
        yield node_table(graph, nodes, head, outputs, split, probabilities)


def map_nodes(graph: Graph) -> np.ndarray:
    """The nodes whose vectors a run keeps for its figures."""
    if graph.node_count <= MOST_ON_MAP:
        return np.arange(graph.node_count)
    progress.note(f"The map shows a sample of {MOST_ON_MAP:,} of the {graph.node_count:,} nodes.")
    return np.sort(np.random.default_rng(0).choice(graph.node_count, MOST_ON_MAP, replace=False))


def write_map(run: Run, table: pa.Table, texts: pa.Array, vectors: np.ndarray) -> None:
    pq.write_table(table.append_column("text", texts), run.path / "map.parquet")
    scale = max(1.0, float(np.abs(vectors).max()) / 1000)  # float16 ends at 65,504
    np.save(run.path / "map.npy", (vectors / scale).astype(np.float16))
    check_arrays(run.path, top_only=True)
