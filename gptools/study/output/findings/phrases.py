"""Turns of phrase that several stages share."""

import pandas as pd

from gptools.metrics import ALL_HELD_OUT, FEWEST_GROUPS


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """
    >>> counted(1, "locus", "loci"), counted(1200, "marker")
    ('1 locus', '1,200 markers')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def tallied(verdict: pd.Series) -> str:
    """
    >>> tallied(pd.Series(["kept", "no genotypes", "no genotypes"]))
    'no genotypes (2)'
    """
    return "; ".join(f"{cause} ({count:,})" for cause, count in verdict[verdict != "kept"].value_counts().items())


def scores_of(metrics: pd.DataFrame, model: str, marker_set: str = "all", split: str = "test") -> pd.DataFrame:
    """One model's rows, indexed by metric; the first is its headline metric."""
    chosen = (metrics["model"] == model) & (metrics["marker_set"] == marker_set) & (metrics["split"] == split)
    return metrics[chosen].set_index("metric")


def headline(scores: pd.DataFrame) -> str:
    first = scores.iloc[0]
    if pd.isna(first["value"]):
        return "no r (the held-out phenotypes do not vary)"
    span = "too few groups for an interval" if pd.isna(first["low"]) else f"{first['low']:.2f} to {first['high']:.2f}"
    return f"{'r =' if first.name == 'r' else 'accuracy'} {first['value']:.2f} ({span})"


def against_gblup(scores: pd.DataFrame) -> str:
    gap = scores.loc[f"{scores.index[0]}_minus_gblup"]
    if pd.isna(gap["value"]):
        return "no comparison with GBLUP"
    difference = f"{gap['value']:+.3f} against all-marker GBLUP"
    if pd.isna(gap["low"]):
        return f"{difference}, from too few groups to tell it from noise"
    verdict = "a real gain" if gap["low"] > 0 else "a real loss" if gap["high"] < 0 else "within noise"
    low, high = (f"{end:+.1g}" if 0 < abs(end) < 0.001 else f"{end:+.3f}" for end in gap[["low", "high"]])
    return f"{difference} ({low} to {high}), which is {verdict}"


def score_doubts(metrics: pd.DataFrame, model: str) -> list[str]:
    """What would make a model's score over all held-out lines mislead: noise, relatives, and population structure."""
    scores, doubts = scores_of(metrics, model, split=ALL_HELD_OUT), []
    first = scores.iloc[0]
    if pd.notna(first["value"]) and pd.isna(first["low"]):
        doubts.append(
            f"The lines fall into fewer than {FEWEST_GROUPS} groups, or a few groups hold most of them. That allows no "
            "interval, and the score of another group may be very different."
        )
    if first.name == "accuracy":
        majority = scores_of(metrics, "Majority class", "none", ALL_HELD_OUT)["value"].iloc[0]
        if min(first["value"], first["low"]) <= majority:
            doubts.append(f"Always naming the commonest class scores {majority:.2f}; the model is not clearly better.")
        if (balanced := scores.loc["balanced_accuracy", "value"]) < first["value"] - 0.15:
            doubts.append(f"Rare classes are often missed: balanced accuracy is {balanced:.2f}.")
    elif not min(first["value"], first["low"]) > 0:
        doubts.append("The predictive ability cannot be told from zero: do not select on these predictions.")
    elif (within := scores["value"].get("r_within_groups", 1)) < first["value"] - 0.1:
        doubts.append(
            "Part of the predictive ability is differences between families or clusters. For choosing within one, "
            f"expect r = {within:.2f}."
        )
    if len(unrelated := scores_of(metrics, model, split="test_unrelated")):
        doubts.append(f"Test lines with no near-duplicate or group member in training score {headline(unrelated)}.")
    return doubts
