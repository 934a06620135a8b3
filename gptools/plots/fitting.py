"""How a selection or a fit went, and what a model has learned."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from gptools.plots.style import GREY, ORANGE, THIRD, figure, panels, plain_log_axis

if TYPE_CHECKING:
    import shap


@figure
def selection_path(trace: pd.DataFrame) -> list[Axes]:
    """For each method and fold, the validation r against the markers kept, and those against the markers read."""
    methods = trace.groupby("method", sort=False)
    axes = panels(2 * methods.ngroups, height=2.7)
    for (method, rows), gain, pace in zip(methods, axes[::2], axes[1::2], strict=True):
        for fold, steps in rows.groupby("fold"):
            kept = range(1, len(steps) + 1)
            gain.plot(kept, steps["validation_r"], label=f"fold {fold}")
            pace.plot(steps["rank"].astype(float).sort_values(), kept)
        gain.set(title=method.upper(), xlabel="Markers kept", ylabel="Validation r (a selection score)")
        pace.set(xlabel="Rank in the GWAS", ylabel="Markers kept", xscale="log")
        plain_log_axis(pace.xaxis)
    axes[0].legend(ncols=2)
    return axes


@figure
def learning_curves(histories: Mapping[str, pd.DataFrame]) -> list[Axes]:
    """Each network's loss by epoch.

    Parameters
    ----------
    histories
        Each network's `history_`, by name.
    """
    axes = panels(len(histories), height=2.5, width=THIRD)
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
    return axes


@figure
def search_progress(search: pd.DataFrame) -> list[Axes]:
    """A search's score by iteration, and against each parameter. The best candidate is orange.

    Parameters
    ----------
    search
        An XGBoost model's `search_`.
    """
    named = search.select_dtypes(exclude="number").columns
    varying = search.drop(columns="score").assign(**{name: search[name].map(str) for name in named})
    axes = panels(1 + varying.shape[1], height=1.8, width=THIRD, share="y")
    best, iterations = search["score"].argmax(), range(1, len(search) + 1)
    axes[0].step(iterations, search["score"].cummax(), where="post", color=GREY)
    for ax, (name, values) in zip(axes, [("Iteration", pd.Series(iterations)), *varying.items()], strict=True):
        ax.plot(values, search["score"], "o", markersize=4)
        ax.plot(values.iloc[best], search["score"].iloc[best], "o", color=ORANGE)
        ax.set(xlabel=name, ylabel="Selection score")
    return axes


@figure
def shap_panels(
    plot: Callable[..., object], explanations: Mapping[str, shap.Explanation], label: str, **options: object
) -> list[Axes]:
    """Draw one of shap's plots in the shared style.

    Parameters
    ----------
    plot, options
        A function of `shap.plots` that takes `ax`, and its other arguments.
    explanations
        What each panel shows, by its title.
    label
        The name of the horizontal axis.

    Returns
    -------
    A panel for each explanation.
    """
    axes = panels(len(explanations), height=3.4)
    for ax, (title, explanation) in zip(axes, explanations.items(), strict=True):
        plt.sca(ax)
        plot(explanation, ax=ax, show=False, **options)
        for value in list(ax.texts):  # shap rounds them to two decimals, whatever the trait's unit.
            value.remove()
        ax.set(title=title, xlabel=label)
        ax.tick_params(axis="y", pad=3)
        ax.locator_params(axis="x", nbins=4)
    return axes
