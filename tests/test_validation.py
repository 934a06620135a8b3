"""Accuracy that can be believed."""

import numpy as np
import pandas as pd
import pytest
from datasets import dataset
from sklearn.linear_model import LogisticRegression, Ridge
from xgboost import XGBRegressor

from gptools import InputError, gwas, metrics, models, regions, selection, simulate, validation
from gptools.panel.curve import size_curve
from gptools.training import Training


def test_permuted_phenotypes_are_predicted_no_better_than_chance():
    g = simulate.population(n_samples=100, n_markers=200, n_families=20, seed=4).genotypes
    y, tables = simulate.trait(g, h2=0.9, n_qtl=5).phenotype, []
    compared = {
        "Ensemble": models.Ensemble(),
        "XGBoost": models.XGBoost(n_iter=2, folds=2, max_markers=20),
        "RF": models.RandomForest(n_trees=30, max_markers=20),
        "DNN": models.Network(epochs=3, max_markers=20),
    }
    booster = models.XGBoost(
        XGBRegressor(n_estimators=60, max_depth=2, learning_rate=0.02, subsample=0.8, colsample_bytree=0.6)
    )
    for seed in range(20):
        data = dataset(g, pd.Series(np.random.default_rng(seed).permutation(y), y.index), folds=2)
        holdouts, ranking = [*data.folds, data.test], gwas.rank_markers(gwas.mlm(g, data.y))
        chosen = selection.forward_select(data.genotypes, data.y, ranking, folds=data.samples["fold"])
        sets = chosen.marker_sets() | selection.top_shares(ranking, [3])
        gains = regions.gains(regions.fit_on_all_markers(booster, data.test.training))
        reduced = regions.reduced_markers(g.markers, gains)
        predictions = [
            validation.baselines(holdouts),
            validation.evaluate(compared, holdouts).held_out,
            validation.evaluate({"GBLUP": models.GBLUP()}, [data.test], markers=reduced, marker_set="reduced").held_out,
            selection.fit_final_models(data, {"RRB": models.RRBLUP()}, sets, repeats=3).held_out,
            size_curve(holdouts, [10]),
        ]
        tables.append(metrics.score(pd.concat(predictions)).query("metric == 'r'"))
    scores = pd.concat(tables).groupby(["score_kind", "model", "marker_set", "split"])[["value", "n"]].mean()
    accuracy = scores.loc["accuracy"]
    standard_error = 1 / np.sqrt((accuracy["n"] - 1) * 20)  # Under permutation, r has a variance of 1 / (n - 1).
    assert len(accuracy) == 33
    assert (accuracy["value"].abs() <= 3 * standard_error).all()
    assert (scores.loc["selection", "value"] > 0.4).all()  # which is why they are not called accuracies


def test_a_covariate_earns_no_accuracy(lines):
    rng = np.random.default_rng(0)
    sex = pd.DataFrame({"male": rng.integers(2, size=len(lines.y)).astype(float)}, lines.y.index)
    plain, shifted = (dataset(lines.g, lines.y + gap * sex["male"], covariates=sex) for gap in (0, 10))
    one, other = (metrics.score(validation.baselines([data.test])).query("metric == 'r'") for data in (plain, shifted))
    np.testing.assert_allclose(one["value"], other["value"], atol=1e-5)


def test_families_are_left_out_whole_in_final_models_too(lines):
    data = dataset(lines.g, lines.y, groups=lines.family)
    final = selection.fit_final_models(data, {"RRB": models.RRBLUP()}, {"all": None}, repeats=4)
    for _, rows in final.held_out.groupby("split"):
        assert set(rows["sample"]) == set(lines.family.index[lines.family.isin(rows["group"])])
    best = final.held_out.query("split == 'validation'")
    assert best["observed"].corr(best["predicted"]) == pytest.approx(final.repeats["validation_r"].max())


def test_a_test_list_that_parts_relatives_also_gets_a_score_without_them(lines):
    listed = [*lines.family.index[lines.family == "F01"], *lines.family.index[lines.family == "F02"][:5]]
    rows = validation.baselines([dataset(lines.g, lines.y, groups=lines.family, test_samples=listed).test])
    assert rows.query("model == 'GBLUP'")["split"].value_counts().to_dict() == {"test": 25, "test_unrelated": 20}


