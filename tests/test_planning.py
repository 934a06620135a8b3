import json
import re

import numpy as np
import pandas as pd
import pytest

from gptools import Genotypes, InputError, formulas, metrics, planning, simulate, validation
from gptools._util.parallel import CORES_VARIABLE
from gptools.kinship import kinship
from gptools.mixed.additive import covariate_effects
from gptools.models import GBLUP
from gptools.study.config.stages import STAGES
from gptools.study.output.findings.planning import explorer_note, of_planning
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


def dataset(families, grouped, seed=1):
    population = simulate.population(n_samples=200, n_markers=400, n_families=families, seed=seed)
    g, rng = population.genotypes, np.random.default_rng(seed)
    unit = population.family if grouped else g.samples.to_series()
    part = rng.permutation(unit.nunique())[pd.factorize(unit)[0]] % 5
    columns = {"set": np.where(part, "training", "test"), "fold": part, "unit": unit, "group": population.family}
    site = pd.DataFrame({"site": rng.integers(2, size=200).astype(float)}, g.samples)
    y = simulate.trait(g, h2=0.6, seed=seed).phenotype + site["site"]
    samples = pd.DataFrame(columns, g.samples).assign(cluster=0, phenotype=y, weight=rng.uniform(1, 2, 200))
    return validation.Dataset(g, samples, site)


@pytest.mark.parametrize(("families", "grouped"), [(10, False), (50, True), (20, True), (5, True)])
def test_a_studys_curve_ends_on_gblups_headline(families, grouped):
    data = dataset(families, grouped)
    scores = metrics.score(validation.baselines([*data.folds, data.test]))
    headline = scores.query("model == 'GBLUP' and split == 'all' and metric == 'r'")[["value", "low", "high"]]
    curve = planning.learning_curve(data, shares=[0.5, 1], repeats=2)
    np.testing.assert_allclose(curve[["r", "low", "high"]].tail(1), headline, atol=1e-4)
    assert curve["low"].isna().all() == (families < 8)


def test_a_studys_test_lines_train_nothing():
    data = dataset(20, True)
    is_test = (data.samples["set"] == "test").to_numpy()
    splits = planning._splits(data, [0.5, 1], 5, [1])
    assert not any(is_test[split.order].any() for split in splits)
    assert sorted(np.concatenate([split.held for split in splits])) == list(range(200))


def made_up(r, margin=0.1, power=1.0, factor=2):
    """A curve that ends on r at 200 lines, of 250 in training, with h2 = 0.5."""
    n, estimates = np.array([100, 141, 200]), planning.Estimates(250, 0.5, 30, 50_000, 0.1)
    odds = (n / 200) ** power
    curve = pd.DataFrame({"n": n, "r": r, "low": r - margin, "high": r + margin, "reliability": odds / (1 + odds)})
    return curve.assign(expected_norm=0.2), estimates, planning.forecast(curve, estimates, factor=factor)


def test_the_findings_go_on_from_the_headline():
    assert of_planning(*made_up(0.5), 300).answer[:3] == [
        "Over all held-out lines, GBLUP gives r = 0.50 (0.40 to 0.60), from about 200 training lines in each fit.",
        "With 500 lines of the same kind, GBLUP should gain about 0.10, to r = 0.60 (0.52 to 0.72).",
        "Learning from all 300 lines that have a phenotype today gives 0.05 of that gain.",
    ]
    assert "gives all of that gain" in repr(of_planning(*made_up(0.5, factor=1), 300))
    assert "less than 0.01" in repr(of_planning(*made_up(0.5, power=0.01), 300))
    few_groups = of_planning(*made_up(0.5, np.nan), 300).answer
    assert "r = 0.50 (too few groups for an interval)" in few_groups[0]
    assert few_groups[1].endswith("gain about 0.10, to r = 0.60.")


@pytest.mark.parametrize("margin", [0.1, np.nan])
@pytest.mark.parametrize("r", [np.nan, -0.3, 0, 0.05, 0.3, 0.74, 0.95])
def test_no_sentence_promises_less_than_today_or_a_gain_from_noise(r, margin):
    curve, estimates, forecast = made_up(r, margin)
    text = repr(of_planning(curve, estimates, forecast, 300))
    note = explorer_note(planning.matching_inputs(curve, estimates), estimates, forecast)
    assert not re.search(r"\b(nan|inf)\b", f"{text} {note} {forecast}")
    noise = not r > 0 or r < margin
    assert ("chance" in text) == ("chance" in str(forecast)) == ("not plan" in note) == noise
    if not noise:
        gain, to = map(float, re.search(r"gain about (0.\d+), to r = (0.\d+)", text).groups())
        assert gain > 0
        assert r + gain == pytest.approx(to)


@pytest.mark.parametrize("r", [0.2, 0.5, 0.74])
def test_the_explorer_starts_on_the_curve_and_agrees_with_the_forecast(r):
    curve, estimates, forecast = made_up(r)
    inputs = planning.matching_inputs(curve, estimates)
    for formula in (formulas.daetwyler, formulas.goddard_2009):
        assert formula(*(inputs[name] for name in formula.parameters), scale="phenotype") == pytest.approx(r)
    note = explorer_note(inputs, estimates, forecast)
    assert "the forecast needs 500 lines and Daetwyler 500." in note
    assert ("h² is raised" in note) == (r > 0.5)
    assert "plan by the forecast" not in note
    assert "plan by the forecast" in explorer_note(inputs, estimates, made_up(r, power=0.6)[2])


def test_the_notebooks_formulas_equal_the_packages():
    cells = ["".join(cell["source"]) for cell in json.loads(STAGES["formulas"].built_in.read_bytes())["cells"]]
    names = {"np": np}
    exec("\n".join(cell for cell in cells if cell.startswith(("def ", "reliabilities"))).replace('# "', '"'), names)
    rng, written = np.random.default_rng(1), names["reliabilities"]
    for formula in formulas.FORMULAS.values():
        values = [
            rng.uniform(0.05, 0.95, 50) if formulas.PARAMETERS[name].highest == 1 else rng.uniform(2, 5000, 50)
            for name in formula.parameters
        ]
        ours = dict(zip(formula.parameters, values, strict=True))
        renamed = {"n_a": "n", "h2_a": "h2", "me_ac": "me"}
        theirs = {renamed.get(name, name): value for name, value in ours.items()}
        if formula is formulas.de_los_campos:
            del theirs["h2"]
        assert written[formula.label](**theirs) == pytest.approx(formula.reliability(**ours))

    inputs = {"n": [100, 400], "h2": 0.5, "me": 100, "ne": 50, "n_markers": 900, "expected_norm": 0.5}
    r = planning.expected_curves(written, inputs).pivot(index="n", columns="label", values="r")
    assert r["Twice the segments"].tolist() == pytest.approx(formulas.karaman([100, 400], 0.5, 200))
    assert r["Wientjes"].tolist() == pytest.approx(r["Daetwyler"].tolist())
    with pytest.raises(InputError, match='"Mine" takes "length"'):
        planning.expected_curves({"Mine": lambda n, length: n / length}, inputs)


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
