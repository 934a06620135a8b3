"""The form that the kernel and Bayesian models share: marker effects, plus a Gaussian bump at each training sample."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gptools._util.parallel import serial_blas
from gptools.genotypes import Genotypes
from gptools.kinship import kinship_scale, kinship_with
from gptools.kinship.products import tiles
from gptools.mixed.covariance import Covariance, mean_squared_distance, squared_distances
from gptools.mixed.sampler import Posterior
from gptools.models.base import GenomicModel, Samples
from gptools.training import Training

PATH_POINTS = 24


@dataclass(frozen=True)
class Solution:
    """For class indicators, each field has one more axis, the last."""

    effects: np.ndarray
    dual_coef: np.ndarray
    intercept: np.ndarray
    covariate_effects: np.ndarray
    errors: np.ndarray
    """Of predicting each training sample without its group."""


def solve(training: Training, y: np.ndarray, covariance: Covariance, large: Posterior | None = None) -> Solution:
    """The BLUP of `y` under `covariance`, after any `large` marker effects."""
    g, spectrum, centre = training.genotypes, covariance.spectrum, training.genotypes.means
    if large is None:
        effects, rest, ratio, draws = np.zeros(1), y, spectrum.variances(y).variance_ratio, None
    else:
        effects, ratio, draws = large.effects, large.variance_ratio, large.draws
        rest = y - g.sample_sums(large.effects)
    coefficients = spectrum.solve(rest, ratio)
    small = g.marker_sums(coefficients) * (covariance.additive / kinship_scale(g))
    fixed = spectrum.fixed_effects(rest, coefficients)
    return Solution(
        effects + small,
        covariance.gaussian * coefficients,
        fixed[0] - centre @ small,
        fixed[1:],
        spectrum.held_out_errors(rest, ratio, training.groups, draws),
    )


class LinearScore(GenomicModel):
    """A model whose score is `intercept_` plus the dosages times `effects_`."""

    stored: ClassVar[tuple[str, ...]] = ("effects_", "intercept_", "means_")
    intercept_: float | np.ndarray

    @property
    def expected_value_(self) -> float | np.ndarray:
        """The prediction for the training samples' mean genotype, from which `explain` counts."""
        return self._score_at_mean()

    @serial_blas()
    def explain(self, X: Samples) -> np.ndarray:
        """Each marker's part in each prediction.

        These are integrated gradients from the mean genotype (Sundararajan et al. 2017). For marker effects they
        are exact SHAP values.

        Parameters
        ----------
        X
            The samples to explain.

        Returns
        -------
        numpy.ndarray
            Samples x markers. With `expected_value_` they add up to the prediction.
        """
        return self._attributions(self.view(X))

    def _keep(self, training: Training, solution: Solution, covariance: Covariance) -> None:
        self.effects_, self.intercept_, self.means_ = solution.effects, solution.intercept, training.genotypes.means

    def _predict(self, g: Genotypes) -> np.ndarray:
        return self._score(g)

    def _score(self, g: Genotypes) -> np.ndarray:
        return self.intercept_ + g.sample_sums(self.effects_)

    def _score_at_mean(self) -> np.ndarray:
        return self.intercept_ + self.means_ @ self.effects_

    def _attributions(self, g: Genotypes) -> np.ndarray:
        return np.einsum("ms,m...->sm...", g.dosages(centre=self.means_), self.effects_)


class KernelScore(LinearScore):
    """A score that also has a Gaussian bump at each training sample, whose genotypes the model keeps."""

    stored = (*LinearScore.stored, "dual_coef_", "bandwidth_", "reference_", "own_kinship_")

    def _keep(self, training: Training, solution: Solution, covariance: Covariance) -> None:
        super()._keep(training, solution, covariance)
        self.dual_coef_, self.bandwidth_ = solution.dual_coef, covariance.bandwidth
        self.reference_, self.own_kinship_ = training.genotypes, np.diagonal(training.kinship).copy()

    def _bumps(self, cross: np.ndarray, own: np.ndarray) -> np.ndarray:
        return np.exp(-self.bandwidth_ * squared_distances(cross, own, self.own_kinship_))

    def _score(self, g: Genotypes) -> np.ndarray:
        bumps = [self._bumps(*kinship_with(g[rows], self.reference_)) @ self.dual_coef_ for rows in tiles(len(g))]
        return super()._score(g) + np.concatenate(bumps)

    def _score_at_mean(self) -> np.ndarray:
        return super()._score_at_mean() + self._bumps(np.zeros((1, 1)), np.zeros(1))[0] @ self.dual_coef_

    def _attributions(self, g: Genotypes) -> np.ndarray:
        """At t z, on the way from the mean to z, the bump at r has the gradient `rate` (r - t z) times its value."""
        reference, total = self.reference_, super()._attributions(g)
        cross, own = kinship_with(g, reference)
        rate = 2 * self.bandwidth_ / mean_squared_distance(self.own_kinship_) / kinship_scale(reference)
        inwards, outwards = np.zeros((2, *cross.shape))
        points, widths = np.polynomial.legendre.leggauss(PATH_POINTS)
        for t, width in zip((points + 1) / 2, widths / 2, strict=True):
            bumps = rate * width * self._bumps(t * cross, t * t * own)
            inwards += bumps
            outwards += t * bumps

        def add(block: slice) -> None:
            theirs, ours = (one.dosages(block, centre=self.means_).T for one in (reference, g))
            for column, dual_coef in enumerate(self.dual_coef_.reshape(len(reference), -1).T):
                gradient = (inwards * dual_coef) @ theirs - (outwards @ dual_coef)[:, None] * ours
                np.atleast_3d(total)[:, block, column] += ours * gradient

        list(reference.map_blocks(add))
        return total