@pytest.mark.parametrize("classes", [False, True])
def test_any_estimator_can_be_compared(lines, classes):
    data = dataset(lines.g, lines.trait.as_classes(["low", "high"], [1, 1]) if classes else lines.y)
    evaluation = validation.evaluate({"own": LogisticRegression() if classes else Ridge(30)}, data.folds)
    scores = metrics.score(pd.concat([evaluation.held_out, validation.best_fold_predictions(evaluation, data)]))
    headline = scores.query("metric in ['r', 'accuracy']").set_index("split")
    assert headline["score_kind"].to_dict() == {"cv": "accuracy", "validation": "selection", "test": "accuracy"}
    assert 0.55 < headline.loc["cv", "value"] <= headline.loc["validation", "value"]


@pytest.mark.parametrize(
    ("low", "within", "expected"),
    [
        ([0.01, 0.1], 0.16, "XGBoost"),
        ([0.01, 0.1], 0.05, "RKHS"),  # XGBoost only tells families apart.
        ([0.01, -0.01], 0.16, "RKHS"),
        ([-0.01, -0.01], 0.16, "GBLUP"),
        ([np.nan, np.nan], 0.16, "GBLUP"),
    ],
)
def test_only_a_clear_gain_displaces_gblup(low, within, expected):
    names = ["GBLUP", "RKHS", "XGBoost"]
    gains = pd.DataFrame({"model": names, "metric": "r_minus_gblup", "value": [0, 0.1, 0.3], "low": [0, *low]})
    inside = pd.DataFrame({"model": names, "metric": "r_within_groups", "value": [0.17, 0.18, within]})
    rows = pd.concat([gains, inside]).assign(split="cv")
    misleading = rows.assign(split="test", value=-rows["value"], low=1)
    assert validation.recommend(pd.concat([rows, misleading]), names) == expected


def test_no_fold_chooses_the_model_that_is_scored_on_it(lines):
    data = dataset(lines.g, lines.y, folds=4)
    gblup = validation.evaluate({"GBLUP": models.GBLUP()}, [*data.folds, data.test]).held_out
    lucky = gblup.assign(model="Lucky", predicted=gblup["observed"].where(gblup["fold"] == 2, gblup["predicted"]))
    chosen = validation.recommended_predictions(pd.concat([gblup, lucky]), ["Lucky"]).set_index("sample")
    pd.testing.assert_series_equal(chosen["predicted"], gblup.set_index("sample")["predicted"], check_like=True)
    perfect = gblup.assign(model="Perfect", predicted=gblup["observed"])
    scores = metrics.score(validation.recommended_predictions(pd.concat([gblup, perfect]), ["Perfect"]))
    assert scores.query("split == 'all' and metric == 'r'")[["n", "value"]].to_numpy() == pytest.approx(
        np.array([[160, 1]])
    )


def test_a_level_that_only_test_lines_have_does_not_count_against_the_model(lines):
    test = lines.y.index[::4]
    site = pd.DataFrame({"site": np.tile(["A", "A", "B"], 54)[:160]}, lines.y.index)
    site.loc[test[::2], "site"] = "C"
    scores = []
    for gap in (0, 50):
        y = lines.y + gap * (site["site"] == "C")
        data = dataset(lines.g, y, covariates=pd.get_dummies(site, dtype=float), test_samples=test)
        scores.append(metrics.score(validation.baselines([data.test])).query("model == 'GBLUP'").set_index("metric"))
    assert scores[1].loc["r", "value"] > 0.6
    np.testing.assert_allclose(*(table.loc[["r", "rmse"], "value"] for table in scores))


def test_a_classifiers_labels_of_0_and_1_are_not_adjusted(lines):
    y, covariate = (lines.y > 0).astype(int), lines.y + np.random.default_rng(0).normal(size=160)
    found = validation.cross_validate(lines.g, y, LogisticRegression(), covariates=covariate, folds=3)
    assert found["observed"].tolist() == y.tolist()
    own = validation.fit_copy(LogisticRegression(), Training.of(lines.g, y))
    plain = LogisticRegression().fit(lines.g.filled().to_numpy(), y)
    np.testing.assert_allclose(own.predict_proba(lines.g), plain.predict_proba(lines.g.filled().to_numpy()), atol=1e-4)


@pytest.mark.parametrize(
    ("model", "classes", "message"),
    [
        (Ridge(), True, '"own" predicts numbers'),
        (LogisticRegression(), False, '"own" predicts classes'),
        (Ridge, False, "not an estimator"),
        (Ridge(-1), False, '"own" failed'),
    ],
)
def test_a_model_that_does_not_suit_is_named(lines, model, classes, message):
    data = dataset(lines.g, lines.trait.as_classes(["low", "high"], [1, 1]) if classes else lines.y)
    with pytest.raises(ValueError, match=message):
        validation.evaluate({"own": model}, data.folds)


def test_too_few_samples_are_refused(lines):
    with pytest.raises(InputError, match="at least 20"):
        dataset(lines.g, lines.y[:15])
