"""The mixed linear model (Yu et al. 2006), with variance components estimated once (Zhang et al. 2010)."""

import pandas as pd

from gptools._numerics.factors import Whitener
from gptools.genotypes import Genotypes
from gptools.gwas.association import associate
from gptools.gwas.scan import Scan, scan, structure_design
from gptools.mixed import reml
from gptools.training import BySample, Training


def mlm(
    g: Genotypes,
    y: BySample,
    *,
    n_pcs: int = 3,
    covariates: BySample | None = None,
    sample_weight: BySample | None = None,
    error_variance: BySample | None = None,
) -> pd.DataFrame:
    """Test each marker, allowing for the kinship, its top eigenvectors and the covariates.

    Parameters
    ----------
    g, y, covariates, sample_weight, error_variance
        As for `Training.of`. A trait in text has classes, and each is tested against the rest.
    n_pcs
        The number of eigenvectors that are fixed effects.

    Returns
    -------
    pandas.DataFrame
        marker, chrom, pos, p, neg_log10_p, and the effect and se of one copy of effect_allele. A marker that does
        not vary among the samples of `y` has a p of 1.
    """

    def method(training: Training) -> Scan:
        fixed, kinship = structure_design(training, n_pcs), training.kinship
        null = reml.fit_kernel(kinship, training.y, fixed, training.weight, training.residual_floor)
        whiten = Whitener(kinship, null.variance_ratio / training.weight)
        return scan(training.genotypes, training.y, fixed, whiten)[0]

    training = Training.of(g, y, covariates=covariates, sample_weight=sample_weight, error_variance=error_variance)
    return associate(method, training)
