"""Sparse Bayesian regression: a few large marker effects, and small ones everywhere."""

from dataclasses import dataclass

import numpy as np

from gptools._util.errors import InputError
from gptools.mixed.additive import without_family_effects
from gptools.mixed.covariance import Covariance, additive_covariance
from gptools.mixed.sampler import Posterior, sample_effects
from gptools.models.base import GenomicRegressor
from gptools.models.solution import LinearScore, solve
from gptools.training import Training

ITERATIONS, BURN_IN = 1200, 200
OUTLIER_BOUND = 2.0  # In standard deviations of the leave-one-out errors


def large_effects(
    training: Training,
    covariance: Covariance,
    *,
    seed: int | None,
    iterations: int = ITERATIONS,
    burn_in: int = BURN_IN,
) -> Posterior:
    """Sample the large effects from winsorized phenotypes (Huber 1964).

    Among thousands of markers some rare allele fits any few outliers, and would be given their whole deviation.
    """
    y, spectrum = training.y, covariance.spectrum
    errors = spectrum.held_out_errors(y, spectrum.variances(y).variance_ratio)
    bound = OUTLIER_BOUND * np.sqrt(np.mean(training.weight * errors**2) / training.weight)
    winsorized = y - errors + errors.clip(-bound, bound)
    return sample_effects(training.genotypes, winsorized, spectrum, iterations=iterations, burn_in=burn_in, seed=seed)


@dataclass(kw_only=True, eq=False, repr=False)
class BayesianRegression(GenomicRegressor, LinearScore):
    """BayesR's mixture of effect sizes (Erbe et al. 2012) over a polygenic background (Zhou et al. 2013).

    Every marker has a small effect, as in GBLUP, and may also have a large one from one of three classes.

    After `fit`: `effects_` for each copy of the alt allele, `intercept_`, and `inclusion_`, each marker's posterior
    probability of a large effect. Linked markers share that probability, so add it up over a region.

    Parameters
    ----------
    iterations, burn_in
        The length of the Markov chain, and of its first part, which is left out.
    random_state
        The seed.
    """

    stored = (*LinearScore.stored, "inclusion_")

    iterations: int = ITERATIONS
    burn_in: int = BURN_IN
    random_state: int | None = 1

    def _fit(self, training: Training) -> None:
        if not 0 <= self.burn_in < self.iterations:
            raise InputError(f"burn_in ({self.burn_in}) must be at least 0 and below iterations ({self.iterations}).")
        training = without_family_effects(training)
        covariance = additive_covariance(training)
        large = large_effects(
            training, covariance, seed=self.random_state, iterations=int(self.iterations), burn_in=int(self.burn_in)
        )
        self._keep(training, solve(training, training.y, covariance, large), covariance)
        self.inclusion_ = large.inclusion
