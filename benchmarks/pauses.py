"""How long Ctrl-C could go unanswered: python -m benchmarks.pauses COMMAND DATASET

A timer's signal waits for Python just as Ctrl-C does, so the gaps between its calls are the pauses.
"""

import signal
import sys
import tempfile
import time
import traceback
from types import FrameType

import graphbert_cli

TICK, LISTED = 0.1, 8

if __name__ == "__main__":
    longest: dict[str, float] = {}
    last = time.perf_counter()

    def tick(_: int, frame: FrameType | None) -> None:
        global last
        pause, last = time.perf_counter() - last, time.perf_counter()
        ours = [at for at in traceback.extract_stack(frame) if "graphbert_cli" in at.filename]
        place = f"{ours[-1].filename.split('graphbert_cli')[-1]}: {ours[-1].name}" if ours else ""
        longest[place] = max(pause, longest.get(place, 0))

    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, TICK, TICK)
    with tempfile.TemporaryDirectory() as cache:
        result = getattr(graphbert_cli, sys.argv[1])(sys.argv[2], cache=cache)
        signal.setitimer(signal.ITIMER_REAL, 0)
        if sys.argv[1] == "run":
            recall = graphbert_cli.preprocess(sys.argv[2], cache=cache).recall
            print(f"recall {recall:.1%}, test {result.metrics['test']}")
    for place in sorted(longest, key=longest.__getitem__, reverse=True)[:LISTED]:
        print(f"{longest[place]:.1f} s in {place}")
