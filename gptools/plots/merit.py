"""What selection on an index does to each trait."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gptools.plots.style import BLUE, GREY, INK, ORANGE, THIRD, figure, legend_above, panels


@figure
def responses(response: pd.DataFrame) -> list[Axes]:
    """By trait, in genetic standard deviations: the `response` to the index, and that to selection on it `alone`."""
    (ax,) = panels(height=1.2 + 0.35 * len(response))
    y, scaled = np.arange(len(response)), response[["response", "alone"]].div(response["genetic_sd"], axis=0)
    ax.barh(y, scaled["response"], height=0.6, color=BLUE, label="On the index")
    ax.plot(scaled["alone"], y, "D", color=ORANGE, label="On this trait alone")
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_yticks(y, response.index)
    ax.set(xlabel="Expected response, in genetic SDs", ylim=(len(y) - 0.5, -0.5))
    legend_above(ax)
    return [ax]


@figure
def selected_lines(values: pd.DataFrame, is_selected: pd.Series, *, most: int = 6) -> list[Axes]:
    """The breeding values of each further trait against the first's, with the selected lines in blue."""
    first, *others = values.columns[: most + 1]
    axes = panels(len(others), width=THIRD, height=3)
    for ax, trait in zip(axes, others, strict=True):
        for rows, colour in (values[~is_selected], GREY), (values[is_selected], BLUE):
            ax.scatter(rows[first], rows[trait], s=10, color=colour, alpha=0.7, linewidths=0)
        ax.axhline(values[trait].mean(), color=INK, linestyle="--", linewidth=0.8)
        ax.set(xlabel=first, ylabel=trait)
    return axes
