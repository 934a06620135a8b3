"""The additive model on a training set, fitted once for all who need it, and what it says of the covariates."""

from dataclasses import replace

import numpy as np

from gptools._numerics.folds import group_numbers
from gptools.kinship import kinship_scale
from gptools.mixed import reml
from gptools.mixed.families import family_ratio, with_families
from gptools.training import Training, once_per_training

FOLLOWS_KINSHIP = 0.03  # The share of the markers' variance, beyond chance, from which covariates follow the kinship


@once_per_training
def fit_gblup(training: Training) -> reml.MixedFit:
    """The model y = Xb + u + e with var(u) = Vu kinship, by REML, and with the families' effects if they have any."""
    kernel = with_families(training.kinship, group_numbers(len(training.y), training.groups), family_ratio(training))
    return reml.fit_kernel(kernel, training.y, training.fixed, training.weight, training.residual_floor)


@once_per_training
def fit_ridge(training: Training) -> reml.MixedFit:
    """The same model as y = Xb + Zu + e on centred dosages; its coefficients are marker effects."""
    g = training.genotypes
    if len(g.markers) < len(g) and not family_ratio(training):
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


def without_family_effects(training: Training) -> Training:
    """The same samples with what GBLUP finds their families to share, beyond the markers, taken out of `y`.

    A flexible model would otherwise spend itself on telling families apart, and predict worse within them.
    """
    return _less_family_effects(training) if family_ratio(training) else training


@once_per_training
def _less_family_effects(training: Training) -> Training:
    family = group_numbers(len(training.y), training.groups)
    effects = family_ratio(training) * np.bincount(family, fit_gblup(training).coefficients)
    return replace(training, y=training.y - effects[family], fits_families=False)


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
    """The training set without the covariates that stand for families, whose differences offspring inherit."""
    families = inherited_columns(training)
    return training.replace(covariates=np.delete(training.covariates, families, axis=1)) if families else training


def inherited_columns(training: Training) -> list[int]:
    """The covariates that stand for families.

    They are those named like families, and the groups if the markers follow them: groups may also be years of entry.
    """
    families, groups = list(training.family_columns), list(training.group_columns)
    if groups and kinship_explained(training.replace(covariates=training.covariates[:, groups])) >= FOLLOWS_KINSHIP:
        families += groups
    return families
