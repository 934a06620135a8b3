"""The single-step relationship H: the markers' among genotyped lines, passed on to the others by the pedigree."""

import numpy as np
import pandas as pd

from gptools import qc
from gptools.genotypes import Genotypes
from gptools.pedigree.additive import Ancestry
from gptools.pedigree.table import completed

INBRED_BELOW = 0.25  # Of the heterozygosity under random mating. An F4 line has about half of this.
MOST_GENOTYPED = 20_000


def relative_heterozygosity(g: Genotypes) -> np.ndarray:
    """Each sample's share of heterozygous calls, over the share that random mating would give."""
    frequency = g.means / g.ploidy
    expected = np.mean(1 - frequency**g.ploidy - (1 - frequency) ** g.ploidy)
    return qc.sample_summary(g)["heterozygosity"].to_numpy() / max(expected, 1e-9)


def ancestry_of(pedigree: pd.DataFrame, g: Genotypes, heterozygosity: np.ndarray) -> Ancestry:
    """Everyone in the pedigree or the genotypes. Lines without genotypes are inbred if most of those with them are."""
    table = completed(pedigree, g.samples)
    is_inbred = pd.Series(heterozygosity < INBRED_BELOW, g.samples)
    return Ancestry.of(table, g.ploidy, is_inbred.reindex(table.index, fill_value=is_inbred.mean() > 0.5).to_numpy())
