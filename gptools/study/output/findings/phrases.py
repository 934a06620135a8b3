"""Turns of phrase that several stages share."""

import pandas as pd

from gptools.study.output.findings import SOURCE_MARK

CLEAR_GAP = 0.005  # An interval that ends nearer to zero than this shows no real difference.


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
    return f"{'accuracy' if first.name == 'accuracy' else 'r ='} {first['value']:.2f} ({span})"


def against_gblup(scores: pd.DataFrame) -> str:
    gap = scores.loc[f"{scores.index[0]}_minus_gblup"]
    if pd.isna(gap["value"]):
        return "no comparison with GBLUP"
    difference = f"{gap['value']:+.3f} against all-marker GBLUP"
    if pd.isna(gap["low"]):
        return f"{difference}, from too few groups to tell it from noise"
    return f"{difference} ({gap['low']:+.3f} to {gap['high']:+.3f}), which is {judged(gap['low'], gap['high'])}"


def judged(low: float, high: float) -> str:
    """What the interval of a paired difference says of it."""
    if low >= CLEAR_GAP or high <= -CLEAR_GAP:
        return "a real gain" if low > 0 else "a real loss"
    return "borderline" if low > 0 or high < 0 else "within noise"


def sourced(value: str, source: str) -> str:
    """A figure for the top of the report, with the model and the data that it comes from."""
    return f"{value}{SOURCE_MARK}{source}"
