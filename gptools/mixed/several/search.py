"""How much structure the two covariances need: candidates are fitted and weighted by AIC (Buckland et al. 1997)."""

import numpy as np
from scipy.special import softmax

from gptools.mixed.several.likelihood import Estimate, Likelihood
from gptools.mixed.several.solvers import LowRank
from gptools.mixed.several.structures import Order, Structure, ladder

INDEPENDENCE_ODDS = 6  # Its prior weight: it stands alone against half a dozen ways of being correlated.
ROUGH_GAIN, FINE_GAIN, GAIN_A_RECORD = 0.03, 3e-8, 2e-5  # In log likelihood


def one_structure(likelihood: Likelihood, phenotypic: np.ndarray, orders: tuple[Order, Order]) -> Estimate:
    """The fit at these genetic and residual orders. `phenotypic` is a rough covariance to start from."""
    return _polished(likelihood, _rough_fit(likelihood, phenotypic, orders))


def search_structures(likelihood: Likelihood, phenotypic: np.ndarray) -> list[Estimate]:
    """Raise both orders for as long as that pays, then try the neighbours of the best pair."""
    orders = ladder(len(phenotypic))
    fits = {(0, 0): _rough_fit(likelihood, phenotypic, (0, 0))}

    def best() -> tuple[int, int]:
        return min(fits, key=lambda rungs: fits[rungs].aic)

    def fit(rungs: tuple[int, int], near: Estimate) -> None:
        if rungs not in fits and min(rungs) >= 0 and max(rungs) < len(orders):
            fits[rungs] = _rough_fit(likelihood, phenotypic, (orders[rungs[0]], orders[rungs[1]]), near)

    for rung in range(1, len(orders)):
        fit((rung, rung), fits[rung - 1, rung - 1])
        # One factor is no guide to two: it cannot describe two clusters of columns, such as dry and wet sites.
        if orders[rung] not in ("common", 1) and best() != (rung, rung):
            break
    centre = None
    while centre != best():
        genetic, residual = centre = best()
        for rungs in [
            (genetic + 1, residual),
            (genetic - 1, residual),
            (genetic, residual + 1),
            (genetic, residual - 1),
        ]:
            fit(rungs, fits[centre])
    fits[best()] = _polished(likelihood, fits[best()])
    return list(fits.values())


def refitted(likelihood: Likelihood, estimate: Estimate) -> Estimate:
    """The same structure under a likelihood that differs a little."""
    start = np.concatenate(estimate.points)
    return likelihood.maximise(estimate.structures, start, _rough_gain(likelihood, start))


def akaike_weights(estimates: list[Estimate]) -> np.ndarray:
    independent = np.array([not any(part.n_factors for part in estimate.structures) for estimate in estimates])
    return softmax(np.log(INDEPENDENCE_ODDS) * independent - np.array([estimate.aic / 2 for estimate in estimates]))


def _rough_fit(
    likelihood: Likelihood, phenotypic: np.ndarray, orders: tuple[Order, Order], near: Estimate | None = None
) -> Estimate:
    signs = np.where(np.linalg.eigh(phenotypic)[1][:, -1] < 0, -1.0, 1.0)
    structures = Structure(orders[0], signs), Structure(orders[1], signs)
    covariances, slopes = (near.covariances, near.slopes) if near else ([phenotypic / 2] * 2, [0 * phenotypic] * 2)
    start = np.concatenate(list(map(Structure.start, structures, covariances, slopes, strict=True)))
    return likelihood.maximise(structures, start, _rough_gain(likelihood, start))


def _polished(likelihood: Likelihood, rough: Estimate) -> Estimate:
    start = np.concatenate(rough.points)
    gain = FINE_GAIN * len(start) ** 3
    if isinstance(likelihood.solver, LowRank):  # Small steps would gain less than its approximation loses.
        gain = max(gain, likelihood.records.sum() * GAIN_A_RECORD)
    return likelihood.maximise(rough.structures, start, gain) if gain < _rough_gain(likelihood, start) / 3 else rough


def _rough_gain(likelihood: Likelihood, start: np.ndarray) -> float:
    """The step that is too small to matter when structures are compared.

    Among many records their likelihoods lie far apart, and many parameters include some that the data hardly show.
    """
    return max(ROUGH_GAIN * max(1, len(start) / 40) ** 2, likelihood.records.sum() * GAIN_A_RECORD)
