"""Where a command keeps its work, and the hardware that it uses."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from graphbert_cli import progress
from graphbert_cli.errors import GraphBertError, InputError
from graphbert_cli.store.cache import Cache
from graphbert_cli.store.runs import Runs
from graphbert_cli.training.ranks import Ranks

if TYPE_CHECKING:
    import torch

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass
class Workspace:
    cache: Cache
    runs: Runs
    ranks: Ranks
    warnings: list[str]  # all that this command has warned of so far
    device_name: str
    threads: int | None
    _cleanup: ExitStack
    _device: "torch.device | None" = field(default=None, init=False)

    @property
    def data_folder(self) -> Path:
        return Path(os.environ.get("GRAPHBERT_DATA") or "data").expanduser().absolute()

    @property
    def device(self) -> "torch.device":
        """Asking for this loads torch."""
        if self._device is None:
            import torch
            from threadpoolctl import threadpool_limits

            from graphbert_cli.training.devices import choose_device

            self._device = choose_device(self.device_name)
            # Weight decay leaves tiny numbers behind, and those slow a CPU many times over.
            torch.set_flush_denormal(True)
            self._cleanup.callback(torch.set_flush_denormal, False)
            if self.threads:
                self._cleanup.callback(torch.set_num_threads, torch.get_num_threads())
                self._cleanup.enter_context(threadpool_limits(self.threads))
                torch.set_num_threads(self.threads)
        return self._device

    @property
    def thread_count(self) -> int:
        # OMP_NUM_THREADS is how torchrun keeps its ranks off each other's cores.
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return self.threads or (limit.isdigit() and int(limit)) or os.cpu_count() or 1

    def join_ranks(self) -> None:
        self._cleanup.enter_context(self.ranks.joined(self.device.type))

    @contextmanager
    def kernel_threads(self) -> Iterator[None]:
        """Set the threads of the compiled kernels, for a while."""
        import numba

        # numba shares torch's OpenMP pool, and resizes it on starting.
        torch = sys.modules.get("torch")
        torch_threads = torch and torch.get_num_threads()
        before = numba.get_num_threads()
        numba.set_num_threads(min(self.thread_count, numba.config.NUMBA_NUM_THREADS))
        try:
            yield
        finally:
            numba.set_num_threads(before)
            if torch:
                torch.set_num_threads(torch_threads)


@contextmanager
def open_workspace(
    cache: PathLike | None, *, force: bool = False, device: str = "auto", threads: int | None = None
) -> Iterator[Workspace]:
    """Every command runs inside this, which also turns the system's errors into our own."""
    if threads is not None and threads < 1:
        raise InputError(f"--threads must be 1 or more, not {threads}.")
    ranks = Ranks.of_this_process()
    if force and ranks.size > 1:  # each rank would remove what the others have just built
        raise InputError("--force is for one process. Run `graphbert cache --clear` first instead.")
    try:
        with progress.collecting_warnings() as warnings, ExitStack() as cleanup:
            store = Cache(Path(cache) if cache else None, force=force)
            yield Workspace(store, Runs(store), ranks, warnings, device, threads, cleanup)
    except OSError as error:
        advice = "Check that the folder can be written, and that the disk is not full."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "Free some space (see `graphbert cache`), and run again or use --resume."
        raise GraphBertError(f"{error}. {advice}") from error
    except MemoryError as error:
        raise GraphBertError(f"Out of memory ({error}). Try a smaller k or batch_size.") from error
