"""One trait in several environments."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from studies import ROOT, command, demo_phenotypes, table, write_study

import gptools
from gptools import environments, plots, simulate
from gptools.environments import ALL, MEAN, NEW_ENVIRONMENT, NEW_LINES, SPARSE_TESTING
from gptools.models import GBLUP, MultiTrait
from gptools.study import Study
from gptools.study.config.stages import STAGES
from gptools.study.inputs.environments import named_targets
from gptools.study.output.findings.environments import of_environments


@pytest.fixture(scope="module")
def trial(lines):
    """Two alike environments and a third of its own, with gaps; and a split."""
    rng, other = np.random.default_rng(1), simulate.trait(lines.g, h2=0.9, n_qtl=6, seed=8).phenotype
    cells = pd.DataFrame({"a": lines.y + 3, "b": lines.y, "c": other}) + rng.normal(0, 0.3, (160, 3))
    cells = cells.mask(rng.integers(6, size=(160, 1)) == np.arange(3))
    fold = np.arange(160) % 3
    samples = pd.DataFrame({"set": np.where(fold, "training", "test"), "fold": fold, "group": "one"}, cells.index)
    samples["unit"] = samples.index
    makers = environments.new_lines, environments.sparse_testing, environments.new_environments
    return cells, samples, [one for make in makers for one in make(cells, samples)]


METHODS = {
    "joint": lambda g, known: environments.expected_phenotypes(MultiTrait((1, "common")).fit(g, known), g),
    "means": environments.on_line_means(GBLUP()),
    "each": environments.in_each_environment(GBLUP()),
}


def test_each_question_holds_out_what_it_says(trial):
    cells, samples, rounds = trial
    recorded, test = cells.notna().to_numpy(), (samples["set"] == "test").to_numpy()
    for one in rounds:
        assert not (one.known & one.held).any() and not one.known[test].any() and recorded[one.known | one.held].all()
        lines_known = one.known[one.held.any(axis=1)].any(axis=1)
        assert not lines_known.any() if one.question == NEW_LINES else lines_known.all()
        assert one.known[:, one.held.any(axis=0)].any() == (one.question != NEW_ENVIRONMENT)
    for question, expected in (NEW_LINES, recorded), (SPARSE_TESTING, recorded & ~test[:, None]):
        assert np.array_equal(sum(one.held for one in rounds if one.question == question), expected)


@pytest.mark.parametrize("question", [NEW_LINES, SPARSE_TESTING, NEW_ENVIRONMENT])
def test_no_held_out_cell_reaches_a_prediction(lines, trial, question):
    cells, _, rounds = trial
    one = next(one for one in rounds if one.question == question)
    changed = cells + ~one.known * np.random.default_rng(2).normal(0, 9, cells.shape)
    before, after = (environments.evaluate(METHODS, lines.g, y, [one], {ALL: list(y)}) for y in (cells, changed))
    assert_allclose(after["predicted"], before["predicted"], rtol=1e-12)
    assert (after["observed"] != before["observed"]).all()


def test_scores_are_correlations_within_environments(lines, trial):
    cells, samples, rounds = trial
    test_round = [one for one in rounds if one.fold == 0]
    held_out = environments.evaluate(METHODS, lines.g, cells, test_round, {"alike": ["a", "b"]})
    scores = environments.score(held_out, samples, "means", ["alike"]).set_index(["method", "environment"])
    plain = held_out.groupby(["method", "environment"]).apply(lambda rows: rows["observed"].corr(rows["predicted"]))
    assert_allclose(scores["r"][plain.index], plain)
    assert scores.loc[("joint", MEAN), "r"] == pytest.approx(plain["joint"][["a", "b", "c"]].mean())
    assert_allclose(scores.loc["joint", "gain"], scores.loc["joint", "r"] - scores.loc["means", "r"])
    assert scores.loc[("joint", "c"), "gain_low"] > 0


def test_an_expected_phenotype_holds_only_the_residual_that_environments_share(lines, trial):
    cells = trial[0]
    alone = MultiTrait().fit(lines.g, cells[["a"]])
    assert_allclose(environments.expected_phenotypes(alone, lines.g), alone.predict(lines.g))
    model = MultiTrait((1, "common")).fit(lines.g, cells[["a", "b"]])
    expected, residual = environments.expected_phenotypes(model, lines.g), model.covariances_[1]
    gaps, both = model.completed_.where(cells.isna()), cells[["a", "b"]].notna().all(axis=1)
    assert_allclose(expected.where(gaps.notna()), gaps)
    shared = model.residual_correlation_.loc["a", "b"] * np.sqrt(np.outer(*[residual.diagonal()] * 2))
    own = (cells[["a", "b"]] - model.predict(lines.g))[both].to_numpy() @ np.linalg.solve(residual, shared)
    assert_allclose((expected - model.predict(lines.g))[both], own)


def test_too_few_records_give_no_verdict_and_no_score(lines, trial):
    cells, samples = pd.DataFrame({"a": lines.y[:7], "b": lines.y[7:14]}), trial[1]
    held_out = environments.evaluate(METHODS, lines.g, cells, environments.new_lines(cells, samples))
    pairs = pd.DataFrame({"first": ["a"], "second": "b", "genetic": 0.1, "genetic_se": 0.6})
    found, scores = environments.Environments(cells, pd.DataFrame()), environments.score(held_out, samples, "means")
    verdict, score = of_environments(found, pairs, scores, "joint", "means").answer
    assert "cannot tell" in verdict and "No environment has enough" in score


def test_a_cell_rests_on_its_own_environment_and_on_no_test_line(lines):
    rng, test = np.random.default_rng(1), lines.y.index[:30]
    records = pd.concat(lines.y.to_frame("y").assign(site=site, block=rng.integers(9, size=160)) for site in "aabb")
    records["y"] += records["block"] / 3 + rng.normal(size=640)
    changed = records.assign(
        y=records["y"] + rng.normal(size=640) * ((records["site"] == "b") | records.index.isin(test))
    )
    options = {"blocks": ["block"], "held_out": test, "genotypes": lines.g}
    before, after = (environments.environment_means(rows, "y", ["site"], **options) for rows in (records, changed))
    assert_allclose(after.cells["a"].drop(test), before.cells["a"].drop(test), rtol=1e-12)
    assert before.cells["a"].corr(lines.y) > records.query("site == 'a'")["y"].groupby(level=0).mean().corr(lines.y)


def test_stability_is_finlay_and_wilkinsons_regression():
    predicted = pd.DataFrame([[1.0, 5, 9], [3, 5, 7], [4, 7, 10]], list("xyz"))
    found = environments.stability(predicted, lower_is_better=True)
    assert found.index[-1] == "z" and found.loc["x", ["best_rank", "worst_rank"]].tolist() == [1, 2]
    assert_allclose(found["slope"][list("xyz")], [4 / 3, 2 / 3, 1])
    assert found["interaction_sd"].idxmin() == "z"
    rescaled = pd.DataFrame(np.outer([1.0, 2, 7], [1, 5, 20]) + np.arange(3))
    assert_allclose(environments.stability(rescaled)["interaction_sd"], 0, atol=1e-12)
    assert environments.stability(predicted - predicted.mean())["slope"].isna().all()


def test_the_heat_map_puts_alike_environments_together():
    group = np.arange(6) % 2
    correlation = pd.DataFrame(np.where(group == group[:, None], 1.0, np.nan), list("adbecf"), list("adbecf"))
    (drawn,) = plots.genetic_correlations(correlation).figures
    names = max(([label.get_text() for label in ax.get_yticklabels()] for ax in drawn.axes), key=len)
    assert {frozenset(names[:3]), frozenset(names[3:])} == {frozenset("abc"), frozenset("def")}


def awkward_plots():
    """No line grows everywhere, two sites are the same, a drought reverses the ranks, and two sites say nothing."""
    lines = demo_phenotypes()[["family", "Yield"]]
    sites = {"wet 1": lines[:200], "wet 2": lines[100:], "wet 3": lines[::2], "tiny": lines[:3], "hail": lines[:40]}
    sites["dry"] = lines[::3].assign(Yield=-0.3 * lines["Yield"])
    rows = pd.concat(rows.assign(site=name, water=name[:3] if name != "hail" else None) for name, rows in sites.items())
    return rows.assign(Yield=rows["Yield"].mask(rows["site"] == "hail", 20) + 20 * (rows["site"] == "dry"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target_columns": "watr"}, 'Did you mean "water"'),
        ({"target_columns": "family"}, "must describe whole environments"),
        ({"targets": {"Good": ["wet 1", "wet2"]}}, 'Did you mean "wet 2"'),
        ({"targets": {"dry": "wet 1"}}, "another name"),
        ({"by": "water"}, "is blank for 40 plots"),
    ],
)
def test_faulty_targets_are_named(tmp_path, settings, message):
    study = Study.open(write_study(tmp_path, awkward_plots(), environment="site", environments=settings))
    with pytest.raises(gptools.InputError, match=message):
        named_targets(study.records, "Yield", study.genotypes.samples)


def test_a_column_that_describes_whole_environments_is_no_trait(tmp_path):
    plots = awkward_plots().drop(columns="family")
    plots["rain"] = plots["site"].map({"wet 1": 610.5, "wet 2": 580.2, "wet 3": 702.9, "dry": 211.4})
    records = Study.open(write_study(tmp_path, plots, environment="site", groups=None, traits=None)).records
    assert (records.traits, records.environment_descriptors) == (["Yield"], ["water", "rain"])


def test_the_stage_is_skipped_without_two_usable_environments(tmp_path):
    path = write_study(tmp_path, awkward_plots(), environment="site")
    assert Study.open(path).skip_reason(STAGES["environments"], "Yield") is None
    few = Study.open(path, {"keep_rows": {"site": ["dry", "tiny", "hail"]}})
    assert "It takes two environments" in few.skip_reason(STAGES["environments"], "Yield")
    assert "names no `environment`" in Study.open(path, {"environment": []}).skip_reason(
        STAGES["environments"], "Yield"
    )


def test_a_study_shows_what_its_headline_hides(tmp_path):
    settings = {"target_columns": "water", "factors": 1, "rounds": 1}
    # A saved model imputes each line alone and a study all together, so only means give them the same dosages.
    others = {"environment": "site", "groups": None, "folds": 2, "qc": {"fill": "mean"}}
    study = write_study(tmp_path, awkward_plots(), environments=settings, **others)
    result = command("run", study, "--trait", "Yield", "--stages", "environments")
    assert result.exit_code == 0, result.output
    folder = tmp_path / "out/Yield"
    first_screen, rest = (folder / "report.html").read_text(encoding="utf-8").split("</header>")
    assert "Its r is only -0." in first_screen and "dry" in first_screen and "fewer than 10 genotyped lines" in rest
    assert table(folder / "environments.tsv")["heritability"].between(0, 1).all()
    genetic = table(folder / "environment_correlations.tsv").set_index(["first", "second"])["genetic"]
    assert genetic["dry", "wet 1"] < -0.9 and genetic["wet 1", "wet 2"] > 0.9

    predicted = table(folder / "environment_predictions.tsv").set_index("sample")
    assert len(predicted) == 360 and predicted.notna().all(axis=None)
    assert_allclose(predicted["wet (water)"], predicted[["wet 1", "wet 2", "wet 3"]].mean(axis=1), rtol=1e-6)
    expected = table(folder / "environment_expected.tsv").set_index("sample")
    assert list(expected) == list(predicted) and expected["wet 3"].corr(demo_phenotypes()["Yield"]) > 0.99
    saved = gptools.Predictor.load(folder / "target_models/dry (water)")
    assert len(saved.model.training_genotypes()) == 300  # From which new lines can be imputed
    again = saved.predict(gptools.read_genotypes(ROOT / "data/demo.vcf.gz")).table
    assert_allclose(again.set_index("sample")["prediction"][predicted.index], predicted["dry"], rtol=1e-5)
