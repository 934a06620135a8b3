"""The mixed linear model (Yu et al. 2006), with variance components estimated once (Zhang et al. 2010)."""

from typing import Any

import pandas as pd

from gptools._numerics.factors import Whitener
from gptools.genotypes import Genotypes
from gptools.gwas.association import associate
from gptools.gwas.scan import Scan, scan, structure_design
from gptools.mixed import reml
from gptools.training import Training


def mlm(g: Genotypes, y: Any, *, n_pcs: int = 3, covariates: Any = None, sample_weight: Any = None) -> pd.DataFrame:
    """Test each marker, allowing for kinship, its top `n_pcs` eigenvectors and the covariates.

    Returns marker, chrom, pos, p, neg_log10_p, and the effect and se of one copy of effect_allele.
    A marker that does not vary among the samples of `y` has a p of 1.
    """

    def method(training: Training) -> Scan:
        fixed, kinship = structure_design(training, n_pcs), training.kinship
        null = reml.fit_kernel(kinship, training.y, fixed, training.weight, training.residual_floor)
        whiten = Whitener(kinship, null.variance_ratio / training.weight)
        return scan(training.genotypes, training.y, fixed, whiten)[0]

    return associate(method, g, y, covariates, sample_weight)
