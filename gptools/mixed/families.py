"""What a family shares beyond its markers, such as a part of the field or a cage, as a random effect."""

import numpy as np
from scipy import sparse

from gptools._numerics.folds import group_numbers
from gptools.mixed import engine
from gptools.mixed.engine import Term, indicators
from gptools.training import Training, once_per_training

FEWEST_FAMILIES, FEWEST_MEMBERS = 3, 3
MOST_LINES, MOST_MEMBERS = 2000, 50  # One ratio needs no more lines than these, and its time grows with their cube.
LARGEST_RATIO = 1000


@once_per_training
def family_ratio(training: Training) -> float:
    """The variance of the groups' own effects over the genetic variance, by REML.

    It is 0 unless it exceeds its standard error, and where most groups are single lines or pairs of duplicates.
    """
    family = group_numbers(len(training.y), training.groups)
    sizes = np.bincount(family)
    large = sizes[sizes >= FEWEST_MEMBERS]
    if not training.fits_families or len(large) < FEWEST_FAMILIES or 2 * large.sum() < len(family):
        return 0.0
    some = training if len(family) <= MOST_LINES else training.take(_subsample(family))
    family = group_numbers(len(some.y), some.groups)
    if len(family) <= some.fixed.shape[1] + 2:
        return 0.0
    terms = {
        "line": Term(sparse.eye_array(len(family), format="csr"), some.kinship),
        "family": Term(indicators(family, family.max() + 1)),
    }
    fit = engine.fit(some.y, some.fixed, terms, some.weight, some.residual_floor, enough_gain=0.02)
    if not fit.variances["family"] > fit.standard_errors["family"]:
        return 0.0
    return min(fit.variances["family"] / fit.variances["line"], LARGEST_RATIO)


def with_families(kinship: np.ndarray, family: np.ndarray, ratio: float) -> np.ndarray:
    """The covariance of the lines' values and their families' effects together, in units of the genetic variance."""
    return np.add(kinship, ratio, out=kinship.copy(), where=family[:, None] == family) if ratio else kinship


def _subsample(family: np.ndarray) -> np.ndarray:
    """Some lines of each family, or of as many families as there is room for."""
    rng = np.random.default_rng(0)
    turn = rng.permutation(family.max() + 1)[family]
    order = np.lexsort([rng.random(len(family)), turn])
    place_in_family = np.arange(len(order)) - np.searchsorted(turn[order], turn[order])
    each = max(MOST_MEMBERS, MOST_LINES // (family.max() + 1))
    return np.sort(order[place_in_family < each][:MOST_LINES])
