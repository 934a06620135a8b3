"""Markov chain Monte Carlo for a few large marker effects on top of a kernel, whose own effects are integrated out.

In the kernel's eigenvectors the errors are independent (Zhou et al. 2013), so a move costs one pass over one
marker. Most markers have no effect of their own, and the chain does not sweep them: it proposes to add, drop or
exchange one marker at a time, favouring those that showed promise during the burn-in (Guan and Stephens 2011).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from gptools.genotypes import Genotypes
from gptools.mixed.spectrum import MOST_CALLS, Draws, Spectrum

CLASS_SHARES = np.array([0.002, 0.01, 0.05])  # Of the phenotypic variance, for a marker of average variance
CLASS_COUNTS = np.array([20.0, 5.0, 1.0])  # The markers expected in each class, before the data are seen
PRIOR_STRENGTH = 0.2  # The Dirichlet prior on the classes counts for this share of the markers
HERITABILITIES = (np.arange(50) + 0.5) / 50  # The kernel's share of what the large effects leave, equally likely
MOVES = (100, 300)  # In an iteration: a tenth of the markers, within these bounds
NEIGHBOURS = 10
SCANS = 4
KEPT_DRAWS = 400


@dataclass(frozen=True)
class Posterior:
    effects: np.ndarray
    inclusion: np.ndarray
    variance_ratio: float
    draws: Draws | None


class _State(NamedTuple):
    residual: np.ndarray
    effect: np.ndarray
    kind: np.ndarray
    """Each marker's class; -1 for none."""


class _Given(NamedTuple):
    """What stays fixed while markers move."""

    markers: np.ndarray
    precision: np.ndarray
    slabs: np.ndarray
    prior_odds: np.ndarray


def sample_effects(
    g: Genotypes, y: np.ndarray, spectrum: Spectrum, *, iterations: int, burn_in: int, seed: int | None
) -> Posterior:
    """The posterior of the large effects in y = Xb + Z effects + u + e, where `spectrum` describes u."""
    markers, positions = _candidates(g, spectrum.basis)
    contrasts = (y - y.mean()) @ spectrum.basis
    unit = float(np.sqrt(np.mean(np.square(contrasts))))
    effects, inclusion = np.zeros((2, len(g.markers)))
    if not unit or not len(positions):
        return Posterior(effects, inclusion, spectrum.variances(y).variance_ratio, None)

    precisions = (1 / (np.outer(HERITABILITIES, spectrum.values / spectrum.scale - 1) + 1)).astype(np.float32)
    slabs = CLASS_SHARES * len(contrasts) / np.einsum("ms,ms->m", markers, markers).mean(dtype=float)
    effects[positions], inclusion[positions], residuals, share, variance = _chain(
        markers,
        (contrasts / unit).astype(np.float32),
        precisions,
        np.log(precisions, dtype=float).sum(axis=1),
        slabs,
        spectrum.residual_floor / unit**2,
        iterations,
        burn_in,
        np.random.default_rng(seed),
    )
    draws = Draws(residuals.T * unit, unit**2 * variance * share / spectrum.scale)
    return Posterior(effects * unit, inclusion, spectrum.scale * (1 - share) / share, draws)


