"""Turns of phrase that several stages share."""

import pandas as pd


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
    name = "r =" if first.name == "r" else "accuracy"
    return f"{name} {first['value']:.2f} ({first['low']:.2f} to {first['high']:.2f})"


def against_gblup(scores: pd.DataFrame) -> str:
    gap = scores.loc[f"{scores.index[0]}_minus_gblup"]
    if pd.isna(gap["value"]):
        return "no comparison with GBLUP"
    verdict = "a real gain" if gap["low"] > 0 else "a real loss" if gap["high"] < 0 else "within noise"
    return f"{gap['value']:+.3f} against all-marker GBLUP ({gap['low']:+.3f} to {gap['high']:+.3f}), which is {verdict}"


def accuracy_doubts(metrics: pd.DataFrame, model: str, marker_set: str = "all") -> list[str]:
    """What would make a model's test score mislead: noise, relatives, and population structure."""
    scores, doubts = scores_of(metrics, model, marker_set), []
    first = scores.iloc[0]
    if first.name == "accuracy":
        majority = scores_of(metrics, "Majority class", "none")["value"].iloc[0]
        if first["low"] <= majority:
            doubts.append(f"Always naming the commonest class scores {majority:.2f}; the model is not clearly better.")
        if (balanced := scores.loc["balanced_accuracy", "value"]) < first["value"] - 0.15:
            doubts.append(f"Rare classes are often missed: balanced accuracy is {balanced:.2f}.")
    elif not first["low"] > 0:
        doubts.append("The test accuracy cannot be told from zero: do not select on these predictions.")
    elif (
        "r_within_groups" in scores.index and (within := scores.loc["r_within_groups", "value"]) < first["value"] - 0.1
    ):
        means = scores_of(metrics, "Group means", "none")["value"].iloc[0]
        doubts.append(
            f"Part of the accuracy is differences between families or clusters (their means alone give r = "
            f"{means:.2f}). For choosing within one, expect r = {within:.2f}."
        )
    if len(unrelated := scores_of(metrics, model, marker_set, "test_unrelated")):
        doubts.append(f"Test lines with no twin or group member in training score {headline(unrelated)}.")
    return doubts
