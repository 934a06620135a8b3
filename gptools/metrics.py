"""Scores of held-out predictions, with intervals and paired differences."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gptools._numerics.correlation import resampled_correlations

KEYS = ["model", "marker_set", "n_markers", "split", "score_kind"]
ALL_HELD_OUT = "all"  # The split that joins the folds and the test set
LIMITS = {"r": (-1, 1), "r_within_groups": (-1, 1), "accuracy": (0, 1), "balanced_accuracy": (0, 1)}
MOST_BLOCKS = 100
FEWEST_GROUPS = 8  # With fewer split groups, no interval holds its level.
FEWEST_GROUPS_IN_FOLD = 10  # With fewer, a fold's own r misses much of the differences between groups.

type Metric = Callable[[np.ndarray, pd.DataFrame], np.ndarray]
"""From masks (resamples x samples) and one model's rows, a value for each resample."""


def correlation(observed: np.ndarray, predicted: np.ndarray) -> float:
    """Pearson's r; 0 for a constant prediction, which ranks nothing.

    >>> round(correlation(np.array([1.0, 2, 4]), np.array([1.0, 3, 4])), 3)
    0.929
    """
    return float(_pearson(np.ones((1, len(observed)), bool), observed, predicted, np.zeros(len(observed)))[0])


def score(held_out: pd.DataFrame, *, seed: int = 1) -> pd.DataFrame:
    """Score each model, marker set and split, with 95% intervals.

    Parameters
    ----------
    held_out
        Rows from `validation.evaluate`: model, marker_set, n_markers, split, score_kind, sample, fold, unit (the
        split group), group, observed and predicted.
    seed
        Deals the split groups into blocks, where there are over 100.

    Returns
    -------
    pandas.DataFrame
        The first five of those columns, n, metric, value, low and high. Numbers get r, r within groups and RMSE;
        classes get accuracy and balanced accuracy. The first of these also comes as a paired difference from
        all-marker GBLUP on the same samples. A model that has predicted both the folds and the test set is also
        scored on both together, as the split "all". With under 8 split groups there is no interval.
    """
    metrics = NUMBER_METRICS if pd.api.types.is_numeric_dtype(held_out["observed"]) else CLASS_METRICS
    headline = next(iter(metrics))
    held_out = pd.concat([held_out, _all_held_out(held_out)])
    gblup = held_out.query("model == 'GBLUP' and marker_set == 'all'").sort_values("sample")
    rows = []
    for key, own in held_out.groupby(KEYS, sort=False):
        *_, split, score_kind = key
        own = own.sort_values("sample")
        kept = _jackknife(own["unit"], seed)
        values = {name: metric(kept, own) for name, metric in metrics.items()}
        baseline = gblup[gblup["split"] == split]
        if score_kind == "accuracy" and baseline["sample"].tolist() == own["sample"].tolist():
            values[f"{headline}_minus_gblup"] = values[headline] - metrics[headline](kept, baseline)
        for name, resampled in values.items():
            if np.isfinite(resampled[0]) or name in (headline, f"{headline}_minus_gblup"):
                rows.append((*key, len(own), name, resampled[0], *_interval(name, resampled, own)))
    return pd.DataFrame(rows, columns=[*KEYS, "n", "metric", "value", "low", "high"])


def predictive_ability(rows: pd.DataFrame, *, seed: int = 1) -> tuple[float, float, float]:
    """One model's r and its 95% interval, from rows with fold, unit, observed and predicted."""
    resampled = _r(_jackknife(rows["unit"], seed), rows)
    return resampled[0], *_interval("r", resampled, rows)


