"""An XGBoost estimator, or a search around one, as JSON values. Only the classes listed here can be named."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gptools._util.errors import InputError
from gptools.models.trees.search import is_search, number_of_folds

DISTRIBUTIONS = ("uniform", "loguniform", "randint")


def _makers() -> dict[str, Callable[..., object]]:
    from scipy import stats
    from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
    from skopt import BayesSearchCV, learning, space
    from skopt.learning.gaussian_process import kernels
    from xgboost import XGBClassifier, XGBRegressor

    classes = (
        *(XGBRegressor, XGBClassifier, BayesSearchCV, GridSearchCV, RandomizedSearchCV),
        *(space.Real, space.Integer, space.Categorical, learning.GaussianProcessRegressor),
        *(kernels.Sum, kernels.Product, kernels.ConstantKernel, kernels.Matern, kernels.RBF, kernels.WhiteKernel),
    )
    makers = {kind.__name__: kind for kind in classes} | {name: getattr(stats, name) for name in DISTRIBUTIONS}
    return makers | {"tuple": lambda *items: items}


def describe(value: Any, name: str = "estimator") -> Any:
    """`value` as JSON values. An `InputError` gives the `name` of any part that is code."""
    if isinstance(value, np.generic | np.ndarray):
        return describe(value.tolist(), name)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {key: describe(item, key) for key, item in value.items()}
    if isinstance(value, list | range):
        return [describe(item, name) for item in value]
    if isinstance(value, tuple):
        return {"class": "tuple", "args": describe(list(value), name)}
    if (distribution := getattr(getattr(value, "dist", None), "name", None)) in DISTRIBUTIONS:
        return {"class": distribution, "args": describe(list(value.args)), "kwargs": describe(value.kwds)}
    if _makers().get(type(value).__name__) is not type(value):
        raise InputError(f"its `{name}` is code ({type(value).__name__}), and a saved model holds only plain values")
    return {"class": type(value).__name__, "kwargs": describe(arguments(value))}


def build(entry: Any) -> Any:
    """The inverse of `describe`."""
    if isinstance(entry, list):
        return [build(item) for item in entry]
    if not isinstance(entry, Mapping):
        return entry
    if "class" not in entry:
        return {key: build(item) for key, item in entry.items()}
    if entry["class"] not in _makers():
        raise InputError(
            f'The saved model names "{entry["class"]}", which this gptools does not know. Upgrade gptools.'
        )
    return _makers()[entry["class"]](*build(entry.get("args", [])), **build(entry.get("kwargs", {})))


def arguments(value: Any) -> dict[str, Any]:
    """What to call the class of `value` with. XGBoost's many defaults are left out."""
    if hasattr(value, "categories"):
        return {"categories": value.categories, "prior": value.prior, "name": value.name}
    if hasattr(value, "low"):
        return {name: getattr(value, name) for name in ("low", "high", "prior", "base", "name")}
    given = value.get_params(deep=False)
    if is_search(value):
        del given["error_score"]  # It is never used, and its default, NaN, is not JSON.
        return given | {"cv": None if value.cv is None else number_of_folds(value.cv)}
    if not hasattr(value, "get_booster"):
        return given
    defaults = type(value)().get_params()
    return {name: item for name, item in given.items() if repr(item) != repr(defaults.get(name))}
