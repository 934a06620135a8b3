"""Bayesian search for XGBoost's hyperparameters."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from skopt import BayesSearchCV
from skopt.learning import GaussianProcessRegressor
from skopt.learning.gaussian_process.kernels import ConstantKernel, Matern
from skopt.space import Integer, Real

from gptools.errors import InputError
from gptools.parallel import cores


def search_space(name: str, *, classes: bool, binary: bool) -> dict[str, Any]:
    """The paper's space, with its misprinted exponents made negative, or the standard one."""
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
        raise InputError(f'The search space is "standard" or "paper", not "{name}".')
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


def surrogate(n_dimensions: int) -> GaussianProcessRegressor:
    """The search's model of the score. scikit-optimize's default one fails on scikit-learn 1.10."""
    kernel = ConstantKernel(1.0, (0.01, 1000.0)) * Matern(np.ones(n_dimensions), (0.01, 100), nu=2.5)
    return GaussianProcessRegressor(kernel, normalize_y=True, noise="gaussian", random_state=0)


class _Candidate(BaseEstimator):
    """A point of the space, whose "samples" are the numbers of the folds: each fold's matrices are built only once."""

    def __init__(self, judge: Callable[[Mapping[str, float], int], float]) -> None:
        self.judge = judge

    def set_params(self, **point: float) -> Self:
        self.point = point
        return self

    def fit(self, folds: np.ndarray, y: None = None) -> Self:
        self.score_ = self.judge(self.point, int(folds[0]))
        return self

    def score(self, folds: np.ndarray, y: None = None) -> float:
        # A diverging candidate would end the search, or flatten the surrogate's view of all the others.
        return float(np.nan_to_num(self.score_, nan=-5).clip(min=-5))


def bayes_search(
    judge: Callable[[Mapping[str, float], int], float],
    space: Mapping[str, Any],
    *,
    n_folds: int,
    n_iter: int,
    seed: int | None,
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Maximise the mean of `judge(params, fold)`. Return every iteration's parameters and score, and the best ones."""
    search = BayesSearchCV(
        _Candidate(judge),
        dict(space),
        optimizer_kwargs={
            "base_estimator": surrogate(len(space)),
            "acq_optimizer": "sampling",
            "acq_optimizer_kwargs": {"n_points": 1000},
        },
        n_iter=n_iter,
        cv=[([fold], [fold]) for fold in range(n_folds)],
        n_jobs=cores(),
        refit=False,
        random_state=seed,
    )
    with joblib.parallel_config(backend="threading"):
        search.fit(np.arange(n_folds))
    tried = pd.DataFrame([dict(point) for point in search.cv_results_["params"]])
    return tried.assign(score=search.cv_results_["mean_test_score"]), dict(search.best_params_)
