"""Average-information REML (Gilmour et al. 1995): the steps towards the maximum, whatever the model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from gptools._util.errors import InputError

type Likelihood = tuple[float, np.ndarray, np.ndarray]
"""Its logarithm, slope and average information. The logarithm is -inf where the model is not defined."""

type Reach = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a point, the lowest and the highest values that the next one may have."""


@dataclass(frozen=True)
class Maximum:
    point: np.ndarray
    log_likelihood: float
    information: np.ndarray
    converged: bool
    step: np.ndarray
    """The step that would have come next."""


def ai_reml(
    evaluate: Callable[[np.ndarray], Likelihood],
    start: np.ndarray,
    *,
    reach: Reach | None = None,
    enough_gain: float = 1e-4,
    most_steps: int = 60,
) -> Maximum:
    """Take Newton's steps within `reach` until one promises less than `enough_gain`. A step that loses is halved."""
    best = Maximum(start, -np.inf, np.zeros((len(start),) * 2), False, np.zeros_like(start))
    step, promised = best.step, np.inf
    for _ in range(most_steps):
        point = best.point + step
        value, slope, information = evaluate(point)
        if not value > best.log_likelihood:
            if not step.any():
                raise InputError("The mixed model cannot be fitted: its fixed effects cannot be told apart.")
            step, promised = step / 2, promised / 2
            if promised < enough_gain:
                return Maximum(best.point, best.log_likelihood, best.information, True, np.zeros_like(step))
            continue
        lowest, highest = reach(point) if reach else (point - np.inf, point + np.inf)
        step = _best_step(slope, information, lowest - point, highest - point)
        promised = float(step @ slope - step @ information @ step / 2)
        best = Maximum(point, value, information, promised < enough_gain, step)
        if best.converged:
            break
    return best


def _best_step(slope: np.ndarray, information: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """The maximum of the quadratic approximation within the bounds."""
    diagonal = information.diagonal()
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    root = np.sqrt(np.maximum(values, 1e-8))  # Parameters that the data cannot tell apart
    target = vectors.T @ (slope / scale) / root
    step = vectors @ (target / root) / scale
    if ((lowest <= step) & (step <= highest)).all():
        return step
    bounds = lowest * scale, highest * scale
    return np.clip(lsq_linear(root[:, None] * vectors.T, target, bounds, method="bvls").x / scale, lowest, highest)
