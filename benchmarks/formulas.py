"""The formulas of docs/scale.md: python -m benchmarks.formulas NODES LINKS FEATURES CLASSES"""

import math
import sys

K = 5


def expected(nodes: int, links: int, features: int, classes: int) -> dict[str, float]:
    """For the default recipe on one thread of a 2.0 GHz Xeon."""
    width = min(features, 256)
    view_block = min(width, max(16, 2**26 // nodes // 16 * 16))
    label_block = min(classes, max(8, 2**24 // nodes))
    passes = math.ceil(classes / label_block)
    reading, viewing = 4 * nodes * features + 50 * links, 16 * nodes * view_block
    return {
        "disk GB": (32 * links + nodes * (4 * features + 8 * width + 9 * K + 35)) / 1e9,
        "preprocess GB": 0.2 + max(reading, viewing) / 1e9,
        "training GB": 1.1 + nodes * (70 + 4 * classes + 36 * (label_block + 1)) / 1e9,
        "preprocess s": links * (6 + 0.036 * width) / 1e6,
        "training s": 55 + (50 * nodes + 5 * links * passes) / 1e6,
    }


if __name__ == "__main__":
    for name, value in expected(*(int(float(word)) for word in sys.argv[1:])).items():
        print(f"{name}: {value:,.2f}")
