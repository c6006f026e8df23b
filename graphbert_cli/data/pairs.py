"""Pairs of nodes, int64 [n, 2], in which the order of the two does not count."""

import numpy as np


def is_among(pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
    ours, theirs = (np.sort(some).astype(np.int64) @ [2**32, 1] for some in (pairs, others))
    return np.isin(ours, theirs)
