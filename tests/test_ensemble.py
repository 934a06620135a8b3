"""The Ensemble, and what it and its relatives all promise."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.utils.estimator_checks import check_estimator

from gptools import genotypes, read_genotypes, read_phenotypes, simulate
from gptools.models import (
    GBLUP,
    RKHS,
    BayesianRegression,
    Ensemble,
    GBLUPClassifier,
    RKHSClassifier,
    load_model,
    save_model,
)
from gptools.models.kernel.ensemble import members, stack
from gptools.training import Training

REGRESSORS = [RKHS, BayesianRegression, Ensemble]
KINDS = [*REGRESSORS, GBLUPClassifier, RKHSClassifier]


@pytest.fixture(scope="module")
def lines():
    return simulate.population(n_samples=150, n_markers=300, ploidy=4, inbred=False, missing=0.05)


@pytest.fixture(scope="module")
def trait(lines):
    return simulate.trait(lines.genotypes, n_qtl=20, epistasis=0.3)


def output(model, g):
    return model.predict_proba(g) if is_classifier(model) else model.predict(g)


def fitted(kind, lines, trait):
    y = trait.as_classes(["low", "mid", "top"], [5, 4, 1]) if is_classifier(kind()) else trait.phenotype
    extras = {"covariates": pd.Series(list("ab") * 75, y.index), "sample_weight": np.linspace(1, 3, 120)}
    return kind().fit(lines.genotypes, y.iloc[:120], groups=lines.family, **extras)


@pytest.mark.filterwarnings()  # scikit-learn's, as it refuses infinite classes
@pytest.mark.parametrize("kind", KINDS)
def test_estimator_checks(kind):
    reason = "a weight is a precision; REML counts a repeated sample as a new one, and without noise"
    model = kind(iterations=100, burn_in=20) if kind is BayesianRegression else kind()
    check_estimator(
        model, expected_failed_checks={"check_sample_weight_equivalence_on_dense_data": reason}, on_skip=None
    )


@pytest.mark.parametrize("kind", KINDS)
def test_saving_explaining_and_predicting_one_line(kind, lines, trait, tmp_path):
    model, new = fitted(kind, lines, trait), lines.genotypes[110:]
    save_model(model, tmp_path / "model")
    loaded, expected = load_model(tmp_path / "model"), output(model, new)
    np.testing.assert_allclose(output(loaded, new), expected, atol=1e-10)
    np.testing.assert_allclose(output(loaded, new[-1:]), expected[-1:], atol=1e-10)
    attributions = loaded.explain(new)
    assert attributions.shape == (40, 300, *expected.shape[1:])
    np.testing.assert_allclose(attributions.sum(axis=1) + loaded.expected_value_, expected, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_any_number_of_cores_gives_the_same(kind, lines, trait, monkeypatch):
    monkeypatch.setattr(genotypes.matrix, "BLOCK_CALLS", 1)
    monkeypatch.setattr(genotypes.matrix, "MIN_BLOCK_MARKERS", 70)
    results = []
    for cores in "13":
        monkeypatch.setenv("GPTOOLS_CORES", cores)
        model = fitted(kind, lines, trait)
        results.append(model.explain(lines.genotypes))
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(
        results[0].sum(axis=1) + model.expected_value_, output(model, lines.genotypes), atol=1e-5
    )


@pytest.mark.parametrize("kind", REGRESSORS)
def test_units_and_covariate_effects_do_not_matter(kind, lines, trait):
    g, y, sex = lines.genotypes, trait.phenotype, np.tile([-1.0, 1.0], 75)
    plain = kind().fit(g, y, covariates=sex).predict(g)
    shifted = kind().fit(g, 1e-6 * (y + 20 * sex + 1e4), covariates=sex).predict(g)
    np.testing.assert_allclose(shifted * 1e6 - 1e4, plain, atol=1e-4 if kind is RKHS else 0.1)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_unreliable_phenotypes_count_for_little(kind, lines, trait):
    g, noisy = lines.genotypes, np.arange(150) % 3 == 0
    y = trait.phenotype + noisy * np.random.default_rng(1).normal(scale=10, size=150)
    weighted, plain = (kind().fit(g, y, weight).predict(g) for weight in (np.where(noisy, 0.004, 1), None))
    r = np.corrcoef([trait.genetic_value, weighted, plain])[0]
    assert r[1] > max(0.6, r[2] + 0.2)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_degenerate_data(kind, lines, trait):
    x, y = lines.genotypes.filled().to_numpy()[:40], trait.phenotype.to_numpy()[:40]
    np.testing.assert_allclose(kind().fit(x, np.full(40, 0.1)).predict(x), 0.1)
    np.testing.assert_allclose(kind().fit(np.tile([2, np.nan], (40, 1)), y).predict(x[:, :2]), y.mean(), atol=1e-6)
    np.testing.assert_allclose(kind().fit(x[:, :3], x[:, 0]).predict(x[:, :3]), x[:, 0], atol=0.1)
    twins = kind().fit(np.vstack([x, x]), np.tile(y, 2), groups=np.zeros(80))
    np.testing.assert_allclose(twins.predict(x), y, atol=0.1)
    assert np.isfinite(kind().fit(x[:2], y[:2]).predict(x)).all()


def test_the_ensemble_is_the_weighted_sum_of_its_members(lines, trait, monkeypatch):
    g, training = lines.genotypes[100:], Training.of(lines.genotypes, trait.phenotype.iloc[:100])
    model, alone = Ensemble().fit_training(training), []
    for shares in np.eye(4):
        monkeypatch.setattr("gptools.models.kernel.ensemble.stack", lambda *_, shares=shares: shares)
        alone.append(Ensemble().fit_training(training))
    for member, kind in zip(alone, (GBLUP, BayesianRegression, RKHS), strict=False):
        assert member.weights_.idxmax() == kind.__name__
        np.testing.assert_allclose(member.predict(g), kind().fit_training(training).predict(g), atol=1e-4)
    weights = model.weights_.to_numpy()
    assert weights.sum() == pytest.approx(1)
    np.testing.assert_allclose(model.predict(g), weights @ [member.predict(g) for member in alone], atol=1e-9)
    np.testing.assert_allclose(model.explain(g), np.tensordot(weights, [m.explain(g) for m in alone], 1), atol=1e-9)


def test_weights_start_at_gblup_and_follow_the_evidence():
    rng = np.random.default_rng(1)
    noise = rng.normal(size=2000)
    np.testing.assert_allclose(stack(np.tile(noise, (4, 1))), [0.36, 0.24, 0.24, 0.16], atol=0.005)
    for best in range(4):
        errors = noise + rng.normal(size=(4, 2000)) * (np.arange(4) != best)[:, None]
        assert stack(errors)[best] > 0.8
        assert stack(errors[:, :10])[best] < stack(errors)[best]


def test_copies_within_groups_add_no_evidence():
    rng = np.random.default_rng(1)
    errors = rng.normal(size=30) + rng.normal(size=(4, 30)) * [[0.5], [0.2], [0.5], [0.5]]
    copies = np.repeat(errors, 20, axis=1)
    np.testing.assert_allclose(stack(copies, np.arange(600) // 20), stack(errors), atol=0.05)
    assert stack(copies)[1] > stack(errors)[1] + 0.2


def test_twins_in_one_group_do_not_predict_each_other(lines):
    rng = np.random.default_rng(1)
    y = np.tile(rng.normal(size=150), 2) + rng.normal(scale=0.2, size=300)
    g = genotypes.Genotypes.from_numpy(np.tile(lines.genotypes.to_numpy(), (2, 1)), ploidy=4)
    apart, whole = (members(Training.of(g, y, groups=groups), 1) for groups in (None, np.arange(300) % 150))
    assert max(member.errors.var() for member in apart) < 0.3
    assert min(member.errors.var() for member in whole) > 0.95 * y.var()


def test_wheat_against_the_reference(shared):
    folds = pd.read_csv(shared / "reference/accuracy/folds.tsv", sep="\t", dtype={"sample": str})
    fold = folds[folds["trait"] == "yield_env1"].set_index("sample")["fold"]
    peers = pd.read_csv(shared / "reference/accuracy/baselines.tsv", sep="\t", index_col="trait").loc["yield_env1"]
    g = read_genotypes(shared / "data/wheat/genotypes.csv")
    y = read_phenotypes(shared / "data/wheat/phenotypes.csv")["yield_env1"][fold.index]
    r = pd.DataFrame(index=range(1, 6), columns=["bglr_rkhs", "bglr_bayesb", "ensemble"], dtype=float)
    for k in r.index:
        training, new = Training.of(g, y[fold != k]), g.select(samples=fold.index[fold == k])
        r.loc[k] = [np.corrcoef(kind().fit_training(training).predict(new), y[fold == k])[0, 1] for kind in REGRESSORS]
    np.testing.assert_allclose(r.mean().iloc[:2], peers[r.columns[:2]].astype(float), atol=0.01)
    assert r["ensemble"].mean() > peers["gblup"] + 0.05
