import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from gptools.models import XGBoost, XGBoostClassifier

QUICK = {"n_estimators": 20, "learning_rate": 0.3, "max_depth": 3}
PRECISIONS = {"check_sample_weight_equivalence_on_dense_data": "weights are precisions, not counts of samples"}


def test_the_search_learns_and_reports_every_candidate(lines):
    model = XGBoost(n_iter=12, folds=2, max_markers=100).fit(lines.g, lines.y[::2], groups=lines.family)
    assert np.corrcoef(model.predict(lines.g)[1::2], lines.y[1::2])[0, 1] > 0.6
    assert len(model.search_) == 12
    assert model.search_.loc[model.search_["score"].idxmax()].drop("score").to_dict() == model.best_params_


@pytest.mark.parametrize("names", [["no", "yes"], ["a", "b", "c"]])
def test_the_papers_space_works_with_a_rare_class(lines, names):
    y = lines.trait.as_classes(names, [2, *[158] * (len(names) - 1)])
    model = XGBoostClassifier(n_iter=3, folds=2, space="paper", one_hot=True, max_markers=30).fit(lines.g, y)
    assert ("scale_pos_weight" in model.best_params_) == (len(names) == 2)
    np.testing.assert_allclose(model.predict_proba(lines.g).sum(axis=1), 1)


def test_neither_the_unit_nor_the_cores_matter(lines, monkeypatch):
    predictions = []
    for cores, unit in (("1", 1), ("3", 1024)):
        monkeypatch.setenv("GPTOOLS_CORES", cores)
        predictions.append(XGBoost(n_iter=2, max_markers=50).fit(lines.g, unit * lines.y).predict(lines.g) / unit)
    np.testing.assert_array_equal(*predictions)


def test_gain_is_xgboosts_own(lines):
    model = XGBoost(n_iter=0, params=QUICK).fit(lines.g, lines.y)
    own = {
        lines.g.markers.index[int(key[1:])]: gain
        for key, gain in model._booster().get_score(importance_type="gain").items()
    }
    pd.testing.assert_series_equal(
        model.gains().set_index("marker")["gain"], pd.Series(own), check_like=True, check_names=False
    )


@parametrize_with_checks(
    [XGBoost(n_iter=0, params=QUICK), XGBoostClassifier(n_iter=0, params=QUICK)],
    expected_failed_checks=lambda _: PRECISIONS,
)
def test_estimator_checks(estimator, check):
    check(estimator)
