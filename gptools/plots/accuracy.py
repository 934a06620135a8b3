"""How well models predict held-out samples."""

import pandas as pd
from matplotlib.axes import Axes

from gptools.plots.style import BLUE, FULL, GREY, HALF, INK, ORANGE, THIRD, figure, legend_above, panels
from gptools.plots.tables import AXIS_LABELS, SPLIT_NAMES, row_labels


@figure
def accuracy_intervals(metrics: pd.DataFrame) -> list[Axes]:
    """Each row's headline score and its paired difference from GBLUP, with their intervals, if any."""
    metrics = metrics[(metrics["score_kind"] == "accuracy") & metrics["split"].isin(["cv", "test"])]
    metrics = metrics.assign(label=row_labels(metrics))
    headline, labels, splits = metrics["metric"].iloc[0], pd.Index(metrics["label"].unique()), metrics["split"].unique()
    axes = panels(2, height=0.9 + (0.14 + 0.08 * len(splits)) * len(labels))
    for ax, metric in zip(axes, (headline, f"{headline}_minus_gblup"), strict=True):
        for number, split in enumerate(splits):
            rows = metrics[(metrics["metric"] == metric) & (metrics["split"] == split)]
            rows = rows if metric == headline else rows[rows["marker_set"] != "none"]
            y = labels.get_indexer(rows["label"]) + 0.28 * (number - (len(splits) - 1) / 2)
            colour = ORANGE if split == "test" else BLUE
            ax.hlines(y, rows["low"], rows["high"], color=colour, linewidth=1.2)
            ax.plot(rows["value"], y, "o", color=colour, markersize=5, label=SPLIT_NAMES[split])
        ax.grid(axis="y")
        ax.set_yticks(range(len(labels)), labels)
        ax.set(ylim=(len(labels) - 0.4, -0.6))
        ax.locator_params(axis="x", nbins=5)
        legend_above(ax)
    axes[0].set(xlabel=AXIS_LABELS[headline])
    axes[1].axvline(0, color=INK, linewidth=0.8)
    axes[1].set(xlabel="Difference from all-marker GBLUP")
    return axes


@figure
def accuracy_grid(metrics: pd.DataFrame) -> list[Axes]:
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
    (ax,) = panels(height=1.5 + 0.3 * len(r), width=min(FULL, max(HALF, 1.7 + 0.6 * r.shape[1])))
    bar = {"label": "Difference from all-marker GBLUP", "location": "top"}
    colours = {"cmap": "RdBu", "vmin": -0.25, "vmax": 0.25, "cbar_kws": bar, "linewidths": 2}
    sns.heatmap(gap.reindex_like(r), annot=r, fmt=".3f", xticklabels=True, yticklabels=True, ax=ax, **colours)
    ax.set(xlabel=None, ylabel="Marker set (markers)")
    ax.tick_params(length=0, labelrotation=0)
    ax.tick_params(axis="x", labelrotation=90 if r.columns.str.len().max() > 8 else 0)
    return [ax]


@figure
def observed_against_predicted(held_out: pd.DataFrame) -> list[Axes]:
    """A panel for each model and marker set: a scatter for numbers, a confusion matrix for classes."""
    import seaborn as sns

    parts = held_out.groupby(row_labels(held_out).to_numpy(), sort=False)
    numeric = pd.api.types.is_numeric_dtype(held_out["observed"])
    classes = [] if numeric else sorted({*held_out["observed"], *held_out["predicted"]})
    crowded = len("".join(classes)) > 20
    side = max(HALF, 1.5 + 0.3 * len(classes)) if crowded or len(classes) > 5 else THIRD
    axes = panels(parts.ngroups, height=0.9 * side, width=side, share="xy" if numeric else "")
    for ax, (label, rows) in zip(axes, parts, strict=True):
        if numeric:
            middle = rows["predicted"].mean()
            ax.axline((middle, middle), slope=1, color=GREY, linewidth=1)
            ax.scatter(rows["predicted"], rows["observed"], s=12, color=ORANGE, alpha=0.6, linewidths=0)
            ax.locator_params(axis="x", nbins=4)
        else:
            counts = pd.crosstab(rows["observed"], rows["predicted"]).reindex(index=classes, columns=classes).fillna(0)
            shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
            cells = {"annot": counts, "fmt": ".0f", "mask": counts == 0, "xticklabels": True, "yticklabels": True}
            sns.heatmap(shares, cmap="Blues", vmin=0, vmax=1, cbar=False, ax=ax, **cells)
            ax.tick_params(length=0, labelrotation=0)
            ax.tick_params(axis="x", labelrotation=90 if crowded else 0)
        ax.set(title=label, xlabel="Predicted", ylabel="Observed")
    return axes
