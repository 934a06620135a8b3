"""Combining abilities, and the hybrids that they predict."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gptools.plots.style import BLUE, HALF, INK, ORANGE, THIRD, figure, legend_above, panels, shortened


@figure
def validations(scores: pd.DataFrame) -> list[Axes]:
    """The predictive ability of each validation, with its interval, and that of the GCAs alone."""
    scores = scores.dropna(subset="r")
    (ax,) = panels(height=1.1 + 0.35 * len(scores))
    y = np.arange(len(scores))
    ax.hlines(y, scores["low"], scores["high"], color=BLUE, alpha=0.25, linewidth=5.5, capstyle="round")
    ax.plot(scores["r"], y, "o", color=BLUE, label="GCA and SCA")
    ax.plot(scores["r_from_gca"], y, "|", color=ORANGE, markersize=13, label="GCA alone")
    ax.set_yticks(y, scores.index)
    ax.set(xlabel="Predictive ability (r)", ylim=(len(y) - 0.5, -0.5), xlim=(min(0, ax.get_xlim()[0]), 1))
    ax.grid(axis="x")
    legend_above(ax)
    return [ax]


@figure
def held_out_hybrids(parts: dict[str, pd.DataFrame]) -> list[Axes]:
    """Observed against predicted values, with a panel for each validation that has any."""
    parts = {kind: rows.drop_duplicates("sample") for kind, rows in parts.items() if len(rows)}
    axes = panels(len(parts), width=THIRD, height=3, share="xy")
    for ax, (kind, rows) in zip(axes, parts.items(), strict=True):
        ax.scatter(rows["predicted"], rows["observed"], s=8, color=BLUE, alpha=0.4, linewidths=0)
        ax.axline((rows["predicted"].mean(),) * 2, slope=1, color=INK, linestyle="--", linewidth=0.8)
        ax.set(title=kind, xlabel="Predicted", ylabel="Observed")
    return axes


@figure
def best_parents(gca: pd.DataFrame, *, most: int = 15) -> list[Axes]:
    """The first lines of each pool in a table of GCAs, with 90% intervals. Untested lines are orange."""
    pools = {pool: lines.head(most) for pool, lines in gca.groupby("pool") if len(lines) > 1}
    axes = panels(len(pools), height=1 + 0.2 * max(map(len, pools.values())), width=HALF, share="x")
    for ax, (pool, lines) in zip(axes, pools.items(), strict=True):
        y, colours = np.arange(len(lines)), np.where(lines["hybrids"] > 0, BLUE, ORANGE).tolist()
        low, high = (lines["gca"] + side * 1.645 * lines["se"] for side in (-1, 1))
        ax.hlines(y, low, high, colors=colours, alpha=0.25, linewidth=5.5, capstyle="round")
        ax.scatter(lines["gca"], y, c=colours, s=30, zorder=3)
        ax.axvline(0, color=INK, linestyle="--", linewidth=0.8)
        names = zip(shortened(lines.index.tolist(), 18), lines["hybrids"], strict=True)
        ax.set_yticks(y, [f"{name} ({count:,})" for name, count in names])
        title = str(pool) if gca["pool"].nunique() > 1 else "Parents"
        ax.set(title=title, xlabel="GCA, with its 90% interval", ylim=(len(y) - 0.4, -0.7))
    return axes


@figure
def hybrid_grid(
    hybrids: pd.DataFrame, gca: pd.DataFrame, *, lower_is_better: bool = False, most: int = 20
) -> list[Axes]:
    """The predictions for the hybrids of the first lines in a table of GCAs. A dot marks a tested hybrid."""
    pools = [lines.index[:most] for _, lines in gca.groupby("pool")]
    if not pools[0].isin(hybrids["parent1"]).any():
        pools.reverse()
    rows, columns = pools[0], pools[-1]
    shown = hybrids[hybrids["parent1"].isin(rows) & hybrids["parent2"].isin(columns)]
    if len(pools) == 1:
        shown = pd.concat([shown, shown.rename(columns={"parent1": "parent2", "parent2": "parent1"})])
    y, x = rows.get_indexer(pd.Index(shown["parent1"])), columns.get_indexer(pd.Index(shown["parent2"]))
    grid, tested = np.full((len(rows), len(columns)), np.nan), shown["tested"].to_numpy()
    grid[y, x] = shown["prediction"]
    (ax,) = panels(height=1.3 + 0.19 * len(rows), width=max(3.5, 2.2 + 0.2 * len(columns)))
    mesh = ax.pcolormesh(grid, cmap="Blues_r" if lower_is_better else "Blues", edgecolors="white", linewidth=0.3)
    ax.scatter(x[tested] + 0.5, y[tested] + 0.5, s=14, color=ORANGE, edgecolors="white", linewidths=0.5)
    ax.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=90)
    ax.set_yticks(np.arange(len(rows)) + 0.5, rows)
    if len(pools) > 1:
        ax.set(ylabel=gca["pool"][rows[0]], xlabel=gca["pool"][columns[0]])
    ax.invert_yaxis()
    ax.figure.colorbar(mesh, label="Prediction")
    return [ax]
