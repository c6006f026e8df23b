"""The course of every fine-tuning run: each seed, then the best seed's model is delivered."""

import math
import statistics
from abc import ABC, abstractmethod
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from graphbert_cli import progress
from graphbert_cli.models.base import Encoder
from graphbert_cli.scores import signed
from graphbert_cli.settings import Settings
from graphbert_cli.stages import outcomes
from graphbert_cli.stages.artifacts import Artifacts
from graphbert_cli.stages.datasets import Dataset
from graphbert_cli.stages.jobs.bench import Bench
from graphbert_cli.stages.outcomes import Outcome
from graphbert_cli.stages.preprocess import summarise
from graphbert_cli.stages.saved_models import SavedModel, announce
from graphbert_cli.stages.splitting import headline_metric, visible_graph
from graphbert_cli.stages.starts import Start
from graphbert_cli.store.files import read_array
from graphbert_cli.store.tables import write_table

_MAP_WIDTH = 50


class FinetuningJob(ABC):
    """A seed leaves in its folder `model/` and, for nodes, `outputs.npy` and `split.npy`."""

    def __init__(self, bench: Bench, dataset: Dataset) -> None:
        self.bench, self.dataset = bench, dataset
        self.settings, self.ranks = bench.settings, bench.workspace.ranks

    @classmethod
    @abstractmethod
    def check(cls, dataset: Dataset, settings: Settings) -> None:
        """Refuse what cannot work, before any time is spent on it."""

    @abstractmethod
    def fit(self, seed: int, folder: Path) -> None: ...

    def delivered(self, best: Outcome) -> Path:
        """The folder with the model to hand over."""
        return outcomes.seed_folder(self.bench.run, best.seed)

    def carry_out(self) -> None:
        if start := self.bench.start(self.dataset, self.settings.seed):
            announce(start)
            self._warn_of_unseen(start)
        self.bench.each_seed(self.fit)
        best = self.ranks.from_leader(self._best_on_validation)
        folder = self.delivered(best)
        self.ranks.from_leader(lambda: self._deliver(best, folder))

    def _warn_of_unseen(self, start: Start) -> None:
        if start.fitted and self.dataset.unlabelled_key not in start.run.record.get("data", []):
            visible = visible_graph(self.dataset, self.settings, self.settings.seed)
            if unseen := self.bench.artifacts(visible, start.fitted).unseen:
                listed = "; ".join(f"{what}: {count:,}" for what, count in unseen.items())
                progress.warn(
                    f"The feature encoders are those of {start.run.name}, so these stay unknown "
                    f"to the model: {listed}. To learn them, use `graphbert run` without --from."
                )

    def _best_on_validation(self) -> Outcome:
        metric = self.settings.selected_by
        return max(self.bench.outcomes(), key=lambda o: signed(metric, o.scores["val"][metric]))

    def _deliver(self, best: Outcome, folder: Path) -> None:
        bench, run, graph = self.bench, self.bench.run, self.dataset.graph
        outcomes.copy_folder(folder / "model", run.path / "model")
        saved = SavedModel.load(run.path / "model", self.settings, bench.workspace.device)
        outputs, split = (
            read_array(path) if path.exists() else None
            for path in (folder / "outputs.npy", folder / "split.npy")
        )
        if saved.head and outputs is not None:
            tables = outcomes.prediction_tables(graph, saved.head, outputs, split)
            write_table(run.path / "predictions.csv", tables, self.settings.verbatim)
        visible = visible_graph(self.dataset, self.settings, best.seed)
        artifacts, nodes = bench.artifacts(visible, saved.fitted), outcomes.map_nodes(graph)
        table = outcomes.node_table(graph, nodes, saved.head, outputs, split)
        outcomes.write_map(run, table, graph.texts(nodes), _map_vectors(saved, artifacts, nodes))
        every = bench.outcomes()
        details = best.details | self._over_seeds(every)
        details |= {"best_seed": best.seed, "counts": best.counts}
        details["data"] = asdict(summarise(self.dataset, artifacts))
        outcomes.write_records(run, every, details)
        run.finish(models=[{"seed": best.seed, "folder": "model"}])

    def _over_seeds(self, every: list[Outcome]) -> dict[str, Any]:
        metric = headline_metric(self.dataset.graph, self.settings)
        scores = outcomes.over_seeds([outcome.scores for outcome in every])
        yardsticks = {
            name: outcomes.over_seeds([outcome.yardsticks[name] for outcome in every])
            for name in every[0].yardsticks
        }
        if not any(outcome.details.get("shortcuts") for outcome in every):
            yardsticks.pop(outcomes.NETWORK_ALONE, None)
        part = "test" if "test" in scores else "val"

        def level(summary: dict[str, Any]) -> float:
            return signed(metric, summary[part].get(metric, {}).get("mean", math.nan))

        intervals = [outcome.interval for outcome in every if outcome.interval]
        return {
            "metric": metric,
            "interval": [statistics.fmean(ends) for ends in zip(*intervals, strict=True)] or None,
            "yardsticks": yardsticks,
            "not_beaten": [
                name
                for name, theirs in yardsticks.items()
                if level(theirs) >= level(scores) > -math.inf
            ],
        }


def _map_vectors(saved: SavedModel, artifacts: Artifacts, nodes: np.ndarray) -> np.ndarray:
    if saved.model:
        return Encoder(saved.model, artifacts).vectors(nodes)
    rows = artifacts.features[nodes].astype(np.float32)
    if min(rows.shape) > _MAP_WIDTH:
        from sklearn.decomposition import TruncatedSVD

        return TruncatedSVD(_MAP_WIDTH, random_state=0).fit_transform(rows)
    return rows.toarray() if sparse.issparse(rows) else rows
