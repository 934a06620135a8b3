import numpy as np
import pandas as pd
import pytest

from gptools import Genotypes, InputError, formulas, planning, simulate
from gptools._util.parallel import CORES_VARIABLE
from gptools.kinship import kinship
from gptools.mixed.additive import covariate_effects
from gptools.models import GBLUP
from gptools.training import Training


@pytest.fixture(scope="module")
def population():
    return simulate.population(n_samples=200, n_markers=600, n_families=20)


@pytest.fixture(scope="module")
def y(population):
    return simulate.trait(population.genotypes, h2=0.6).phenotype


@pytest.fixture(scope="module")
def training(population, y):
    return Training.of(population.genotypes, y)


@pytest.fixture(scope="module")
def plan(training):
    return planning.learning_curve(training, repeats=2), planning.estimate(training)


def last_r(training):
    return planning.learning_curve(training, shares=[1], repeats=2)["r"].item()


def test_estimates(training, plan):
    model = GBLUP().fit_training(training)
    genetic = model.genetic_variance_ * np.diagonal(training.kinship).mean()
    assert plan[1].h2 == pytest.approx(genetic / (genetic + model.residual_variance_))
    assert (plan[1].n, plan[1].n_markers) == (200, 600)
    assert plan[1].expected_norm == pytest.approx(plan[0]["expected_norm"].iloc[-1], rel=0.05)


@pytest.mark.parametrize("inbred", [False, True])
def test_me_counts_independent_loci_beneath_the_structure(inbred):
    rng = np.random.default_rng(1)
    frequency = np.repeat(0.5 + rng.choice([-0.25, 0.25], (2, 100)), 400, axis=0)
    dosages = 2 * rng.binomial(1, frequency) if inbred else rng.binomial(2, frequency)
    matrix = kinship(Genotypes.from_numpy(np.repeat(dosages, 3, axis=1)))
    assert planning.effective_segments(matrix, n_pcs=1) == pytest.approx(100, rel=0.1)
    assert planning.effective_segments(matrix, n_pcs=0) < 50


def test_a_fold_agrees_with_gblup_and_with_dense_algebra(population, y):
    rng = np.random.default_rng(2)
    training = Training.of(
        population.genotypes, y, covariates=rng.normal(size=200), sample_weight=rng.uniform(1, 4, 200)
    )
    split = planning._splits(training, [0.3, 1], 5, [1])[0]
    held_out = planning._held_out(training, split, 1)
    reliability, norm = planning._expectations(training, training.kinship, split, 1.5)
    target = training.y[split.held] - covariate_effects(training.take(split.order), training.covariates[split.held])
    for row, size in enumerate(split.sizes):
        rows = split.order[:size]
        predicted = GBLUP().fit_training(training.take(rows)).predict(training.genotypes[split.held])
        np.testing.assert_allclose(held_out[row] - held_out[row].mean(), predicted - predicted.mean(), atol=1e-4)
        np.testing.assert_allclose(held_out["observed"], target)
        noise, fixed, cross = (
            1 / training.weight[rows],
            training.fixed[rows],
            training.kinship[np.ix_(split.held, rows)],
        )
        inverse = np.linalg.inv(training.kinship[np.ix_(rows, rows)] + np.diag(1.5 * noise))
        weights = cross @ (inverse - inverse @ fixed @ np.linalg.solve(fixed.T @ inverse @ fixed, fixed.T @ inverse))
        assert norm[row] == pytest.approx((weights**2 @ noise).mean())
        assert reliability[row] == pytest.approx(
            (weights * cross).sum() / np.diagonal(training.kinship)[split.held].sum()
        )


def test_the_curve_rises_within_its_intervals(plan):
    curve = plan[0]
    assert curve["n"].tolist() == [20, 28, 40, 57, 80, 113, 160]
    assert curve["r"].iloc[-1] > curve["r"].iloc[0] + 0.15
    assert curve["reliability"].is_monotonic_increasing
    assert ((curve["low"] < curve["r"]) & (curve["r"] < curve["high"])).all()


def test_permuted_phenotypes_give_chance(training):
    rng = np.random.default_rng(3)
    permuted = [training.replace(y=rng.permutation(training.y)) for _ in range(20)]
    points = pd.concat(planning.learning_curve(one, shares=[1], repeats=1) for one in permuted)
    assert abs(points["r"].mean()) < 3 * points["r"].sem()
    assert ((points["low"] < 0) & (points["high"] > 0)).sum() >= 17


def test_groups_stay_whole(population, y):
    training = Training.of(population.genotypes, y, groups=population.family)
    for split in planning._splits(training, [0.25, 1], 5, [1]):
        assert not set(training.groups[split.held]) & set(training.groups[split.order])
        assert len(set(training.groups[split.order[: split.sizes[0]]])) == 4
    assert last_r(training) < last_r(Training.of(population.genotypes, y))


