import numpy as np
import oracles
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gptools import InputError, simulate
from gptools.kinship import kinship
from gptools.mixed import reml
from gptools.models import GBLUP, RKHS, RRBLUP

PRECISIONS = {"check_sample_weight_equivalence_on_dense_data": "weights are precisions, not counts of samples"}


def test_gblup_agrees_with_rrblup(rice):
    expected = rice.table("rrblup.tsv").set_index("sample").loc[rice.g.samples]
    model = GBLUP().fit(rice.g, rice.y)
    np.testing.assert_allclose(model.breeding_values(rice.g), expected["gblup_value"], atol=1e-3)
    np.testing.assert_allclose(model.prediction_error_variance(rice.g), expected["gblup_pev"], rtol=1e-3)
    found = model.mean_, model.genetic_variance_, model.residual_variance_, model.penalty_
    np.testing.assert_allclose(found, (116.3885, 239.926, 77.144, 3953.3), rtol=1e-3)
    np.testing.assert_allclose(RRBLUP().fit(rice.g, rice.y).predict(rice.g), expected["ridge_prediction"], atol=1e-3)


@pytest.mark.parametrize("n_markers", [40, 400])
def test_weights_and_covariates_follow_dense_algebra(lines, n_markers):
    rng, g = np.random.default_rng(0), lines.g.take(markers=slice(None, None, 400 // n_markers)).filled()
    weight, covariate = rng.uniform(0.3, 3, len(g)), rng.normal(size=len(g))
    y, z = lines.y.to_numpy() + 2 * covariate, g.to_numpy() - g.means
    fixed = np.column_stack([np.ones(len(y)), covariate - covariate.mean()])
    penalty, effects, dual = oracles.reml(z @ z.T, y, fixed, weight / weight.mean())
    model = RRBLUP().fit(g, y, weight, covariates=covariate)
    assert model.penalty_ == pytest.approx(penalty, rel=1e-3)
    np.testing.assert_allclose(model.predict(g), effects[0] + z @ z.T @ dual, atol=1e-4)


def test_both_forms_of_reml_agree(lines):
    g, fixed = lines.g.take(markers=slice(30)).filled(), np.ones((len(lines.g), 1))
    z = g.dosages(centre=g.means).astype(float)
    by_markers, by_kernel = (
        reml.fit_markers(z, lines.y.to_numpy(), fixed),
        reml.fit_kernel(z.T @ z, lines.y.to_numpy(), fixed),
    )
    assert by_markers.log_likelihood == pytest.approx(by_kernel.log_likelihood)
    np.testing.assert_allclose(by_markers.coefficients, z @ by_kernel.coefficients, atol=1e-6)


def test_the_series_says_which_samples_take_part_in_any_order(lines):
    y = lines.y.iloc[::2]
    expected = GBLUP().fit(lines.g.to_numpy()[::2], y.to_numpy()).predict(lines.g)
    untidy = pd.concat([y[::-1], pd.Series({"stranger": 9.0, lines.g.samples[1]: np.nan})])
    np.testing.assert_allclose(GBLUP().fit(lines.g, untidy).predict(lines.g), expected, atol=1e-6)


def test_redundant_and_constant_covariates_change_nothing(lines):
    sex = pd.Series(np.resize(["F", "M"], len(lines.y)), lines.y.index)
    many = pd.DataFrame({"sex": sex, "again": (sex == "M") * 3.0, "constant": 0.1})
    one, other = (GBLUP().fit(lines.g, lines.y, covariates=covariates).predict(lines.g) for covariates in (sex, many))
    np.testing.assert_allclose(one, other, atol=1e-6)


def test_kinship_is_vanradens(lines):
    x = lines.g.to_numpy()
    p = np.nanmean(x, axis=0) / 2
    z = np.nan_to_num(x - 2 * p)
    np.testing.assert_allclose(kinship(lines.g), z @ z.T / (2 * p * (1 - p)).sum(), atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y.rename(lambda name: name.lower()), "Only 0 sample"),
        (lambda y: pd.concat([y, y[:1]]), "several phenotypes"),
        (lambda y: y.astype("str") + "x", "numeric trait"),
        (lambda y: y.to_numpy()[1:], "159 phenotypes for 160 samples"),
    ],
)
def test_bad_phenotypes_are_named(lines, change, message):
    with pytest.raises(InputError, match=message):
        GBLUP().fit(lines.g, change(lines.y))


