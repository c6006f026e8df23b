"""Remembered datasets: a name for a source and its reading options."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from graphbert_cli.errors import InputError
from graphbert_cli.store.cache import Cache
from graphbert_cli.store.files import read_json, write_json

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Source:
    """Where a dataset comes from and how it is read. Runs store this too."""

    name: str
    kind: Literal["path", "builtin", "python"]
    # An absolute path, a built-in name, or the key of a graph that was handed over in Python.
    # It is empty where the options name the files.
    location: str
    options: dict[str, Any] = field(default_factory=dict)
    # The key of the files when they were last read, to tell the user when they have changed.
    version: str = ""

    def same_place(self, other: "Source") -> bool:
        return self._place == other._place

    @property
    def _place(self) -> tuple[Any, ...]:
        return self.kind, self.location, self.options.get("nodes"), self.options.get("edges")


class Remembered:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.path: Path = cache.root / "datasets.json"

    def all(self) -> list[Source]:
        """Oldest first."""
        if not self.path.exists():
            return []
        try:
            stored = read_json(self.path)
            if stored["format"] > FORMAT:
                raise InputError(
                    f"{self.path} was written by a newer graphbert (format {stored['format']}). "
                    "Upgrade graphbert, or use another --cache."
                )
            return [Source(**source) for source in stored["datasets"]]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.path}, the list of remembered datasets, is damaged ({error}). "
                "Mend or remove it, then give each dataset's path again."
            ) from None

    def named(self, name: str) -> Source | None:
        return next((source for source in self.all() if source.name == name), None)

    def add(self, source: Source, *, reserved: tuple[str, ...] = ()) -> Source:
        """Remember a source. Its name gets a suffix where another source has that name."""
        with self._cache.lock("datasets"):
            known = self.all()
            taken = {other.name for other in known if not other.same_place(source)} | set(reserved)
            names = (source.name, *(f"{source.name}-{n}" for n in range(2, len(taken) + 2)))
            name = next(name for name in names if name not in taken)
            source = replace(source, name=name)
            self._write([other for other in known if other.name != name] + [source])
        return source

    def forget(self, name: str) -> None:
        with self._cache.lock("datasets"):
            self._write([source for source in self.all() if source.name != name])

    def _write(self, sources: list[Source]) -> None:
        write_json(self.path, {"format": FORMAT, "datasets": [asdict(s) for s in sources]})
