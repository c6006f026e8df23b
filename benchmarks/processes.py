"""Running a whole command in a process of its own, and what it cost."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    peak_gb: float  # resident, memory-mapped pages included
    output: str

    @property
    def result(self) -> dict[str, Any]:
        return json.loads(self.output)


def python(*words: object) -> Cost:
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{words} failed")
    peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak, output)


def graphbert(*words: object) -> Cost:
    return python("-m", "graphbert_cli", *words, "--json")
