"""Regression on a Gaussian kernel of the distances between genotypes."""

import numpy as np

from gptools.mixed.additive import without_family_effects
from gptools.mixed.covariance import gaussian_covariance
from gptools.models.base import GenomicRegressor
from gptools.models.solution import KernelScore, solve
from gptools.training import Training


class RKHS(GenomicRegressor, KernelScore):
    """Reproducing-kernel regression (Gianola and van Kaam 2008): the kinship plus a Gaussian kernel.

    The kernel is exp(-`bandwidth_` d), where d is the squared distance between two genotypes over its mean in the
    training samples. It takes up epistasis and the likeness of close relatives, so predictions are of a line's own
    performance and not of its progeny's. The bandwidth and the variances are found by REML under weak priors.

    After `fit`: `bandwidth_`, and `variances_` with the keys "additive", "gaussian" and "residual".
    """

    stored = (*KernelScore.stored, "variances_")

    def _fit(self, training: Training) -> None:
        training = without_family_effects(training)
        y, covariance = training.y, gaussian_covariance(training)
        self._keep(training, solve(training, y, covariance), covariance)
        fit = covariance.spectrum.variances(y)
        self.variances_ = {
            "additive": fit.genetic_variance * covariance.additive * float(np.mean(self.own_kinship_)),
            "gaussian": fit.genetic_variance * covariance.gaussian,
            "residual": fit.residual_variance,
        }
