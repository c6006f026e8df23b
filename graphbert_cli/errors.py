"""The package's own errors. Each message names the place, the cause and what to do."""

import difflib
import errno
from collections.abc import Iterable


class GraphBertError(Exception):
    """An expected failure. The command line shows its message and exits with status 1."""


class InputError(GraphBertError):
    """The input or the options are wrong. The command line exits with status 2."""


def suggestion(given: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid names, or lists them when none is near."""
    names = list(valid)
    if near := difflib.get_close_matches(given, names, n=3):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
