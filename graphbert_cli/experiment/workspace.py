"""Where a command keeps its work, and the hardware that it uses."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from graphbert_cli import progress
from graphbert_cli.errors import GraphBertError, InputError
from graphbert_cli.host import Host, is_out_of_memory, using_host
from graphbert_cli.store.cache import Cache
from graphbert_cli.store.files import user_path
from graphbert_cli.store.runs import Runs

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass
class Workspace:
    cache: Cache
    runs: Runs
    host: Host

    @property
    def data_folder(self) -> Path:
        return user_path(os.environ.get("GRAPHBERT_DATA") or "data", "GRAPHBERT_DATA").absolute()


@contextmanager
def open_workspace(
    cache: PathLike | None, *, force: bool = False, device: str = "auto", threads: int | None = None
) -> Iterator[Workspace]:
    """Every command runs inside this, which also turns the system's errors into our own."""
    try:
        with progress.collecting_warnings(), using_host(device, threads) as host:
            if force and host.ranks.size > 1:  # each would remove what the others have just built
                raise InputError(
                    "--force is for one process. Run `graphbert cache --clear` first instead."
                )
            store = Cache(cache, force=force)
            yield Workspace(store, Runs(store), host)
    except (OSError, MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise GraphBertError(
                f"Out of memory ({str(error).partition(chr(10))[0][:200] or 'no more was given'}). "
                "Try a smaller batch_size, pretrain_batch_size, k or hidden, or give the command "
                "more memory."
            ) from error
        if not isinstance(error, OSError):
            raise
        advice = "Check that the folder can be written, and that the disk is not full."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "Free some space (see `graphbert cache`), and run again or use --resume."
        if error.errno in (errno.EACCES, errno.EROFS):
            advice = "Check its permissions. --cache names another folder to work in."
        raise GraphBertError(f"{error}. {advice}") from error
