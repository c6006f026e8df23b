"""Evidence that goes round the network, straight to the scores, where validation shows a gain."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphbert_cli import progress
from graphbert_cli.context.graph_data import GraphData
from graphbert_cli.data.examples import Examples
from graphbert_cli.host import Host
from graphbert_cli.learners.base import Attribution, Learner, Predictor, Setup
from graphbert_cli.learners.shortcuts.labels import LabelsAround, LabelShortcut
from graphbert_cli.learners.shortcuts.stacking import Stacker
from graphbert_cli.learners.shortcuts.words import WordShortcut
from graphbert_cli.tasks.targets import Target
from graphbert_cli.training.losses import loss_of

_MOST_OUTPUTS, _FEWEST_VALIDATED = 200, 100
_FEWEST_CASES = 20  # or with balanced classes, one node of a rare class would decide the weights
_MOST_JUDGED = 2**18  # validation nodes times outputs


@dataclass(kw_only=True)
class WithShortcuts(Predictor):
    """The words act on the network's scores, and the labels on the result."""

    network: Predictor
    words: WordShortcut | None = None
    labels: LabelShortcut | None = None

    @property
    def main(self) -> Predictor:
        return self.network

    @property
    def shortcuts(self) -> list[str]:
        return [name for name in ("words", "labels") if getattr(self, name)]

    def predict(self, data: GraphData, subjects: np.ndarray) -> np.ndarray:
        outputs = self.network.predict(data, np.arange(data.node_count))
        if self.words:
            self.words.apply(outputs, data.features)
        if self.labels:
            self.labels.apply(outputs, data.transition, data.graph.ids)
        return outputs if np.array_equal(subjects, np.arange(len(outputs))) else outputs[subjects]

    def calibrate(self, outputs: np.ndarray, val: Examples) -> None:
        if not self.labels:  # which has brought its own
            super().calibrate(outputs, val)

    def with_labels_of(self, ids: pa.Array) -> Predictor:
        if not self.labels:
            return self
        labels, count = self.labels.among(ids), len(self.labels.ids)
        if 2 * len(labels.ids) < count:
            progress.warn(
                f"The model leans on the labels of its {count:,} training nodes, and this graph "
                f"has {len(labels.ids):,} of them. Expect a score nearer that of the network alone."
            )
        return replace(self, labels=labels)

    def attribute(self, data: GraphData, node: int) -> Attribution:
        inner = self.network.attribute(data, node)
        around = self.labels and LabelsAround(self.labels, data.transition, data.graph.ids, node)

        def added(
            scores: np.ndarray, graph: GraphData, place: int, unlabelled: Collection[int] = ()
        ) -> np.ndarray:
            if self.words:
                scores = self.words(scores, graph.features[[place]])
            if self.labels and around:
                scores = self.labels(scores, around.sums(without=unlabelled))
            return scores

        return Attribution(
            around=inner.around,
            answer=added(inner.answer, data, node),
            scores=lambda small, out: added(
                inner.scores(small, out), small, inner.around.place, out
            ),
            labelled=around.nodes if around else None,
        )

    def save(self, folder: Path) -> None:
        self.network.save(folder)
        for name in self.shortcuts:
            (folder / "shortcuts" / name).mkdir(parents=True)
            getattr(self, name).save(folder / "shortcuts" / name)


@dataclass(frozen=True, kw_only=True)
class Shortcuts(Learner):
    uses_ranks = True

    main: Learner
    shortcuts: str
    class_weight: str
    view_width: int

    def check(self) -> None:
        self.main.check()

    def idle(self) -> dict[str, str]:
        return self.main.idle()

    def fit(self, data: GraphData, train: Examples, val: Examples, setup: Setup) -> Predictor:
        scored = setup.validated
        network = self.main.fit(data, train, val, setup)
        joined = WithShortcuts(target=setup.target, steps=network.steps, network=network)
        if isinstance(scored, WithShortcuts):  # on more labels, with the weights of before
            joined.words = scored.words and scored.words.refitted(
                setup.target, data.features, train
            )
            joined.labels = scored.labels and scored.labels.refitted(
                setup.target, data.graph.ids, train
            )
        elif setup.host.ranks.leads:
            self._try(joined, data, train, val, setup)
        return joined

    def _try(
        self, joined: WithShortcuts, data: GraphData, train: Examples, val: Examples, setup: Setup
    ) -> None:
        target, features = setup.target, data.features
        if target.size > _MOST_OUTPUTS or len(val) < _FEWEST_VALIDATED:
            progress.note(
                f"No shortcut is tried: they need {_FEWEST_VALIDATED} validation nodes, and at "
                f"most {_MOST_OUTPUTS} classes."
            )
            return
        val = val.sample(_MOST_JUDGED // target.size)
        loss = loss_of(target, val.targets, self.class_weight, _FEWEST_CASES)
        stacker = Stacker(
            target, joined.network.predict(data, val.subjects), val, loss, setup.metric
        )
        is_reduced = sparse.issparse(features) and features.shape[1] > self.view_width
        if "words" in self.shortcuts and is_reduced:
            joined.words = WordShortcut.fit(stacker, features, train)
        if joined.words:
            stacker = replace(stacker, scores=joined.words(stacker.scores, features[val.subjects]))
        if "labels" in self.shortcuts:
            joined.labels = LabelShortcut.fit(stacker, data.transition, data.graph.ids, train)
        joined.target = joined.labels.target if joined.labels else target

    def load(self, folder: Path, target: Target, host: Host) -> Predictor:
        words, labels = (folder / "shortcuts" / name for name in ("words", "labels"))
        return WithShortcuts(
            target=target,
            network=self.main.load(folder, target, host),
            words=WordShortcut.load(words) if words.exists() else None,
            labels=LabelShortcut.load(labels, target) if labels.exists() else None,
        )
