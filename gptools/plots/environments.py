"""A trait in several environments."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.cluster.hierarchy import linkage

from gptools.plots.style import BLUE, COLOURS, FULL, GREY, HALF, INK, figure, legend_above, panels, shortened
from gptools.plots.tables import AXIS_LABELS


@figure
def environment_abilities(scores: pd.DataFrame, environments: pd.DataFrame) -> list[Axes]:
    """Each method's r in each environment and target, beside the environments' heritabilities.

    Parameters
    ----------
    scores
        The rows of `environments.score` for one question.
    environments
        By environment: `heritability`, its `se`, and `plot_heritability`.
    """
    methods = scores["method"].unique()
    first = scores[scores["method"] == methods[0]].set_index("environment")["r"]
    order = first.reindex(environments.index).sort_values(ascending=False).index
    labels = first.index.difference(order, sort=False).append(order)
    left, right = axes = panels(2, height=1.6 + (0.3 if len(labels) < 20 else 0.2) * len(labels))
    for number, method in enumerate(methods):
        rows = scores[scores["method"] == method]
        y = labels.get_indexer(rows["environment"]) + 0.22 * (number - (len(methods) - 1) / 2)
        left.hlines(y, rows["low"], rows["high"], color=COLOURS[number], linewidth=0.8, alpha=0.6)
        left.plot(rows["r"], y, "osD"[number % 3], color=COLOURS[number], markersize=4, label=method)
    left.axvline(0, color=INK, linewidth=0.8)
    left.set(xlabel=f"{AXIS_LABELS['r']}: {scores['question'].iloc[0].lower()}")

    y, h2, se = labels.get_indexer(environments.index), environments["heritability"], environments["se"]
    right.hlines(y, (h2 - 2 * se).clip(0), (h2 + 2 * se).clip(upper=1), color=BLUE, linewidth=0.8, alpha=0.6)
    right.plot(h2, y, "o", color=BLUE, markersize=4, label="From the markers")
    if environments["plot_heritability"].notna().any():
        right.plot(environments["plot_heritability"], y, "x", color=INK, markersize=5, label="From replicates")
    right.set(xlabel="Heritability", xlim=(-0.03, 1.03))
    for ax in axes:
        ax.grid(axis="y")
        ax.set_yticks(range(len(labels)), labels)
        ax.set(ylim=(len(labels) - 0.4, -0.6))
        ax.axhline(len(labels) - len(order) - 0.5, color=GREY, linewidth=0.8)
        handles, names = ax.get_legend_handles_labels()
        blanks = max(len(methods), 2) - len(names)  # So that the two panels' rows line up
        ax.figure.legend(
            handles + [Line2D([], [], alpha=0)] * blanks, names + [" "] * blanks, loc="outside lower right"
        )
    return axes


@figure
def genetic_correlations(correlation: pd.DataFrame) -> list[Axes]:
    """A heat map in which environments that rank lines alike stand together. An unknown correlation is blank."""
    import seaborn as sns

    n = len(correlation)
    names = shortened(list(correlation.index), 16)
    distances = (1 - correlation.fillna(0).to_numpy()[np.triu_indices(n, 1)]).clip(1e-3)  # The tree needs a height.
    tree = linkage(distances, "average", optimal_ordering=True)
    side = float(np.clip(2.5 + 0.42 * n, HALF, FULL))
    every = int(np.ceil(n / 48))
    with plt.rc_context({"figure.constrained_layout.use": False}):
        grid = sns.clustermap(
            correlation.set_axis(names).set_axis(names, axis=1),
            row_linkage=tree,
            col_linkage=tree,
            figsize=(side, side),
            dendrogram_ratio=(0.5 / side, 0.85 / side),
            cmap="RdBu",
            vmin=-1,
            vmax=1,
            annot=n <= 16,
            fmt="z.2f",
            xticklabels=every,
            yticklabels=every,
            cbar_kws={"orientation": "horizontal", "ticks": [-1, 0, 1]},
        )
    grid.ax_col_dendrogram.set_visible(False)
    grid.ax_cbar.set_title("Genetic correlation", loc="center", fontweight="normal")
    grid.ax_heatmap.set(xlabel=None, ylabel=None)
    grid.ax_heatmap.tick_params(length=0)
    grid.ax_heatmap.tick_params(axis="y", labelrotation=0)
    grid.ax_heatmap.tick_params(axis="x", labelrotation=90)
    margin = (0.2 + 0.09 * max(map(len, names))) / side
    grid.gs.update(left=0.01, right=1 - margin, bottom=margin, top=1 - 0.1 / side)
    grid.ax_cbar.set_position((0.5 - 1 / side, 1 - 0.36 / side, 2 / side, 0.12 / side))
    return [grid.ax_heatmap]


@figure
def line_stability(stability: pd.DataFrame, predicted: pd.DataFrame, *, most: int = 5) -> list[Axes]:
    """Every line's mean against its interaction, and the first lines' leads in each environment.

    Parameters
    ----------
    stability
        From `environments.stability`, the best line first.
    predicted
        Lines x environments.
    most
        The number of lines to name.
    """
    left, right = axes = panels(2, height=4.2)
    left.scatter(stability["mean"], stability["interaction_sd"], s=10, color=GREY, alpha=0.5, linewidths=0)
    leads = (predicted - predicted.mean())[predicted.mean().sort_values().index]
    for colour, name in zip(COLOURS, stability.index[:most], strict=False):
        left.plot(*stability.loc[name, ["mean", "interaction_sd"]], "o", color=colour, label=f" {name}")
        right.plot(leads.loc[name].to_numpy(), "o-", color=colour, markersize=3, linewidth=1)
    left.set(xlabel="Predicted mean over environments", ylabel="Interaction that changes ranks (SD)", ylim=(0, None))
    left.locator_params(axis="x", nbins=5)
    legend_above(left, 2)
    right.axhline(0, color=INK, linewidth=0.8)
    right.set(xlabel="Environments, from the lowest mean", ylabel="Difference from the average line")
    every = int(np.ceil(leads.shape[1] / 20))
    right.set_xticks(range(0, leads.shape[1], every), leads.columns[::every], rotation=90)
    return axes


def question_table(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each question and method, from rows of `environments.score` for one environment or their mean."""

    def with_interval(row: np.ndarray, form: str) -> str:
        value, low, high = row
        return (
            "" if pd.isna(value) else f"{value:{form}}" + ("" if pd.isna(low) else f" ({low:{form}} to {high:{form}})")
        )

    rows = scores.set_index(["question", "method"]).rename_axis([None, None])
    columns = {
        "Cells": rows["n"].map("{:,}".format),
        "r": [with_interval(row, ".2f") for row in rows[["r", "low", "high"]].to_numpy()],
        "Against the baseline": [
            with_interval(row, "+.3f") if row.any() else ""
            for row in rows[["gain", "gain_low", "gain_high"]].to_numpy()
        ],
        "r within groups": rows["r_within_groups"].map("{:.2f}".format, na_action="ignore").fillna(""),
    }
    return pd.DataFrame(columns)
