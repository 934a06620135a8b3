"""Pearson's r."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def correlations(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each row's r with `values`; NaN where either is constant, but for rounding."""
    r, centred = np.full(len(rows), np.nan), values - values.mean()
    spread = (centred * centred).sum()
    if spread <= 1e-20 * (values * values).sum():
        return r
    for number, row in enumerate(rows):
        mean, variation, shared = row.mean(), 0.0, 0.0
        for at in range(len(row)):
            variation += (row[at] - mean) ** 2
            shared += (row[at] - mean) * centred[at]
        if variation > 1e-20 * len(row) * mean**2:
            r[number] = shared / np.sqrt(variation * spread)
    return r


@numba.njit(cache=True, nogil=True)
def resampled_correlations(
    kept: np.ndarray, observed: np.ndarray, predicted: np.ndarray, strata: np.ndarray
) -> np.ndarray:
    """For each row of the masks `kept`, the r of deviations from the means of `strata`, which are numbered from 0.

    A constant prediction ranks nothing and scores 0. Where the observed values are constant, r is NaN.
    """
    r = np.full(len(kept), np.nan)
    for number in range(len(kept)):
        at = np.flatnonzero(kept[number])
        if len(at) > 1:
            pair = np.vstack((_deviations(observed[at], strata[at]), _deviations(predicted[at], strata[at])))
            with_itself, with_predicted = correlations(pair, pair[0])
            r[number] = 0 * with_itself if np.isnan(with_predicted) else with_predicted
    return r


@numba.njit(cache=True, nogil=True)
def _deviations(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    means = np.bincount(strata, values) / np.maximum(np.bincount(strata), 1)
    deviations = values - means[strata]
    return deviations if np.abs(deviations).max() > 1e-10 * np.abs(values).max() else np.zeros(len(values))
