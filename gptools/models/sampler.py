"""Markov chain Monte Carlo for a few large marker effects on top of a kernel, which is integrated out."""

from dataclasses import dataclass

import numba
import numpy as np

from gptools.genotypes import Genotypes
from gptools.models.spectrum import Spectrum

# The classes of effect: the share of the phenotypic variance that an average marker of each explains,
# and how many markers each is expected to hold before the data are seen.
CLASS_SHARES = np.array([0.002, 0.01, 0.05])
CLASS_COUNTS = np.array([20.0, 5.0, 1.0])
COUNT_SHAPE = 1.0
HERITABILITIES = (np.arange(50) + 0.5) / 50
VISITS = 300
SWAPS = 4
NEIGHBOURS = 10
KEPT_DRAWS = 250
TUNINGS = 4


@dataclass(frozen=True)
class Posterior:
    effects: np.ndarray
    inclusion: np.ndarray
    penalty: float
    doubt: np.ndarray


def sample_effects(
    g: Genotypes, y: np.ndarray, spectrum: Spectrum, *, iterations: int, burn_in: int, seed: int | None
) -> Posterior:
    centre, basis = g.means, spectrum.basis.astype(np.float32)
    n, m = basis.shape[1], len(centre)
    markers = np.empty((m, n), np.float32)
    for _ in g.map_blocks(lambda block: np.matmul(g.dosages(block, centre=centre), basis, out=markers[block]).size):
        pass
    target = (y - y.mean()) @ spectrum.basis
    unit = float(np.sqrt(np.mean(np.square(target))))
    squares = np.einsum("ms,ms->m", markers, markers) / n
    varying = squares > 1e-8
    if not unit or not varying.any():
        return Posterior(np.zeros(m), np.zeros(m), spectrum.penalty(y), np.zeros((n, 1)))

    precisions = 1 / (np.outer(HERITABILITIES, spectrum.values / spectrum.scale - 1) + 1)
    slabs = CLASS_SHARES / squares[varying].mean(dtype=float)
    counts = CLASS_COUNTS * min(1, varying.sum() / (2 * CLASS_COUNTS.sum()))
    effects, inclusion, draws, level, variance = _chain(
        markers,
        (target / unit).astype(np.float32),
        precisions.astype(np.float32),
        np.log(precisions).sum(axis=1),
        np.flatnonzero(varying),
        slabs,
        counts,
        iterations,
        burn_in,
        np.random.default_rng(seed),
    )
    share = HERITABILITIES[level].mean()
    doubt = (draws - draws.mean(axis=0)).T / np.sqrt(len(draws) * variance.mean() * share / spectrum.scale)
    return Posterior(effects * unit, inclusion, float(spectrum.scale * (1 - share) / share), doubt)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _evidence(marker, residual, precision, variance, slabs, prior_odds, by_class):
    score, information = np.float32(0), np.float32(0)
    for i in range(len(marker)):
        weighted = marker[i] * precision[i]
        score += weighted * residual[i]
        information += weighted * marker[i]
    b, a = score / variance, information / variance
    top = 0.5 * b * b / (a + 1 / slabs[-1])
    total = 0.0
    for c in range(len(slabs)):
        total += prior_odds[c] * np.exp(0.5 * b * b / (a + 1 / slabs[c]) - top) / np.sqrt(1 + a * slabs[c])
        by_class[c] = total
    return top + np.log(total), b, a


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add(residual, marker, effect):
    step = np.float32(effect)
    for i in range(len(marker)):
        residual[i] += step * marker[i]


