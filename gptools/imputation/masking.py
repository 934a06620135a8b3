"""Measure imputation by hiding known calls."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes, genome_order
from gptools.genotypes.cohorts import calls_by_sample
from gptools.imputation.calls import evenly, hide, marker_moments, shares, well_called
from gptools.imputation.method import impute

SCATTERED_SHARE, PANEL_SHARE = 0.1, 0.2
NEGLIGIBLE_R2 = 0.01
MOST_CALLS, FEWEST_MARKERS, STRETCHES = 10_000_000, 2048, 8


@dataclass(frozen=True)
class Masking:
    """R2 is 1 - squared error / squared error of the marker's mean, over the hidden calls."""

    r2: float
    by_marker: pd.DataFrame
    by_sample: pd.DataFrame
    """Each has `hidden`, the number of calls, and `r2`. Markers and samples with no hidden call are left out."""

    @property
    def beats_mean(self) -> bool:
        return self.r2 > NEGLIGIBLE_R2


def masking_accuracy(g: Genotypes, pattern: Iterable[str] | None = None, *, seed: int = 1) -> Masking:
    """Hide known calls, impute them, and compare.

    Beyond 10 million calls, a few stretches of the genome stand for all of it.

    Parameters
    ----------
    g
        The genotypes.
    pattern
        The markers of a low-density panel: a fifth of the well-called samples keep only these. By default a tenth of
        all calls is hidden at random.
    seed
        It decides which calls are hidden.

    Returns
    -------
    Masking
    """
    rng, g = np.random.default_rng(seed), replace(g, fill=None, pool=None)
    on_panel = None if pattern is None else g.markers.index.isin(list(pattern))
    if on_panel is not None and not on_panel.any():
        raise InputError("None of the panel's markers is in these genotypes.")
    rows = _stretches(g, on_panel)
    g = g.take(markers=rows)
    if on_panel is None:
        masked = hide(g, rng.random((1009, len(g)), np.float32) < SCATTERED_SHARE)
    else:
        dense = rng.permutation(well_called(calls_by_sample(g)))
        thinned = np.isin(np.arange(len(g)), dense[: round(PANEL_SHARE * len(dense))])
        masked = hide(g, np.array([thinned, np.zeros_like(thinned)]), on_panel[rows].astype(int))
    imputed, means = impute(masked), marker_moments(masked)[1]

    def sums(block: slice) -> tuple[np.ndarray, np.ndarray]:
        truth = shares(g, block)
        hidden = (truth >= 0) & ~(masked.calls(block) >= 0)
        errors = [np.where(hidden, truth - guess, 0) ** 2 for guess in (shares(imputed, block), means[block, None])]
        by_marker, by_sample = ([part.sum(axis, dtype=float) for part in (hidden, *errors)] for axis in (1, 0))
        return np.array(by_marker), np.array(by_sample)

    marker_sums, by_sample = [], np.zeros((3, len(g)))
    for markers, samples in g.map_blocks(sums):
        marker_sums.append(markers)
        by_sample += samples
    _, error, baseline = by_sample.sum(axis=1)
    r2 = round(float(1 - error / baseline), 6) if baseline else 0.0
    return Masking(r2, _table(np.hstack(marker_sums), g.markers.index), _table(by_sample, g.samples))


def _stretches(g: Genotypes, on_panel: np.ndarray | None) -> np.ndarray:
    """The markers to use. A panel is kept whole, and it is the markers to be imputed from it that are thinned."""
    n_markers, most = len(g.markers), max(FEWEST_MARKERS, MOST_CALLS // max(len(g), 1))
    if n_markers <= most:
        return np.arange(n_markers)
    length = most // STRETCHES
    if on_panel is not None and on_panel.mean() < 0.1 and on_panel.sum() < most / 8:
        return np.union1d(evenly(n_markers, most), np.flatnonzero(on_panel))
    starts = evenly(n_markers // length, STRETCHES) * length
    return np.sort(genome_order(g.markers)[(starts[:, None] + np.arange(length)).ravel()])


def _table(sums: np.ndarray, index: pd.Index) -> pd.DataFrame:
    hidden, error, baseline = sums
    r2 = 1 - error / np.where(baseline > 0, baseline, np.nan)
    return pd.DataFrame({"hidden": hidden.astype(int), "r2": r2}, index)[hidden > 0]
