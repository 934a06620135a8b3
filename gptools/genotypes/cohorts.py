"""Find the cohorts that were genotyped on a low-density panel, from the pattern of their missing calls.

The pattern is there whether the files were merged here or by hand. A failed sample lacks calls too, but not the same
ones as other samples.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gptools.genotypes.matrix import Genotypes

SCREENING_MARKERS, SCREENING_SAMPLES = 2048, 1000
FEWEST_SAMPLES = 3
SAME_PANEL = 0.6  # The Jaccard index of two samples' called markers. Random halves of the markers give 1/3.
MOST_SEEDS = 12


@dataclass(frozen=True)
class Cohort:
    samples: np.ndarray
    """Their positions."""
    markers: np.ndarray
    """The positions of the panel's markers."""


def low_density_cohorts(g: Genotypes) -> list[Cohort]:
    """Group the samples that lack over half of the markers by the panel that they share.

    Parameters
    ----------
    g
        Genotypes as they were read.

    Returns
    -------
    list of Cohort
        The largest first; empty for one platform. A sample that is in none has the full set of markers, or has failed.
    """
    missing = roughly_missing(g)
    waiting = np.flatnonzero(missing > 0.5)
    if len(waiting) >= FEWEST_SAMPLES and gaps_mark_families(g):  # A family of similar parents is no panel.
        waiting = np.flatnonzero(missing > 0.8)
    if len(waiting) < FEWEST_SAMPLES:
        return []
    n_called = np.zeros(len(g), int)
    n_called[waiting] = calls_by_sample(g[waiting])
    waiting = waiting[n_called[waiting] > 0]
    cohorts, tried = [], np.zeros(len(g), bool)
    for _ in range(MOST_SEEDS):
        if len(waiting) < FEWEST_SAMPLES or not len(untried := waiting[~tried[waiting]]):
            break
        seed = untried[np.argsort(n_called[untried], kind="stable")[len(untried) // 2]]
        common = calls_by_sample(g[waiting, calls_by_marker(g[[seed]]) > 0])
        alike = waiting[common >= SAME_PANEL * (n_called[waiting] + n_called[seed] - common)]
        tried[alike] = True
        if len(alike) >= FEWEST_SAMPLES:
            panel = np.flatnonzero(calls_by_marker(g[alike]) >= len(alike) / 2)
            # A poor sample of the cohort has few calls, but none off the panel.
            inside = np.isin(waiting, alike) | (calls_by_sample(g[waiting, panel]) >= 0.9 * n_called[waiting])
            cohorts.append(Cohort(waiting[inside], panel))
            waiting = waiting[~inside]
    return sorted(cohorts, key=lambda cohort: -len(cohort.samples))


def cohort_labels(g: Genotypes, cohorts: list[Cohort]) -> pd.Series:
    """By sample, the name of its low-density cohort, or else of its file if several were merged, or else "dense"."""
    labels = pd.Series([g.file_of.get(sample, "dense") for sample in g.samples], g.samples, "str", "cohort")
    for number, cohort in enumerate(cohorts, 1):
        labels.iloc[cohort.samples] = f"panel {number} ({len(cohort.markers):,} markers)"
    return labels


def gaps_mark_families(g: Genotypes) -> bool:
    """Whether each family lacks the markers that do not segregate in it, as in many nested association panels.

    Then several groups of samples each share their gaps, and all markers segregate alike wherever they are called.
    """
    samples = np.sort(np.random.default_rng(0).permutation(len(g))[:SCREENING_SAMPLES])
    calls = _screened(g[samples])
    gaps = ~(calls >= 0)
    if np.median(gaps.mean(axis=0)) < 0.05:
        return False
    common = gaps.T.astype(np.float32) @ gaps
    own = common.diagonal()
    group_size = np.median((common > SAME_PANEL * (own + own[:, None] - common)).sum(axis=1))
    counts = (~gaps).sum(axis=1)
    frequencies = np.where(gaps, 0, calls).sum(axis=1)[counts > 0] / counts[counts > 0] / g.ploidy
    if not len(frequencies) or not FEWEST_SAMPLES <= group_size < 0.3 * len(samples):
        return False
    low, high = np.quantile(np.minimum(frequencies, 1 - frequencies), [0.1, 0.9])
    return bool(low > 0.15 and high - low < 0.15)


def roughly_missing(g: Genotypes) -> np.ndarray:
    """Each sample's share of missing calls, at up to 2,048 markers."""
    return 1 - (_screened(g) >= 0).mean(axis=0)


def _screened(g: Genotypes) -> np.ndarray:
    """The calls at markers drawn the same way each time. A stride could fall on a panel, and find no gap."""
    total = len(g.markers)
    return g.calls(np.sort(np.random.default_rng(0).choice(total, min(total, SCREENING_MARKERS), replace=False)))


def calls_by_sample(g: Genotypes) -> np.ndarray:
    return sum(g.map_blocks(lambda block: (g.calls(block) >= 0).sum(axis=0)), np.zeros(len(g), int))


def calls_by_marker(g: Genotypes) -> np.ndarray:
    return np.concatenate(list(g.map_blocks(lambda block: (g.calls(block) >= 0).sum(axis=1))))
