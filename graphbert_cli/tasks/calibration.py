"""A temperature, and an offset for each class, that make scores into probabilities.

The offsets are fitted and not derived from class weights, since one learner obeys the weights, the
next ignores them, and a blend does some of each.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_softmax

_PRIOR_DEVIATION = 2.0  # of every parameter; it decides where a class has hardly a case
# From logits [n, classes] to the summed loss and its gradient.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def temperature(scores: np.ndarray, classes: np.ndarray) -> float:
    """Temperature scaling alone, toward labels softened by one pseudo-mistake in n + 2.

    Without that, a few validation nodes that are all right would mean certainty.
    """
    from scipy.optimize import minimize_scalar

    doubt, rows = 1 / (len(classes) + 2), np.arange(len(classes))

    def cost(log_temperature: float) -> float:
        logs = log_softmax(scores.astype(np.float64) / np.exp(log_temperature), axis=1)
        return float(-(1 - doubt) * logs[rows, classes].mean() - doubt * logs.mean())

    return float(np.exp(minimize_scalar(cost, bounds=(-5, 5)).x))


def for_classes(
    scores: np.ndarray, classes: np.ndarray, shares: np.ndarray
) -> tuple[float, list[float]]:
    """Each class's labels are softened by one pseudo-mistake, as in Platt scaling."""
    size = scores.shape[1]
    doubt = 1 / (np.bincount(classes, minlength=size)[classes] + 2)
    softened = np.repeat(doubt[:, None] / size, size, axis=1)
    softened[np.arange(len(classes)), classes] += 1 - doubt

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(logits, axis=1)
        return -float((softened * logs).sum()), np.exp(logs) - softened

    return _fitted(scores, np.log(shares), loss)


def for_labels(
    scores: np.ndarray, present: np.ndarray, shares: np.ndarray
) -> tuple[float, list[float]]:
    cases = present.sum(0)
    softened = np.where(present, 1 - 0.5 / (cases + 2), 0.5 / (len(present) - cases + 2))

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        return float((np.logaddexp(0, logits) - softened * logits).sum()), expit(logits) - softened

    return _fitted(scores, np.log(shares / (1 - shares)), loss)


def _fitted(scores: np.ndarray, levels: np.ndarray, loss: Loss) -> tuple[float, list[float]]:
    """An offset is a part common to all, a multiple of the class's level, and a part of its own.
    So a class with few cases borrows from the others how much the learner favours rare ones."""
    from scipy.optimize import minimize

    scores = scores.astype(np.float64)

    def offsets(parameters: np.ndarray) -> np.ndarray:
        return parameters[1] + parameters[2] * levels + parameters[3:]

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = scores * np.exp(parameters[0])
        value, slopes = loss(scaled + offsets(parameters))
        each = slopes.sum(0)
        gradient = np.concatenate([[np.vdot(slopes, scaled), each.sum(), each @ levels], each])
        pull = parameters / _PRIOR_DEVIATION**2
        return value + float(pull @ parameters) / 2, gradient + pull

    bounds = [(-8.0, 8.0)] + [(-np.inf, np.inf)] * (len(levels) + 2)
    options = {"maxiter": 100, "ftol": 1e-8}
    best = minimize(cost, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options).x
    return float(np.exp(-best[0])), offsets(best).tolist()
