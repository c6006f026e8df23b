"""What the caller asked for: a `--config` file, with single options on top."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from graphbert_cli.data.readers.options import ReadOptions
from graphbert_cli.errors import InputError, suggestion
from graphbert_cli.experiment.workspace import PathLike
from graphbert_cli.learners import model_named
from graphbert_cli.settings import FIELDS, Settings, parse_settings
from graphbert_cli.tasks import task_named

READING = {spec.name: spec for spec in fields(ReadOptions)}
LISTS = [name for name, spec in READING.items() if spec.default == ()]
FILES = ("nodes", "edges")
# By these a run's own settings.toml is told from one that a user wrote.
_IN_EVERY_RUN = {"model", "recipe", "task", "checkpoint_seconds", "link_folds", "output_heads"}


@dataclass(frozen=True, kw_only=True)
class Request:
    settings: dict[str, Any] = field(default_factory=dict)  # only those that were given
    reading: dict[str, Any] = field(default_factory=dict)  # likewise
    dataset_name: str | None = None
    from_run: str | None = None
    scratch: bool = False
    typed: frozenset[str] = frozenset()  # the settings that were given singly, not by a config
    # A run's saved settings name the run that it started from, which may be gone or another now.
    from_config: bool = False
    from_run_created: str | None = None


def parse_request(
    options: Mapping[str, Any],
    config: PathLike | None = None,
    *,
    from_run: PathLike | None = None,
    scratch: bool = False,
) -> Request:
    """Sort options into settings and reading options. An option that is None was not given."""
    if from_run and scratch:
        raise InputError("--from and --scratch contradict each other. Give one of them.")
    stored = _read_config(Path(config)) if config else {}
    stored_start, stored_scratch = stored.pop("from_run", None), stored.pop("scratch", False)
    created = stored.pop("from_run_created", None)
    typed = {name: value for name, value in options.items() if value is not None}
    is_whole = {"k", "hidden", "epochs", "pretrain_epochs"} <= stored.keys()
    for name in ("recipe", "model"):
        if is_whole and name in stored and typed.get(name, stored[name]) != stored[name]:
            raise InputError(
                f"{config} holds the settings of --{name} {stored[name]}, which would override "
                f"those of --{name} {typed[name]}. Give one or the other."
            )
    if typed.get("split", "auto") != "auto" and typed.get("split_column"):
        raise InputError("--split draws a new split, and --split-column reads one. Give one.")
    if (
        stored.keys() >= _IN_EVERY_RUN
    ):  # a setting that is newer than the run keeps the behaviour of its time
        stored = asdict(Settings()) | stored
    given = stored | typed
    dataset_name = given.pop("dataset_name", None)
    for name in given:
        if name == "target":
            raise InputError("There is no --target. Name the column to predict with --label.")
        if name not in FIELDS and name not in READING:
            raise InputError(f"Unknown setting {name!r}. {suggestion(name, [*FIELDS, *READING])}")
    settings = parse_settings({name: value for name, value in given.items() if name in FIELDS})
    task_named(settings.get("task", Settings.task))
    model_named(settings.get("model", Settings.model))
    if Path(model := settings.get("text_model") or "-").expanduser().is_dir():
        settings["text_model"] = str(Path(model).expanduser().resolve())
    chosen = bool(from_run or scratch)
    return Request(
        settings=settings,
        reading={n: _reading_value(n, value) for n, value in given.items() if n in READING},
        dataset_name=dataset_name,
        from_run=str(from_run) if from_run else None if scratch else stored_start,
        scratch=scratch if chosen else bool(stored_scratch),
        typed=frozenset(typed.keys() & FIELDS.keys()),
        from_config=not chosen,
        from_run_created=created,
    )


def read_options(reading: Mapping[str, Any]) -> ReadOptions:
    options: dict[str, Any] = {
        name: tuple(value) if name in LISTS else value
        for name, value in reading.items()
        if name in READING
    }
    return ReadOptions(**options)


def _reading_value(name: str, value: Any) -> str | list[str]:
    if name in LISTS:
        return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]
    return str(Path(value).expanduser().resolve()) if name in FILES else str(value)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        stored = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read --config {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"--config {path} is not TOML in UTF-8: {error}.") from None
    for name, value in stored.items():
        if isinstance(value, dict):
            raise InputError(f"{path}: settings stand at the top level. Remove the line [{name}].")
    return {name.replace("-", "_"): value for name, value in stored.items()}
