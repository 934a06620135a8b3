"""Calls as imputation reads them: as shares of alt alleles, counted, and with some hidden."""

from dataclasses import dataclass

import numpy as np

from gptools._numerics.dosages import decode
from gptools.genotypes import Genotypes
from gptools.genotypes.matrix import Positions


def shares(g: Genotypes, markers: Positions = slice(None)) -> np.ndarray:
    """Markers x samples: dosage / ploidy as float32, NaN where not called."""
    calls = g.calls(markers)
    values = decode(calls, np.full(len(calls), np.nan, np.float32), np.zeros(len(calls), np.float32))
    values /= g.ploidy
    return values


def marker_moments(g: Genotypes) -> np.ndarray:
    """Three rows: each marker's number of calls, and the mean and variance of its shares (0 without calls)."""

    def moments(block: slice) -> np.ndarray:
        values = shares(g, block)
        counts = (values >= 0).sum(axis=1)
        np.fmax(values, 0, out=values)
        means, squares = (part.sum(axis=1, dtype=float) / np.maximum(counts, 1) for part in (values, values**2))
        return np.array([counts, means, np.maximum(squares - means**2, 0)], np.float32)

    return np.hstack(list(g.map_blocks(moments)))


def evenly(total: int, most: int) -> np.ndarray:
    """At most `most` positions, spread evenly over `total`."""
    count = min(total, most)
    return (2 * np.arange(count) + 1) * total // max(2 * count, 1)


def some(total: int, most: int) -> np.ndarray:
    """At most `most` positions, in order, drawn the same way each time. Unlike a stride, they follow no pattern."""
    return np.sort(np.random.default_rng(0).permutation(total)[:most])


def well_called(n_calls: np.ndarray) -> np.ndarray:
    """The positions of the samples with at least half as many calls as the best few."""
    return np.flatnonzero(n_calls >= np.sort(n_calls)[-3:].min(initial=n_calls.max(initial=0)) / 2)


@dataclass(frozen=True)
class _Hidden:
    g: Genotypes
    patterns: np.ndarray
    pattern_of: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.g.shape[::-1]

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        calls = self.g.calls(rows)
        return np.where(self.patterns[self.pattern_of[rows]], -1 if calls.dtype.kind == "i" else np.nan, calls)


def hide(g: Genotypes, patterns: np.ndarray, pattern_of: np.ndarray | None = None) -> Genotypes:
    """A view that lacks some calls. Each marker takes a row of `patterns`, a mask of samples; by default in turn."""
    if pattern_of is None:
        pattern_of = np.arange(len(g.markers)) % len(patterns)
    return Genotypes(_Hidden(g, patterns, pattern_of), g.samples, g.markers, g.ploidy)
