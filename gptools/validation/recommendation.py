"""Choose a model by cross-validation, and score that choice without flattering it."""

from collections.abc import Collection

import pandas as pd

from gptools._util.errors import InputError
from gptools.metrics import correlation, score
from gptools.validation.evaluation import Evaluation
from gptools.validation.holdouts import Dataset

RECOMMENDED = "Recommended"
WITHIN_GROUPS_MARGIN = 0.02


def recommend(metrics: pd.DataFrame, among: Collection[str]) -> str:
    """The model with the best cross-validated score of those that clearly beat GBLUP; failing that, GBLUP.

    A model clearly beats GBLUP if the interval of its paired difference lies above zero, and it is no worse within
    groups: a lead from telling families apart is no help in choosing among relatives. The test set has no say.

    Parameters
    ----------
    metrics
        From `metrics.score`, with all-marker GBLUP among the models.
    among
        The models that may be chosen.

    Returns
    -------
    str
        The model's name.
    """
    rows = metrics[(metrics["split"] == "cv") & metrics["model"].isin([*among, "GBLUP"])]
    if "GBLUP" not in rows["model"].array:
        raise InputError('Models are judged against all-marker GBLUP. Keep it among the candidates, as "GBLUP".')
    gains = rows[rows["metric"].str.endswith("_minus_gblup")].set_index("model")
    within = rows[rows["metric"] == "r_within_groups"].set_index("model")["value"]
    worse_within = within.index[within < within.get("GBLUP", 0) - WITHIN_GROUPS_MARGIN]
    clear = gains[gains["low"] > 0].drop(worse_within, errors="ignore")
    return clear["value"].idxmax() if len(clear) else "GBLUP"


def recommended_predictions(held_out: pd.DataFrame, among: Collection[str], *, seed: int = 1) -> pd.DataFrame:
    """Every held-out line's prediction by the model that `recommend` chooses without that line's fold.

    Parameters
    ----------
    held_out
        From `evaluate`, on the folds and the test set.
    among, seed
        As for `recommend` and `metrics.score`.

    Returns
    -------
    pandas.DataFrame
        Rows of the model "Recommended". Their score over all held-out lines is the study's headline.
    """
    validated, parts = held_out[held_out["split"] == "cv"], []
    for fold, rows in held_out.groupby("fold"):  # The test set is fold 0.
        chosen = recommend(score(validated[validated["fold"] != fold], seed=seed), among)
        parts.append(rows[rows["model"] == chosen])
    return pd.concat(parts, ignore_index=True).assign(model=RECOMMENDED, n_markers=held_out["n_markers"].max())


def best_fold_predictions(evaluation: Evaluation, data: Dataset) -> pd.DataFrame:
    """Gill et al.'s choice: each model's best fold, on that fold (a selection score) and on the test set."""

    def merit(rows: pd.DataFrame) -> float:
        observed, predicted = rows["observed"].to_numpy(), rows["predicted"].to_numpy()
        return (observed == predicted).mean() if data.has_classes else correlation(observed, predicted)

    tables = []
    for name, rows in evaluation.held_out.query("split == 'cv'").groupby("model", sort=False):
        fold = rows.groupby("fold").apply(merit).fillna(0).idxmax()
        label = f"{name} (best fold)"
        tables.append(rows[rows["fold"] == fold].assign(model=label, split="validation", score_kind="selection"))
        tables.append(data.test.predictions(evaluation.fitted[name, "cv", fold], label))
    return pd.concat(tables, ignore_index=True)
