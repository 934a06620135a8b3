"""Passes along the genome for the variance of crosses."""

import numba
import numpy as np

NEARLY_WHOLE = 0.1


@numba.njit(cache=True, nogil=True)
def whiten(
    dosages: np.ndarray,
    centre: np.ndarray,
    effects: np.ndarray,
    kept: np.ndarray,
    state: np.ndarray,
) -> np.ndarray:
    """Rows whose squares add up to u'Cu for each sample, where u = (dosage - centre) x effect.

    C is a Markov chain's correlation, and `kept` that of each marker with the next. `state` carries on to the next
    block. Markers at one place give one row.
    """
    rows, filled = np.empty((np.count_nonzero(kept < 1), len(state))), 0
    for marker in range(len(dosages)):
        row, mean, effect, carried = dosages[marker], centre[marker], effects[marker], kept[marker]
        for sample in range(len(state)):
            state[sample] += (row[sample] - mean) * effect
        if carried < 1:
            out, lost = rows[filled], np.sqrt(1 - carried * carried)
            for sample in range(len(state)):
                out[sample] = lost * state[sample]
                state[sample] *= carried
            filled += 1
    return rows


@numba.njit(cache=True, nogil=True)
def sum_zygosity(
    calls: np.ndarray, fill: np.ndarray, means: np.ndarray, weights: np.ndarray, ploidy: float
) -> np.ndarray:
    """For each sample, sums over markers of x (ploidy - x), where x is the dosage or, for a NaN, the fill.

    Weighted: at nearly whole calls, rounded; what interpolating between whole dosages adds to that; at missing calls;
    and at all. Unweighted, where there is a call: of the rounded call, and of the marker's mean.
    """
    whole, fractional, missing = np.zeros(calls.shape[1]), np.zeros(calls.shape[1]), np.zeros(calls.shape[1])
    total, seen, expected = np.zeros(calls.shape[1]), np.zeros(calls.shape[1]), np.zeros(calls.shape[1])
    for marker in range(len(calls)):
        row, weight, stand_in = calls[marker], weights[marker], np.float64(fill[marker])
        usual = means[marker] * (ploidy - means[marker])
        for sample in range(len(row)):
            called = row[sample] == row[sample]
            x = min(max(np.float64(row[sample]) if called else stand_in, 0.0), ploidy)
            nearest = np.rint(x)
            off, spread = abs(x - nearest), weight * x * (ploidy - x)
            between = spread - weight * off * (1 - off) if called else 0.0
            sure = weight * nearest * (ploidy - nearest) if called and off <= NEARLY_WHOLE else 0.0
            whole[sample] += sure
            fractional[sample] += between - sure
            missing[sample] += 0.0 if called else spread
            total[sample] += spread
            seen[sample] += nearest * (ploidy - nearest) if called else 0.0
            expected[sample] += usual if called else 0.0
    return np.stack((whole, fractional, missing, total, seen, expected))
