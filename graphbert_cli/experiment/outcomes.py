"""What one seed's training gave."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from graphbert_cli.scores import Scores
from graphbert_cli.store.files import read_json, write_json


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A seed's folder is whole once `outcome.json` is there."""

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
