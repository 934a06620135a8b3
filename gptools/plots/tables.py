"""Tables laid out for reading."""

from collections.abc import Mapping

import pandas as pd

from gptools._util.numbers import number

SPLIT_NAMES = {
    "all": "All held-out lines",
    "cv": "Cross-validation",
    "test": "Test set",
    "test_unrelated": "Test lines without relatives in training",
    "validation": "Best validation split (a selection score)",
}
METRIC_NAMES = {
    "r": "r",
    "accuracy": "Correctly classified",
    "r_minus_gblup": "Against GBLUP",
    "accuracy_minus_gblup": "Against GBLUP",
    "r_within_groups": "r within groups",
    "balanced_accuracy": "Balanced accuracy",
    "rmse": "RMSE",
    "rmse_percent": "RMSE, % of mean",
}
AXIS_LABELS = {"r": "Predictive ability (r)", "accuracy": "Share correctly classified"}
WITHOUT_INTERVAL = ("rmse", "rmse_percent")


def row_labels(table: pd.DataFrame) -> pd.Series:
    """The model, and its marker set where that says something."""
    plain = (table["marker_set"] == "none") | table["marker_set"].isin(["none", "all"]).all()
    return table["model"].where(plain, table["model"] + ", " + table["marker_set"])


def accuracy_table(metrics: pd.DataFrame, split: str = "test") -> pd.DataFrame:
    """A row for each model and marker set, and a column for each metric with its 95% interval, where there is one."""
    rows = metrics[metrics["split"] == split]

    def cell(row: pd.Series) -> str:
        if row["metric"] in WITHOUT_INTERVAL:
            return number(row["value"])
        sign = "+" if row["metric"].endswith("_minus_gblup") else ""
        if sign and row["low"] == row["high"] == 0:
            return "0"
        if pd.isna(row["low"]):
            return f"{row['value']:{sign}.3f}"
        ends = "+.3f" if sign else ".2f"
        return f"{row['value']:{sign}.3f} ({row['low']:{ends}} to {row['high']:{ends}})"

    rows = rows.assign(label=row_labels(rows), cell=rows.apply(cell, axis=1))
    table = rows.pivot(index="label", columns="metric", values="cell").loc[rows["label"].unique()]
    table = table[[name for name in METRIC_NAMES if name in table]].rename(columns=METRIC_NAMES).fillna("")
    table.insert(0, "Markers", rows.groupby("label")["n_markers"].max().map("{:,}".format))
    return table.rename_axis(index=None, columns=f"{SPLIT_NAMES[split]}, {rows['n'].max():,} samples")


def papers_table(metrics: pd.DataFrame) -> pd.DataFrame:
    """Gill et al.'s table: their metric for their four models, and the trees' differences from the networks' mean."""
    metric = next(name for name in ("accuracy", "rmse_percent", "rmse") if (metrics["metric"] == name).any())
    rows = metrics[(metrics["metric"] == metric) & metrics["split"].isin(["cv", "test"])].query("marker_set != 'none'")
    table = rows.pivot_table(index=["marker_set", "split"], columns="model", values="value", sort=False)
    table = table[[name for name in ("XGBoost", "RF", "CNN", "DNN", "GBLUP") if name in table]]
    if networks := [name for name in ("CNN", "DNN") if name in table]:
        for name in table.columns.intersection(["XGBoost", "RF"]):
            table[f"{name} - networks"] = table[name] - table[networks].mean(axis=1)
    table.index = [f"{SPLIT_NAMES[split]}, {marker_set} markers" for marker_set, split in table.index]
    return table.rename_axis(columns="RMSE (no % for a centred trait)" if metric == "rmse" else METRIC_NAMES[metric])


def first_rows(table: pd.DataFrame, name: str, count: int = 10) -> pd.DataFrame:
    """The top of a table, labelled by its column `name`, without the columns that are empty."""
    top = table.head(count).set_index(name).rename_axis(None)
    top = top.loc[:, (top.astype("str").fillna("") != "").any()]
    return top.fillna(dict.fromkeys(top.select_dtypes("str"), ""))


def exclusions(verdicts: Mapping[str, pd.Series]) -> pd.DataFrame:
    """How many samples or markers met each fate."""
    counts = pd.concat({name: verdict.value_counts() for name, verdict in verdicts.items()})
    return counts.rename_axis([None, None]).to_frame("Count")
