"""Several processes on one job, as `torchrun` starts them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from graphbert_cli.errors import GraphBertError

T = TypeVar("T")

# The other ranks wait while the first one predicts and writes, which takes long on a large graph.
# A rank that dies is noticed at once, by its closed connection.
_PATIENCE = timedelta(hours=6)


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    @classmethod
    def of_this_process(cls) -> "Ranks":
        size = int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1
        return cls(int(os.environ.get("RANK", 0)) if size > 1 else 0, size)

    @property
    def leads(self) -> bool:
        """Whether this is the rank that writes and prints."""
        return self.rank == 0

    @contextmanager
    def joined(self, device_type: str) -> Iterator[None]:
        if self.size == 1:
            yield
            return
        from torch import distributed

        ours = not distributed.is_initialized()
        if ours:
            backend = "cpu:gloo,cuda:nccl" if device_type == "cuda" else "gloo"
            distributed.init_process_group(backend, timeout=_PATIENCE)
        try:
            yield
        finally:
            if ours:
                distributed.destroy_process_group()

    def from_leader(self, work: Callable[[], T]) -> T:
        """Do `work` on the first rank alone. Every rank gets its result, or its expected error."""
        if self.size == 1:
            return work()
        from torch import distributed

        message: list[Any] = [None]
        if self.leads:
            try:
                message[0] = work()
            except GraphBertError as error:
                message[0] = error
        distributed.broadcast_object_list(message)
        if isinstance(message[0], GraphBertError):
            raise message[0]
        return message[0]