def ability_by(
    rows: pd.DataFrame, by: str, overall: str, *, apart: Collection[str] = (), seed: int = 1
) -> pd.DataFrame:
    """One model's r within each level of a column, and the mean over the levels, with 95% intervals.

    Parameters
    ----------
    rows
        As for `predictive_ability`, with `group`, and another model's predictions in `baseline`.
    by, overall
        The column, and what to call the mean over its levels.
    apart
        Levels that do not count in that mean.
    seed
        As for `score`.

    Returns
    -------
    pandas.DataFrame
        By level: n, r, low, high, the paired gain over the baseline, gain_low, gain_high, and r_within_groups.
    """
    kept, places = _jackknife(rows["unit"], seed), rows.groupby(by).indices
    resampled = {}
    for level, at in places.items():
        own, masks = rows.iloc[at], kept[:, at]
        # A block without a sample of this level would repeat the whole.
        used = np.append(True, ~masks[1:].all(axis=1))
        r, theirs = np.full((2, len(kept)), np.nan)
        r[used], theirs[used] = _r(masks[used], own), _r(masks[used], own.assign(predicted=own["baseline"]))
        within = NUMBER_METRICS["r_within_groups"](masks[:1], own)
        resampled[level] = np.array([r, r - theirs, within.repeat(len(r))])
    if levels := [level for level in places if level not in apart and np.isfinite(resampled[level][0, 0])]:
        stack = np.array([resampled[level] for level in levels])
        stack = np.where(np.isnan(stack), stack[..., :1], stack)
        resampled[overall] = _ratio(np.nansum(stack, axis=0), np.isfinite(stack).sum(axis=0))
        places[overall] = np.concatenate([places[level] for level in levels])
    table = {}
    for level, (r, gain, within) in resampled.items():
        own = rows.iloc[places[level]]
        table[level] = len(own), r[0], *_interval("r", r, own), gain[0], *_interval("gain", gain, own), within[0]
    columns = ["n", "r", "low", "high", "gain", "gain_low", "gain_high", "r_within_groups"]
    return pd.DataFrame.from_dict(table, "index", columns=columns).rename_axis(by)


def effective_groups(units: pd.Series) -> float:
    """The number of equal groups that would tell as much as these (Kish 1965).

    >>> effective_groups(pd.Series(list("aaab")))
    1.6
    """
    sizes = np.bincount(pd.factorize(units)[0])
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def _all_held_out(held_out: pd.DataFrame) -> pd.DataFrame:
    rows = held_out[held_out["split"].isin(["cv", "test"])]
    has_both = rows.groupby(["model", "marker_set"])["split"].transform("nunique") == 2
    return rows[has_both].assign(split=ALL_HELD_OUT)


def _jackknife(units: pd.Series, seed: int) -> np.ndarray:
    """Masks over the samples: first all of them, then all but one block of whole split groups each."""
    unit, names = pd.factorize(units)
    block = np.random.default_rng(seed).permutation(len(names))[unit] % MOST_BLOCKS
    return block != np.arange(-1, block.max() + 1)[:, None]


def _interval(metric: str, resampled: np.ndarray, rows: pd.DataFrame) -> tuple[float, float]:
    """A t interval on the jackknife's variance."""
    value, left_out = resampled[0], resampled[1:][np.isfinite(resampled[1:])]
    groups = min(effective_groups(rows["unit"]), len(left_out))
    if round(groups) < FEWEST_GROUPS:
        return np.nan, np.nan
    variance = (len(left_out) - 1) * left_out.var() * _shared_training(metric, value, rows)
    margin = stdtrit(groups - 1, 0.975) * np.sqrt(variance)
    low, high = np.clip([value - margin, value + margin], *LIMITS.get(metric, (-np.inf, np.inf)))
    return low, high


def _shared_training(metric: str, value: float, rows: pd.DataFrame) -> float:
    """By how much the variance over folds exceeds the jackknife's, which takes the lines to be independent.

    Each pair of phenotypes meets twice, as each helps to predict the other. That doubles the variance of r on pure
    noise, and matters less as more of a prediction is signal. The factors are fitted to simulations.
    """
    if rows["fold"].nunique() == 1:
        return 1
    if metric not in ("r", "r_within_groups"):
        return 1.45
    return (2.1 if metric == "r" and _needs_pooling(rows) else 1.8) - 0.6 * max(value, 0)


