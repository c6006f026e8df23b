"""Fine-tuning for link prediction. Nothing is computed from a held-out link."""

from pathlib import Path

import numpy as np
from scipy import sparse

from graphbert_cli.models.base import Encoder
from graphbert_cli.settings import Settings
from graphbert_cli.stages.datasets import Dataset
from graphbert_cli.stages.jobs.finetuning import FinetuningJob
from graphbert_cli.stages.outcomes import Outcome
from graphbert_cli.stages.saved_models import (
    SavedModel,
    continue_outputs,
    load_start,
    starting_model,
)
from graphbert_cli.stages.splitting import link_split
from graphbert_cli.tasks import link, metrics
from graphbert_cli.tasks.link import Fold, LinkHead, PairScorer

_MOST_MISTAKES = 50


class LinkJob(FinetuningJob):
    @classmethod
    def check(cls, dataset: Dataset, settings: Settings) -> None:
        link_split(dataset, settings, settings.seed)

    def fit(self, seed: int, folder: Path) -> None:
        bench, settings, device = self.bench, self.settings, self.bench.workspace.device
        split = link_split(self.dataset, settings, seed)
        training = self.dataset.with_links(split.train_adjacency)
        start = bench.start(training, seed)
        fitted = bench.fitted([training], start)
        artifacts = bench.artifacts(training, fitted)
        model = starting_model(settings, [artifacts], 0, start, seed).to(device)
        head = LinkHead(model)
        if (earlier := load_start(start)) and isinstance(earlier.head, LinkHead):
            continue_outputs(head, earlier.head)
        scorer = PairScorer(Encoder(model, artifacts), head.to(device))
        shuffled = np.random.default_rng(seed).permutation(split.train.links)
        folds = []
        for links in np.array_split(shuffled, min(settings.link_folds, len(shuffled))):
            rest = training.with_links(_without(split.train_adjacency, links))
            folds.append(
                Fold(links, PairScorer(Encoder(model, bench.artifacts(rest, fitted)), head))
            )
        phases = link.link_phases(folds, split.train.non_links, scorer, split.val, settings)
        position = bench.train("Fine-tuning", seed, folder, phases, model, head)

        def evaluate() -> None:
            parts = {n: p for n, p in (("val", split.val), ("test", split.test)) if len(p.links)}
            measured = {}
            for name, part in parts.items():
                pairs, linked = link.stacked(part)
                scores = scorer.scores(pairs).cpu().numpy()
                measured[name] = link.measure_links(scores, linked)
                if name == "val":
                    head.calibrate(scores, linked)
            SavedModel(model, head, fitted).save(folder / "model", [training], start)
            metric = settings.chosen_metric
            Outcome(
                seed=seed,
                scores=measured,
                counts={n: len(p.links) for n, p in ({"train": split.train} | parts).items()},
                interval=metrics.bootstrap_interval(
                    lambda rows: metrics.ranking_scores(linked[rows], scores[rows])[metric],
                    measured[name][metric],
                    len(pairs),
                ),
                yardsticks=link.link_yardsticks(split.train_adjacency, parts),
                details={
                    "mistakes": self._mistakes(pairs, linked, head.probabilities(scores), name)
                },
                history=position.history,
                kept_steps=position.kept_steps,
            ).write(folder)

        self.ranks.from_leader(evaluate)

    def _mistakes(
        self, pairs: np.ndarray, linked: np.ndarray, chances: np.ndarray, part: str
    ) -> list[dict[str, object]]:
        ids, errors = self.dataset.graph.ids, np.abs(chances - linked)
        return [
            {
                "id": " – ".join(ids.take(pairs[row]).to_pylist()),
                "prediction": "no link" if linked[row] else "link",
                "confidence": round(float(errors[row]), 4),
                "label": "link" if linked[row] else "no link",
                "split": part,
                "text": None,
            }
            for row in np.argsort(-errors, kind="stable")[:_MOST_MISTAKES]
            if errors[row] > 0.5
        ]


def _without(adjacency: sparse.csr_array, links: np.ndarray) -> sparse.csr_array:
    hidden = sparse.csr_array((np.ones(len(links), np.float32), tuple(links.T)), adjacency.shape)
    rest = adjacency - adjacency * (hidden + hidden.T)
    rest.eliminate_zeros()
    rest.sort_indices()
    kinds = adjacency.indices.dtype
    return sparse.csr_array(
        (rest.data, rest.indices.astype(kinds), rest.indptr.astype(kinds)), adjacency.shape
    )
