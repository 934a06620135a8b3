"""Class traits, tested as each class against the rest."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_ndtr

from gptools import ld
from gptools.genotypes import Genotypes
from gptools.gwas.scan import Scan
from gptools.training import Training

SMALLEST_CLASS = 10  # Among several classes, rarer ones are not worth a scan and its share of the threshold.
CORRECTED_BEYOND = 2.5  # Up to this many standard errors, the linear test's tail is near enough.


def scan_classes(method: Callable[[Training], Scan], training: Training) -> tuple[np.ndarray, ...]:
    """Each marker's best test: its effect, se, -log10 p corrected for the number of classes (Sidak), and class."""
    names, counts = np.unique(training.y, return_counts=True)
    classes = names[1:] if len(names) == 2 else names[counts >= min(SMALLEST_CLASS, int(counts.max()))]
    figures = []
    for name in classes:
        member = (training.y == name).astype(float)
        scan = method(training.replace(y=member))
        figures.append([scan.effect, scan.se, _with_skew(training.genotypes, scan, member.mean())])
    best = np.argmax([score for _, _, score in figures], axis=0)
    effect, se, score = np.array(figures)[best, :, np.arange(len(best))].T
    p = 1 - (1 - 10 ** -np.minimum(score, 8)) ** len(classes)  # Beyond that, it is p times their number.
    return effect, se, np.abs(np.log10(p)) + np.maximum(score - 8, 0), classes[best]


def _with_skew(g: Genotypes, scan: Scan, share: float) -> np.ndarray:
    """-log10 p, lowered where a rare allele meets a rare class, so that the linear test's tail is far too thin.

    The tail is read at the same number of standard errors from the saddlepoint of a sum of dosages over members
    drawn with probability `share`, after Dey et al. (2017).
    """
    t, score = np.nan_to_num(scan.effect / scan.se), scan.neg_log10_p()
    strong = np.flatnonzero(np.abs(t) > CORRECTED_BEYOND)
    for rows in g.pieces(strong):
        unit = ld.standardised(g, rows) * np.sign(t[rows, None])
        observed = np.abs(t[rows]) / np.sqrt(1 + t[rows] ** 2 / len(g)) * np.sqrt(share * (1 - share))
        low, high, odds = np.zeros(len(rows)), np.full(len(rows), 100.0 * np.sqrt(len(g))), np.log(share / (1 - share))
        for _ in range(20):
            tilt = (low + high) / 2
            short = (unit * expit(odds + tilt[:, None] * unit)).sum(axis=1) < observed
            low, high = np.where(short, tilt, low), np.where(short, high, tilt)
        tilted = odds + high[:, None] * unit
        reached = np.minimum(observed, (unit * expit(tilted)).sum(axis=1))
        cumulant = (np.logaddexp(0, tilted) + np.log1p(-share)).sum(axis=1)
        root = np.sqrt(2 * np.maximum(high * reached - cumulant, 0))
        score[rows] = np.minimum(score[rows], -(log_ndtr(-root) + np.log(2)) / np.log(10))
    return score
