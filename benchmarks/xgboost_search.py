"""The standard XGBoost search against the paper's recipe written plainly, 20 iterations and one thread each.

The plain recipe is dense one-hot input and `BayesSearchCV` over the paper's space with 5 folds. It runs whole on the
wheat and maize, where both sides see every marker. On rice its time is estimated from a few fits at random points.
"""

import os

import numpy as np
from harness import ONE_THREAD, cpu_timed, show
from real_traits import drawn_study, read
from sklearn.model_selection import KFold
from skopt import BayesSearchCV
from skopt.space import Space
from xgboost import XGBRegressor

from gptools import models
from gptools.metrics import correlation
from gptools.models.inputs import encode
from gptools.models.trees.search import search_space, surrogate

ITERATIONS, FOLDS, SAMPLED_FITS = 20, 5, 5
SPACE = search_space("paper", classes=False, binary=False)
WHOLE = [("wheat", f"yield_env{number}") for number in (1, 2, 4, 5)] + [("maize", "EarHT"), ("maize", "dpoll")]


def plain_search(x, y):
    options = {"optimizer_kwargs": {"base_estimator": surrogate(len(SPACE))}, "n_iter": ITERATIONS, "random_state": 1}
    return BayesSearchCV(XGBRegressor(n_jobs=1), SPACE, cv=KFold(FOLDS, shuffle=True, random_state=1), **options).fit(
        x, y
    )


def plain_estimate(x, y):
    points, part = Space(list(SPACE.values())).rvs(SAMPLED_FITS, random_state=1), slice(len(y) * (FOLDS - 1) // FOLDS)
    fits = [XGBRegressor(n_jobs=1, **dict(zip(SPACE, point, strict=True))) for point in points]
    return np.mean([cpu_timed(lambda fit=fit: fit.fit(x[part], y[part]))[0] for fit in fits]) * ITERATIONS * FOLDS


def compare(name, trait, *, n_markers=None):
    g, table = read(name)
    g = g.take(markers=np.linspace(0, len(g.markers) - 1, n_markers).astype(int)) if n_markers else g
    data = drawn_study(g, table[trait], seed=1)
    training, test, observed = data.test.training, data.genotypes.select(samples=data.test.held), data.test.observed
    seconds, ours = cpu_timed(lambda: models.XGBoost(n_iter=ITERATIONS).fit_training(training))
    x = np.ascontiguousarray(encode(training.genotypes, one_hot=True).T)
    if name == "rice":
        plain_seconds, plain_r = plain_estimate(x, training.y), np.nan
    else:
        plain_seconds, plain = cpu_timed(lambda: plain_search(x, training.y))
        plain_r = correlation(observed.to_numpy(), plain.predict(encode(test, one_hot=True).T))
    row = {"data": name, "trait": trait, "markers": len(test.markers), "gptools_s": seconds, "plain_s": plain_seconds}
    r = correlation(observed.to_numpy(), ours.predict(test))
    return row | {"ratio": plain_seconds / seconds, "gptools_r": r, "plain_r": plain_r}


if __name__ == "__main__":
    os.environ.update(ONE_THREAD)
    show([compare("rice", "Plant height"), compare("rice", "Plant height", n_markers=5000)])
    for key in WHOLE:
        show([compare(*key)])
