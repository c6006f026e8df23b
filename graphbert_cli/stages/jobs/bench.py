"""What all the seeds of one run share while it trains."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch import nn

from graphbert_cli.settings import Settings
from graphbert_cli.stages.artifacts import Artifacts, FittedFeatures
from graphbert_cli.stages.datasets import Dataset
from graphbert_cli.stages.outcomes import Outcome, seed_folder
from graphbert_cli.stages.starts import Start
from graphbert_cli.stages.workspace import Workspace
from graphbert_cli.store.runs import Run
from graphbert_cli.tasks.base import Phase
from graphbert_cli.training.checkpoints import Position
from graphbert_cli.training.loop import Trainer


@dataclass
class Bench:
    workspace: Workspace
    run: Run
    settings: Settings
    earlier: Run | None  # the run that this one starts from
    _artifacts: dict[tuple[str, str], Artifacts] = field(default_factory=dict)

    @classmethod
    def of(cls, workspace: Workspace, run: Run) -> "Bench":
        earlier = run.record["pretrained_at"]
        return cls(workspace, run, run.settings, earlier and workspace.runs.find(earlier).check())

    def start(self, dataset: Dataset, seed: int) -> Start | None:
        return Start.of(self.earlier, dataset, self.settings, seed) if self.earlier else None

    def fitted(self, datasets: Sequence[Dataset], start: Start | None) -> FittedFeatures:
        kept = start.fitted if start else None
        return kept or FittedFeatures.fit(self.workspace, datasets, self.settings)

    def artifacts(self, dataset: Dataset, fitted: FittedFeatures) -> Artifacts:
        artifacts = Artifacts(self.workspace, dataset, self.settings, fitted)
        if self.settings.task == "link":  # each seed has graphs of its own
            return artifacts
        return self._artifacts.setdefault((dataset.unlabelled_key, fitted.key), artifacts)

    def each_seed(self, fit: Callable[[int, Path], None]) -> None:
        """Call `fit(seed, folder)` for the seeds that an earlier attempt did not finish."""
        for seed in self.settings.seeds:
            folder = seed_folder(self.run, seed)
            if not self.workspace.ranks.from_leader(lambda f=folder: bool(Outcome.read(f))):  # type: ignore[misc]
                fit(seed, folder)

    def outcomes(self) -> list[Outcome]:
        read = (Outcome.read(seed_folder(self.run, seed)) for seed in self.settings.seeds)
        return [outcome for outcome in read if outcome]

    def train(
        self, verb: str, seed: int, folder: Path, phases: Sequence[Phase], *parts: nn.Module
    ) -> Position:
        title = verb if self.settings.repeats == 1 else f"{verb}, seed {seed}"
        trainer = Trainer(
            nn.ModuleList(parts),
            seed=seed,
            title=title,
            checkpoint=folder / "checkpoint.safetensors",
            checkpoint_seconds=self.settings.checkpoint_seconds,
            ranks=self.workspace.ranks,
        )
        return trainer.fit(phases)
