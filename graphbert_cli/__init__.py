"""Learning on graphs with GRAPH-BERT. Each command is the function of the same name.

The names in `__all__` are the public API. Everything below them may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from graphbert_cli.errors import GraphBertError, InputError
from graphbert_cli.host import brief_spinning as _brief_spinning

if TYPE_CHECKING:
    from graphbert_cli.api.cache import cache
    from graphbert_cli.api.embed import embed
    from graphbert_cli.api.explain import explain
    from graphbert_cli.api.finetune import finetune
    from graphbert_cli.api.plot import plot
    from graphbert_cli.api.predict import predict
    from graphbert_cli.api.preprocess import preprocess
    from graphbert_cli.api.pretrain import pretrain
    from graphbert_cli.api.run import run
    from graphbert_cli.api.runs import runs
    from graphbert_cli.api.sweep import sweep

__all__ = [
    "GraphBertError",
    "InputError",
    "cache",
    "embed",
    "explain",
    "finetune",
    "plot",
    "predict",
    "preprocess",
    "pretrain",
    "run",
    "runs",
    "sweep",
]


def __getattr__(name: str) -> Any:
    """Load a command when it is first used, as some take seconds to import."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with _brief_spinning():
        return getattr(importlib.import_module(f"graphbert_cli.api.{name}"), name)


def __dir__() -> list[str]:
    return __all__
