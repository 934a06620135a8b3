"""Panels, predictions and plans."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gptools.plots.style import BLUE, COLOURS, GREY, INK, ORANGE, figure, panels, plain_log_axis
from gptools.plots.tables import AXIS_LABELS, SPLIT_NAMES


@figure
def size_curve(metrics: pd.DataFrame) -> Figure:
    """The headline score against the number of markers, over all held-out lines and on the test set."""
    metrics = metrics[(metrics["metric"] == metrics["metric"].iloc[0]) & (metrics["marker_set"] != "none")]
    drawn, axes = panels(2, height=3.6, sharey=True)
    for ax, split in zip(axes, ("all", "test"), strict=True):
        rows = metrics[metrics["split"] == split]
        curves = rows[rows["marker_set"] != "all"].groupby("model", sort=False)
        for number, (name, curve) in enumerate(curves):
            style = {"color": COLOURS[number], "label": name, "markersize": 4 if len(curve) > 1 else 8}
            ax.plot(curve["n_markers"], curve["value"], "o-" if len(curve) > 1 else "D", **style)
            if number == 0:
                ax.fill_between(curve["n_markers"], curve["low"], curve["high"], color=BLUE, alpha=0.1, linewidth=0)
        whole = rows.loc[rows["marker_set"] == "all", "value"].iloc[0]
        ax.axhline(whole, color=INK, linestyle="--", linewidth=1, label="GBLUP, all markers")
        ax.set(title=SPLIT_NAMES[split], xlabel="Markers", xscale="log")
        ax.set_xticks(next(iter(curves))[1]["n_markers"])
        plain_log_axis(ax.xaxis)
    axes[0].set(ylabel=AXIS_LABELS[metrics["metric"].iloc[0]])
    drawn.legend(*axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return drawn


@figure
def ranked_lines(lines: pd.DataFrame, *, most: int = 25) -> Figure:
    """The first lines of a table of predictions: their intervals or, for classes, their probabilities."""
    shown = lines.dropna(subset="prediction").head(most)
    drawn, (ax,) = panels(height=1 + 0.2 * len(shown))
    y, far = np.arange(len(shown)), shown["far_from_training"].to_numpy(bool)
    if "rank" in shown:
        colours = np.where(far, ORANGE, BLUE).tolist()
        ax.hlines(y, shown["low"], shown["high"], colors=colours, alpha=0.45, linewidth=2)
        ax.scatter(shown["prediction"], y, c=colours, s=22, zorder=3)
        ax.axvline(lines["prediction"].mean(), color=GREY, linestyle="--", linewidth=1)
        ax.set(xlabel="Prediction, with the 90% interval of a new phenotype")
    else:
        shares = shown.filter(regex="^probability_").rename(columns=lambda name: name.removeprefix("probability_"))
        shares.plot.barh(ax=ax, stacked=True, width=0.8, colormap="tab20" if shares.shape[1] > len(COLOURS) else None)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
        ax.set(xlabel="Probability", xlim=(0, 1))
    ax.set_yticks(y, shown["sample"] + np.where(far, " (far)", ""))
    ax.set(ylim=(len(shown) - 0.4, -0.6))
    return drawn


@figure
def training_size(curve: pd.DataFrame, formulas: pd.DataFrame, forecast: pd.Series) -> Figure:
    """The measured learning curve (n, r, low, high), the formulas (label, n, r) and a forecast (n, r, low, high)."""
    drawn, (ax,) = panels(height=3.8)
    for label, rows in formulas.groupby("label", sort=False):
        ax.plot(rows["n"], rows["r"], linewidth=1, label=label)
    ax.fill_between(curve["n"], curve["low"], curve["high"], color=INK, alpha=0.08, linewidth=0)
    ax.plot(curve["n"], curve["r"], "o-", color=INK, linewidth=2, label="Measured")
    ax.plot([curve["n"].iloc[-1], forecast["n"]], [curve["r"].iloc[-1], forecast["r"]], ":", color=INK)
    ax.vlines(forecast["n"], forecast["low"], forecast["high"], color=INK, linewidth=1)
    ax.plot(forecast["n"], forecast["r"], "o", color=INK, markerfacecolor="white", label="Forecast")
    ax.set(xlabel="Training lines", ylabel="r with the phenotype", xlim=(0, None))
    drawn.legend(loc="outside right upper")
    return drawn
