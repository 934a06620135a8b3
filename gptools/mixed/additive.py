"""The additive model on a training set, fitted once for all who need it, and what it says of the covariates."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from weakref import WeakKeyDictionary

import numpy as np

from gptools.kinship import kinship_scale
from gptools.mixed import reml
from gptools.training import Training

FOLLOWS_KINSHIP = 0.03  # The share of the markers' variance, beyond chance, from which covariates follow the kinship


def once_per_training[Result](function: Callable[[Training], Result]) -> Callable[[Training], Result]:
    """Keep the result for as long as the `Training` lives, so that the models fitted on it share the work."""
    results: WeakKeyDictionary[Training, Result] = WeakKeyDictionary()
    locks: WeakKeyDictionary[Training, threading.Lock] = WeakKeyDictionary()

    @wraps(function)
    def remembered(training: Training) -> Result:
        with locks.setdefault(training, threading.Lock()):
            if training not in results:
                results[training] = function(training)
        return results[training]

    return remembered


@once_per_training
def fit_gblup(training: Training) -> reml.MixedFit:
    """The model y = Xb + u + e with var(u) = Vu kinship, by REML."""
    return reml.fit_kernel(training.kinship, training.y, training.fixed, training.weight, training.residual_floor)


@once_per_training
def fit_ridge(training: Training) -> reml.MixedFit:
    """The same model as y = Xb + Zu + e on centred dosages; its coefficients are marker effects."""
    g = training.genotypes
    if len(g.markers) < len(g):
        centred = g.dosages(centre=g.means)
        return reml.fit_markers(centred, training.y, training.fixed, training.weight, training.residual_floor)
    fit, scale = fit_gblup(training), kinship_scale(g)
    return replace(
        fit,
        variance_ratio=fit.variance_ratio * scale,
        genetic_variance=fit.genetic_variance / scale,
        coefficients=g.marker_sums(fit.coefficients) / scale,
    )


def covariate_effects(training: Training, covariates: np.ndarray) -> np.ndarray:
    """What the training samples say that the given covariates add to a phenotype, beyond the average sample's.

    The effects are fitted beside all markers, so that a covariate which partly follows the families does not take
    their genetic differences with it.
    """
    if training.fixed.shape[1] == 1:
        return np.zeros(len(covariates))
    return training.in_basis(covariates) @ fit_ridge(training).fixed_effects[1:]


def adjusted(training: Training) -> Training:
    """The same samples with the covariates' effects taken out of `y`, for methods without fixed effects."""
    if not training.covariates.size:
        return training
    y = training.y - covariate_effects(training, training.covariates)
    return training.replace(y=y, covariates=training.covariates[:, :0])


def kinship_explained(training: Training) -> float:
    """The share of the markers' variance that the covariates explain, beyond what as many random ones would."""
    basis = training.fixed[:, 1:]  # Its columns are orthogonal, with a mean square of 1.
    n, count = basis.shape
    if not count:
        return 0.0
    matrix = training.kinship
    return float(np.vdot(basis, matrix @ basis) / n / max(np.trace(matrix), 1e-12) - count / (n - 1))


def across_families(training: Training) -> Training:
    """The training set without the covariates that stand for families, whose differences offspring inherit.

    They are those named like families, and the groups if the markers follow them: groups may also be years of entry.
    """
    families, groups = list(training.family_columns), list(training.group_columns)
    if groups and kinship_explained(training.replace(covariates=training.covariates[:, groups])) >= FOLLOWS_KINSHIP:
        families += groups
    return training.replace(covariates=np.delete(training.covariates, families, axis=1)) if families else training
