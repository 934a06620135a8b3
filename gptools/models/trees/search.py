"""Bayesian search for XGBoost's hyperparameters."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from skopt import Optimizer
from skopt.learning import GaussianProcessRegressor
from skopt.learning.gaussian_process.kernels import ConstantKernel, Matern
from skopt.space import Integer, Real

from gptools._util.errors import InputError
from gptools._util.parallel import abandoned, parallel_map

_surrogate_lock = threading.Lock()  # scikit-optimize hides its surrogate's warnings in a way that threads undo.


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


def bayes_search(
    judge: Callable[[Mapping[str, float], int], float],
    space: Mapping[str, Any],
    *,
    n_folds: int,
    n_iter: int,
    seed: int | None,
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Maximise the mean of `judge(params, fold)`. Return every iteration's parameters and score, and the best ones.

    This is the search of `BayesSearchCV`, which would fit the surrogate three times in each iteration.
    """
    names, tried = sorted(space), []
    optimizer = Optimizer(
        [space[name] for name in names],
        surrogate(len(space)),
        acq_optimizer="sampling",
        acq_optimizer_kwargs={"n_points": 1000},
        random_state=seed,
    )
    for _ in range(n_iter):
        point = optimizer.ask()
        params = {name: np.asarray(value).item() for name, value in zip(names, point, strict=True)}
        scores = list(parallel_map(partial(judge, params), range(n_folds)))
        # A diverging candidate would end the search, or flatten the surrogate's view of all the others.
        tried.append((params, float(np.nan_to_num(scores, nan=-5).clip(min=-5).mean())))
        with _surrogate_lock:
            optimizer.tell(point, -tried[-1][1], fit=len(tried) < n_iter)
        if abandoned():
            break
    table = pd.DataFrame([params | {"score": score} for params, score in tried])
    return table, tried[table["score"].argmax()][0]