@numba.njit(cache=True, nogil=True)
def _chain(markers, y, precisions, log_dets, usable, slabs, counts, iterations, burn_in, rng):
    m, n = len(usable), len(y)
    residual, effect, kind = y.copy(), np.zeros(m), np.full(m, -1, np.int8)
    sums, inclusion = np.zeros(len(markers)), np.zeros(len(markers))
    thin = max(1, (iterations - burn_in) // KEPT_DRAWS)
    kept = (iterations - burn_in + thin - 1) // thin
    draws, levels, variances = np.empty((kept, n), np.float32), np.empty(kept, np.int64), np.empty(kept)
    by_class, members = np.empty(len(slabs)), np.zeros(len(slabs))
    prior_odds, seen = counts / m, np.zeros(m)
    rate, cumulative = np.ones(m), np.ones(m)
    active = np.empty(m, np.int64)
    size, tunings = 0, 0
    for sweep in range(iterations):
        sizes = (precisions @ (residual * residual)).astype(np.float64) + 1e-6 * n
        fit = 0.5 * (log_dets - n * np.log(sizes))
        odds = np.cumsum(np.exp(fit - fit.max()))
        level = np.searchsorted(odds, rng.random() * odds[-1])
        precision, variance = precisions[level], sizes[level] / rng.chisquare(n)

        if sweep <= burn_in and sweep % max(1, burn_in // TUNINGS) == 0:
            for j in range(m):
                log_odds = _evidence(markers[usable[j]], residual, precision, variance, slabs, counts / m, by_class)[0]
                seen[j] += 1.0 if kind[j] >= 0 else 1 / (1 + np.exp(-max(log_odds, -50.0)))
            tunings += 1
            rate = seen / tunings
            rate = 0.5 * rate / rate.sum() + 0.5 / m
            cumulative = np.cumsum(rate)

        visits = min(VISITS, m)
        for _ in range(visits):
            # Birth and death are proposed equally often
            if rng.random() < 0.5:
                j = min(np.searchsorted(cumulative, rng.random()), m - 1)
                if kind[j] >= 0:
                    continue
                log_odds, b, a = _evidence(
                    markers[usable[j]], residual, precision, variance, slabs, prior_odds, by_class
                )
                if np.log(rng.random()) >= log_odds - np.log(rate[j] * (size + 1)):
                    continue
            else:
                if size == 0:
                    continue
                slot = int(rng.random() * size)
                j = active[slot]
                _add(residual, markers[usable[j]], effect[j])
                members[kind[j]] -= 1
                effect[j], kind[j] = 0.0, -1
                size -= 1
                active[slot] = active[size]
                log_odds, b, a = _evidence(
                    markers[usable[j]], residual, precision, variance, slabs, prior_odds, by_class
                )
                if np.log(rng.random()) < np.log(rate[j] * (size + 1)) - log_odds:
                    continue
                other = j + int(rng.random() * (2 * NEIGHBOURS + 1)) - NEIGHBOURS
                correction = 0.0
                if rng.random() < 0.5:
                    other = min(np.searchsorted(cumulative, rng.random()), m - 1)
                    correction = np.log(rate[j] / rate[other])
                if 0 <= other < m and kind[other] < 0:
                    theirs = _evidence(
                        markers[usable[other]], residual, precision, variance, slabs, prior_odds, by_class
                    )[0]
                    if np.log(rng.random()) < theirs - log_odds + correction:
                        j = other
                    log_odds, b, a = _evidence(
                        markers[usable[j]], residual, precision, variance, slabs, prior_odds, by_class
                    )
            c = np.searchsorted(by_class, rng.random() * by_class[-1])
            spread = 1 / (a + 1 / slabs[c])
            effect[j], kind[j] = b * spread + np.sqrt(spread) * rng.standard_normal(), c
            _add(residual, markers[usable[j]], -effect[j])
            members[c] += 1
            active[size] = j
            size += 1

        none = rng.standard_gamma(m - size + COUNT_SHAPE * m / counts.sum())
        for c in range(len(slabs)):
            prior_odds[c] = (
                rng.standard_gamma(members[c] + COUNT_SHAPE)
                / none
                / (1 + COUNT_SHAPE / counts[c])
                * (1 + COUNT_SHAPE / counts.sum())
                + 1e-300
            )

        if sweep >= burn_in:
            for j in active[:size]:
                sums[usable[j]] += effect[j]
                inclusion[usable[j]] += 1
            if (sweep - burn_in) % thin == 0:
                at = (sweep - burn_in) // thin
                draws[at], levels[at], variances[at] = residual, level, variance
    return sums / (iterations - burn_in), inclusion / (iterations - burn_in), draws, levels, variances
