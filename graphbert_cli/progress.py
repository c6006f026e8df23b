"""How library code reports what it is doing without printing: it tells the current listener."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from graphbert_cli.threads import stop_if_asked

Block = TypeVar("Block", bound=Sized)


class Advance(Protocol):
    def __call__(self, amount: float = 1, status: str = "") -> None:
        """Move a piece of work on by `amount`, and show `status` (the live score) beside it."""


class Listener:
    """Hears notes, warnings and progress. This base class ignores them all."""

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass

    def found(self, summary: object) -> None:
        """The result of a stage that another stage follows."""

    def track(self, description: str, total: float | None) -> AbstractContextManager[Advance]:
        return nullcontext(lambda amount=1, status="": None)


_default = Listener()  # no context variable, which need not last from one notebook cell to the next
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def listen_by_default(listener: Listener) -> None:
    global _default
    _default = listener


def _current() -> Listener:
    return _listener.get() or _default


def note(text: str) -> None:
    _current().note(text)


def warn(text: str) -> None:
    """Say a warning once in a command, however many seeds or stages come upon it."""
    said = _warnings.get()
    if said is None or text not in said:
        _current().warn(text)
        if said is not None:
            said.append(text)


def warnings_so_far() -> list[str]:
    """All that this command has warned of."""
    return list(_warnings.get() or ())


@contextmanager
def collecting_warnings() -> Iterator[None]:
    token = _warnings.set([])
    try:
        yield
    finally:
        _warnings.reset(token)


def found(summary: object) -> None:
    _current().found(summary)


@contextmanager
def track(description: str, total: float | None = None) -> Iterator[Advance]:
    """Open a piece of long work: `with track("Encoding", n) as advance: advance(1)`."""
    with _current().track(description, total) as advance:

        def unless_stopped(*given: Any, **named: Any) -> None:
            stop_if_asked()
            advance(*given, **named)

        yield unless_stopped


def counting(description: str, blocks: Iterable[Block], rows: int) -> Iterator[Block]:
    """Pass on blocks that have so many `rows` in all, and track them."""
    with track(description, rows) as advance:
        for block in blocks:
            yield block
            advance(len(block))
