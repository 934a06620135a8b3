"""The choice of crosses: gain against diversity, who contributes, and how related the best lines are."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gptools.plots.style import COLOURS, GREY, INK, PALE_BLUE, figure, panels, shortened


@figure
def crossing_plan(
    frontier: pd.DataFrame, choices: pd.DataFrame, parents: pd.DataFrame, limit: float, *, most: int = 20
) -> list[Axes]:
    """Gain against the loss of diversity, and the parents' contributions.

    Parameters
    ----------
    frontier, choices
        The `loss` and `gain` of optimal contributions, and of ways to choose parents, by their names. The latter
        also have a `progeny_gain`.
    parents
        By sample, with the `contribution` in the plan and the `optimal_contribution`.
    limit
        On the loss.
    most
        The number of parents to show.

    Returns
    -------
    Two panels.
    """
    shown = parents.head(most)
    curve, bars = panels(2, height=max(3.6, 1.3 + 0.18 * len(shown)))
    curve.plot(frontier["loss"], frontier["gain"], color=GREY, linewidth=2, label="Optimal contributions")
    curve.axvline(limit, color=INK, linestyle="--", linewidth=0.8, label="The limit")
    for (name, row), colour in zip(choices.iterrows(), COLOURS, strict=False):
        curve.plot(row["loss"], row["gain"], "o", color=colour, markersize=8, label=name, zorder=3)
        curve.plot(row["loss"], row["progeny_gain"], "^", color=colour, markersize=8, zorder=3)
        curve.vlines(row["loss"], row["gain"], row["progeny_gain"], color=colour, linewidth=1.2)
    curve.plot([], [], "o", color=GREY, label="Parents")
    curve.plot([], [], "^", color=GREY, label="Their selected progeny")
    curve.set(title="Gain against diversity", xlabel="Diversity lost", ylabel="Gain over the average candidate")
    curve.update_datalim([(0, 0)])
    curve.autoscale_view()

    y = np.arange(len(shown))
    bars.barh(y, shown["contribution"], height=0.7, color=PALE_BLUE, label="In the plan")
    optimal = shown["optimal_contribution"].where(shown["optimal_contribution"] > 0.001)
    bars.plot(optimal, y, "D", color=INK, markersize=4, label="Optimal for merit")
    bars.set_yticks(y, shortened(shown.index.tolist(), 18))
    title = "Who contributes" + (f" (the first {most} of {len(parents):,})" if len(parents) > most else "")
    bars.set(title=title, xlabel="Share of the next generation's genes", ylim=(len(shown) - 0.4, -0.7), xlim=(0, None))
    bars.tick_params(axis="y", length=0)
    for ax in (curve, bars):
        ax.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
        ax.xaxis.set_major_formatter(lambda share, _: f"{round(100 * share, 6) + 0:g}%")
        ax.figure.legend(loc="outside lower center", ncols=2)
    return [curve, bars]


@figure
def relationships(matrix: pd.DataFrame) -> list[Axes]:
    """A square table of relationships among some lines, from 0 for unrelated to 1 for identical ones."""
    (ax,) = panels(height=min(4.3, 2 + 0.15 * len(matrix)))
    cells = np.ma.masked_where(np.eye(len(matrix), dtype=bool), matrix.to_numpy())
    mesh = ax.pcolormesh(cells, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.4)
    ax.figure.colorbar(mesh, label="Relationship", shrink=0.7, ticks=[0, 0.25, 0.5, 0.75, 1]).outline.set_visible(False)
    ax.set_yticks(np.arange(len(matrix)) + 0.5, shortened(matrix.index.tolist(), 14))
    ax.set(title=f"The best {len(matrix)} lines", xticks=[], xlabel="The same lines", ylim=(len(matrix), 0))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return [ax]
