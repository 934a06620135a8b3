import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from gptools import simulate
from gptools.models import GBLUP, GBLUPClassifier, RKHSClassifier
from gptools.models.kernel.classes import calibrate

each_kind = pytest.mark.parametrize("kind", [GBLUPClassifier, RKHSClassifier])


@pytest.fixture(scope="module")
def g():
    return simulate.population(n_samples=1200, n_markers=300).genotypes


@pytest.fixture(scope="module")
def trait(g):
    return simulate.trait(g, h2=0.8)


def test_two_classes_are_ranked_as_gblup_ranks_their_indicator(g, trait):
    y = trait.phenotype.iloc[::4] > 0.5
    logits = np.log(GBLUPClassifier().fit(g, y).predict_proba(g)) @ [-1, 1]
    assert np.corrcoef(logits, GBLUP().fit(g, y.astype(float)).predict(g))[0, 1] > 1 - 1e-8


def test_calibration_finds_a_known_slope_and_offsets():
    rng = np.random.default_rng(1)
    scores, offsets = rng.normal(scale=0.3, size=(20_000, 3)), np.array([1.0, 0.0, -2.0])
    indicators = rng.multinomial(1, softmax(4 * scores + offsets, axis=1))
    slope, found = calibrate(scores, indicators, np.ones(20_000))
    assert slope == pytest.approx(4, rel=0.05)
    np.testing.assert_allclose(found - found[1], offsets, atol=0.1)


@each_kind
def test_probabilities_are_calibrated_on_new_lines(kind, g, trait):
    y, new = trait.as_classes(["a", "b", "c"], [3, 4, 3]), np.arange(1200) % 3 > 0
    model = kind().fit(g, y[~new])
    probabilities, happened = model.predict_proba(g[new]), y[new].to_numpy(str)[:, None] == model.classes_
    bins = pd.DataFrame({"said": probabilities.ravel(), "seen": happened.ravel()})
    bins = bins.groupby(pd.qcut(bins["said"], 5)).mean()
    np.testing.assert_allclose(bins["seen"], bins["said"], atol=0.06)
    assert bins["seen"].iloc[-1] > 0.6
    assert set(model.predict(g[new])) == {"a", "b", "c"}


@each_kind
def test_noise_gives_the_shares_of_the_classes(kind, g):
    y = np.random.default_rng(1).choice(3, 1200, p=[0.7, 0.25, 0.05])
    model, shares = kind().fit(g[::4], y[::4]), np.bincount(y[::4]) / 300
    by_shares = log_loss(y[1::4], np.tile(shares, (300, 1)))
    assert log_loss(y[1::4], model.predict_proba(g[1::4])) == pytest.approx(by_shares, abs=0.02)


@each_kind
def test_a_class_of_one_sample_and_a_single_class(kind, g, trait):
    y = trait.as_classes(["a", "b"], [1, 1]).iloc[::6].copy()
    plain = kind().fit(g, y.iloc[1:]).predict_proba(g[1::6])
    y.iloc[0] = "rare"
    probabilities = kind().fit(g, y).predict_proba(g[1::6])
    assert 0 < probabilities[:, 2].mean() < 0.02
    np.testing.assert_allclose(probabilities[:, :2], plain, atol=0.1)
    assert set(kind().fit(g[:20], ["only"] * 20).predict(g)) == {"only"}


@each_kind
def test_a_covariate_is_not_taken_for_genes(kind, g):
    rng = np.random.default_rng(1)
    site = g.to_numpy()[::4, :40].sum(axis=1) + rng.normal(scale=3, size=300)
    site = site > np.median(site)
    y = site ^ (rng.random(300) < 0.1)
    blind, told = (kind().fit(g[::4], y, covariates=c).predict_proba(g[1::4])[:, 1] for c in (None, site))
    assert blind.std() > 0.15
    assert told.std() < blind.std() / 3
