"""The additive model with one variance for all markers, seen from the markers and from the samples."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from gptools._numerics.factors import Whitener
from gptools._numerics.folds import group_numbers
from gptools._util.parallel import serial_blas
from gptools.genotypes import Genotypes
from gptools.genotypes.imputed import recovered_shares
from gptools.kinship import kinship, kinship_scale, kinship_with
from gptools.kinship.products import tiles
from gptools.mixed.additive import across_families, fit_gblup, fit_ridge
from gptools.mixed.families import family_ratio, with_families
from gptools.models.base import GenomicRegressor, Samples
from gptools.models.solution import LinearScore
from gptools.training import Training


class RRBLUP(GenomicRegressor, LinearScore):
    """Ridge regression on dosages, with the variance ratio estimated by REML (Endelman 2011). GMStool calls it RRB.

    After `fit`: `effects_` for each copy of the alt allele, `intercept_`, and the variance ratio `penalty_`.
    """

    stored: ClassVar[tuple[str, ...]] = (*LinearScore.stored, "penalty_")

    @staticmethod
    def from_effects(g: Genotypes, effects: np.ndarray, mean: float) -> RRBLUP:
        """A model with given marker effects, which predicts `mean` for the average sample of `g`."""
        model = RRBLUP()
        model.effects_, model.penalty_, model.means_ = effects, 0.0, g.means
        model.intercept_ = float(mean - g.means @ effects)
        model.remember_markers(g)
        return model

    def _fit(self, training: Training) -> None:
        fit = fit_ridge(training)
        self.effects_, self.penalty_ = fit.coefficients, fit.variance_ratio
        self.means_ = training.genotypes.means
        self.intercept_ = float(fit.fixed_effects[0] - self.effects_ @ self.means_)


class GBLUP(RRBLUP):
    """Genomic BLUP on VanRaden's kinship: the predictions of `RRBLUP`, and how far each can be trusted.

    After `fit`, also: `mean_`, `genetic_variance_` and `residual_variance_`. The model keeps its training
    genotypes, which the error variances need.

    With the family as a covariate, `predict` compares lines within their family. Breeding values keep the families'
    differences: they and their reliabilities come from `across_families_`, the same model without that covariate.
    """

    stored = (
        *RRBLUP.stored,
        "mean_",
        "genetic_variance_",
        "residual_variance_",
        "reference_",
        "fixed_",
        "weight_",
        "across_families_",
        "family_",
        "family_ratio_",
    )

    def _fit(self, training: Training) -> None:
        super()._fit(training)
        fit = fit_ridge(training)
        self.reference_, self.fixed_, self.weight_ = training.genotypes, training.fixed, training.weight
        self.family_, self.family_ratio_ = group_numbers(len(training.y), training.groups), family_ratio(training)
        self.mean_ = float(fit.fixed_effects[0])
        self.genetic_variance_ = fit.genetic_variance * kinship_scale(self.reference_)
        self.residual_variance_ = fit.residual_variance
        wider = across_families(training)
        self.across_families_: GBLUP | None = None if wider is training else GBLUP().fit_training(wider)

    @property
    def family_variance_(self) -> float:
        """That of the groups' own effects, which no prediction includes. It is 0 where they show none."""
        return self.family_ratio_ * self.genetic_variance_

    def breeding_values(self, X: Samples) -> np.ndarray:
        """Predict breeding values.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        numpy.ndarray
            Deviations from the training samples' mean.
        """
        model = self.across_families_ or self
        return model.predict(X) - model.mean_

    def prediction_error_variance(self, X: Samples) -> np.ndarray:
        """The variance of each breeding value's error (PEV).

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        numpy.ndarray
            By sample. It allows for the estimated fixed effects.
        """
        return self._uncertainties(X)[0]

    def reliability(self, X: Samples) -> np.ndarray:
        """The expected squared correlation of each breeding value with the true one.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        numpy.ndarray
            By sample: 1 - PEV / (Gii Vg).
        """
        return self._uncertainties(X)[1]

    @serial_blas()
    def uncertainty(self) -> Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]:
        """A function that gives both of those, as rows, from `kinship_with` of some samples and `reference_`.

        Its third argument is their `recovered_shares`. Imputed dosages are expectations, so what they miss of a line
        is independent of its prediction, and the whole genetic variance of that adds to the error.
        """
        among = kinship(self.reference_)
        whole = np.trace(among) / recovered_shares(self.reference_).sum()
        kernel = with_families(among, self.family_, self.family_ratio_)
        whitener = Whitener(kernel, self.penalty_ / kinship_scale(self.reference_) / self.weight_)
        fixed = np.linalg.qr(whitener.apply(self.fixed_.T).T)[0]

        @serial_blas()
        def both(cross: np.ndarray, own: np.ndarray, recovered: np.ndarray) -> np.ndarray:
            whitened = whitener.apply(cross)
            explained = np.minimum(np.vecdot(whitened, whitened) - np.square(whitened @ fixed).sum(axis=1), own)
            own = own + (1 - recovered) * whole
            return np.array([self.genetic_variance_ * (own - explained), explained / np.where(own > 0, own, 1)])

        return both

    def _uncertainties(self, X: Samples) -> np.ndarray:
        g, both = self.view(X), (self.across_families_ or self).uncertainty()
        parts = (g[rows] for rows in tiles(len(g)))
        return np.hstack([both(*kinship_with(part, self.reference_), recovered_shares(part)) for part in parts])


class KinshipBLUP(GenomicRegressor):
    """The predictions of `GBLUP` from the kinship alone. Among samples of one `kinship.pooled`, it reads no marker."""

    def _fit(self, training: Training) -> None:
        self.reference_, self.fit_ = training.genotypes, fit_gblup(training)

    def _predict(self, g: Genotypes) -> np.ndarray:
        cross, _ = kinship_with(g, self.reference_)
        return self.fit_.fixed_effects[0] + np.vecdot(cross, self.fit_.coefficients)
