"""A weighted average of models, with weights learned inside the training data."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gptools.genotypes import Genotypes
from gptools.models.base import GenomicRegressor
from gptools.models.bayes import BayesianRegression
from gptools.models.kernel import RKHS
from gptools.models.linear import RRBLUP
from gptools.models.spectrum import additive_spectrum
from gptools.training import Training


class Ensemble(GenomicRegressor):
    """GBLUP, RKHS and a sparse Bayesian regression, weighted by their errors on held-out groups."""

    stored: ClassVar[tuple[str, ...]] = ("members_", "names_", "shares_", "means_", "expected_value_")

    def __init__(self, *, random_state: int | None = 1) -> None:
        self.random_state = random_state

    def _fit(self, training: Training) -> None:
        self.names_, self.means_ = ["GBLUP", "RKHS", "BayesianRegression"], training.genotypes.means
        models = [RRBLUP(), RKHS(), BayesianRegression(random_state=self.random_state)]
        self.members_: list[Any] = [model.fit_training(training) for model in models]
        spectrum, (base, *others) = additive_spectrum(training), self.members_
        baseline = spectrum.held_out_errors(training.y, spectrum.penalty(training.y), training.groups)
        errors = np.array([baseline, *(model.held_out_errors_ for model in others)]) * np.sqrt(training.weight)
        draws = np.random.default_rng(0).dirichlet([2, 1, 1], 4096)
        fit = -len(baseline) / 2 * np.log(((draws @ (errors @ errors.T)) * draws).sum(axis=1) + 1e-300)
        self.shares_ = np.average(draws, axis=0, weights=np.exp(fit - fit.max()))
        centres = [base.intercept_ + base.effects_ @ self.means_, *(model.expected_value_ for model in others)]
        self.expected_value_ = float(self.shares_ @ centres)

    @property
    def weights_(self) -> pd.Series:
        return pd.Series(self.shares_, pd.Index(self.names_, name="model"), name="weight")

    def _predict(self, g: Genotypes) -> np.ndarray:
        return self.shares_ @ np.array([member.predict(g) for member in self.members_])

    def explain(self, X: Any) -> np.ndarray:
        """Samples x markers: the members' attributions, weighted. Rows sum to prediction - `expected_value_`."""
        g, (base, *others) = self.view(X), self.members_
        total = self.shares_[0] * g.dosages(centre=self.means_).T * base.effects_
        for share, member in zip(self.shares_[1:], others, strict=True):
            total += share * member.explain(g)
        return total
