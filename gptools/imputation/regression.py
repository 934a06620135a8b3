"""Predict calls by ridge regression on a sample's called markers, with covariances from the donors.

Arrays are markers x samples, as deviations from the markers' means, with NaN where not called. `own` gives each
sample's column among the donors, or -1. A sample is taken out of the covariances that predict it.
Products over samples are taken in double precision and then rounded, so that how BLAS cuts a batch leaves no trace.
"""

import numpy as np
from scipy.linalg import lapack

from gptools._numerics.subsets import solve_subsets
from gptools.imputation.order import windows

CORE, FLANK = 64, 16
RIDGE = 0.4
LEAST_VARIANCE = 1e-3


def from_neighbours(
    donors: np.ndarray, values: np.ndarray, own: np.ndarray, unexplained: np.ndarray, targets: slice
) -> np.ndarray:
    """Complete the `targets` of samples that have most calls. The unknowns are the few missing ones."""
    completed = np.empty((targets.stop - targets.start, values.shape[1]), np.float32)
    for core, span, inner in _windows(targets, len(values)):
        design = _with_intercept(donors[span])
        precision = _precision(design, unexplained[span])
        known = _with_intercept(values[span])
        missing = np.isnan(known)
        known[missing] = 0
        pull, update = _product(known, precision), _leave_out(design, precision, own)
        pull += update * np.einsum("ij,ij->i", update, known)[:, None]
        known -= _solve(precision, update, 1, missing, pull)
        completed[core.start - targets.start : core.stop - targets.start] = known[:, inner].T
    return completed


def from_panel(donors: np.ndarray, values: np.ndarray, own: np.ndarray, donors_at_targets: np.ndarray) -> np.ndarray:
    """Predict other markers for samples that have few calls. The unknowns are the weights of those few."""
    design, known = _with_intercept(donors), _with_intercept(values)
    products = _product(design.T, design)
    called, is_donor = ~np.isnan(known), own >= 0
    # A ridge that follows each marker's own variance does not depend on which markers the other samples have.
    markers = np.arange(len(donors))
    products[markers, markers] += 30 * (products[markers, markers] / len(design) + 0.05)
    update = design[own] * is_donor[:, None]
    weights = _solve(products, update, -1, called, known)
    itself = donors_at_targets[:, own] * np.einsum("ij,ij->i", update, weights)
    return _product(donors_at_targets, design, weights.T) - itself


def left_out_residuals(donors: np.ndarray, unexplained: np.ndarray, targets: slice) -> np.ndarray:
    """What is left of each donor's value at the `targets`, once the other donors predict it from its markers."""
    residuals = []
    for _, span, inner in _windows(targets, len(donors)):
        design = _with_intercept(donors[span])
        precision = _precision(design, unexplained[span])
        pull = design @ precision
        free = np.maximum(1 - np.einsum("ij,ij->i", pull, design), 1e-4)[:, None]
        residuals.append((pull[:, inner] / (free * precision.diagonal()[inner] + pull[:, inner] ** 2)).T)
    return np.vstack(residuals)


def _windows(targets: slice, n_markers: int) -> list[tuple[slice, slice, slice]]:
    """Each core, its span, and the core within the span."""
    cores = [core for core, _ in windows(targets, CORE, 0)]
    spans = [slice(max(0, core.start - FLANK), min(n_markers, core.stop + FLANK)) for core in cores]
    return [(c, s, slice(c.start - s.start, c.stop - s.start)) for c, s in zip(cores, spans, strict=True)]


def _product(*matrices: np.ndarray) -> np.ndarray:
    return np.linalg.multi_dot([matrix.astype(float) for matrix in matrices]).astype(np.float32, order="C")


def _with_intercept(values: np.ndarray) -> np.ndarray:
    """Samples x markers, and a last column of ones."""
    design = np.ones((values.shape[1], len(values) + 1), np.float32)
    design[:, :-1] = values.T
    return design


def _precision(design: np.ndarray, unexplained: np.ndarray) -> np.ndarray:
    """The inverse of the ridged cross-products. The less the markers explain of each other, the larger the ridge."""
    products = (design.T @ design).astype(float)
    markers = np.arange(len(unexplained))
    share = np.clip(unexplained.mean(), 0.02, 0.95)
    total = max(products[markers, markers].sum() / len(design), LEAST_VARIANCE)
    products[markers, markers] += RIDGE * total * share / (1 - share) + 1e-5 * products.diagonal()[:-1].max()
    lower = lapack.dpotri(lapack.dpotrf(products.T, lower=True, overwrite_a=True)[0], lower=True)[0].astype(np.float32)
    precision = np.add(lower, lower.T, order="C")
    np.fill_diagonal(precision, lower.diagonal())
    return precision


def _leave_out(design: np.ndarray, precision: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The vectors whose squares, added to the precision, take each sample out of it (Sherman and Morrison)."""
    if (own < 0).all():
        return np.zeros((len(own), len(precision)), np.float32)
    rows = design[own]
    pull = rows @ precision
    free = np.maximum(1 - np.einsum("ij,ij->i", pull, rows), 1e-4)
    pull *= ((own >= 0) / np.sqrt(free))[:, None]
    return pull


def _solve(matrix: np.ndarray, update: np.ndarray, sign: float, chosen: np.ndarray, right: np.ndarray) -> np.ndarray:
    sizes = np.count_nonzero(chosen, axis=1)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return solve_subsets(matrix, update, float(sign), chosen, right, order)