def test_covariates_neither_pass_for_accuracy_nor_hide_it(population, y):
    site = pd.Series(np.where(population.family < "F11", "north", "south"), y.index)
    site.iloc[0] = "alone"
    plain, shifted = (
        Training.of(population.genotypes, y + shift * (site == "north"), covariates=site) for shift in (0, 9)
    )
    assert last_r(shifted) == pytest.approx(last_r(plain), abs=1e-4)
    assert planning.learning_curve(shifted, repeats=1).notna().all(axis=None)


def test_the_same_curve_on_any_number_of_cores(training, plan, monkeypatch):
    monkeypatch.setenv(CORES_VARIABLE, "3")
    pd.testing.assert_frame_equal(planning.learning_curve(training, repeats=2), plan[0], check_exact=True)


def test_formulas_are_drawn_on_the_curves_scale(plan):
    curve, estimates = plan
    r = planning.formula_curves(curve, estimates).pivot(index="n", columns="formula", values="r")
    assert set(r.columns) == set(formulas.FORMULAS) - {"wientjes"}
    assert r["daetwyler"].to_numpy() == pytest.approx(formulas.karaman(curve["n"], estimates.h2, estimates.me))
    assert r.max(axis=None) == pytest.approx(np.sqrt(estimates.h2))


def test_a_curve_that_follows_daetwyler_is_continued_by_it():
    n, estimates = np.array([100, 200, 400]), planning.Estimates(500, 0.5, 1, 1000, 0.1)
    r = formulas.karaman(n, 0.5, 300)
    curve = pd.DataFrame({"n": n, "r": r, "low": r - 0.1, "high": r + 0.1, "reliability": r**2 / 0.5})
    forecast = planning.forecast(curve, estimates)
    assert [forecast.r_now, forecast.r] == pytest.approx(formulas.karaman([500, 1000], 0.5, 300))
    assert forecast.low < forecast.r < forecast.high
    assert str(forecast).startswith("Going from 500 to 1,000 training lines should take r from about 0.48 to 0.56")
    assert planning.matching_segments(curve, estimates) == pytest.approx(300)

    chance = curve.assign(r=-0.02, low=-0.15, high=0.1)
    assert "chance" in str(planning.forecast(chance, estimates))
    assert np.isnan(planning.matching_segments(chance, estimates))


def test_a_forecast_from_a_quarter_holds_what_all_lines_give():
    g = simulate.population(n_samples=1400, n_markers=600, n_families=40).genotypes
    y = simulate.trait(g, h2=0.5).phenotype.sample(frac=1, random_state=1)
    quarter, test = Training.of(g, y.iloc[:200]), y.iloc[800:]
    forecast = planning.forecast(planning.learning_curve(quarter, repeats=2), planning.estimate(quarter), factor=4)
    achieved = np.corrcoef(GBLUP().fit(g, y.iloc[:800]).predict(g.select(samples=test.index)), test)[0, 1]
    assert forecast.low < achieved < forecast.high
    assert abs(forecast.r - achieved) < abs(forecast.r_now - achieved)


@pytest.mark.parametrize(("lines", "markers", "h2"), [(30, 600, 0.5), (200, 20, 1.0), (100, 600, 1.0), (100, 600, 0.0)])
def test_extreme_studies_still_get_a_plan(population, lines, markers, h2):
    g = population.genotypes[:lines, :: 600 // markers]
    training = Training.of(g, simulate.trait(g, h2=h2).phenotype)
    curve, estimates = planning.learning_curve(training, repeats=1), planning.estimate(training)
    forecast = planning.forecast(curve, estimates)
    assert 0 <= forecast.low <= forecast.r <= forecast.high <= 1
    assert planning.formula_curves(curve, estimates)["r"].between(0, 1).all()


def test_refusals(population, y, training, plan):
    g = population.genotypes
    for job, message in [
        (lambda: planning.estimate(Training.of(g, y.iloc[:20])), "there are 20"),
        (lambda: planning.estimate(Training.of(g, y * 0)), "same phenotype"),
        (lambda: planning.estimate(Training.of(g, y.map(lambda value: "tall"))), "numeric trait"),
        (lambda: planning.estimate(Training.of(g[:, :2], y)), "Me cannot be estimated"),
        (lambda: planning.learning_curve(Training.of(g, y, groups=np.arange(200) < 3)), "leaves only 3 lines"),
        (lambda: planning.learning_curve(training, folds=200), "2 to 40 folds"),
        (lambda: planning.learning_curve(training, shares=[0.01]), "larger shares"),
        (lambda: planning.forecast(*plan, factor=0), "1 or more"),
        (lambda: planning.forecast(plan[0].tail(1), plan[1]), "two sizes"),
    ]:
        with pytest.raises(InputError, match=message):
            job()
