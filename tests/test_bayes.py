from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import gammaln, softmax

from gptools import simulate
from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.mixed import sampler
from gptools.mixed.covariance import additive_covariance
from gptools.models import GBLUP, BayesianRegression
from gptools.models.linear import bayes
from gptools.models.solution import solve
from gptools.training import Training


@pytest.fixture(scope="module")
def lines():
    return simulate.population(n_samples=400, n_markers=1000, inbred=False)


@pytest.fixture(scope="module")
def trait(lines):
    return simulate.trait(lines.genotypes, n_qtl=5)


def test_the_chain_samples_the_enumerated_posterior():
    rng = np.random.default_rng(2)
    x = rng.integers(3, size=(40, 4)).astype(float)
    x[4:, 1] = x[4:, 0]  # Two markers in close linkage, between which the chain has to move
    y = 0.9 * x[:, 0] + rng.normal(size=40)
    training = Training.of(Genotypes.from_numpy(x), y)
    form = additive_covariance(training).spectrum
    z, contrasts = form.basis.T @ x, y @ form.basis
    unit = np.sqrt(np.mean(contrasts**2))
    slabs = np.append(0, sampler.CLASS_SHARES / np.mean(z**2))
    prior = sampler.PRIOR_STRENGTH * np.append(sampler.CLASS_COUNTS.sum(), sampler.CLASS_COUNTS)
    shapes = np.outer(sampler.HERITABILITIES, form.values / form.scale - 1) + 1
    precisions = 1 / (np.geomspace(0.1, 5, 40)[:, None, None] * shapes).reshape(-1, 39)
    gram, scores = np.einsum("pc,ci,cj->pij", precisions, z, z), precisions * contrasts / unit @ z
    empty = (np.log(precisions).sum(axis=1) - precisions @ (contrasts / unit) ** 2) / 2
    logs, means, included = [], [], []
    for kinds in map(np.array, product(range(4), repeat=4)):
        system = np.eye(4) + slabs[kinds, None] * gram
        mean = np.linalg.solve(system, (slabs[kinds] * scores)[..., None])[..., 0]
        fit = empty + ((mean * scores).sum(axis=1) - np.linalg.slogdet(system)[1]) / 2
        logs.append(fit + gammaln(prior + np.bincount(kinds, minlength=4)).sum())
        means.append(mean * unit)
        included.append(kinds > 0)
    posterior = softmax(logs)

    found = sampler.sample_effects(training.genotypes, y, form, iterations=40_000, burn_in=500, seed=1)
    np.testing.assert_allclose(found.inclusion, posterior.sum(axis=1) @ included, atol=0.015)
    np.testing.assert_allclose(found.effects, np.einsum("kp,kpm->m", posterior, means), atol=0.004)


def test_large_loci_are_found_and_predict_better(lines, trait):
    g, y = lines.genotypes, trait.phenotype.iloc[::2]
    model, truth = BayesianRegression().fit(g, y), trait.genetic_value.iloc[1::2]
    r = np.corrcoef([truth, model.predict(g[1::2]), GBLUP().fit(g, y).predict(g[1::2])])[0]
    assert r[1] > r[2] + 0.1
    largest = g.markers.index.get_loc(trait.effects.abs().idxmax())
    assert model.inclusion_[largest] > 0.9
    assert model.effects_[largest] == pytest.approx(trait.effects[g.markers.index[largest]], rel=0.25)
    np.testing.assert_allclose(model.predict(g), model.intercept_ + g.to_numpy() @ model.effects_, atol=1e-9)
    np.testing.assert_allclose(model.explain(g), (g.to_numpy() - g[::2].means) * model.effects_, atol=1e-6)


def test_noise_has_no_sure_locus(lines):
    y = np.random.default_rng(1).normal(size=400)
    assert BayesianRegression().fit(lines.genotypes, y).inclusion_.max() < 0.5


def test_outliers_do_not_make_a_locus_of_a_rare_allele(lines, monkeypatch):
    x, y = lines.genotypes.to_numpy()[:150].copy(), np.random.default_rng(1).normal(size=150)
    x[:, 0], x[:2, 0], y[:2] = 0, 2, 10
    winsorized = BayesianRegression().fit(x, y).effects_[0]
    monkeypatch.setattr(bayes, "OUTLIER_BOUND", np.inf)
    assert abs(winsorized) < 0.1 * BayesianRegression().fit(x, y).effects_[0]


@pytest.mark.parametrize(
    ("n_groups", "agreement"), [(40, 0.95), (5, 0.9)]
)  # Reweighting draws is rougher for large groups.
def test_held_out_errors_match_running_the_chain_without_each_group(lines, trait, n_groups, agreement):
    groups = np.arange(200) * n_groups // 200
    training = Training.of(lines.genotypes[::2], trait.phenotype.to_numpy()[::2], groups=groups)
    training = replace(training, fits_families=False)  # The errors are those of the model without them.
    covariance, refitted = additive_covariance(training), np.empty(200)
    errors = solve(training, training.y, covariance, bayes.large_effects(training, covariance, seed=1)).errors
    for group in range(n_groups):
        model = BayesianRegression(iterations=500, burn_in=100).fit_training(training.take(groups != group))
        refitted[groups == group] = training.y[groups == group] - model.predict(training.genotypes[groups == group])
    assert np.mean(errors**2) == pytest.approx(np.mean(refitted**2), rel=0.1)
    assert np.corrcoef(errors, refitted)[0, 1] > agreement


def test_too_many_markers_are_thinned_for_the_large_effects_only(lines, trait, monkeypatch):
    monkeypatch.setattr(sampler, "MOST_CALLS", 150_000)
    model = BayesianRegression().fit(lines.genotypes, trait.phenotype)
    assert set(np.flatnonzero(model.inclusion_) % 3) == {0}
    assert np.count_nonzero(model.effects_) > 900


def test_seeds_differ_only_by_monte_carlo_error(lines, trait):
    one, other = (BayesianRegression(random_state=s).fit(lines.genotypes, trait.phenotype) for s in (1, 2))
    assert 0.998 < np.corrcoef(one.predict(lines.genotypes), other.predict(lines.genotypes))[0, 1] < 1


def test_the_burn_in_must_leave_some_iterations(lines, trait):
    with pytest.raises(InputError, match="burn_in"):
        BayesianRegression(iterations=100).fit(lines.genotypes, trait.phenotype)
