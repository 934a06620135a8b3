"""Tables laid out for reading."""

from collections.abc import Mapping

import pandas as pd

SPLIT_NAMES = {
    "cv": "Cross-validation",
    "test": "Test set",
    "test_unrelated": "Test lines without relatives in training",
    "validation": "Best validation split (a selection score)",
}
METRIC_NAMES = {
    "r": "r",
    "accuracy": "Accuracy",
    "r_minus_gblup": "Against GBLUP",
    "accuracy_minus_gblup": "Against GBLUP",
    "r_within_groups": "r within groups",
    "balanced_accuracy": "Balanced accuracy",
    "rmse": "RMSE",
    "rmse_percent": "RMSE, % of mean",
}
WITHOUT_INTERVAL = ("rmse", "rmse_percent")


def row_labels(table: pd.DataFrame) -> pd.Series:
    """The model, and its marker set where that says something."""
    plain = table["marker_set"].isin(["none"] if table["marker_set"].nunique() > 2 else ["none", "all"])
    return table["model"].where(plain, table["model"] + ", " + table["marker_set"])


def accuracy_table(metrics: pd.DataFrame, split: str = "test") -> pd.DataFrame:
    """A row for each model and marker set, and a column for each metric with its 95% interval."""
    rows = metrics[metrics["split"] == split]

    def cell(row: pd.Series) -> str:
        if row["metric"] in WITHOUT_INTERVAL:
            return f"{row['value']:.4g}"
        sign = "+" if row["metric"].endswith("_minus_gblup") else ""
        if sign and row["low"] == row["high"] == 0:
            return "0"
        return f"{row['value']:{sign}.3f} ({row['low']:{sign}.2f} to {row['high']:{sign}.2f})"

    rows = rows.assign(label=row_labels(rows), cell=rows.apply(cell, axis=1))
    table = rows.pivot(index="label", columns="metric", values="cell").loc[rows["label"].unique()]
    table = table[[name for name in METRIC_NAMES if name in table]].rename(columns=METRIC_NAMES).fillna("")
    table.insert(0, "Markers", rows.groupby("label")["n_markers"].max().map("{:,}".format))
    return table.rename_axis(index=None, columns=f"{SPLIT_NAMES[split]}, {rows['n'].max():,} samples")


def exclusions(verdicts: Mapping[str, pd.Series]) -> pd.DataFrame:
    """How many samples or markers met each fate."""
    counts = pd.concat({name: verdict.value_counts() for name, verdict in verdicts.items()})
    return counts.rename_axis([None, None]).to_frame("Count")
