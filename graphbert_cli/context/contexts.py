"""Every node's context, as the cache holds it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Contexts:
    """Row i describes node i's k most intimate nodes, in falling order."""

    neighbours: np.ndarray  # int32 [N, k]; -1 in the slots that a small component cannot fill
    intimacy: np.ndarray  # float32 [N, k]
    hops: np.ndarray  # uint8 [N, k]
    recall: float  # the estimated share of the exact top k that was found
