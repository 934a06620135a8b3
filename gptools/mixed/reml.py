"""Restricted maximum likelihood for y = Xb + u + e, with one random effect (Kang et al. 2008).

The residual variance of a sample is Ve over its weight. The variance ratio is Ve / Vu.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpbsv, dptsv
from scipy.optimize import minimize_scalar

from gptools._numerics.factors import band_reduce
from gptools._util.errors import InputError
from gptools._util.parallel import serial_blas

RATIO_BOUNDS = (1e-9, 1e9)  # rrBLUP's
KERNEL_ROUNDING = 1e-6  # Kernels may be summed in single precision: a smaller ratio would be fitting that error.


@dataclass(frozen=True)
class Variances:
    variance_ratio: float
    genetic_variance: float
    log_likelihood: float
    """Up to a constant that depends only on the fixed effects and the weights."""
    at_floor: bool
    """Whether the residual variance would have been smaller, but for its floor."""

    @property
    def residual_variance(self) -> float:
        return self.variance_ratio * self.genetic_variance

    def heritability(self, kernel: np.ndarray) -> float:
        """d Vg / (d Vg + Ve), with d the kernel's mean diagonal, which is near 2 for inbred lines."""
        diagonal = float(np.diagonal(kernel).mean())
        return diagonal / (diagonal + self.variance_ratio)


@dataclass(frozen=True)
class MixedFit(Variances):
    fixed_effects: np.ndarray
    coefficients: np.ndarray
    """From `fit_kernel`, u = K coefficients. From `fit_markers`, the marker effects."""


def estimate_variances(
    terms: Callable[[float], tuple[float, float]], degrees_of_freedom: int, *, least_ratio: float, residual_floor: float
) -> Variances:
    """Maximise the restricted likelihood, with Ve at or above `residual_floor`.

    For a variance ratio, `terms` gives y'Py and the log determinants that go with P, in units of Vu.
    """

    def profile(log_ratio: float) -> Variances:
        ratio = float(np.exp(log_ratio))
        squares, log_det = terms(ratio)
        squares = max(squares, 1e-200)
        free, least = squares / degrees_of_freedom, residual_floor / ratio
        variance = max(free, least)
        deviance = degrees_of_freedom * np.log(variance) + squares / variance + log_det
        return Variances(ratio, float(variance), -deviance / 2, bool(least > free))

    lowest = max(least_ratio, RATIO_BOUNDS[0])
    grid = np.linspace(np.log(lowest), np.log(max(RATIO_BOUNDS[1], 1e12 * lowest)), 40)
    likelihoods = np.array([profile(point).log_likelihood for point in grid])  # A likelihood can have several peaks.
    # Where no marker varies it is flat. Rounding must not then choose a tiny ratio, which would magnify rounding.
    best = np.flatnonzero(likelihoods >= likelihoods.max() - 1e-8)[-1]
    bracket = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    found = minimize_scalar(lambda point: -profile(point).log_likelihood, bounds=bracket, options={"xatol": 1e-7})
    return profile(found.x)


@serial_blas()
def fit_kernel(
    kernel: np.ndarray, y: np.ndarray, fixed: np.ndarray, weight: np.ndarray | None = None, residual_floor: float = 0
) -> MixedFit:
    """Fit with var(u) = Vu kernel. `fixed` is samples x effects, of full rank, and holds the intercept."""
    root, data = _weighted(y, fixed, weight)
    form = band_reduce(kernel, root)
    rotated = form.rotate(data)

    def products(ratio: float) -> tuple[np.ndarray, float]:
        solved, log_det = _solve(form.band, ratio, rotated)
        return rotated @ solved.T, log_det

    variances, effects = _fit(products, fixed.shape, KERNEL_ROUNDING * _norm(form.band), residual_floor)
    residual = np.append(-effects, 1) @ rotated
    solved, _ = _solve(form.band, variances.variance_ratio, residual[None])
    return MixedFit(**vars(variances), fixed_effects=effects, coefficients=root * form.rotate(solved, back=True)[0])


@serial_blas()
def fit_markers(
    markers: np.ndarray, y: np.ndarray, fixed: np.ndarray, weight: np.ndarray | None = None, residual_floor: float = 0
) -> MixedFit:
    """The fit of `fit_kernel(markers.T @ markers)`, cheaper when `markers` (markers x samples) has the fewer rows."""
    root, data = _weighted(y, fixed, weight)
    scaled = markers * root
    form = band_reduce(scaled @ scaled.T, np.ones(len(markers)))
    rotated, plain = form.rotate(data @ scaled.T), data @ data.T

    def products(ratio: float) -> tuple[np.ndarray, float]:
        solved, log_det = _solve(form.band, ratio, rotated)
        return (plain - rotated @ solved.T) / ratio, log_det + (len(y) - len(markers)) * np.log(ratio)

    variances, effects = _fit(products, fixed.shape, 1e-9 * _norm(form.band), residual_floor)
    residual = np.append(-effects, 1) @ rotated
    solved, _ = _solve(form.band, variances.variance_ratio, residual[None])
    return MixedFit(**vars(variances), fixed_effects=effects, coefficients=form.rotate(solved, back=True)[0])


def check_degrees_of_freedom(fixed: np.ndarray) -> None:
    n, n_fixed = fixed.shape
    if n <= n_fixed:
        raise InputError(f"{n} samples are too few to fit {n_fixed} fixed effects. Use fewer covariates.")


def _weighted(y: np.ndarray, fixed: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The roots of the weights, and the fixed effects and then y as rows, scaled by them."""
    check_degrees_of_freedom(fixed)
    root = np.ones(len(y)) if weight is None else np.sqrt(weight, dtype=np.float64)
    return root, np.vstack([fixed.T, y]) * root


def _norm(band: np.ndarray) -> float:
    """About the largest eigenvalue."""
    return float(band[0].max() + 2 * np.linalg.norm(band[1:], axis=0).max())


def _solve(band: np.ndarray, ratio: float, rows: np.ndarray) -> tuple[np.ndarray, float]:
    """Each row times the inverse of B + ratio I, and that matrix's log determinant."""
    if len(band) == 2:
        pivots, _, solved, info = dptsv(band[0] + ratio, band[1, : max(1, band.shape[1] - 1)], rows.T)
    else:
        factor, solved, info = dpbsv(np.vstack([band[0] + ratio, band[1:]]), rows.T, lower=True)
        pivots = np.square(factor[0])
    return solved.T, np.inf if info else float(np.log(pivots).sum())


def _fit(
    products: Callable[[float], tuple[np.ndarray, float]], shape: tuple[int, ...], least_ratio: float, floor: float
) -> tuple[Variances, np.ndarray]:
    """The variances and fixed effects, given [X y]' inv(K + ratio I) [X y] and log det(K + ratio I) as `products`."""

    def effects(gram: np.ndarray) -> np.ndarray:
        return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])

    def terms(ratio: float) -> tuple[float, float]:
        gram, log_det = products(ratio)
        return gram[-1, -1] - gram[-1, :-1] @ effects(gram), log_det + np.linalg.slogdet(gram[:-1, :-1])[1]

    variances = estimate_variances(terms, shape[0] - shape[1], least_ratio=least_ratio, residual_floor=floor)
    return variances, effects(products(variances.variance_ratio)[0])
