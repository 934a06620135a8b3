"""A weighted average of four models, with weights learned inside the training data."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv, softmax

from gptools._util.parallel import parallel_map
from gptools.mixed.additive import without_family_effects
from gptools.mixed.covariance import additive_covariance, gaussian_covariance
from gptools.mixed.spectrum import check_size
from gptools.models.base import GenomicRegressor
from gptools.models.linear.bayes import large_effects
from gptools.models.solution import KernelScore, Solution, solve
from gptools.training import Training

MEMBERS = ("GBLUP", "BayesianRegression", "RKHS", "RKHS with large effects")

# The weights follow from two shares, whose Beta priors both have the mean 0.4, so GBLUP starts with the most.
KERNEL_PRIOR = (0.2, 0.3)  # U-shaped: RKHS holds the kinship already, so the data mostly have to say yes or no.
LARGE_EFFECT_PRIOR = (2.0, 3.0)  # Bell-shaped: large effects are often found by luck, and hedging them pays.
QUANTILES = (np.arange(60) + 0.5) / 60


def stack(errors: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """The posterior mean of the weights of the `MEMBERS`, given their held-out `errors` as members x samples.

    This is stacking (Breiman 1996), averaged over all weights instead of optimised, so that weak evidence leaves
    them near the prior. Evidence that rests on a few samples or groups counts for less.
    """
    kernel, large = (betaincinv(*prior, QUANTILES) for prior in (KERNEL_PRIOR, LARGE_EFFECT_PRIOR))
    candidates = np.kron(np.column_stack([1 - kernel, kernel]), np.column_stack([1 - large, large]))
    losses = np.einsum("ck,ck->c", candidates @ (errors @ errors.T), candidates)
    if losses.min() <= 0:
        return candidates.mean(axis=0)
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
    """The fits of the `MEMBERS`, in their order."""
    check_size(training)

    def pair(gaussian: bool) -> list[Solution]:
        covariance = (gaussian_covariance if gaussian else additive_covariance)(training)
        large = large_effects(training, covariance, seed=seed)
        return [solve(training, training.y, covariance), solve(training, training.y, covariance, large)]

    return [solution for both in parallel_map(pair, [False, True]) for solution in both]


class Ensemble(GenomicRegressor, KernelScore):
    """GBLUP, `BayesianRegression`, `RKHS`, and `RKHS` fitted jointly with large marker effects, averaged.

    The weights follow how well the members predict each training sample without its group, and are shrunk towards
    GBLUP. After `fit` they are in `weights_`.

    Parameters
    ----------
    random_state
        The seed of the Markov chains.
    """

    stored = (*KernelScore.stored, "shares_")

    def __init__(self, *, random_state: int | None = 1) -> None:
        self.random_state = random_state

    @property
    def weights_(self) -> pd.Series:
        """Each member's weight. They add up to 1."""
        return pd.Series(self.shares_, name="weight").rename_axis("model")

    def _fit(self, training: Training) -> None:
        training = without_family_effects(training)
        solutions = members(training, self.random_state)
        errors = np.array([solution.errors for solution in solutions]) * np.sqrt(training.weight)
        shares = stack(errors, training.groups)
        self.shares_ = dict(zip(MEMBERS, shares.tolist(), strict=True))
        # The members have one form and one bandwidth, so their average is one model of that form.
        fields = zip(*(vars(solution).values() for solution in solutions), strict=True)
        average = Solution(*(shares @ np.array(field) for field in fields))
        self._keep(training, average, gaussian_covariance(training))
