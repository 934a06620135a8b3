"""The single-step relationship H: the markers' among genotyped lines, passed on to the others by the pedigree."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import inv

from gptools import qc
from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.genotypes.imputed import observed
from gptools.kinship import kinship, kinship_scale
from gptools.pedigree.additive import Ancestry

INBRED_BELOW = 0.25  # Of the heterozygosity under random mating. An F4 line has about half of this.
MOST_GENOTYPED = 20_000  # The fit then takes about 16 GB.
ROUNDING = 1e-5  # G is summed in single precision, and selfing can leave A too little to make up for that.


def relative_heterozygosity(g: Genotypes) -> np.ndarray:
    """Each sample's share of heterozygous calls, over the share that random mating would give."""
    frequency = g.means / g.ploidy
    expected = np.mean(1 - frequency**g.ploidy - (1 - frequency) ** g.ploidy)
    return qc.sample_summary(observed(g))["heterozygosity"].to_numpy() / max(expected, 1e-9)


def ancestry_of(table: pd.DataFrame, g: Genotypes, heterozygosity: np.ndarray) -> Ancestry:
    """From a `completed` pedigree. Lines without genotypes are inbred if most of those with them are."""
    is_inbred = pd.Series(heterozygosity < INBRED_BELOW, g.samples)
    return Ancestry.of(table, g.ploidy, is_inbred.reindex(table.index, fill_value=is_inbred.mean() > 0.5).to_numpy())


@dataclass(frozen=True, eq=False)
class Combined:
    """H by its inverse: that of A, plus `correction` among the genotyped lines (Legarra et al. 2009).

    Their relationship is `shift` + `marker_variance` x the products of their centred dosages + `blend` x A.
    """

    ancestry: Ancestry
    genotyped: np.ndarray
    """Their positions in `ancestry`."""
    centre: np.ndarray
    """The markers' mean dosages."""
    shift: float
    marker_variance: float
    blend: float
    genomic_inverse: np.ndarray
    correction: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, g: Genotypes, reference: pd.Index, blend: float) -> Combined:
        """G is centred on the `reference` samples, and given the mean and the mean diagonal that A has among them."""
        if len(g) > MOST_GENOTYPED:
            raise InputError(
                f"Single-step takes up to {MOST_GENOTYPED:,} genotyped lines, not {len(g):,}. Fit it on those with "
                "phenotypes and their parents, and `predict` the others."
            )
        ancestry = ancestry_of(table, g, relative_heterozygosity(g))
        genotyped, shares = ancestry.positions(g.samples), g.samples.isin(reference) / len(reference)
        expected, genomic = ancestry.block(genotyped), np.array(kinship(g), float)
        means = genomic @ shares
        means -= means @ shares / 2
        genomic -= means
        genomic -= means[:, None]

        shift, spread = shares @ expected @ shares, genomic.diagonal() @ shares
        if spread < 1e-6:  # The markers tell no lines apart.
            blend, spread = 1.0, 1.0
        scale = (1 - blend) * (expected.diagonal() @ shares - shift) / spread
        shift *= 1 - blend
        genomic *= scale
        genomic += shift
        genomic += blend * expected
        genomic[np.diag_indices(len(g))] += scale * ROUNDING
        inverse, correction = (inv(matrix.T, overwrite_a=True, assume_a="pos").T for matrix in (genomic, expected))
        np.subtract(inverse, correction, out=correction)
        centre = g.select(samples=reference).means
        return cls(ancestry, genotyped, centre, shift, scale / kinship_scale(g), blend, inverse, correction)
