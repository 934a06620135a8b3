"""Panels, predictions and plans."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gptools.plots.style import BLUE, COLOURS, INK, ORANGE, figure, legend_above, panels, plain_log_axis, shortened
from gptools.plots.tables import AXIS_LABELS, SPLIT_NAMES


@figure
def size_curve(metrics: pd.DataFrame) -> list[Axes]:
    """The headline score against the number of markers, over all held-out lines and on the test set."""
    metrics = metrics[(metrics["metric"] == metrics["metric"].iloc[0]) & (metrics["marker_set"] != "none")]
    axes = panels(2, height=3.7, share="y")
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
        ax.set(title=SPLIT_NAMES[split], xlabel="Markers", ylabel=AXIS_LABELS[rows["metric"].iloc[0]], xscale="log")
        ax.set_xticks(next(iter(curves))[1]["n_markers"])
        plain_log_axis(ax.xaxis)
        ax.figure.legend(loc="outside lower center", ncols=2)
    return axes


@figure
def ranked_lines(lines: pd.DataFrame, wanted: str | None = None, *, most: int = 15) -> list[Axes]:
    """The first lines of a table of predictions, with their intervals or their probabilities.

    Parameters
    ----------
    lines
        A table of predictions, best first. The dashed line is the mean of all its rows.
    wanted
        For a class trait, the class whose probability is shown. Without it, all classes are stacked.
    most
        The number of lines to show.

    Returns
    -------
    One panel. Lines that are far from the training set are marked "far".
    """
    shown = lines.dropna(subset="prediction").head(most)
    shares = shown.filter(regex="^probability_").rename(columns=lambda name: name.removeprefix("probability_"))
    stacked = wanted is None and not shares.empty
    (ax,) = panels(height=0.8 + 0.2 * len(shown) + stacked * 0.11 * shares.shape[1])
    y = np.arange(len(shown))
    far = shown.reindex(columns=["far_from_training"]).eq(True).any(axis=1).to_numpy(bool)
    if stacked:
        shares.columns = shortened(shares.columns.tolist(), 22)
        colormap = "tab20" if shares.shape[1] > len(COLOURS) else None
        shares.plot.barh(ax=ax, stacked=True, width=0.75, colormap=colormap, legend=False)
        ax.set(xlabel="Probability", xlim=(0, 1))
        legend_above(ax, 2)
    else:
        column = "prediction" if shares.empty else f"probability_{wanted}"
        colours = np.where(far, ORANGE, BLUE).tolist()
        if not shares.empty:
            ax.barh(y, shown[column], height=0.62, color=colours)
            ax.set(xlabel=f"Probability of {wanted}", xlim=(0, 1))
        else:
            ax.scatter(shown[column], y, c=colours, s=30, zorder=3)
            ax.set(xlabel="Prediction")
            ax.locator_params(axis="x", nbins=5)
        if "low" in shown and shown["low"].notna().any():
            ax.hlines(y, shown["low"], shown["high"], colors=colours, alpha=0.25, linewidth=5.5, capstyle="round")
            ax.set(xlabel="Prediction, with its 90% interval")
        _values_and_mean(ax, shown[column], lines[column])
    names = shortened(shown["sample"].tolist(), 18)
    ax.set_yticks(y, [f"{name} (far)" if is_far else name for name, is_far in zip(names, far, strict=True)])
    ax.set(ylim=(len(shown) - 0.4, -0.7))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return [ax]


def _values_and_mean(ax: Axes, values: pd.Series, everyone: pd.Series) -> None:
    """Write each row's value at the right, with the digits that tell lines apart, and mark the mean."""
    spread = everyone.std() if everyone.std() > 0 else abs(everyone.mean()) or 1
    digits = int(np.clip(1 - np.floor(np.log10(spread)), 0, 8))
    for row, value in enumerate(values):
        ax.text(1.03, row, f"{value:,.{digits}f}", transform=ax.get_yaxis_transform(), va="center", color=INK)
    ax.axvline(everyone.mean(), color=INK, linestyle="--", linewidth=0.8)
    ax.text(everyone.mean(), 1.01, "mean", transform=ax.get_xaxis_transform(), ha="center", va="bottom", color=INK)


@figure
def training_size(curve: pd.DataFrame, formulas: pd.DataFrame, forecast: pd.Series) -> list[Axes]:
    """The measured learning curve (n, r, low, high), the formulas (label, n, r) and a forecast (n, r, low, high)."""
    (ax,) = panels(height=4.2)
    for number, (label, rows) in enumerate(formulas.groupby("label", sort=False)):
        ax.plot(rows["n"], rows["r"], "-" if number < len(COLOURS) else "--", linewidth=1, label=label)
    ax.fill_between(curve["n"], curve["low"], curve["high"], color=INK, alpha=0.08, linewidth=0)
    ax.plot(curve["n"], curve["r"], "o-", color=INK, linewidth=2, label="Measured")
    ax.plot([curve["n"].iloc[-1], forecast["n"]], [curve["r"].iloc[-1], forecast["r"]], ":", color=INK)
    ax.vlines(forecast["n"], forecast["low"], forecast["high"], color=INK, linewidth=1)
    ax.plot(forecast["n"], forecast["r"], "o", color=INK, markerfacecolor="white", label="Forecast")
    ax.set(xlabel="Training lines", ylabel="r with the phenotype", xlim=(0, None))
    ax.figure.legend(loc="outside lower center", ncols=2)
    return [ax]
