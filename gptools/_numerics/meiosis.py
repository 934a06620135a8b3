"""Passes along the genome for the variance of crosses."""

import numba
import numpy as np

NEARLY_WHOLE, NO_VARIANCE = 0.1, 1e-12


@numba.njit(cache=True, nogil=True)
def factor_chains(gaps: np.ndarray, weights: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Markers x chains: the loadings of a Cholesky factor of C = sum of weight x exp(-rate x distance).

    It is a Kalman filter that observes the chains' sum, from the last marker to the first.
    """
    chains = range(len(weights))
    loadings, unknown = np.zeros((len(gaps), len(weights))), np.zeros((len(weights), len(weights)))
    for marker in range(len(gaps) - 1, -1, -1):
        if gaps[marker] == 0:
            continue
        loading, variance = loadings[marker], 0.0
        for one in chains:
            for other in chains:
                kept = np.exp(-(rates[one] + rates[other]) * gaps[marker])
                unknown[one, other] = kept * unknown[one, other] + (one == other) * weights[one] * (1 - kept)
                loading[one] += unknown[one, other]
            variance += loading[one]
        for one in chains:
            loading[one] = loading[one] / np.sqrt(variance) if variance > NO_VARIANCE else 0.0
        for one in chains:
            for other in chains:
                unknown[one, other] -= loading[one] * loading[other]
    return loadings


@numba.njit(cache=True, nogil=True)
def whiten(
    dosages: np.ndarray,
    centre: np.ndarray,
    effects: np.ndarray,
    kept: np.ndarray,
    loadings: np.ndarray,
    states: np.ndarray,
) -> np.ndarray:
    """Rows whose squares add up to u'Cu for each sample, where u = (dosage - centre) x effect.

    `kept` is each chain's correlation of a marker with the next, and `loadings` are from `factor_chains`. `states`
    carry on to the next block. Markers at one place give one row.
    """
    rows, filled = np.zeros((len(dosages), states.shape[1])), 0
    for marker in range(len(dosages)):
        row, mean, effect = dosages[marker], centre[marker], effects[marker]
        for chain in range(len(states)):
            state = states[chain]
            for sample in range(len(state)):
                state[sample] += (row[sample] - mean) * effect
            if kept[marker, 0] < 1:
                out, loading, carried = rows[filled], loadings[marker, chain], kept[marker, chain]
                for sample in range(len(state)):
                    out[sample] += loading * state[sample]
                    state[sample] *= carried
        filled += kept[marker, 0] < 1
    return rows[:filled]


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
