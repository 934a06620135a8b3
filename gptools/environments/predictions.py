"""What the predictions in each environment say of a line: its value for a target, and its stability."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gptools.genotypes import Genotypes
from gptools.models import RRBLUP, MultiTrait


def with_targets(predicted: pd.DataFrame, targets: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Lines x environments, after a column for each target: the mean of its environments."""
    means = {name: predicted[list(members)].mean(axis=1) for name, members in targets.items()}
    return pd.concat([pd.DataFrame(means, predicted.index), predicted], axis=1)


def expected_phenotypes(model: MultiTrait, g: Genotypes) -> pd.DataFrame:
    """What each line would give in a further trial in each environment, given all records.

    To the breeding value it adds the part of the line's residuals that environments share, such as genes that the
    markers miss. So it serves to choose varieties, not parents. An empty cell gets its value in `completed_`.

    Parameters
    ----------
    model
        Fitted to lines x environments, without covariates or weights.
    g
        The lines to predict. One without records is predicted from its markers.

    Returns
    -------
    pandas.DataFrame
        Lines x environments.
    """
    predicted = pd.DataFrame(model.predict(g), g.samples.rename("sample"), model.columns_)
    sd = np.sqrt(np.diagonal(model.covariances_[1]))
    sd = np.where(sd > 0, sd, 1)
    correlation = model.covariances_[1] / np.outer(sd, sd)
    np.fill_diagonal(correlation, 1)
    residuals = (model.completed_.reindex(g.samples) - predicted).fillna(0).to_numpy() / sd
    # Two trials in one environment are taken to share as much as that environment does with the average other.
    shared = correlation.copy()
    np.fill_diagonal(shared, ((correlation.sum(axis=0) - 1) / max(1, len(sd) - 1)).clip(0))
    return predicted + residuals @ np.linalg.solve(correlation, shared) * sd


def target_model(model: MultiTrait, environments: Sequence[str]) -> RRBLUP:
    """The marker effects for the mean of some of a fitted model's environments, as a model of one trait."""
    columns = pd.Index(model.columns_).get_indexer(environments)
    return RRBLUP.from_effects(model.reference_, model.effects_[:, columns].mean(axis=1), model.mean_[columns].mean())


def stability(predicted: pd.DataFrame, *, lower_is_better: bool = False) -> pd.DataFrame:
    """How far each line's standing changes between environments.

    Parameters
    ----------
    predicted
        Lines x environments, with no cell empty.
    lower_is_better
        Whether rank 1 is the lowest value.

    Returns
    -------
    pandas.DataFrame
        By line, the best first: its `mean` and `rank`; its `best_rank` and `worst_rank` in any environment;
        `interaction_sd`, the root mean square of those interactions that change ranks, and do not just follow each
        environment's spread (after Smith and Cullis 2018); and the `slope` on the environments' means (Finlay and
        Wilkinson 1963), which is above 1 for a line that gains more than others from a better environment. The slope
        needs three environments whose means differ.
    """
    levels = predicted.mean() - predicted.mean(axis=None)
    mean = predicted.mean(axis=1)
    leads, spreads = predicted - predicted.mean(), predicted.std().to_numpy()
    interactions = leads - np.outer(leads @ spreads, spreads) / (spreads @ spreads or 1)
    ranks = predicted.rank(method="min", ascending=lower_is_better).astype(int)
    has_slope = len(levels) > 2 and levels.std() > predicted.std().mean() / 2
    table = pd.DataFrame(
        {
            "mean": mean,
            "rank": mean.rank(method="min", ascending=lower_is_better).astype(int),
            "best_rank": ranks.min(axis=1),
            "worst_rank": ranks.max(axis=1),
            "interaction_sd": (interactions**2).mean(axis=1) ** 0.5,
            "slope": 1 + leads @ levels / (levels @ levels) if has_slope else float("nan"),
        }
    )
    return table.sort_values("rank", kind="stable")
