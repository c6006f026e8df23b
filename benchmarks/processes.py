"""Running a whole command in a process of its own, and what it cost."""

import json
import os
import re
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil

_SECONDS_BETWEEN_LOOKS = 0.1


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    peak_gb: float  # resident, memory-mapped pages included
    private_gb: float  # the most that was seen without them; Linux alone tells the two apart
    output: str
    messages: str

    @property
    def result(self) -> dict[str, Any]:
        return json.loads(self.output)

    @property
    def steps(self) -> list[tuple[str, str]]:
        """The seconds of each piece of work that the command announced."""
        return re.findall(r"^(.+): done in ([\d.]+) s", self.messages, re.MULTILINE)


def python(*words: object) -> Cost:
    began, private = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        command = [sys.executable, *map(str, words)]
        process = psutil.Popen(command, stdout=output, stderr=messages)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error):
                memory = process.memory_info()
                private = max(private, memory.rss - getattr(memory, "shared", 0))
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        output.seek(0)
        messages.seek(0)
        texts = output.read(), messages.read()
    _, status, usage = ended
    if status:
        raise SystemExit(f"{texts[1]}\n{words} ended with {os.waitstatus_to_exitcode(status)}")
    peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    seconds = time.perf_counter() - began
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak, private / 1e9, *texts)


def graphbert(*words: object) -> Cost:
    return python("-m", "graphbert_cli", *words, "--json")
