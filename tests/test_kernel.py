import gc
import weakref

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.spatial.distance import cdist

from gptools import simulate
from gptools._util.errors import InputError
from gptools.mixed import covariance, spectrum
from gptools.mixed.spectrum import Spectrum
from gptools.models import GBLUP, RKHS
from gptools.training import Training


@pytest.fixture(scope="module")
def training():
    lines = simulate.population(n_samples=90, n_markers=300, n_families=7, missing=0.03, inbred=False)
    rng = np.random.default_rng(1)
    covariates = rng.normal(size=(90, 2))
    y = simulate.trait(lines.genotypes, epistasis=0.5).phenotype + covariates @ [1, -2] + 50
    weight = rng.uniform(0.3, 3, 90)
    return Training.of(lines.genotypes, y, covariates=covariates, sample_weight=weight, groups=lines.family)


def blup(kernel, penalty, training, rows):
    """Henderson's solution on some rows: the fixed effects and the kernel's coefficients."""
    inverse = np.linalg.inv(kernel[np.ix_(rows, rows)] + np.diag(penalty / training.weight[rows]))
    x, y = training.fixed[rows], training.y[rows]
    fixed = np.linalg.solve(x.T @ inverse @ x, x.T @ inverse @ y)
    return fixed, inverse @ (y - x @ fixed)


def distances(training):
    x = training.genotypes.to_numpy().astype(float)
    squared = cdist(x, x, "sqeuclidean")
    return squared / squared.mean()


def test_spectrum_gives_gblup(training):
    form, gblup = Spectrum.of(training.kinship, training), GBLUP().fit_training(training)
    penalty = form.variances(training.y).variance_ratio
    assert penalty == pytest.approx(gblup.residual_variance_ / gblup.genetic_variance_, rel=1e-4)
    coefficients = form.solve(training.y, penalty)
    fitted = form.fixed_effects(training.y, coefficients)[0] + training.kinship @ coefficients
    np.testing.assert_allclose(fitted, gblup.predict(training.genotypes), atol=1e-4)


@pytest.mark.parametrize("grouping", ["none", "families", "mixed"])
def test_held_out_errors_are_those_of_refitting(training, grouping):
    groups = {"none": None, "families": training.groups, "mixed": np.arange(90) ** 2 // 200}[grouping]
    labels, expected = np.arange(90) if groups is None else groups, np.empty(90)
    for label in set(labels):
        out, kept = np.flatnonzero(labels == label), np.flatnonzero(labels != label)
        fixed, coefficients = blup(training.kinship, 0.8, training, kept)
        expected[out] = training.y[out] - training.fixed[out] @ fixed - training.kinship[out][:, kept] @ coefficients
    errors = Spectrum.of(training.kinship, training).held_out_errors(training.y, 0.8, groups)
    np.testing.assert_allclose(errors, expected, atol=1e-7)


def test_a_covariate_level_of_one_group_does_not_reach_its_errors(training):
    own = training.groups == "F01"
    form = Spectrum.of(training.kinship, training.replace(covariates=own[:, None] * 1.0))
    before, after = (form.held_out_errors(y, 1.0, training.groups) for y in (training.y, training.y + 1000 * own))
    np.testing.assert_allclose(before, after, atol=1e-6)
    assert 0.5 < before[own].std() / training.y[own].std() < 2


def test_likelihood_and_its_slope(training):
    y, point, d = training.y[:, None] - 50, np.log([0.3, 0.5, 0.4, 2.0]), distances(training)

    def plain(point):
        additive, gaussian, residual, bandwidth = np.exp(point)
        v = additive * training.kinship + gaussian * np.exp(-bandwidth * d) + np.diag(residual / training.weight)
        x, inverse = training.fixed, np.linalg.inv(v)
        rest = y - x @ np.linalg.solve(x.T @ inverse @ x, x.T @ inverse @ y)
        return -(np.linalg.slogdet(v)[1] + np.linalg.slogdet(x.T @ inverse @ x)[1] + np.vdot(rest, inverse @ rest)) / 2

    value, slope, _ = covariance.restricted_likelihood(point, y, d, training)
    assert value == pytest.approx(plain(point))
    np.testing.assert_allclose(slope, approx_fprime(point, plain, 1e-6), atol=1e-4)

    mode = np.log([1 / np.diagonal(training.kinship).mean(), 1, 1, covariance.BANDWIDTH_MEDIAN])
    best = np.exp(minimize(lambda point: -plain(point) - covariance._prior(point - mode)[0], point).x)
    found = covariance.gaussian_covariance(training)
    assert found.bandwidth == pytest.approx(best[3], rel=0.1)
    assert found.additive / found.gaussian == pytest.approx(best[0] / best[1], rel=0.1)


def test_predictions_are_the_blup_of_the_reported_variances(training):
    model = RKHS().fit_training(training)
    variances, kinship = model.variances_, training.kinship
    kernel = variances["additive"] * kinship / np.diagonal(kinship).mean()
    kernel += variances["gaussian"] * np.exp(-model.bandwidth_ * distances(training))
    fixed, coefficients = blup(kernel, variances["residual"], training, np.arange(90))
    np.testing.assert_allclose(model.predict(training.genotypes), fixed[0] + kernel @ coefficients, atol=1e-4)


def test_attributions_are_integrated_gradients(training):
    model = RKHS().fit_training(training)
    g, mean = training.genotypes[:1], training.genotypes.means
    away = g.to_numpy()[0] - mean
    path = mean + (np.arange(100)[:, None] + 0.5) / 100 * away
    attributions = model.explain(g)[0]
    for marker in np.argsort(-np.abs(attributions))[[0, 10, 100]]:
        nudge = 0.05 * np.eye(300)[marker]
        gradient = (model.predict(path + nudge) - model.predict(path - nudge)).mean() / 0.1
        assert attributions[marker] == pytest.approx(gradient * away[marker], rel=5e-3)


def test_epistasis_is_taken_up():
    g = simulate.population(n_samples=600, n_markers=200, n_chromosomes=2).genotypes
    trait = simulate.trait(g, h2=0.8, epistasis=0.8)
    rkhs, gblup = (kind().fit(g, trait.phenotype.iloc[::2]) for kind in (RKHS, GBLUP))
    r = np.corrcoef([trait.genetic_value.iloc[1::2], rkhs.predict(g[1::2]), gblup.predict(g[1::2])])[0]
    assert r[1] > r[2] + 0.05
    assert rkhs.variances_["gaussian"] > rkhs.variances_["additive"]


def test_shared_work_lives_as_long_as_its_training(training):
    copy = training.replace()
    shared = weakref.ref(covariance.gaussian_covariance(copy))
    assert covariance.gaussian_covariance(copy) is shared()
    assert covariance.gaussian_covariance(copy.replace(y=-copy.y)) is not shared()
    del copy
    gc.collect()
    assert shared() is None


def test_sizes_are_checked(training, monkeypatch):
    with pytest.raises(InputError, match="fewer covariates"):
        RKHS().fit_training(training.take(np.arange(3)))
    monkeypatch.setattr(spectrum, "MOST_SAMPLES", 50)
    with pytest.raises(InputError, match="at most 50 samples"):
        RKHS().fit_training(training.replace())
