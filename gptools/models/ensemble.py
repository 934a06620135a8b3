"""A weighted average of four models, with weights learned inside the training data."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from gptools.models.base import GenomicRegressor
from gptools.models.bayes import large_effects
from gptools.models.covariance import additive_covariance, gaussian_covariance
from gptools.models.solution import KernelScore, Solution, solve
from gptools.models.spectrum import check_size
from gptools.parallel import parallel_map
from gptools.training import Training

# The Dirichlet prior on the weights
PRIOR = {"GBLUP": 1.0, "BayesianRegression": 0.5, "RKHS": 0.5, "RKHS with large effects": 0.5}
PRIOR_DRAWS = 20_000


def stack(errors: np.ndarray, prior: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """The posterior mean of the weights of models, given their held-out `errors` as models x samples.

    This is stacking (Breiman 1996), averaged over all weights instead of optimised, so that weak evidence leaves
    them near the Dirichlet `prior`. Evidence that rests on a few samples or groups counts for less.
    """
    candidates = np.random.default_rng(0).dirichlet(prior, PRIOR_DRAWS)
    losses = np.einsum("ck,ck->c", candidates @ (errors @ errors.T), candidates)
    if losses.min() <= 0:
        return prior / prior.sum()
    return softmax(-_effective_samples(errors, groups) / 2 * np.log(losses)) @ candidates


def _effective_samples(errors: np.ndarray, groups: np.ndarray | None) -> float:
    """The number of samples over the design effect: the loss's slope varies more between groups than if independent."""
    common = errors.mean(axis=0)
    apart = errors - common
    slopes = pd.DataFrame((apart * common).T)
    observed = np.square((slopes if groups is None else slopes.groupby(groups, sort=False).sum()).to_numpy()).sum()
    expected = np.mean(np.square(common)) * np.square(apart).sum()
    return len(common) * (expected / observed if observed > expected else 1)


def members(training: Training, seed: int | None) -> list[Solution]:
    """The models of `PRIOR`, in its order."""
    check_size(training)
    training.kinship  # noqa: B018  Made here on all cores, not twice on one each.

    def pair(gaussian: bool) -> list[Solution]:
        covariance = (gaussian_covariance if gaussian else additive_covariance)(training)
        large = large_effects(training, covariance, seed=seed)
        return [solve(training, training.y, covariance), solve(training, training.y, covariance, large)]

    return [solution for both in parallel_map(pair, [False, True]) for solution in both]


class Ensemble(GenomicRegressor, KernelScore):
    """GBLUP, `BayesianRegression`, `RKHS`, and `RKHS` fitted jointly with large marker effects, averaged.

    The weights follow how well the members predict each training sample without its group, and are shrunk towards
    GBLUP. After `fit` they are in `weights_`.
    """

    stored = (*KernelScore.stored, "shares_")

    def __init__(self, *, random_state: int | None = 1) -> None:
        self.random_state = random_state

    @property
    def weights_(self) -> pd.Series:
        """Each member's weight. They add up to 1."""
        return pd.Series(self.shares_, name="weight").rename_axis("model")

    def _fit(self, training: Training) -> None:
        solutions = members(training, self.random_state)
        errors = np.array([solution.errors for solution in solutions]) * np.sqrt(training.weight)
        shares = stack(errors, np.array(list(PRIOR.values())), training.groups)
        self.shares_ = dict(zip(PRIOR, shares.tolist(), strict=True))
        # The members have one form and one bandwidth, so their average is one model of that form.
        fields = zip(*(vars(solution).values() for solution in solutions), strict=True)
        average = Solution(*(shares @ np.array(field) for field in fields))
        self._keep(training, average, gaussian_covariance(training))
