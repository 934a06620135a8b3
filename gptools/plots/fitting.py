"""How a selection or a fit went."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from gptools.plots.style import GREY, ORANGE, figure, panels, plain_log_axis


@figure
def selection_path(trace: pd.DataFrame) -> Figure:
    """For each method and fold, the validation r against the markers kept, and those against the markers read."""
    methods = trace.groupby("method", sort=False)
    drawn, axes = panels(2 * methods.ngroups, height=2.9, most_across=2)
    for (method, rows), gain, pace in zip(methods, axes[::2], axes[1::2], strict=True):
        for fold, steps in rows.groupby("fold"):
            kept = range(1, len(steps) + 1)
            gain.plot(kept, steps["validation_r"], label=f"fold {fold}")
            pace.plot(steps["rank"].astype(float).sort_values(), kept)
        gain.set(title=method.upper(), xlabel="Markers kept", ylabel="Validation r (a selection score)")
        pace.set(xlabel="Rank in the GWAS", ylabel="Markers kept", xscale="log")
        plain_log_axis(pace.xaxis)
    axes[0].legend(ncols=2)
    return drawn


@figure
def learning_curves(histories: Mapping[str, pd.DataFrame]) -> Figure:
    """Each network's loss by epoch.

    Parameters
    ----------
    histories
        Each network's `history_`, by name.
    """
    drawn, axes = panels(len(histories), height=2.8)
    for ax, (name, history) in zip(axes, histories.items(), strict=True):
        for column, label in (("training_loss", "training"), ("validation_loss", "held back for stopping")):
            if history[column].notna().any():
                ax.plot(history["epoch"], history[column], label=label)
        ax.set(title=name, xlabel="Epoch", ylabel="Loss")
        ax.locator_params(axis="x", integer=True)
        if history["training_loss"].max() > 100 * history["training_loss"].min():
            ax.set(yscale="log")
            plain_log_axis(ax.yaxis)
    axes[0].legend()
    return drawn


@figure
def search_progress(search: pd.DataFrame) -> Figure:
    """A search's score by iteration, and against each parameter. The best candidate is orange.

    Parameters
    ----------
    search
        An XGBoost model's `search_`.
    """
    named = search.select_dtypes(exclude="number").columns
    varying = search.drop(columns="score").assign(**{name: search[name].map(str) for name in named})
    drawn, axes = panels(1 + varying.shape[1], height=2.1, sharey=True)
    best, iterations = search["score"].argmax(), range(1, len(search) + 1)
    axes[0].step(iterations, search["score"].cummax(), where="post", color=GREY)
    for ax, (name, values) in zip(axes, [("Iteration", pd.Series(iterations)), *varying.items()], strict=True):
        ax.plot(values, search["score"], "o", markersize=4)
        ax.plot(values.iloc[best], search["score"].iloc[best], "o", color=ORANGE)
        ax.set(xlabel=name)
    axes[0].set(ylabel="Selection score")
    return drawn
