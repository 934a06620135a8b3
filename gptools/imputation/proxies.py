"""A first filling of the donors' gaps, from each marker's few best proxies.

A marker's regression is learnt where it was called, on proxies that are called where it was not. So it works where
whole cohorts lack the same markers. There, covariances after mean imputation would only give the mean back.
"""

import numpy as np

from gptools.imputation.order import windows

PROXIES, RIDGE = 16, 1.0
CORE, FLANK = 128, 64
CACHED_VALUES = 1 << 17


def from_proxies(values: np.ndarray, teachers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Deviations (markers x samples) with each NaN filled from the `teachers`, and each marker's squared error."""
    called = (~np.isnan(values)).astype(np.float32)
    known = np.vstack([np.where(called > 0, values, 0), np.ones_like(called[:1]), np.zeros_like(called[:1])])
    intercept, nothing = len(values), len(values) + 1
    taught, counted = known.take(teachers, axis=1), called.take(teachers, axis=1)
    completed, errors = known[:intercept].copy(), np.zeros(len(values), np.float32)
    for core, span in windows(slice(0, len(values)), CORE, FLANK):
        gapped = core.start + np.flatnonzero(~called[core].all(axis=1))
        y, has, x, lacks = taught[gapped], counted[gapped], taught[span], 1 - called[gapped]
        r2 = (y @ x.T) ** 2 / ((y**2 @ counted[span].T + 0.2) * (has @ (x**2).T + 0.2))
        worth = r2 * (lacks @ called[span].T / lacks.sum(axis=1, keepdims=True)) ** 2
        best = np.argsort(-worth, stable=True)[:, :PROXIES]
        useful = np.take_along_axis(worth, best, axis=1) > 0
        rows = np.column_stack([np.where(useful, span.start + best, nothing), np.full(len(best), intercept)])

        size = max(1, CACHED_VALUES // (PROXIES * values.shape[1]))
        for part in (slice(first, first + size) for first in range(0, len(gapped), size)):
            design = taught[rows[part]] * has[part, None]
            products, right = design @ design.mT, np.matvec(design, y[part])
            weights = np.linalg.solve(products + RIDGE * np.eye(rows.shape[1]), right[..., None])[..., 0]
            left, count = (y[part] ** 2).sum(axis=1) - np.vecdot(weights, right), has[part].sum(axis=1)
            errors[gapped[part]] = np.where(count < 3, np.inf, left / np.maximum(count - useful[part].sum(axis=1), 1))
            completed[gapped[part]] += lacks[part] * np.vecmat(weights.astype(np.float32), known[rows[part]])
    return completed, errors
