"""Sparse Bayesian regression."""

from typing import Any, ClassVar

import numpy as np

from gptools.genotypes import Genotypes
from gptools.kinship import kinship_scale
from gptools.models.base import GenomicRegressor
from gptools.models.linear import linear_score
from gptools.models.sampler import sample_effects
from gptools.models.spectrum import additive_spectrum
from gptools.training import Training


def marker_effects(g: Genotypes, coefficients: np.ndarray) -> np.ndarray:
    """The marker effects that give the genetic values kinship @ coefficients."""
    centre = g.means
    parts = g.map_blocks(lambda block: g.dosages(block, centre=centre) @ coefficients)
    return np.concatenate(list(parts)) / kinship_scale(g)


class BayesianRegression(GenomicRegressor):
    """BayesR's mixture of effect sizes (Erbe et al. 2012) over a polygenic background (Zhou et al. 2013)."""

    stored: ClassVar[tuple[str, ...]] = ("effects_", "intercept_", "inclusion_", "means_", "expected_value_")

    def __init__(self, *, iterations: int = 1500, burn_in: int = 300, random_state: int | None = 1) -> None:
        self.iterations = iterations
        self.burn_in = burn_in
        self.random_state = random_state

    def _fit(self, training: Training) -> None:
        g, spectrum = training.genotypes, additive_spectrum(training)
        posterior = sample_effects(
            g, training.y, spectrum, iterations=self.iterations, burn_in=self.burn_in, seed=self.random_state
        )
        self.means_, self.inclusion_ = g.means, posterior.inclusion
        rest = training.y - linear_score(g, posterior.effects) + posterior.effects @ g.means
        coefficients = spectrum.solve(rest, posterior.penalty)
        self.effects_ = posterior.effects + marker_effects(g, coefficients)
        self.expected_value_ = float(spectrum.fixed_effects(rest, coefficients)[0])
        self.intercept_ = self.expected_value_ - float(self.effects_ @ g.means)
        self.held_out_errors_ = spectrum.held_out_errors(
            rest, posterior.penalty, training.groups, doubt=posterior.doubt
        )

    def _predict(self, g: Genotypes) -> np.ndarray:
        return self.intercept_ + linear_score(g, self.effects_)

    def explain(self, X: Any) -> np.ndarray:
        """Samples x markers: exact SHAP values. Rows sum to prediction - `expected_value_`."""
        return self.view(X).dosages(centre=self.means_).T * self.effects_
