"""From a pair's score to the chance that it is a missing link.

That depends on how many links are missing, which no graph can tell. So it is stated for one case.
"""

import numpy as np
from scipy.special import expit

MISSING = 0.1  # of all true links
_KNOTS = (0.1, 0.4, 0.7, 0.9)  # among the scores of the links that were found
_STIFFNESS = 2.0  # keeps neighbouring slopes alike where links are few


def fit_curve(
    scores: np.ndarray, is_link: np.ndarray, known_share: float, missing: float
) -> list[list[float]]:
    """A rising broken line from scores to log-odds, as [score, log-odds] points.

    Of the links that were `missing` from the graph, `is_link` marks a random `known_share`: the
    others belong to the test, and count as non-links here. The line goes on beyond its ends.
    """
    from scipy.optimize import minimize

    if not len(scores):
        return []
    scores = scores.astype(np.float64)
    spread = scores.std() or 1.0
    knots = np.unique(np.quantile(scores[is_link] if is_link.any() else scores, _KNOTS))
    middle = knots[len(knots) // 2]

    def stretches(values: np.ndarray) -> np.ndarray:
        """How much of each piece of the line lies between the middle and each value."""
        ends = np.append(-np.inf, knots), np.append(knots, np.inf)
        return (values[:, None].clip(*ends) - np.clip(middle, *ends)) / spread

    pieces = stretches(scores)
    marks = np.maximum(is_link, 0.5 / len(scores))  # half a link more, or none found means never

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        sure = expit(point[0] + pieces @ point[1:]).clip(1e-12, 1 - 1e-12)
        seen, bends = known_share * sure, np.diff(point[1:])
        loss = -(marks @ np.log(seen) + (1 - marks) @ np.log1p(-seen))
        pulls = (1 - sure) * (seen - marks) / (1 - seen)
        by_slope = pulls @ pieces - _STIFFNESS * np.diff(bends, prepend=0, append=0)
        return loss + _STIFFNESS * bends @ bends / 2, np.append(pulls.sum(), by_slope)

    start = np.append(np.log(marks.mean()), np.full(pieces.shape[1], 0.5))
    bounds = [(None, None)] + [(0.01, None)] * pieces.shape[1]
    height, *slopes = minimize(cost, start, jac=True, bounds=bounds).x
    height += np.log(MISSING / (1 - MISSING) * (1 - missing) / missing)
    points = np.concatenate([knots[:1] - spread, knots, knots[-1:] + spread])
    return np.column_stack([points, height + stretches(points) @ slopes]).tolist()


def chances(curve: list[list[float]], scores: np.ndarray) -> np.ndarray:
    at, heights = np.array(curve).T
    piece = (np.searchsorted(at, scores) - 1).clip(0, len(at) - 2)
    return expit(heights[piece] + (scores - at[piece]) * (np.diff(heights) / np.diff(at))[piece])
