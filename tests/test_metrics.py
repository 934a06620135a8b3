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
