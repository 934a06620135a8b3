import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from gptools import metrics


def held_out(observed, predictions, **columns):
    names = [f"s{number:03}" for number in range(len(observed))]
    common = {"marker_set": "all", "n_markers": 1, "split": "test", "score_kind": "accuracy", "fold": 0, "group": "g"}
    common |= {"sample": names, "unit": names, "observed": observed} | columns
    return pd.concat(
        pd.DataFrame(common | {"model": name, "predicted": values}) for name, values in predictions.items()
    )


def values(table, model="GBLUP"):
    return metrics.score(table).query("model == @model").set_index("metric")


def test_scores_of_numbers():
    rng = np.random.default_rng(0)
    group = np.arange(200) % 4
    observed = 10 + group + rng.normal(size=200)
    good, poor = observed + rng.normal(size=200), 10.0 + group
    table = held_out(observed, {"GBLUP": good, "means": poor}, group=group)
    centred = pd.DataFrame({"x": observed, "y": good}).groupby(group).transform(lambda column: column - column.mean())
    r, rmse = np.corrcoef(observed, good)[0, 1], np.sqrt(np.mean((observed - good) ** 2))
    expected = {
        "r": r,
        "r_within_groups": centred.corr().iloc[0, 1],
        "rmse": rmse,
        "rmse_percent": 100 * rmse / observed.mean(),
    }
    assert values(table)["value"].to_dict() == pytest.approx(expected | {"r_minus_gblup": 0})
    other = values(table, "means")["value"]
    assert other["r_within_groups"] == 0
    assert other["r_minus_gblup"] == pytest.approx(other["r"] - r)


def test_folds_are_scored_apart_and_a_centred_trait_has_no_percentage():
    rng, fold = np.random.default_rng(1), np.arange(90) % 3
    observed, predicted = rng.normal(size=90), rng.normal(size=90)
    scores = values(held_out(observed, {"GBLUP": predicted + 100 * fold}, fold=fold))
    expected = np.mean([np.corrcoef(observed[fold == k], predicted[fold == k])[0, 1] for k in range(3)])
    assert scores.loc["r", "value"] == pytest.approx(expected)
    assert "rmse_percent" not in scores.index


def test_intervals_cover_the_true_correlation():
    rng, covered = np.random.default_rng(2), []
    for _ in range(100):
        x, noise = rng.normal(size=(2, 80))
        r = values(held_out(0.6 * x + 0.8 * noise, {"GBLUP": x})).loc["r"]
        covered.append(r["low"] <= 0.6 <= r["high"])
    assert 0.88 <= np.mean(covered) < 1


def test_scores_of_classes():
    observed, predicted = list("aaaaaaaabbbc"), list("aaaaaaabbbaa")
    scores = values(held_out(observed, {"GBLUP": predicted}))["value"]
    assert scores["accuracy"] == pytest.approx(9 / 12)
    assert scores["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(observed, predicted))


@pytest.mark.parametrize(("sizes", "has_interval"), [([20] * 7, False), ([20] * 8, True), ([100] + [1] * 40, False)])
def test_too_few_groups_give_no_interval(sizes, has_interval):
    unit = np.repeat(np.arange(len(sizes)), sizes)
    observed, predicted = np.random.default_rng(0).normal(size=(2, len(unit)))
    scores = values(held_out(observed, {"GBLUP": predicted}, unit=unit))
    assert scores["value"].notna().all()
    assert scores["low"].notna().all() == scores["low"].notna().any() == has_interval


def test_the_interval_of_one_fold_is_the_jackknifes():
    observed, noise = np.random.default_rng(0).normal(size=(2, 120))
    predicted, unit = observed + noise, np.arange(120) % 12
    left_out = [np.corrcoef(observed[unit != k], predicted[unit != k])[0, 1] for k in range(12)]
    r = values(held_out(observed, {"GBLUP": predicted}, unit=unit)).loc["r"]
    assert r["high"] - r["value"] == pytest.approx(2.201 * np.sqrt(11 * np.var(left_out)), rel=1e-4)


def test_folds_of_one_family_each_still_count_the_differences_between_families():
    rng, family = np.random.default_rng(0), np.arange(600) // 20
    between = rng.choice([-1.0, 1.0], 30)[family]
    observed, predicted = between + rng.normal(size=(2, 600))
    table = held_out(observed, {"GBLUP": predicted + 7 * family}, unit=family, fold=family, training_mean=7.0 * family)
    assert values(table).loc["r", "value"] == pytest.approx(0.5, abs=0.06)
