"""How heterozygous each line is, apart from how uncertain its dosages are."""

from dataclasses import dataclass

import numpy as np

from gptools._numerics.meiosis import sum_zygosity
from gptools.genotypes import Genotypes
from gptools.genotypes.imputed import observed

INBRED = 0.4  # A line is inbred below this share of the heterozygosity that random mating would give.


@dataclass(frozen=True, eq=False)
class Zygosity:
    """By line. With p the share of its chromosomes that carry alt, the first two are weighted sums over markers."""

    heterozygous: np.ndarray
    """The expectation of p (1 - p)."""
    uncertain: np.ndarray
    """The variance of p, which is 0 at a whole call."""
    inbred: np.ndarray


def zygosity(g: Genotypes, weights: np.ndarray | None = None) -> Zygosity:
    """Split each line's dosages into heterozygosity and uncertainty.

    An imputed dosage of 1 does not make an inbred line heterozygous. So a missing call is as often heterozygous as
    the line's other calls. A fractional dosage lies between the two homozygotes in an inbred line, and between the
    nearest whole dosages in any other.

    Parameters
    ----------
    g
        The lines.
    weights
        By marker; 1 by default.

    Returns
    -------
    Zygosity
    """
    g = g.filled()
    fill, means, ploidy = np.array(g.fill), g.means, g.ploidy
    weight = np.ones(len(means)) if weights is None else weights

    def sums(view: Genotypes) -> np.ndarray:
        parts = view.map_blocks(
            lambda at: sum_zygosity(view.dosages(at), fill[at], means[at], weight[at], 1.0 * ploidy)
        )
        return sum(parts, np.zeros((6, len(g)))) / ploidy**2

    whole, fractional, missing, total, seen, expected = sums(g.replace(fill=None))
    if observed(g).source is not g.source:
        *_, seen, expected = sums(observed(g))
    share = np.minimum(seen / np.maximum(expected, 1e-12), 1)
    inbred = share <= INBRED * (ploidy - 1) / ploidy
    heterozygous = whole + np.where(inbred, 0, fractional) + share * missing
    return Zygosity(heterozygous, np.maximum(total - heterozygous, 0), inbred)
