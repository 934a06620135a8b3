"""Greedy choice of the markers that best reproduce an all-marker model.

With effects a, a panel's effects b should minimise (a - b)' S (a - b), where S is the markers' covariance in future
lines. The training lines' own covariance is a poor S: a few hundred markers fit them exactly, through chance
correlations between distant markers that recombination then breaks. So covariances between stretches are halved.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from gptools._util.parallel import serial_blas
from gptools.genotypes import Genotypes, genome_order

STRETCHES = 40
ACROSS_STRETCHES = 0.5
ACROSS_WITHOUT_MAP = 0.9  # Each marker is then a stretch of its own, and linked ones must not be parted too hard.
RIDGE = 0.01
MOST_CANDIDATES = 50_000
SHORTLIST, PICKS_A_ROUND = 1024, 16


@dataclass(frozen=True)
class Order:
    """Markers in the order chosen. Any first part of it is a panel."""

    positions: np.ndarray
    factor: np.ndarray
    """The upper Cholesky factor of their covariance."""
    scores: np.ndarray
    """Markers x targets: the part of each target that a marker adds to those before it."""

    def effects(self, size: int) -> np.ndarray:
        return solve_triangular(self.factor[:size, :size], self.scores[:size])


@dataclass
class _Search:
    """A pivoted Cholesky factorisation of the candidates' covariance, in progress."""

    dosages: np.ndarray
    stretch: np.ndarray
    across: float
    ridge: float
    covariance: np.ndarray
    """Candidates x targets, after the chosen markers."""
    variance: np.ndarray
    factor: np.ndarray
    size: int = 0

    def gains(self) -> np.ndarray:
        return np.where(self.variance > 0, np.square(self.covariance).sum(axis=1) / np.abs(self.variance), -1)

    def shortlist(self, rows: np.ndarray, room: int) -> _Search:
        factor = np.empty((self.size + room, len(rows)), np.float32)
        factor[: self.size] = self.factor[: self.size, rows]
        shared = self.across, self.ridge, self.covariance[rows], self.variance[rows], factor, self.size
        return _Search(self.dosages[rows], self.stretch[rows], *shared)

    def take(self, picks: np.ndarray) -> np.ndarray:
        """Add markers to the panel, and return their scores."""
        done = self.factor[: self.size]
        rows = self.dosages[picks] @ self.dosages.T
        np.multiply(rows, self.across, out=rows, where=self.stretch[picks, None] != self.stretch)
        rows[np.arange(len(picks)), picks] += self.ridge
        rows -= done[:, picks].T @ done
        inverse = np.linalg.inv(np.linalg.cholesky(rows[:, picks].astype(float)))
        rows = inverse.astype(np.float32) @ rows
        self.factor[self.size : self.size + len(picks)] = rows
        scores = inverse @ self.covariance[picks]
        self.covariance -= rows.T @ scores.astype(np.float32)
        least = self.ridge / 2 * np.sign(self.variance)
        self.variance = np.maximum(self.variance - np.einsum("km,km->m", rows, rows), least)
        self.variance[picks] = -1
        self.size += len(picks)
        return scores


@serial_blas()
def choose(g: Genotypes, effects: np.ndarray, size: int, *, include: np.ndarray, allowed: np.ndarray) -> Order:
    """Order `size` markers: those at the positions `include`, then the best of the mask `allowed`.

    `effects` is markers x targets, and each target counts by the variance of its genetic values.
    """
    stretch, across = _stretches(g)
    covariance, variance = _moments(g, effects, stretch, across)
    ridge = RIDGE * float(variance.mean()) or 1.0
    covariance, variance = covariance + ridge * effects, variance + ridge
    promise = np.where(allowed, np.square(covariance).sum(axis=1) / variance, -1)
    promise[include] = np.inf
    candidates = np.sort(np.argsort(-promise, kind="stable")[: min(MOST_CANDIDATES, (promise >= 0).sum())])
    size = min(size, len(candidates))
    state = covariance[candidates], variance[candidates], np.empty((size, len(candidates)), np.float32)
    search = _Search(g.dosages(candidates, centre=g.means), stretch[candidates], across, ridge, *state)

    picks = [np.searchsorted(candidates, include)]
    scores = [search.take(picks[0])]
    while search.size < size:
        # Picking among a shortlist spares a pass over all markers for each pick.
        count = min(PICKS_A_ROUND, size - search.size)
        rows = np.argsort(-search.gains(), kind="stable")[:SHORTLIST]
        short, chosen = search.shortlist(rows, count), []
        for _ in range(count):
            chosen.append(short.gains().argmax())
            short.take(np.array(chosen[-1:]))
        picks.append(rows[chosen])
        scores.append(search.take(picks[-1]))
    order = np.concatenate(picks)
    return Order(candidates[order], search.factor[:, order].astype(float), np.concatenate(scores))


def _stretches(g: Genotypes) -> tuple[np.ndarray, float]:
    count = len(g.markers)
    if not g.has_map:
        return np.arange(count), ACROSS_WITHOUT_MAP
    return np.argsort(genome_order(g.markers)) * STRETCHES // count, ACROSS_STRETCHES


def _moments(g: Genotypes, effects: np.ndarray, stretch: np.ndarray, across: float) -> tuple[np.ndarray, np.ndarray]:
    """S times the effects, and the diagonal of S, as sums over the samples."""
    centre, weights = g.means, effects.astype(np.float32)
    whole = (g.sample_sums(effects) - centre @ effects).astype(np.float32)
    covariance, variance = np.empty(effects.shape), np.empty(len(effects))
    alone = across == ACROSS_WITHOUT_MAP
    for number in range(1 if alone else STRETCHES):
        members = np.arange(len(effects)) if alone else np.flatnonzero(stretch == number)
        pieces = g.pieces(members)
        local = 0 if alone else sum(g.dosages(piece, centre=centre).T @ weights[piece] for piece in pieces)
        for piece in pieces:
            dosages = g.dosages(piece, centre=centre)
            covariance[piece] = dosages @ (across * whole + (1 - across) * local)
            variance[piece] = np.einsum("ms,ms->m", dosages, dosages)
    return covariance + alone * (1 - across) * variance[:, None] * effects, variance
