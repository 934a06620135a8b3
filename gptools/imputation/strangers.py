"""Notice samples on a panel whose haplotypes the donors lack, as in a cross of new parents.

What was learnt from the donors would be too bold for them. So each sample is tested on some of its own calls.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from gptools._util.parallel import parallel_map
from gptools.imputation.calls import evenly, hide, shares
from gptools.imputation.donors import Donors
from gptools.imputation.predictors import Recipients, open_window
from gptools.imputation.stacking import Evidence, Stack

MOST_WINDOWS, FOLDS, FOLDS_TRIED = 32, 4, 2
TOLERANCE = 0.1  # A hidden call is further from the other calls than most missing ones are, which costs some slope.


def trust(donors: Donors, recipients: Recipients, stack: Stack) -> np.ndarray:
    """For each sample, the factor by which to shrink its predictions towards the mean.

    It is the slope of its hidden calls on their predictions, or 1 unless that is clearly less.
    """
    g, every = recipients.g, recipients.density.windows(donors)
    fold_of = np.random.default_rng(0).integers(FOLDS, size=len(g.markers))
    thinned = [hide(g, np.repeat(np.arange(FOLDS)[:, None] == fold, len(g), 1), fold_of) for fold in range(FOLDS_TRIED)]

    def sums(job: tuple[int, int]) -> np.ndarray:
        fold, (core, span) = job[0], every[job[1]]
        targets = core.start + np.flatnonzero(fold_of[core] == fold)
        targets = targets[(g.calls(targets) >= 0).any(axis=1)]
        truth, totals = shares(g, targets), np.zeros((4, len(g)))
        for opened in open_window(donors, replace(recipients, g=thinned[fold]), span, targets, truth >= 0):
            evidence = Evidence.of([opened], stack.settings, donors)
            x = stack.predict(evidence)[0] - evidence.mean
            y = truth[np.searchsorted(targets, opened.markers), opened.samples] - evidence.mean
            totals += [np.bincount(opened.samples, term, len(g)) for term in (None, x * x, x * y, (y - x) ** 2)]
        return totals

    jobs = product(range(FOLDS_TRIED), evenly(len(every), MOST_WINDOWS).tolist())
    count, squares, products, errors = sum(parallel_map(sums, jobs), np.zeros((4, len(g))))
    squares = np.maximum(squares, 1e-9)
    shortfall, variance = np.maximum(1 - products / squares, 1e-9), errors / np.maximum(count, 1) / squares
    doubted = np.maximum(1 - (TOLERANCE**2 + 4 * variance) / shortfall**2, 0) * (count >= 10)
    return np.clip(1 - shortfall * doubted, 0, 1).astype(np.float32)