def _pearson(kept: np.ndarray, observed: object, predicted: object, strata: object) -> np.ndarray:
    x, y = (np.array(values, float) for values in (observed, predicted))
    return resampled_correlations(np.ascontiguousarray(kept), x, y, pd.factorize(np.asarray(strata))[0]).clip(-1, 1)


def _strata(rows: pd.DataFrame, *columns: str) -> np.ndarray:
    """A covariate's level that training never saw has no known effect, so its lines are compared among themselves."""
    codes = [pd.factorize(rows[name])[0] + 1 for name in ("fold", "unseen_level", *columns) if name in rows]
    return pd.factorize(np.ravel_multi_index(codes, np.max(codes, axis=1) + 1))[0]


def _mean_over_folds(kept: np.ndarray, rows: pd.DataFrame, strata: np.ndarray) -> np.ndarray:
    """Folds are scored apart: each fold's training mean would otherwise count against its own samples."""
    observed, predicted, fold = (rows[name].to_numpy() for name in ("observed", "predicted", "fold"))
    folds = [np.flatnonzero(fold == number) for number in np.unique(fold)]
    r = np.array([_pearson(kept[:, at], observed[at], predicted[at], strata[at]) for at in folds])
    sizes = np.array([kept[:, at].sum(axis=1) for at in folds]) * np.isfinite(r)
    return _ratio(np.nansum(r * sizes, axis=0), sizes.sum(axis=0))


def _needs_pooling(rows: pd.DataFrame) -> bool:
    groups, folds = effective_groups(rows["unit"]), rows["fold"].nunique()
    few_large_groups = groups < min(FEWEST_GROUPS_IN_FOLD * folds, len(rows) / 2)
    return folds > 1 and few_large_groups and "training_mean" in rows and _strata(rows).max() < folds


def _r(kept: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """The mean over folds. Folds of few groups are pooled, each as deviations from its training mean on one scale."""
    if not _needs_pooling(rows):
        return _mean_over_folds(kept, rows, _strata(rows))
    deviation = rows["predicted"] - rows["training_mean"]
    scale = np.sqrt((deviation**2).groupby(rows["fold"].to_numpy()).transform("mean"))
    scaled = (deviation / scale).where(scale > 1e-12 * rows["training_mean"].abs(), 0)
    r = _pearson(kept, rows["observed"], scaled, np.zeros(len(rows)))
    if np.isfinite(r).all():  # The jackknife's correction: few groups bias r towards 0.
        r[0] = np.clip(r[0] + (len(r) - 2) * (r[0] - r[1:].mean()), -1, 1)
    return r


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)


def _mean(kept: np.ndarray, values: pd.Series) -> np.ndarray:
    return _ratio(np.einsum("rs,s->r", kept, values.to_numpy(float)), kept.sum(axis=1))


def _rmse(kept: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    return np.sqrt(_mean(kept, (rows["observed"] - rows["predicted"]) ** 2))


def _rmse_percent(kept: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Gill et al.'s score. It means nothing for a centred trait, so it is left out where values are negative."""
    if (rows["observed"] < 0).any():
        return np.full(len(kept), np.nan)
    return 100 * _ratio(_rmse(kept, rows), _mean(kept, rows["observed"]))


def _balanced_accuracy(kept: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    right = rows["observed"] == rows["predicted"]
    recalls = np.array([_mean(kept[:, at], right.iloc[at]) for at in rows.groupby("observed").indices.values()])
    return _ratio(np.nansum(recalls, axis=0), np.isfinite(recalls).sum(axis=0))


NUMBER_METRICS: dict[str, Metric] = {
    "r": _r,
    "r_within_groups": lambda kept, rows: _mean_over_folds(kept, rows, _strata(rows, "group")),
    "rmse": _rmse,
    "rmse_percent": _rmse_percent,
}
CLASS_METRICS: dict[str, Metric] = {
    "accuracy": lambda kept, rows: _mean(kept, rows["observed"] == rows["predicted"]),
    "balanced_accuracy": _balanced_accuracy,
}
