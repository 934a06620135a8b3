"""Scores of held-out predictions, with intervals and paired differences."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

KEYS = ["model", "marker_set", "n_markers", "split", "score_kind"]
BASELINE = ("GBLUP", "all")
RESAMPLES = 400
LIMITS = {"r": (-1, 1), "r_within_groups": (-1, 1), "accuracy": (0, 1), "balanced_accuracy": (0, 1)}
FEWEST_UNITS = 10  # Resampling fewer groups than this gives intervals that mean little; samples are resampled instead.

# A metric takes counts (resamples x samples) and one model's rows, and gives a value for each resample.
Metric = Callable[[np.ndarray, pd.DataFrame], np.ndarray]


def correlation(observed: np.ndarray, predicted: np.ndarray) -> float:
    """Pearson's r; 0 for a constant prediction, which ranks nothing.

    >>> round(correlation(np.array([1.0, 2, 4]), np.array([1.0, 3, 4])), 3)
    0.929
    """
    return float(_pearson(np.ones((1, len(observed))), observed, predicted, np.zeros(len(observed)))[0])


def score(held_out: pd.DataFrame, *, seed: int = 1) -> pd.DataFrame:
    """Score each model, marker set and split, with 95% bootstrap intervals.

    `held_out` has the columns of `KEYS`, and sample, fold, unit (what is resampled whole), group, observed and
    predicted. Numbers get r, r within groups and RMSE; classes get accuracy and balanced accuracy. The first of
    these also comes as a paired difference from all-marker GBLUP, where that has predicted the same samples.
    """
    classes = not pd.api.types.is_numeric_dtype(held_out["observed"])
    metrics = CLASS_METRICS if classes else NUMBER_METRICS
    headline = next(iter(metrics))
    baselines = held_out[(held_out["model"] == BASELINE[0]) & (held_out["marker_set"] == BASELINE[1])]
    rows = []
    for key, own in held_out.groupby(KEYS, sort=False):
        own = own.sort_values("sample")
        counts, n_units = _resample(own["unit"].to_numpy(), seed)
        values = {name: metric(counts, own) for name, metric in metrics.items()}
        baseline = baselines[baselines["split"] == own["split"].iloc[0]].sort_values("sample")
        if key[-1] == "accuracy" and baseline["sample"].tolist() == own["sample"].tolist():
            values[f"{headline}_minus_gblup"] = values[headline] - metrics[headline](counts, baseline)
        for name, value in values.items():
            if np.isfinite(value[0]) or name in (headline, f"{headline}_minus_gblup"):
                rows.append((*key, len(own), name, value[0], *_interval(name, value, n_units)))
    return pd.DataFrame(rows, columns=[*KEYS, "n", "metric", "value", "low", "high"])


def _interval(metric: str, values: np.ndarray, n_units: int) -> np.ndarray:
    """A t interval on the resamples' spread. Their percentiles would be skewed: resampled folds lose groups."""
    drawn = values[1:][np.isfinite(values[1:])]
    margin = stdtrit(n_units - 1, 0.975) * drawn.std() if len(drawn) else np.nan
    return np.clip([values[0] - margin, values[0] + margin], *LIMITS.get(metric, (-np.inf, np.inf)))


def _resample(units: np.ndarray, seed: int) -> tuple[np.ndarray, int]:
    """How often each sample is drawn in each resample, the first being the data as it is; and the number of units."""
    unit, names = pd.factorize(units)
    if len(names) < FEWEST_UNITS:
        unit = np.arange(len(units))
    size = unit.max() + 1
    drawn = np.random.default_rng(seed).multinomial(size, np.full(size, 1 / size), RESAMPLES)
    return np.vstack([np.ones(size), drawn])[:, unit], size


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)


def _pearson(counts: np.ndarray, observed: np.ndarray, predicted: np.ndarray, within: np.ndarray) -> np.ndarray:
    """The correlation of deviations from the means of the groups in `within`."""
    group = pd.factorize(within)[0]
    member = csr_array((np.ones(len(group)), (group, np.arange(len(group)))))
    first = np.unique(group, return_index=True)[1][group]
    x, y = (np.asarray(values, float) - np.asarray(values, float)[first] for values in (observed, predicted))
    size, sum_x, sum_y = (member.multiply(values) @ counts.T for values in (np.ones(len(x)), x, y))

    def product(a: np.ndarray, b: np.ndarray, sum_a: np.ndarray, sum_b: np.ndarray) -> np.ndarray:
        return np.einsum("rs,s->r", counts, a * b) - (sum_a * sum_b / np.maximum(size, 1)).sum(axis=0)

    xx, yy, xy = product(x, x, sum_x, sum_x), product(y, y, sum_y, sum_y), product(x, y, sum_x, sum_y)
    varies = yy > 1e-12 * (y @ y)
    r = _ratio(xy, np.sqrt(np.maximum(xx * yy, 0)))
    return np.where(xx > 1e-12 * (x @ x), np.where(varies, np.clip(r, -1, 1), 0), np.nan)


def _mean_over_folds(counts: np.ndarray, rows: pd.DataFrame, within: np.ndarray) -> np.ndarray:
    """Folds are scored apart: pooling them would count each fold's training mean against its own samples."""
    observed, predicted = rows["observed"].to_numpy(), rows["predicted"].to_numpy()
    folds = rows.groupby("fold").indices.values()
    r = np.array([_pearson(counts[:, at], observed[at], predicted[at], within[at]) for at in folds])
    sizes = np.array([[len(at)] for at in folds]) * np.isfinite(r)
    return _ratio(np.nansum(r * sizes, axis=0), sizes.sum(axis=0))


def _mean(counts: np.ndarray, values: pd.Series) -> np.ndarray:
    return _ratio(np.einsum("rs,s->r", counts, values.to_numpy(float)), counts.sum(axis=1))


def _rmse(counts: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    return np.sqrt(_mean(counts, (rows["observed"] - rows["predicted"]) ** 2))


def _rmse_percent(counts: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Gill et al.'s score. It means nothing for a centred trait, so it is left out where values are negative."""
    if (rows["observed"] < 0).any():
        return np.full(len(counts), np.nan)
    return 100 * _ratio(_rmse(counts, rows), _mean(counts, rows["observed"]))


def _balanced_accuracy(counts: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    right = rows["observed"] == rows["predicted"]
    recalls = [_mean(counts[:, at], right.iloc[at]) for at in rows.groupby("observed").indices.values()]
    return np.nanmean(recalls, axis=0)


NUMBER_METRICS: dict[str, Metric] = {
    "r": lambda counts, rows: _mean_over_folds(counts, rows, np.zeros(len(rows))),
    "r_within_groups": lambda counts, rows: _mean_over_folds(counts, rows, rows["group"].to_numpy()),
    "rmse": _rmse,
    "rmse_percent": _rmse_percent,
}
CLASS_METRICS: dict[str, Metric] = {
    "accuracy": lambda counts, rows: _mean(counts, rows["observed"] == rows["predicted"]),
    "balanced_accuracy": _balanced_accuracy,
}
