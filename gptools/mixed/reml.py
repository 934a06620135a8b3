"""Restricted maximum likelihood for y = Xb + u + e, with one random effect (Kang et al. 2008).

The residual variance of a sample is Ve over its weight. The `penalty` is Ve / Vu.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpbsv, dptsv
from scipy.optimize import minimize_scalar

from gptools._numerics.factors import band_reduce
from gptools._util.errors import InputError
from gptools._util.parallel import serial_blas

PENALTY_BOUNDS = (1e-9, 1e9)  # rrBLUP's


@dataclass(frozen=True)
class MixedFit:
    penalty: float
    genetic_variance: float
    fixed_effects: np.ndarray
    coefficients: np.ndarray
    """From `fit_kernel`, u = K coefficients. From `fit_markers`, the marker effects."""
    log_likelihood: float
    """Up to a constant that depends only on the fixed effects and the weights."""

    @property
    def residual_variance(self) -> float:
        return self.penalty * self.genetic_variance


@serial_blas()
def fit_kernel(kernel: np.ndarray, y: np.ndarray, fixed: np.ndarray, weight: np.ndarray | None = None) -> MixedFit:
    """Fit with var(u) = Vu kernel. `fixed` is samples x effects, of full rank, and holds the intercept."""
    root, data = _weighted(y, fixed, weight)
    form = band_reduce(kernel, root)
    rotated = form.rotate(data)

    def products(penalty: float) -> tuple[np.ndarray, float]:
        solved, log_det = _solve(form.band, penalty, rotated)
        return rotated @ solved.T, log_det

    def coefficients(penalty: float, residual_mix: np.ndarray) -> np.ndarray:
        return root * form.rotate(_solve(form.band, penalty, (residual_mix @ rotated)[None])[0], back=True)[0]

    # Kernels may be summed in single precision: a penalty below their rounding error would be fitting that error.
    return _maximise(products, coefficients, len(y), floor=1e-6 * _norm(form.band))


@serial_blas()
def fit_markers(markers: np.ndarray, y: np.ndarray, fixed: np.ndarray, weight: np.ndarray | None = None) -> MixedFit:
    """The fit of `fit_kernel(markers.T @ markers)`, cheaper when `markers` (markers x samples) has the fewer rows."""
    root, data = _weighted(y, fixed, weight)
    scaled = markers * root
    form = band_reduce(scaled @ scaled.T, np.ones(len(markers)))
    rotated, plain = form.rotate(data @ scaled.T), data @ data.T

    def products(penalty: float) -> tuple[np.ndarray, float]:
        solved, log_det = _solve(form.band, penalty, rotated)
        return (plain - rotated @ solved.T) / penalty, log_det + (len(y) - len(markers)) * np.log(penalty)

    def coefficients(penalty: float, residual_mix: np.ndarray) -> np.ndarray:
        return form.rotate(_solve(form.band, penalty, (residual_mix @ rotated)[None])[0], back=True)[0]

    return _maximise(products, coefficients, len(y), floor=1e-9 * _norm(form.band))


def heritability(fit: MixedFit, kernel: np.ndarray) -> float:
    """d Vg / (d Vg + Ve), with d the kernel's mean diagonal, which is near 2 for inbred lines."""
    diagonal = float(np.diagonal(kernel).mean())
    return diagonal / (diagonal + fit.penalty)


def minimize_on_grid(deviance: Callable[[float], float], grid: np.ndarray) -> float:
    """The best point of the grid, refined between its neighbours: a likelihood can have several peaks."""
    best = int(np.argmin([deviance(point) for point in grid]))
    bracket = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(minimize_scalar(deviance, bounds=bracket, options={"xatol": 1e-7}).x)


def _weighted(y: np.ndarray, fixed: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The roots of the weights, and the fixed effects and then y as rows, scaled by them."""
    if len(y) <= fixed.shape[1]:
        raise InputError(f"{len(y)} samples are too few to fit {fixed.shape[1]} fixed effects. Use fewer covariates.")
    root = np.ones(len(y)) if weight is None else np.sqrt(weight, dtype=np.float64)
    return root, np.vstack([fixed.T, y]) * root


def _norm(band: np.ndarray) -> float:
    """About the largest eigenvalue."""
    return float(band[0].max() + 2 * np.linalg.norm(band[1:], axis=0).max())


def _solve(band: np.ndarray, penalty: float, rows: np.ndarray) -> tuple[np.ndarray, float]:
    """Each row times the inverse of B + penalty I, and that matrix's log determinant."""
    if len(band) == 2:
        pivots, _, solved, info = dptsv(band[0] + penalty, band[1, : max(1, band.shape[1] - 1)], rows.T)
    else:
        factor, solved, info = dpbsv(np.vstack([band[0] + penalty, band[1:]]), rows.T, lower=True)
        pivots = np.square(factor[0])
    return solved.T, np.inf if info else float(np.log(pivots).sum())


def _maximise(
    products: Callable[[float], tuple[np.ndarray, float]],
    coefficients: Callable[[float, np.ndarray], np.ndarray],
    n: int,
    *,
    floor: float,
) -> MixedFit:
    """Search the penalty, given [X y]' inv(K + penalty I) [X y] and log det(K + penalty I) as `products`."""

    def profile(log_penalty: float) -> tuple[float, np.ndarray, float]:
        gram, log_det = products(np.exp(log_penalty))
        effects = np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])
        degrees_of_freedom = n - len(effects)
        variance = max(gram[-1, -1] - gram[-1, :-1] @ effects, np.finfo(float).tiny) / degrees_of_freedom
        return degrees_of_freedom * np.log(variance) + log_det + np.linalg.slogdet(gram[:-1, :-1])[1], effects, variance

    lowest = max(floor, PENALTY_BOUNDS[0])
    grid = np.linspace(np.log(lowest), np.log(max(PENALTY_BOUNDS[1], 1e12 * lowest)), 40)
    found = minimize_on_grid(lambda point: profile(point)[0], grid)
    deviance, effects, variance = profile(found)
    penalty = float(np.exp(found))
    return MixedFit(penalty, float(variance), effects, coefficients(penalty, np.append(-effects, 1)), -deviance / 2)
