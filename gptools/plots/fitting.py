"""How a selection or a fit went."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from gptools.plots.style import figure, panels, plain_log_axis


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
    """Each network's loss by epoch."""
    drawn, axes = panels(len(histories), height=2.8)
    for ax, (name, history) in zip(axes, histories.items(), strict=True):
        for column, label in (("training_loss", "training"), ("validation_loss", "held back for stopping")):
            if history[column].notna().any():
                ax.plot(history["epoch"], history[column], label=label)
        ax.set(title=name, xlabel="Epoch", ylabel="Loss", yscale="log")
        plain_log_axis(ax.yaxis)
    axes[0].legend()
    return drawn
