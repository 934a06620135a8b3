"""GMStool's final modelling: of many random 80:20 splits, keep the model that validates best."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from sklearn.base import BaseEstimator, clone

from gptools._numerics.folds import draw_held_out
from gptools._util.parallel import parallel_map
from gptools._util.progress import progress
from gptools.metrics import correlation
from gptools.models.base import GenomicModel
from gptools.validation import Dataset

VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class FinalModels:
    best: dict[tuple[str, str], GenomicModel]
    """By marker set and model."""
    repeats: pd.DataFrame
    """marker_set, model, repeat and validation_r of every fit."""
    held_out: pd.DataFrame
    """Each best model's predictions: of its validation samples (a selection score), and of the test set."""


def top_shares(ranking: Sequence[str], percents: Iterable[float]) -> dict[str, Sequence[str]]:
    """The paper's baselines: the best few percent of a ranking.

    Parameters
    ----------
    ranking
        Marker names, best first.
    percents
        The sizes of the sets, in percent of the ranking.

    Returns
    -------
    At least one marker for each set, by the set's name.

    Examples
    --------
    >>> top_shares(list("abcdefghij"), [1, 20])
    {'top 1%': ['a'], 'top 20%': ['a', 'b']}
    """
    return {f"top {percent:g}%": ranking[: max(1, round(len(ranking) * percent / 100))] for percent in percents}


def fit_final_models(
    data: Dataset,
    models: Mapping[str, BaseEstimator],
    marker_sets: Mapping[str, Sequence[str] | None],
    *,
    repeats: int = 50,
    seed: int = 1,
) -> FinalModels:
    """Fit every model on every marker set, all on the same splits of the training samples.

    Parameters
    ----------
    data
        The samples, with their test set and split groups.
    models
        Unfitted estimators by name.
    marker_sets
        Marker names by the name of their set; None for all markers.
    repeats
        The number of random 80:20 splits.
    seed
        Seeds the splits. In repeat n, counted from 0, a model's `random_state` is seed + n.

    Returns
    -------
    The fit of each model and marker set that validates best, with its predictions, and every fit's score.
    """
    groups = data.samples.loc[data.y.index, "unit"]
    masks = (draw_held_out(len(groups), VALIDATION_SHARE, groups=groups, seed=[seed, 2, n]) for n in range(repeats))
    splits = [data.holdout(groups.index[mask], split="validation", fold=n + 1) for n, mask in enumerate(masks)]

    def fit(job: tuple[str, str, int]) -> tuple[GenomicModel, pd.DataFrame]:
        marker_set, name, repeat = job
        model = clone(models[name])
        if "random_state" in model.get_params(deep=False):
            model.set_params(random_state=seed + repeat)
        fitted = splits[repeat].fit(model, marker_sets[marker_set])
        return fitted, splits[repeat].predictions(fitted, name, marker_set, score_kind="selection")

    jobs = [(marker_set, name, repeat) for marker_set in marker_sets for name in models for repeat in range(repeats)]
    fits = progress(parallel_map(fit, jobs), label="Fitting final models", total=len(jobs))
    scores, leaders = [], dict[tuple[str, str], tuple[float, GenomicModel, pd.DataFrame]]()
    for (model, rows), (marker_set, name, repeat) in zip(fits, jobs, strict=True):
        r = correlation(rows["observed"].to_numpy(), rows["predicted"].to_numpy())
        scores.append({"marker_set": marker_set, "model": name, "repeat": repeat + 1, "validation_r": r})
        if repeat == 0 or r > leaders[marker_set, name][0] or pd.isna(leaders[marker_set, name][0]):
            leaders[marker_set, name] = r, model, rows

    held_out = [
        table
        for (marker_set, name), (_, model, validation) in leaders.items()
        for table in (data.test.predictions(model, name, marker_set), validation)
    ]
    best = {key: model for key, (_, model, _) in leaders.items()}
    return FinalModels(best, pd.DataFrame(scores), pd.concat(held_out, ignore_index=True))
