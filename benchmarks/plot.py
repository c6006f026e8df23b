"""The time that the figures and the report take: python -m benchmarks.plot"""

import tempfile
from pathlib import Path

from benchmarks import processes
from benchmarks.scale import generated

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, graph in {"cora": "cora", "generated": generated(folder, 20_000)}.items():
            cache = ("--cache", folder / "cache")
            processes.graphbert("finetune", graph, "--scratch", "--name", name, *cache)
            cost = processes.graphbert("plot", name, "--report", folder / f"{name}.html", *cache)
            print(f"{name}: {cost.processor_seconds:.1f} s", flush=True)
