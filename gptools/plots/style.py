"""The look that all figures share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#b8a800")
BLUE, ORANGE = COLOURS[:2]
GREY, INK = "#9aa7ad", "#1f2a30"
SET_COLOURS = {"training": BLUE, "test": ORANGE, "no phenotype": GREY}
WIDTH = 9.6

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "font.size": 9.5,
    "legend.frameon": False,
    "figure.dpi": 105,
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # A $ in a user's name is a $.
    "axes.formatter.use_mathtext": False,
}


def figure[**Arguments](draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Draw in the shared style, and close the figure, so that a notebook shows it once: as the cell's value."""

    @wraps(draw)
    def styled(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        with plt.rc_context(_STYLE):
            drawn = draw(*args, **kwargs)
        plt.close(drawn)
        return drawn

    return styled


def panels(count: int = 1, *, height: float = 3.2, most_across: int = 4, **shared: Any) -> tuple[Figure, np.ndarray]:
    """A figure of `count` panels, in as many rows as they need."""
    across = min(count, most_across)
    down = -(-count // across)
    drawn, grid = plt.subplots(down, across, figsize=(WIDTH, height * down), squeeze=False, **shared)
    for spare in grid.ravel()[count:]:
        spare.remove()
    return drawn, grid.ravel()[:count]


def plain_log_axis(axis: Any) -> None:
    """Label a logarithmic axis with ordinary numbers; its default labels are mathematical text."""
    axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axis.set_minor_formatter(lambda *_: "")
