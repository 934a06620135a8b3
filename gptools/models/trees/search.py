"""Run a user's hyperparameter search on inner folds that keep groups whole."""

import threading
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import check_scoring, log_loss, make_scorer
from sklearn.model_selection import PredefinedSplit

from gptools._numerics.folds import draw_folds
from gptools._util.errors import InputError
from gptools._util.parallel import abandoned, parallel_map
from gptools.training import Training

type Params = Mapping[str, Any]
type Learner = Callable[[Params], np.ndarray]
"""Fits a candidate to one fold's training samples, and predicts its held-out ones."""

SPACE_ARGUMENT = {
    "BayesSearchCV": "search_spaces",
    "GridSearchCV": "param_grid",
    "RandomizedSearchCV": "param_distributions",
}
# Of R² or the log likelihood. One diverging candidate would flatten the surrogate's view of the rest.
LOWEST_SCORE = -5

# The searches change the process's warning filters, so they take turns, except while their trees grow.
_turn = threading.Lock()


def is_search(estimator: object) -> bool:
    return type(estimator).__name__ in SPACE_ARGUMENT


def search_space(name: str, *, classes: bool, binary: bool) -> dict[str, Any]:
    """The paper's space, with its misprinted exponents made negative, or the standard one."""
    from skopt.space import Integer, Real

    if name == "standard":
        return {
            "learning_rate": Real(0.03, 0.4, "log-uniform") if classes else Real(0.015, 0.15, "log-uniform"),
            "n_estimators": Integer(30, 80) if classes else Integer(80, 200),
            "max_depth": Integer(1, 6),
            "min_child_weight": Real(0.1, 5, "log-uniform") if classes else Real(2, 30, "log-uniform"),
            "subsample": Real(0.4, 1),
            "colsample_bytree": Real(0.02, 0.3, "log-uniform"),
            "reg_lambda": Real(0.1, 10, "log-uniform") if classes else Real(1, 50, "log-uniform"),
        }
    if name != "paper":
        raise InputError(f'`space` is "standard" or "paper", not "{name}". Give any other in a BayesSearchCV.')
    return {
        "learning_rate": Real(0.01, 1, "log-uniform"),
        "min_child_weight": Integer(0, 5),
        "max_depth": Integer(0, 50),
        "max_delta_step": Integer(0, 20),
        "subsample": Real(0.01, 1),
        "colsample_bytree": Real(0.01, 1),
        "colsample_bylevel": Real(0.01, 1),
        "reg_lambda": Real(1e-9, 1000, "log-uniform"),
        "reg_alpha": Real(1e-9, 1, "log-uniform"),
        "gamma": Real(1e-9, 0.5, "log-uniform"),
        "n_estimators": Integer(50, 200),
    } | ({"scale_pos_weight": Real(1e-6, 500, "log-uniform")} if binary else {})


def surrogate(n_dimensions: int) -> BaseEstimator:
    """The search's model of the score. scikit-optimize's default one fails on scikit-learn 1.10."""
    from skopt.learning import GaussianProcessRegressor
    from skopt.learning.gaussian_process.kernels import ConstantKernel, Matern

    kernel = ConstantKernel(1.0, (0.01, 1000.0)) * Matern(np.ones(n_dimensions), (0.01, 100), nu=2.5)
    return GaussianProcessRegressor(kernel, normalize_y=True, noise="gaussian", random_state=0)


def open_spaces(search: BaseEstimator, fixed: Params) -> list[tuple[dict[str, Any], int | None]]:
    """The search's spaces without the `fixed` parameters, each with its own number of candidates, if it has one."""
    given = getattr(search, SPACE_ARGUMENT[type(search).__name__])
    spaces = [given] if isinstance(given, Mapping) else given
    counted = [space if isinstance(space, tuple) else (space, None) for space in spaces]
    left = [({name: space[name] for name in space if name not in fixed}, count) for space, count in counted]
    return [(space, count) for space, count in left if space]


def number_of_folds(cv: object) -> int:
    """A search's `cv` gives only the number of folds: a splitter of its own would part the groups."""
    number = getattr(cv, "n_splits", cv)
    if not isinstance(number, Integral) or int(number) < 2:
        raise InputError(f"The search's `cv` must be a number of folds, 2 or more, such as cv=3, not {cv!r:.60}.")
    return int(number)


