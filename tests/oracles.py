"""Slow, obvious twins of the fast code."""

import numpy as np
from scipy import stats
from scipy.optimize import minimize_scalar


def reml(kernel, y, fixed, weight=None):
    """The penalty, the fixed effects and inv(V) times the residuals, by dense algebra."""
    noise = np.diag(np.ones(len(y)) if weight is None else 1 / weight)

    def fit(log_penalty):
        v = kernel + np.exp(log_penalty) * noise
        inverse = np.linalg.inv(v)
        information = fixed.T @ inverse @ fixed
        effects = np.linalg.solve(information, fixed.T @ inverse @ y)
        residual = y - fixed @ effects
        deviance = (len(y) - fixed.shape[1]) * np.log(residual @ inverse @ residual)
        return deviance + np.linalg.slogdet(v)[1] + np.linalg.slogdet(information)[1], effects, inverse @ residual

    grid = np.linspace(-6, np.log(1e9), 30)
    start = grid[np.argmin([fit(point)[0] for point in grid])]
    bounds = start - 1, min(start + 1, grid[-1])
    best = minimize_scalar(lambda point: fit(point)[0], bounds=bounds, options={"xatol": 1e-9}).x
    return np.exp(best), *fit(best)[1:]


def ridge_r(train, y, weight, valid, y_valid):
    """The validation r of ridge regression on samples x markers."""
    dual = reml(train @ train.T, y, np.ones((len(y), 1)), weight / weight.mean())[2]
    return np.corrcoef(valid @ (train.T @ dual), y_valid)[0, 1]


def forward(dosages, y, weight, valid, *, step=1, initial=1, increment=0.00005):
    """GMStool's loop over the columns, to their end."""

    def r(columns):
        return ridge_r(dosages[~valid][:, columns], y[~valid], weight[~valid], dosages[valid][:, columns], y[valid])

    kept = list(range(initial))
    scores = [r(kept)] * initial
    for first in range(initial, dosages.shape[1], step):
        added = list(range(first, min(first + step, dosages.shape[1])))
        if (score := r(kept + added)) - scores[-1] >= increment:
            kept, scores = kept + added, scores + [score] * len(added)
    return kept, scores


def marker_test(marker, y, fixed, covariance):
    """The effect, its standard error and p, by generalised least squares."""
    design, inverse = np.column_stack([fixed, marker]), np.linalg.inv(covariance)
    spread = np.linalg.inv(design.T @ inverse @ design)
    effects = spread @ design.T @ inverse @ y
    residual, degrees_of_freedom = y - design @ effects, len(y) - design.shape[1]
    se = np.sqrt(residual @ inverse @ residual / degrees_of_freedom * spread[-1, -1])
    return effects[-1], se, 2 * stats.t.sf(abs(effects[-1] / se), degrees_of_freedom)
