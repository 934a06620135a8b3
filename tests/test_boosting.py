import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks
from skopt import BayesSearchCV
from skopt.space import Categorical, Integer, Real
from xgboost import XGBClassifier, XGBRegressor

from gptools import InputError
from gptools._numerics.folds import draw_folds
from gptools._util.parallel import parallel_map
from gptools.models import XGBoost, XGBoostClassifier, load_model, save_model
from gptools.models.trees.boosting import is_xgboost
from gptools.models.trees.search import surrogate

QUICK = {"n_estimators": 20, "learning_rate": 0.3, "max_depth": 3}
SPACE = {"max_depth": Integer(1, 3), "learning_rate": Real(0.05, 0.5, "log-uniform")}
FEW_TREES = XGBRegressor(n_estimators=5)
PRECISIONS = {"check_sample_weight_equivalence_on_dense_data": "weights are precisions, not counts of samples"}


def test_the_search_learns_and_reports_every_candidate(lines):
    model = XGBoost(BayesSearchCV(XGBRegressor(n_estimators=30), SPACE, n_iter=12, cv=2), max_markers=100)
    model.fit(lines.g, lines.y[::2], groups=lines.family)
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


def test_a_searchs_score_is_that_of_refitting_without_each_fold_of_whole_groups(lines):
    weight = np.random.default_rng(0).uniform(0.2, 3, len(lines.y))
    g, y, family = lines.g.filled(lines.g.fill), lines.y.to_numpy(), np.asarray(lines.family)
    search = GridSearchCV(FEW_TREES, {"max_depth": [1, 3]}, cv=KFold(4))
    model = XGBoost(search, max_markers=20).fit(g, y, weight, groups=family)
    fold, expected = draw_folds(len(y), 4, groups=family, seed=1), []
    for held in (fold == number for number in range(1, 5)):
        alone = XGBoost(FEW_TREES, params={"max_depth": 3}, max_markers=20).fit(g[~held], y[~held], weight[~held])
        errors = y[held] - alone.predict(g[held])
        expected.append(1 - np.average(errors**2, weights=weight[held]) / y.var())
    assert model.search_["score"][1] == pytest.approx(np.mean(expected), abs=1e-5)


@pytest.mark.parametrize("options", [{}, {"gamma": 2.0}, {"objective": "count:poisson"}])
def test_an_estimator_predicts_what_it_would_alone(options):
    rng = np.random.default_rng(0)
    x = rng.binomial(2, 0.2, (200, 8)).astype(np.float32)
    y, trees = 30 * x[:, 0] + rng.uniform(5, 25, 200), XGBRegressor(**QUICK, **options)
    ours, x = XGBoost(trees).fit(x, y).predict(x), np.where(x == 0, np.nan, x)
    np.testing.assert_allclose(ours, trees.fit(x, y).predict(x), rtol=1e-4)


def test_params_hold_while_the_search_is_on(lines):
    model = XGBoost(n_iter=2, params={"n_estimators": 3, "max_depth": 1}, max_markers=30).fit(lines.g, lines.y)
    assert not {"n_estimators", "max_depth"} & set(model.search_)
    assert model.gains()["n_splits"].sum() == 3


@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "roc_auc_ovr"])
def test_an_inner_fold_may_lack_a_class(lines, scoring):
    y = lines.trait.as_classes(["a", "b", "c"], [1, 159, 160])
    search = BayesSearchCV(XGBClassifier(n_estimators=3), SPACE, n_iter=2, scoring=scoring)
    model = XGBoostClassifier(search, max_markers=20).fit(lines.g, y)
    assert (model.search_["score"] > (-np.log(3) if scoring == "neg_log_loss" else 0)).all()


def test_searches_in_threads_agree_and_leave_the_warning_filters(lines, monkeypatch):
    monkeypatch.setenv("GPTOOLS_CORES", "3")
    search = BayesSearchCV(FEW_TREES, SPACE, n_iter=4, cv=2, optimizer_kwargs={"n_initial_points": 2})
    alone, filters = XGBoost(search, max_markers=20).fit(lines.g, lines.y), list(warnings.filters)
    for model in parallel_map(lambda _: XGBoost(search, max_markers=20).fit(lines.g, lines.y), range(3)):
        pd.testing.assert_frame_equal(model.search_, alone.search_)
    assert [rule[:3] for rule in warnings.filters] == [rule[:3] for rule in filters]


@pytest.mark.parametrize(
    "estimator",
    [
        XGBRegressor(**QUICK),
        BayesSearchCV(FEW_TREES, SPACE | {"grow_policy": Categorical(["depthwise", "lossguide"])}, n_iter=2),
        BayesSearchCV(FEW_TREES, [(SPACE, 2)], optimizer_kwargs={"base_estimator": surrogate(2)}, cv=KFold(2)),
        BayesSearchCV(FEW_TREES, SPACE, n_iter=0),
        RandomizedSearchCV(FEW_TREES, {"max_depth": np.arange(1, 4), "subsample": stats.uniform(0.5, 0.5)}, n_iter=2),
    ],
)
def test_saved_settings_make_the_same_model(lines, estimator):
    model = XGBoost(estimator, max_markers=20)
    again = XGBoost.from_saved_settings(json.loads(json.dumps(model.saved_settings())))
    assert is_xgboost(estimator)
    assert model.unsavable_reason() is None
    assert again.saved_settings() == model.saved_settings()
    np.testing.assert_array_equal(*(one.fit(lines.g, lines.y).predict(lines.g) for one in (model, again)))


def test_a_saved_search_predicts_without_scikit_optimize(lines, tmp_path):
    save_model(XGBoost(BayesSearchCV(FEW_TREES, SPACE, n_iter=1), max_markers=9).fit(lines.g, lines.y), tmp_path)
    assert load_model(tmp_path).estimator.search_spaces == SPACE
    code = "m = gptools.models.load_model(sys.argv[1]); m.predict(m.fill_[None]); assert 'skopt' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"import sys, gptools.models; {code}", tmp_path], check=True)


def test_code_is_fitted_but_neither_saved_nor_loaded(lines):
    own = XGBoost(XGBRegressor(**QUICK, base_score=0.0, objective=lambda y, margin: (margin - y, np.ones_like(y))))
    stock, weight = XGBoost(XGBRegressor(**QUICK, base_score=0.0)), np.linspace(0.5, 2, len(lines.y))
    assert "`objective`" in own.unsavable_reason()
    np.testing.assert_allclose(*(one.fit(lines.g, lines.y, weight).predict(lines.g) for one in (own, stock)), atol=1e-4)
    with pytest.raises(InputError, match="does not know"):
        XGBoost.from_saved_settings({"estimator": {"class": "SVR"}}).fit(lines.g, lines.y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (XGBoostClassifier(BayesSearchCV(FEW_TREES, SPACE)), "XGBClassifier for classes"),
        (XGBoost(XGBClassifier()), "XGBRegressor for a trait of numbers"),
        (XGBoost(SVR()), "takes an XGBRegressor"),
        (XGBoost(BayesSearchCV(FEW_TREES, SPACE, cv=1)), "number of folds"),
        (XGBoost(GridSearchCV(FEW_TREES, {"subsample": [3]})), "subsample"),
    ],
)
def test_a_wrong_estimator_is_named(lines, model, message):
    with pytest.raises(InputError, match=message):
        model.fit(lines.g, (lines.y > 0).astype(int))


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