def test_genotypes_work_in_scikit_learns_cross_validation(lines):
    scores = [cross_val_score(GBLUP(), x, lines.y, cv=3) for x in (lines.g, lines.g.to_numpy())]
    np.testing.assert_allclose(*scores, atol=1e-5)


@parametrize_with_checks([GBLUP(), RRBLUP()], expected_failed_checks=lambda _: PRECISIONS)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_score_joins_samples_by_name(lines):
    model, some = GBLUP().fit(lines.g, lines.y), lines.y.sample(100, random_state=0)
    expected = r2_score(some, model.predict(lines.g.select(samples=some.index)))
    assert model.score(lines.g, some) == pytest.approx(expected)


def test_shap_values_count_from_the_mean_whatever_the_imputation(lines):
    g = lines.g.filled(np.full(400, 2.0))
    model = RRBLUP().fit(g, lines.y)
    np.testing.assert_allclose(model.explain(g).mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(model.explain(g).sum(axis=1) + model.expected_value_, model.predict(g), atol=1e-5)


@pytest.mark.parametrize("n_markers", [60, 400])
def test_the_known_error_is_a_floor_under_the_residual_variance(lines, n_markers):
    g = lines.g.filled().take(markers=slice(n_markers))
    y = simulate.trait(g, h2=1, n_qtl=60).phenotype
    known = pd.Series(0.1, y.index)
    assert GBLUP().fit(g, y).reliability(g).mean() > 0.999
    model = GBLUP().fit(g, y, error_variance=known)
    assert model.residual_variance_ == pytest.approx(0.1)
    assert model.reliability(g).mean() < 0.98
    assert RKHS().fit(g, y, error_variance=known).variances_["residual"] == pytest.approx(0.1)

    def deviance(log_variance):
        v = np.exp(log_variance) * kinship(g) + 0.1 * np.eye(160)
        inverse = np.linalg.inv(v)
        residual = y - inverse.sum(axis=0) @ y / inverse.sum()
        return np.linalg.slogdet(v)[1] + np.log(inverse.sum()) + residual @ inverse @ residual

    assert model.genetic_variance_ == pytest.approx(np.exp(minimize_scalar(deviance, bounds=(-5, 3)).x), rel=1e-3)
    noisy = GBLUP().fit(g, lines.y, error_variance=known / 100)
    assert noisy.residual_variance_ == pytest.approx(GBLUP().fit(g, lines.y).residual_variance_)


def test_breeding_values_keep_the_differences_between_families(lines):
    plain = GBLUP().fit(lines.g, lines.y)
    cross = lines.family.rename("Kreuzung")
    for arguments in ({"covariates": lines.family}, {"covariates": cross, "groups": cross}):
        model = GBLUP().fit(lines.g, lines.y, **arguments)
        np.testing.assert_allclose(model.breeding_values(lines.g), plain.breeding_values(lines.g))
        np.testing.assert_allclose(model.reliability(lines.g), plain.reliability(lines.g))
    site = GBLUP().fit(lines.g, lines.y + 9 * (lines.family == "F01"), covariates=lines.family.rename("site"))
    np.testing.assert_allclose(site.breeding_values(lines.g), model.predict(lines.g) - model.mean_, atol=1e-4)


@pytest.mark.parametrize("argument", ["y", "sample_weight", "error_variance"])
def test_a_table_in_place_of_one_value_for_each_sample_is_refused(lines, argument):
    with pytest.raises(InputError, match=r"shape \(160, 1\)"):
        GBLUP().fit(lines.g, **{"y": lines.y, argument: lines.y.abs().to_frame()})
