"""Any network with a head for pairs of nodes.

A link that the encoder can see gives itself away by its hop, its intimacy and the features that
flow along it. So the training links are dealt into folds, and a step learns one fold's links from
the graph without that fold: just as at test time, the link to find is missing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from graphbert_cli.context.graph_data import GraphData
from graphbert_cli.data.examples import Examples
from graphbert_cli.errors import InputError
from graphbert_cli.learners.base import Setup
from graphbert_cli.learners.network import (
    PROBE_SETTINGS,
    Network,
    NetworkLearner,
    earlier_network,
    starting_model,
    train_phases,
)
from graphbert_cli.models.base import Encoder, NodeModel
from graphbert_cli.models.heads import PairHead, continue_outputs
from graphbert_cli.models.pair_scorer import PairScorer
from graphbert_cli.models.retrieval import best_new_links
from graphbert_cli.models.rows import to_device
from graphbert_cli.tasks.targets import Target
from graphbert_cli.training.phases import MOST_VALIDATED, Schedule, Step

_HEAD_LR = 0.01


@dataclass(kw_only=True)
class PairPredictor(Network):
    head: PairHead

    def predict(self, data: GraphData, subjects: np.ndarray) -> np.ndarray:
        return PairScorer(self.encoder(data), self.head).scores(subjects).cpu().numpy()

    def suggest(
        self, data: GraphData, nodes: np.ndarray, top: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return best_new_links(PairScorer(self.encoder(data), self.head), nodes, top)


@dataclass(frozen=True, kw_only=True)
class PairNetwork(NetworkLearner):
    predictor_type = PairPredictor
    form = "pairs"

    schedule: Schedule
    link_folds: int

    def check(self) -> None:
        if not self.schedule.epochs:
            raise InputError("epochs must be at least 1, not 0.")

    def idle(self) -> dict[str, str]:
        return dict.fromkeys(("probes", *PROBE_SETTINGS), "on pairs of nodes") | super().idle()

    def fit(self, data: GraphData, train: Examples, val: Examples, setup: Setup) -> PairPredictor:
        device, schedule = setup.host.device, self.schedule
        model = starting_model(self.network, [data], 0, setup.earlier, setup.seed).to(device)
        predictor = PairPredictor(target=setup.target, model=model, head=PairHead(model).to(device))
        if isinstance(old := earlier_network(setup.earlier), PairPredictor):
            continue_outputs(predictor.head, old.head)
        scorer, non_links = (
            PairScorer(predictor.encoder(data), predictor.head),
            train[~train.targets],
        )
        links = np.random.default_rng(setup.seed).permutation(train.subjects[train.targets])
        folds = [
            (fold, PairScorer(Encoder(model, _without(data, fold)), predictor.head))
            for fold in np.array_split(links, min(self.link_folds, len(links)))
        ]

        def losses(step: Step) -> dict[str, Tensor]:
            fold, without_fold = folds[step.index % len(folds)]
            most = min(scorer.encoder.batch_limit(schedule.batch_size), len(fold))
            linked, others = (p[step.sample(len(p), most)] for p in (fold, non_links.subjects))
            targets = np.repeat(np.array([1, 0], np.float32), [len(linked), len(others)])
            scores = without_fold(np.concatenate([linked, others]))
            loss = functional.binary_cross_entropy_with_logits(scores, to_device(targets, device))
            return {"train": loss}

        samples = [val[val.targets == kind].sample(MOST_VALIDATED) for kind in (True, False)]
        pairs, linked = (
            np.concatenate([getattr(s, n) for s in samples]) for n in ("subjects", "targets")
        )
        validation = schedule.validation(
            setup.metric,
            scores=lambda: scorer.scores(pairs),
            measure=lambda scores: setup.target.measure(scores.cpu().numpy(), linked),
        )
        phase = schedule.phase(losses, validation if len(val) else None)
        phase = replace(phase, decays=True, head=predictor.head, head_lr=max(_HEAD_LR, phase.lr))
        predictor.steps = train_phases([phase], [model, predictor.head], setup)
        return predictor

    def new_head(self, model: NodeModel, target: Target, weights: dict[str, Tensor]) -> PairHead:
        return PairHead(model)


def _without(data: GraphData, links: np.ndarray) -> GraphData:
    adjacency = data.adjacency
    hidden = sparse.csr_array((np.ones(len(links), np.float32), tuple(links.T)), adjacency.shape)
    rest = adjacency - adjacency * (hidden + hidden.T)
    rest.eliminate_zeros()
    rest.sort_indices()
    kinds = adjacency.indices.dtype
    arrays = (rest.data, rest.indices.astype(kinds), rest.indptr.astype(kinds))
    return data.with_links(sparse.csr_array(arrays, adjacency.shape))