def _candidates(g: Genotypes, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Contrasts and positions of the markers that vary beyond the fixed effects, evenly thinned if too many."""
    step = -(-len(g) * len(g.markers) // MOST_CALLS)
    thinned, centre, basis = g.take(markers=slice(None, None, step)), g.means[::step], basis.astype(np.float32)

    def rotate(block: slice) -> tuple[np.ndarray, np.ndarray]:
        rotated = thinned.dosages(block, centre=centre) @ basis
        varies = np.einsum("ms,ms->m", rotated, rotated) > 1e-8 * basis.shape[1]
        return rotated[varies], (block.start + np.flatnonzero(varies)) * step

    markers, positions, count = np.empty((len(centre), basis.shape[1]), np.float32), [], 0
    for rotated, places in thinned.map_blocks(rotate):
        markers[count : count + len(rotated)] = rotated
        positions.append(places)
        count += len(rotated)
    return markers[:count], np.concatenate(positions)


@numba.njit(cache=True, nogil=True)
def _chain(
    markers: np.ndarray,
    y: np.ndarray,
    precisions: np.ndarray,
    log_dets: np.ndarray,
    slabs: np.ndarray,
    residual_floor: float,
    iterations: int,
    burn_in: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
    """Mean effects, inclusion probabilities, draws of the residual, and the means of its heritability and variance."""
    m, n = markers.shape
    state = _State(y.copy(), np.zeros(m), np.full(m, -1, np.int8))
    active, size = np.empty(m, np.int64), 0
    promise, rate, cumulative = np.zeros(m), np.ones(m), np.ones(m)
    kept = iterations - burn_in
    thin = -(-kept // KEPT_DRAWS)
    effects, inclusion, residuals = np.zeros(m), np.zeros(m), np.empty((-(-kept // thin), n))
    mean_share = mean_variance = 0.0
    for iteration in range(iterations):
        level, variance = _draw_variances(state.residual, precisions, log_dets, residual_floor, rng)
        precision = precisions[level] / np.float32(variance)
        if iteration <= burn_in and iteration % max(1, burn_in // SCANS) == 0:
            _scan(_Given(markers, precision, slabs, CLASS_COUNTS / m), state, promise)
            rate = 0.5 * promise / promise.sum() + 0.5 / m
            cumulative = np.cumsum(rate)
        given = _Given(markers, precision, slabs, _draw_prior_odds(state.kind, active[:size], rng))
        size = _move(given, state, active, size, rate, cumulative, rng)
        if iteration >= burn_in:
            for marker in active[:size]:
                effects[marker] += state.effect[marker]
                inclusion[marker] += 1
            mean_share += HERITABILITIES[level] / kept
            mean_variance += variance / kept
            for contrast in range(n):  # Assigning whole rows takes numba seconds to compile.
                residuals[(iteration - burn_in) // thin, contrast] = state.residual[contrast]
    return effects / kept, inclusion / kept, residuals, mean_share, mean_variance


@numba.njit(cache=True, nogil=True)
def _draw_variances(
    residual: np.ndarray, precisions: np.ndarray, log_dets: np.ndarray, residual_floor: float, rng: np.random.Generator
) -> tuple[int, float]:
    """A position in `HERITABILITIES`, and the variance that it divides."""
    n = len(residual)
    squares = (precisions @ (residual * residual)).astype(np.float64) + 1e-4 * n  # A trait without noise stays finite.
    least = residual_floor / (1 - HERITABILITIES)
    variances = np.maximum(squares / n, least)
    fit = 0.5 * (log_dets - n * np.log(variances) - squares / variances)
    level = _pick(np.cumsum(np.exp(fit - fit.max())), rng)
    return level, max(squares[level] / rng.chisquare(n), least[level])


@numba.njit(cache=True, nogil=True)
def _draw_prior_odds(kinds: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each class, its share of the markers over the share that has no effect."""
    odds, m = np.zeros(len(CLASS_COUNTS)), len(kinds)
    for marker in active:
        odds[kinds[marker]] += 1
    for kind in range(len(odds)):
        odds[kind] = rng.standard_gamma(odds[kind] + PRIOR_STRENGTH * CLASS_COUNTS[kind]) + 1e-100
    return odds / rng.standard_gamma(m - len(active) + PRIOR_STRENGTH * max(m, CLASS_COUNTS.sum()))


@numba.njit(cache=True, nogil=True)
def _scan(given: _Given, state: _State, promise: np.ndarray) -> None:
    """Add to `promise` each marker's probability of inclusion, given all others."""
    by_class = np.empty(len(given.slabs))
    for marker in range(len(promise)):
        log_odds = _evidence(given, marker, state.residual, by_class)[0]
        promise[marker] += 1.0 if state.kind[marker] >= 0 else 1 / (1 + np.exp(-log_odds))


@numba.njit(cache=True, nogil=True)
def _move(
    given: _Given,
    state: _State,
    active: np.ndarray,
    size: int,
    rate: np.ndarray,
    cumulative: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Metropolis-Hastings moves with the effect integrated out. The first `size` of `active` are in the model."""
    by_class, others = np.empty(len(given.slabs)), np.empty(len(given.slabs))
    for _ in range(min(max(MOVES[0], len(rate) // 10), MOVES[1])):
        move = int(4 * rng.random())  # Add, drop, exchange for a neighbour, exchange for a promising marker
        if move == 0:
            marker = _pick(cumulative, rng)
            if state.kind[marker] >= 0:
                continue
        elif size:
            slot = int(size * rng.random())
            marker, size = active[slot], size - 1
            active[slot] = active[size]
            _shift(state, given.markers, marker, 0.0, -1)
        else:
            continue
        log_odds, score, information = _evidence(given, marker, state.residual, by_class)
        chance = np.log(rng.random())
        if move < 2:
            for_adding = log_odds - np.log(rate[marker] * (size + 1))
            if (chance >= for_adding) if move == 0 else (chance < -for_adding):
                continue
        else:
            step = int((2 * NEIGHBOURS + 1) * rng.random()) - NEIGHBOURS
            other = marker + step if move == 2 else _pick(cumulative, rng)
            if 0 <= other < len(rate) and state.kind[other] < 0:
                theirs = _evidence(given, other, state.residual, others)
                if chance < theirs[0] - log_odds + (0.0 if move == 2 else np.log(rate[marker] / rate[other])):
                    marker, score, information, by_class, others = other, theirs[1], theirs[2], others, by_class
        kind = _pick(by_class, rng)
        spread = 1 / (information + 1 / given.slabs[kind])
        _shift(state, given.markers, marker, score * spread + np.sqrt(spread) * rng.standard_normal(), kind)
        active[size] = marker
        size += 1
    return size


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _evidence(given: _Given, marker: int, residual: np.ndarray, by_class: np.ndarray) -> tuple[float, float, float]:
    """The log odds that a marker now left out has an effect, its score and its information.

    `by_class` receives the running sum of the classes' odds, up to a factor.
    """
    row, precision = given.markers[marker], given.precision
    score = information = np.float32(0)
    for contrast in range(len(row)):
        weighted = row[contrast] * precision[contrast]
        score += weighted * residual[contrast]
        information += weighted * row[contrast]
    largest, total = 0.5 * score**2 / (information + 1 / given.slabs[-1]), 0.0
    for kind, slab in enumerate(given.slabs):
        gain = 0.5 * score**2 / (information + 1 / slab)
        total += given.prior_odds[kind] * np.exp(gain - largest) / np.sqrt(1 + information * slab)
        by_class[kind] = total
    return largest + np.log(total), float(score), float(information)


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _shift(state: _State, markers: np.ndarray, marker: int, effect: float, kind: int) -> None:
    row, residual, step = markers[marker], state.residual, np.float32(state.effect[marker] - effect)
    for contrast in range(len(row)):
        residual[contrast] += step * row[contrast]
    state.effect[marker], state.kind[marker] = effect, kind


@numba.njit(cache=True, nogil=True)
def _pick(cumulative: np.ndarray, rng: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))
