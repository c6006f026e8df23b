"""Evidence that goes round the network, straight to the scores, where validation shows a gain."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphbert_cli import progress
from graphbert_cli.models.base import GraphData
from graphbert_cli.settings import Settings
from graphbert_cli.tasks.shortcuts.labels import LabelShortcut
from graphbert_cli.tasks.shortcuts.stacking import Judge
from graphbert_cli.tasks.shortcuts.words import WordShortcut
from graphbert_cli.tasks.targets import Examples, Target

_MOST_OUTPUTS, _FEWEST_VALIDATED = 200, 100
_FEWEST_CASES = 20  # or with balanced classes, one node of a rare class would decide the weights
_MOST_JUDGED = 2**18  # validation nodes times outputs


@dataclass(frozen=True)
class Shortcuts:
    """The words act on the network's scores, and the labels on the result."""

    words: WordShortcut | None = None
    labels: LabelShortcut | None = None

    @classmethod
    def fit(
        cls,
        target: Target,
        outputs: np.ndarray,
        graph: GraphData,
        ids: pa.Array,
        train: Examples,
        val: Examples,
        settings: Settings,
    ) -> Self:
        """Those of `settings.shortcuts` that improve the network's `outputs` on `val`.

        A label shortcut also calibrates `target`, for the nodes that it reaches.
        """
        if not settings.shortcuts:
            return cls()
        if target.size > _MOST_OUTPUTS or len(val.nodes) < _FEWEST_VALIDATED:
            progress.note(
                f"No shortcut is tried: they need {_FEWEST_VALIDATED} validation nodes, and at "
                f"most {_MOST_OUTPUTS} classes."
            )
            return cls()
        val = val.sample(_MOST_JUDGED // target.size, seed=0)
        loss = target.loss(val.values, settings, _FEWEST_CASES)
        judge = Judge(target, outputs[val.nodes], val, loss, settings.selected_by)
        features, words, labels = graph.features, None, None
        is_reduced = sparse.issparse(features) and features.shape[1] > settings.view_width
        if "words" in settings.shortcuts and is_reduced:
            words = WordShortcut.fit(judge, features, train)
        if words:
            judge = replace(judge, scores=words(judge.scores, features[val.nodes]))
        if "labels" in settings.shortcuts:
            labels = LabelShortcut.fit(judge, graph.transition, ids, train)
        return cls(words, labels)

    @property
    def names(self) -> list[str]:
        return [name for name, shortcut in vars(self).items() if shortcut]

    def refitted(self, target: Target, graph: GraphData, ids: pa.Array, train: Examples) -> Self:
        """On more labels, with the weights that validation gave them."""
        return replace(
            self,
            words=self.words and self.words.refitted(target, graph.features, train),
            labels=self.labels and self.labels.refitted(target, ids, train),
        )

    def apply(self, outputs: np.ndarray, graph: GraphData, ids: pa.Array) -> np.ndarray:
        """Change every node's scores, in place."""
        if self.words:
            self.words.apply(outputs, graph.features)
        if self.labels:
            self.labels.apply(outputs, graph.transition, ids)
        return outputs

    def save(self, folder: Path) -> None:
        for name in self.names:
            (folder / name).mkdir(parents=True)
            getattr(self, name).save(folder / name)

    @classmethod
    def load(cls, folder: Path, target: Target) -> Self:
        words, labels = folder / "words", folder / "labels"
        return cls(
            WordShortcut.load(words) if words.exists() else None,
            LabelShortcut.load(labels, target) if labels.exists() else None,
        )
