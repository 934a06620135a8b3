"""How much structure the two covariances need: candidates are fitted and weighted by AIC (Buckland et al. 1997)."""

import numpy as np
from scipy.special import softmax

from gptools.mixed.several.likelihood import Estimate, Likelihood
from gptools.mixed.several.structures import Order, Structure, ladder


def one_structure(likelihood: Likelihood, phenotypic: np.ndarray, orders: tuple[Order, Order]) -> Estimate:
    """The fit at these genetic and residual orders. `phenotypic` is a rough covariance to start from."""
    structures = _structures(phenotypic, *orders)
    return likelihood.maximise(structures, np.array([phenotypic / 2] * 2), np.zeros((2, *phenotypic.shape)))


def search_structures(likelihood: Likelihood, phenotypic: np.ndarray) -> list[Estimate]:
    """Raise both orders for as long as that pays, then try the neighbours of the best pair."""
    orders = ladder(len(phenotypic))
    fits = {(0, 0): one_structure(likelihood, phenotypic, (0, 0))}

    def best() -> tuple[int, int]:
        return min(fits, key=lambda rungs: fits[rungs].aic)

    def fit(rungs: tuple[int, int], near: Estimate) -> None:
        if rungs not in fits and min(rungs) >= 0 and max(rungs) < len(orders):
            structures = _structures(phenotypic, orders[rungs[0]], orders[rungs[1]])
            fits[rungs] = likelihood.maximise(structures, near.covariances, near.slopes)

    for rung in range(1, len(orders)):
        fit((rung, rung), fits[rung - 1, rung - 1])
        if orders[rung] != "common" and best() != (rung, rung):  # Only some columns may be correlated.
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
    return list(fits.values())


def akaike_weights(estimates: list[Estimate]) -> np.ndarray:
    return softmax([-estimate.aic / 2 for estimate in estimates])


def _structures(phenotypic: np.ndarray, genetic: Order, residual: Order) -> tuple[Structure, Structure]:
    signs = np.where(np.linalg.eigh(phenotypic)[1][:, -1] < 0, -1.0, 1.0)
    return Structure(genetic, signs), Structure(residual, signs)
