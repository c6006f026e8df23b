"""`embed`: every node's vector, from any run."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from graphbert_cli import progress
from graphbert_cli.errors import InputError
from graphbert_cli.experiment.asking import Asking
from graphbert_cli.experiment.destinations import Guard
from graphbert_cli.experiment.trained import Trained
from graphbert_cli.experiment.workspace import PathLike, open_workspace
from graphbert_cli.store.files import user_path
from graphbert_cli.store.tables import VECTOR_SUFFIXES, check_output, ids_file, write_vectors


@dataclass(frozen=True, kw_only=True)
class EmbedResult:
    run: str
    path: Path  # of the output
    rows: int
    width: int
    new: dict[str, int]  # words, categories and WL codes that the model had never met
    warnings: list[str]


def embed(
    run: PathLike,
    dataset: Any = None,
    *,
    output: PathLike,
    at: str | date | None = None,
    verbatim: bool = False,
    cache: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> EmbedResult:
    """Write the id and vector of each node of `dataset`, or of the run's own graph, to `output`."""
    with open_workspace(cache, device=device, threads=threads) as workspace:
        found, path = workspace.runs.find(run).check(), user_path(output, "output")
        check_output(path, VECTOR_SUFFIXES)
        guard = Guard(workspace, [found])
        guard.check(path)
        trained = Trained.open(workspace, found, dataset, options, Asking(at=at))
        guard.protect(trained.dataset.source)
        graph, new, model = trained.dataset.graph, trained.novelties(), trained.stored.main
        if not model.width:
            cause = "only ranks candidates" if found.has_network else "trained no network"
            raise InputError(f"{found.name} {cause}, so it has no vectors to give.")

        def batches() -> Iterator[tuple[pa.Array, np.ndarray]]:
            done = 0
            for vectors in model.embed(trained.data, graph.user_order):
                yield graph.shown_ids.take(graph.user_order[done : done + len(vectors)]), vectors
                done += len(vectors)

        with guard.writing(path, [ids_file(path)] if path.suffix.lower() == ".npy" else []):
            write_vectors(path, batches(), graph.node_count, model.width, verbatim)
        return EmbedResult(
            run=found.name,
            path=path.absolute(),
            rows=graph.node_count,
            width=model.width,
            new=new,
            warnings=progress.warnings_so_far(),
        )
