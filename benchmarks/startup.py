"""`predict` of a default run on Cora, against importing torch: python -m benchmarks.startup"""

import statistics
import tempfile
from pathlib import Path

from benchmarks import processes

ROUNDS = 5

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        processes.graphbert("run", "cora", "--name", "cora", "--cache", cache)
        words = ("predict", "cora", "--output", Path(cache, "answers.csv"), "--cache", cache)
        rounds = [
            (processes.graphbert(*words), processes.python("-c", "import torch"))
            for _ in range(ROUNDS)
        ]
    ours, torch = (
        statistics.median(cost.processor_seconds for cost in costs)
        for costs in zip(*rounds, strict=True)
    )
    print(f"predict: {ours:.1f} s; importing torch: {torch:.1f} s; {ours / torch:.2f}×")