def run_search(
    search: BaseEstimator,
    training: Training,
    prepare: Callable[[Training, Training], Learner],
    *,
    fixed: Params,
    folds: int,
    seed: int | None,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Fit a copy of `search`. What it cross-validates are row numbers, so that each fold's inputs are made once.

    Parameters
    ----------
    search
        A `BayesSearchCV`, `GridSearchCV` or `RandomizedSearchCV`.
    training
        The samples; for classes, `y` counts from 0.
    prepare
        Makes a fold's `Learner` from its training samples and its held-out ones.
    fixed
        Parameters to leave out of the search.
    folds, seed
        They serve where the search has no `cv` or no `random_state`.

    Returns
    -------
    A table of each candidate's parameters and `score`, and the best candidate's parameters.
    """
    n = len(training.y)
    n_groups = n if training.groups is None else len(set(training.groups))
    groups, n_groups = (training.groups, n_groups) if n_groups > 1 else (None, n)
    n_folds = min(number_of_folds(max(2, folds) if search.cv is None else search.cv), n_groups)
    fold_of = draw_folds(n, n_folds, groups=groups, seed=seed) - 1
    learners = [prepare(training.take(fold_of != fold), training.take(fold_of == fold)) for fold in range(n_folds)]

    @lru_cache(1)  # The search asks fold by fold. All folds are fitted at its first question, side by side.
    def held_out(**params: Any) -> np.ndarray:
        _turn.release()
        try:
            by_fold = np.concatenate(list(parallel_map(lambda learn: learn(params), learners)))
        finally:
            _turn.acquire()
        if abandoned():
            raise InterruptedError
        return np.nan_to_num(by_fold, posinf=1e30, neginf=-1e30)[np.argsort(np.argsort(fold_of, kind="stable"))]

    kind = _ClassifierTrial if is_classifier(search.estimator) else _RegressorTrial
    ready = _with_spaces(search, open_spaces(search, fixed), seed)
    ready.set_params(estimator=kind(held_out), scoring=_scorer(search, training), cv=PredefinedSplit(fold_of))
    ready.set_params(refit=False, n_jobs=1, error_score="raise")
    with _turn:
        ready.fit(np.arange(n)[:, None], training.y)
    table = pd.DataFrame(map(dict, ready.cv_results_["params"])).assign(score=ready.cv_results_["mean_test_score"])
    return table, dict(ready.best_params_)


def _with_spaces(search: BaseEstimator, spaces: list[tuple[dict[str, Any], int | None]], seed: int | None) -> Any:
    """A copy of the search over `spaces`, with a seed and, for a Bayesian one, a surrogate that works."""
    argument = SPACE_ARGUMENT[type(search).__name__]
    given = [space if count is None else (space, count) for space, count in spaces]
    ready = clone(search).set_params(**{argument: clone(given, safe=False)})
    if getattr(ready, "random_state", 0) is None:
        ready.set_params(random_state=seed)
    if argument == "search_spaces":
        options = {"acq_optimizer": "sampling", "acq_optimizer_kwargs": {"n_points": 1000}}
        options |= ready.optimizer_kwargs or {}
        if options.get("base_estimator", "GP") in ("GP", "gp"):
            options["base_estimator"] = surrogate(len(spaces[0][0]) if len(spaces) == 1 else 1)
        ready.set_params(optimizer_kwargs=options)
    return ready


def _scorer(search: BaseEstimator, training: Training) -> Callable[..., float]:
    """The search's `scoring` with weights, made to give a number for every fold."""
    scoring, classes = search.scoring, is_classifier(search.estimator)
    if isinstance(scoring, Mapping | list | tuple | set):
        scoring = scoring[search.refit] if isinstance(scoring, Mapping) else search.refit
    lowest = LOWEST_SCORE if scoring in (None, "r2", "neg_log_loss") else -np.inf
    if scoring == "neg_log_loss":
        labels = np.arange(max(2, training.y.max() + 1))
        scoring = make_scorer(log_loss, response_method="predict_proba", greater_is_better=False, labels=labels)
    elif scoring is None and not classes:
        scoring = make_scorer(partial(_r2, variance=training.y.var() or 1))
    scorer = check_scoring(search.estimator, scoring)

    def score(trial: _Trial, rows: np.ndarray, y: np.ndarray) -> float:
        try:
            value = scorer(trial, rows, y, sample_weight=training.weight[rows[:, 0]])
        except TypeError:  # It takes no weights.
            value = scorer(trial, rows, y)
        except ValueError:
            if not classes or len(set(y)) > training.y.max():
                raise
            value = np.nan
        return max(lowest, 0.0 if np.isnan(value) else value)  # A fold without a score favours no candidate.

    return score


def _r2(y: np.ndarray, predicted: np.ndarray, *, sample_weight: np.ndarray, variance: float) -> float:
    """R² against the variance of all samples: a fold of one family has little of its own."""
    return 1 - np.average((y - predicted) ** 2, weights=sample_weight) / variance


class _Trial(BaseEstimator):
    """Stands for the estimator inside the search, and answers for a row with its held-out prediction."""

    def __init__(self, held_out: Callable[..., np.ndarray]) -> None:
        self.held_out = held_out

    def set_params(self, **params: Any) -> Self:
        self._params = params
        return self

    def fit(self, rows: np.ndarray, y: np.ndarray) -> Self:
        self.predicted_ = self.held_out(**self._params)
        return self


class _RegressorTrial(RegressorMixin, _Trial):
    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.predicted_[rows[:, 0]]


class _ClassifierTrial(ClassifierMixin, _Trial):
    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.predicted_.shape[1])

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        return self.predicted_[rows[:, 0]]

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.predict_proba(rows).argmax(axis=1)
