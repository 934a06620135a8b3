"""How well models predict held-out samples."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gptools.plots.style import BLUE, GREY, INK, ORANGE, figure, panels
from gptools.plots.tables import AXIS_LABELS, SPLIT_NAMES, row_labels


@figure
def accuracy_intervals(metrics: pd.DataFrame) -> Figure:
    """Each row's headline score and its paired difference from GBLUP, with their intervals."""
    metrics = metrics[(metrics["score_kind"] == "accuracy") & metrics["split"].isin(["cv", "test"])]
    metrics = metrics.assign(label=row_labels(metrics))
    headline, labels, splits = metrics["metric"].iloc[0], pd.Index(metrics["label"].unique()), metrics["split"].unique()
    drawn, axes = panels(2, height=1.1 + (0.16 + 0.1 * len(splits)) * len(labels), sharey=True)
    for ax, metric in zip(axes, (headline, f"{headline}_minus_gblup"), strict=True):
        for number, split in enumerate(splits):
            rows = metrics[(metrics["metric"] == metric) & (metrics["split"] == split)]
            rows = rows if metric == headline else rows[rows["marker_set"] != "none"]
            y = labels.get_indexer(rows["label"]) + 0.28 * (number - (len(splits) - 1) / 2)
            colour = ORANGE if split == "test" else BLUE
            ax.hlines(y, rows["low"], rows["high"], color=colour, linewidth=1.2)
            ax.plot(rows["value"], y, "o", color=colour, markersize=5, label=SPLIT_NAMES[split])
        ax.grid(axis="y", color="#eef1f2")
    axes[0].set_yticks(range(len(labels)), labels)
    axes[0].set(ylim=(len(labels) - 0.4, -0.6), xlabel=AXIS_LABELS[headline])
    axes[1].axvline(0, color=INK, linewidth=0.8)
    axes[1].set(xlabel="Difference from all-marker GBLUP")
    drawn.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return drawn


@figure
def accuracy_grid(metrics: pd.DataFrame) -> Figure:
    """Test r for each marker set and model, coloured by its difference from all-marker GBLUP."""
    import seaborn as sns

    rows = metrics[(metrics["split"] == "test") & (metrics["marker_set"] != "none")]
    sizes = rows.groupby("marker_set")["n_markers"].max()
    r, gap = (
        rows[rows["metric"] == metric]
        .pivot_table(index="marker_set", columns="model", values="value", sort=False)
        .rename(index=lambda name: f"{name} ({sizes[name]:,})")
        for metric in ("r", "r_minus_gblup")
    )
    drawn, (ax,) = panels(height=0.9 + 0.36 * len(r))
    colours = {
        "cmap": "RdBu",
        "vmin": -0.25,
        "vmax": 0.25,
        "cbar_kws": {"label": "Difference from GBLUP", "aspect": 12},
    }
    sns.heatmap(gap.reindex_like(r), annot=r, fmt=".3f", linewidths=2, ax=ax, **colours)
    ax.set(xlabel=None, ylabel="Marker set (markers)")
    ax.tick_params(length=0, labelrotation=0)
    return drawn


@figure
def observed_against_predicted(held_out: pd.DataFrame) -> Figure:
    """A panel for each model and marker set: a scatter for numbers, a confusion matrix for classes."""
    parts = held_out.groupby(row_labels(held_out).to_numpy(), sort=False)
    numeric = pd.api.types.is_numeric_dtype(held_out["observed"])
    classes = [] if numeric else sorted({*held_out["observed"], *held_out["predicted"]})
    across = 2 if len(classes) > 5 else 3 if parts.ngroups in (3, 5, 6) else 4
    height = min(9.6 / min(across, parts.ngroups), 4.4) + 0.15
    drawn, axes = panels(parts.ngroups, height=height, most_across=across, sharex=numeric, sharey=True)
    for ax, (label, rows) in zip(axes, parts, strict=True):
        if numeric:
            middle = rows["predicted"].mean()
            ax.axline((middle, middle), slope=1, color=GREY, linewidth=1)
            ax.scatter(rows["predicted"], rows["observed"], s=14, color=ORANGE, alpha=0.7, linewidths=0)
        else:
            counts = pd.crosstab(rows["observed"], rows["predicted"]).reindex(index=classes, columns=classes).fillna(0)
            shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy()
            ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
            for row, column in zip(*np.nonzero(counts.to_numpy()), strict=True):
                colour = "white" if shares[row, column] > 0.55 else INK
                ax.text(column, row, f"{counts.iloc[row, column]:.0f}", ha="center", va="center", color=colour, size=8)
            ax.set_xticks(range(len(classes)), classes, rotation=90 if len("".join(classes)) > 20 else 0)
            ax.set_yticks(range(len(classes)), classes)
        ax.set(title=label, xlabel="Predicted", ylabel="Observed" if ax.get_subplotspec().is_first_col() else None)
    return drawn
