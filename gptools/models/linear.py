"""The additive model with one variance for all markers, seen from the markers and from the samples."""

from typing import Any, ClassVar

import numpy as np

from gptools import reml
from gptools.genotypes import Genotypes
from gptools.kinship import kinship, kinship_scale, kinship_with
from gptools.models.base import GenomicRegressor
from gptools.parallel import serial_blas
from gptools.training import Training


def linear_score(g: Genotypes, effects: np.ndarray) -> np.ndarray:
    """Each sample's sum of dosage times effect."""
    return sum(g.map_blocks(lambda block: effects[block] @ g.dosages(block)), np.zeros(len(g)))


class RRBLUP(GenomicRegressor):
    """Ridge regression on dosages, with the penalty estimated by REML (Endelman 2011). GMStool calls it RRB.

    After `fit`: `effects_` for each copy of the alt allele, `intercept_` and `penalty_`.
    """

    stored: ClassVar[tuple[str, ...]] = ("effects_", "intercept_", "penalty_")

    def _fit(self, training: Training) -> None:
        fit = training.ridge
        self.effects_, self.penalty_ = fit.coefficients, fit.penalty
        self.intercept_ = float(fit.fixed_effects[0] - self.effects_ @ training.genotypes.means)

    def _predict(self, g: Genotypes) -> np.ndarray:
        return self.intercept_ + linear_score(g, self.effects_)

    def explain(self, X: Any) -> np.ndarray:
        """Samples x markers: exact SHAP values, from a line that has the fill value at every marker."""
        return self.view(X).dosages(centre=self.fill_).T * self.effects_


class GBLUP(RRBLUP):
    """Genomic BLUP on VanRaden's kinship: the predictions of `RRBLUP`, and how far each can be trusted.

    After `fit`, also: `mean_`, `genetic_variance_` and `residual_variance_`. The model keeps its training
    genotypes, which the error variances need.
    """

    stored = (*RRBLUP.stored, "mean_", "genetic_variance_", "residual_variance_", "reference_", "fixed_", "weight_")

    def _fit(self, training: Training) -> None:
        super()._fit(training)
        fit = training.ridge
        self.reference_, self.fixed_, self.weight_ = training.genotypes, training.fixed, training.weight
        self.mean_ = float(fit.fixed_effects[0])
        self.genetic_variance_ = fit.genetic_variance * kinship_scale(self.reference_)
        self.residual_variance_ = fit.residual_variance

    def breeding_values(self, X: Any) -> np.ndarray:
        """Predictions as deviations from the training samples' mean."""
        return self.predict(X) - self.mean_

    def prediction_error_variance(self, X: Any) -> np.ndarray:
        """The variance of each breeding value's error, allowing for the estimated fixed effects."""
        return self.uncertainty(*kinship_with(self.view(X), self.reference_))[0]

    def reliability(self, X: Any) -> np.ndarray:
        """1 - PEV / (Gii Vg): the expected squared correlation of a breeding value with the true one."""
        return self.uncertainty(*kinship_with(self.view(X), self.reference_))[1]

    @serial_blas()
    def uncertainty(self, cross: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both of those, from what `kinship_with` gives for some samples and `reference_`."""
        whiten = reml.whitener(kinship(self.reference_), self.penalty_ / kinship_scale(self.reference_), self.weight_)
        whitened, fixed = cross @ whiten.T, np.linalg.qr(whiten @ self.fixed_)[0]
        explained = np.minimum(np.square(whitened).sum(axis=1) - np.square(whitened @ fixed).sum(axis=1), own)
        return self.genetic_variance_ * (own - explained), explained / np.where(own > 0, own, 1)
