"""`predict`: a trained model's answers for its own graph, or for a changed or new one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbert_cli import progress
from graphbert_cli.errors import InputError
from graphbert_cli.graph import UNUSED
from graphbert_cli.readers.pairs import read_pairs
from graphbert_cli.stages.destinations import check_destination
from graphbert_cli.stages.outcomes import over_seeds, prediction_tables
from graphbert_cli.stages.workspace import PathLike, open_workspace
from graphbert_cli.store.runs import Run
from graphbert_cli.store.tables import check_output, write_table

if TYPE_CHECKING:
    from graphbert_cli.stages.trained import Trained
    from graphbert_cli.tasks.link import PairScorer

_TOP = 5


@dataclass(frozen=True, kw_only=True)
class PredictResult:
    run: str
    path: Path  # of the output
    rows: int
    scored: int = 0  # labelled nodes that the model never learned from
    metrics: dict[str, float] = field(default_factory=dict)  # on those nodes
    new: dict[str, int]  # words, categories and WL codes that the model had never met
    warnings: list[str]


def predict(
    run: PathLike,
    dataset: Any = None,
    *,
    output: PathLike,
    probabilities: bool = False,
    pairs: PathLike | None = None,
    top: int | None = None,
    verbatim: bool = False,
    cache: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> PredictResult:
    """Write a row for each node of `dataset`, or of the run's own graph, to `output`.

    A link model scores the file `pairs`, or lists each node's `top` best new links. The files are
    read as the run's were, with any reading `options` on top.
    """
    with open_workspace(cache, device=device, threads=threads) as workspace:
        found, path = workspace.runs.find(run).check(), Path(output)
        _check_options(found, probabilities, pairs, top)
        if pairs and path.resolve() == Path(pairs).resolve():
            raise InputError(f"--output would replace --pairs {pairs}. Choose another file.")
        check_output(path)
        from graphbert_cli.stages.trained import Trained

        trained = Trained.open(workspace, found, dataset, options)
        check_destination(workspace, path, [trained.dataset.source], found)
        new, scored = trained.novelties(), 0
        metrics: dict[str, float] = {}
        if found.settings.task == "link":
            tables = (
                _scored_pairs(trained, Path(pairs)) if pairs else _new_links(trained, top or _TOP)
            )
        else:
            outputs, graph, known = trained.outputs(), trained.dataset.graph, trained.known
            assert trained.saved.head
            split = known.split(graph) if known else None
            tables = prediction_tables(graph, trained.saved.head, outputs, split, probabilities)
            scored, metrics = _score_unlearned(trained, outputs)
        sizes: list[int] = []
        write_table(path, (sizes.append(len(t)) or t for t in tables), verbatim)  # type: ignore[func-returns-value]
        return PredictResult(
            run=found.name,
            path=path.absolute(),
            rows=sum(sizes),
            scored=scored,
            metrics=metrics,
            new=new,
            warnings=list(workspace.warnings),
        )


def _check_options(run: Run, probabilities: bool, pairs: PathLike | None, top: int | None) -> None:
    task = run.settings.task
    if run.stage == "pretrain":
        raise InputError(
            f"{run.name} is a pretraining run, which predicts nothing. Get its vectors with "
            f"`graphbert embed`, or train on from it with `graphbert finetune --from {run.name}`."
        )
    if probabilities and task not in ("classify", "multilabel"):
        raise InputError(f"--probabilities is for classes, and {run.name} has the task {task}.")
    if (pairs or top is not None) and task != "link":
        raise InputError(f"--pairs and --top are for links, and {run.name} has the task {task}.")
    if top is not None and (pairs or top < 1):
        raise InputError("Give either --pairs FILE, or --top N with N at least 1.")


def _score_unlearned(trained: "Trained", outputs: np.ndarray) -> tuple[int, dict[str, float]]:
    from graphbert_cli.tasks.classify import Classes
    from graphbert_cli.tasks.cluster_scores import scores_against_labels
    from graphbert_cli.tasks.supervised import NodeHead

    graph, head, known = trained.dataset.graph, trained.saved.head, trained.known
    codes = graph.label_codes()
    nodes = np.flatnonzero((codes >= 0) & (known.use(graph) == UNUSED) if known else codes >= 0)
    if not len(nodes):
        return 0, {}
    if known and not known.use(graph).any():
        progress.note("By their ids, none of these nodes was in the model's training.")
    if isinstance(head, NodeHead):
        try:
            values = head.target.values(graph, nodes)
        except InputError as error:
            progress.warn(f"The predictions are not scored. {error}")
            return 0, {}
        if isinstance(head.target, Classes) and (strange := values >= head.target.size).any():
            example = graph.labels and graph.labels[nodes[strange.argmax()]].as_py()
            progress.warn(
                f"{strange.sum():,} of the scored nodes have a label that the model never learned, "
                f"such as {example!r}. They count as mistakes."
            )
        scores = head.target.measure(outputs[nodes], values)
    else:
        scores = scores_against_labels(codes[nodes], outputs[nodes])
    return len(nodes), {n: score["mean"] for n, score in over_seeds([{"": scores}])[""].items()}


def _scorer(trained: "Trained") -> "PairScorer":
    from graphbert_cli.tasks.link import LinkHead, PairScorer

    assert trained.encoder and isinstance(trained.saved.head, LinkHead)
    return PairScorer(trained.encoder, trained.saved.head)


def _pair_table(trained: "Trained", pairs: np.ndarray, chances: np.ndarray) -> pa.Table:
    ids = trained.dataset.graph.ids
    source, target = (ids.take(end) for end in pairs.T)
    return pa.table({"source": source, "target": target, "score": chances.round(6)})


def _scored_pairs(trained: "Trained", path: Path) -> Iterator[pa.Table]:
    graph, scorer = trained.dataset.graph, _scorer(trained)
    ends = []
    for ids in read_pairs(path):
        nodes = pc.index_in(ids, graph.ids)
        if nodes.null_count:
            example = ids.filter(nodes.is_null())[0].as_py()
            raise InputError(
                f"{path} names the id {example!r}, which is no node of {trained.dataset.name} "
                f"(unknown in that column: {nodes.null_count:,}). Give a DATASET that has them."
            )
        ends.append(nodes.to_numpy())
    pairs = np.column_stack(ends).astype(np.int64)
    chances = scorer.head.probabilities(scorer.scores(pairs).cpu().numpy())
    linked = graph.adjacency[pairs[:, 0], pairs[:, 1]] > 0
    yield _pair_table(trained, pairs, chances).append_column("linked", pa.array(linked))


def _new_links(trained: "Trained", top: int) -> Iterator[pa.Table]:
    from graphbert_cli.tasks.new_links import best_new_links

    graph, scorer = trained.dataset.graph, _scorer(trained)
    for pairs, scores in best_new_links(scorer, graph.user_order, top):
        firsts = np.flatnonzero(np.diff(pairs[:, 0], prepend=-1))
        ranks = np.arange(len(pairs)) - np.repeat(firsts, np.diff(firsts, append=len(pairs))) + 1
        table = _pair_table(trained, pairs, scorer.head.probabilities(scores))
        yield table.append_column("rank", pa.array(ranks))
