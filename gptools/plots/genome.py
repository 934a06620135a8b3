"""Figures along the genome."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gptools.genotypes import chromosome_order, positions_in
from gptools.plots.style import BLUE, COLOURS, FULL, GREY, HALF, INK, ORANGE, PALE_BLUE, figure, legend_above, panels

MOST_BARS = 40


class GenomeAxis:
    """Chromosomes laid end to end. Markers without a position follow them, in their own order."""

    def __init__(self, markers: pd.DataFrame) -> None:
        placed = markers["chrom"].notna() & markers["pos"].notna()
        lengths = markers["pos"].groupby(markers["chrom"]).max().dropna().astype(float).clip(lower=1)
        self.lengths = lengths.loc[chromosome_order(lengths.index)]
        gap = self.lengths.sum() * min(0.004, 0.1 / max(len(lengths), 1))
        self.starts = (self.lengths + gap).cumsum() - self.lengths - gap
        self.end = float((self.lengths + gap).sum())
        self.unplaced = pd.Index(markers["marker"][~placed])
        self.spacing = self.end / placed.sum() if placed.any() else 1.0
        self.width = self.end + self.spacing * len(self.unplaced)
        self.title = "Chromosome" if self.end else "Markers, in the file's order"

    def at(self, chrom: pd.Series, pos: pd.Series) -> np.ndarray:
        return np.append(self.starts, np.nan)[self.numbers(chrom)] + pos.to_numpy(float, na_value=np.nan)

    def of(self, markers: pd.DataFrame) -> np.ndarray:
        x = self.at(markers["chrom"], markers["pos"])
        x[np.isnan(x)] = self.end + self.spacing * self.unplaced.get_indexer(markers["marker"][np.isnan(x)])
        return x

    def numbers(self, chrom: pd.Series) -> np.ndarray:
        return positions_in(self.lengths.index, pd.Index(chrom, dtype="str"))

    def middles(self) -> pd.Series:
        """Where to write the name of each chromosome that is wide enough for one."""
        wide = self.lengths[self.lengths > self.width / 100]
        middles = self.starts[wide.index] + wide / 2
        if len(self.unplaced) and self.end:
            middles["no position"] = (self.end + self.width) / 2
        return middles


@figure
def manhattan(gwas: pd.DataFrame, loci: pd.DataFrame, threshold: float) -> list[Axes]:
    """-log10 p along the genome, with the threshold and the loci's lead markers.

    Parameters
    ----------
    gwas, loci
        All markers, and the lead ones, with `marker`, `chrom`, `pos` and `neg_log10_p`.
    threshold
        The p-value of significance.
    """
    (ax,) = panels(height=2.8, width=FULL)
    genome = GenomeAxis(gwas)
    x, y = genome.of(gwas), gwas["neg_log10_p"].to_numpy(float)
    shown, odd = highest_in_cells(x, y, 1500, 500), genome.numbers(gwas["chrom"]) % 2 == 1
    for part, colour in ((shown & ~odd, BLUE), (shown & odd, PALE_BLUE)):
        ax.plot(x[part], y[part], ".", color=colour, markersize=4, markeredgewidth=0)
    ax.axhline(-np.log10(threshold), color=INK, linewidth=0.8, linestyle="--")
    ax.plot(genome.of(loci), loci["neg_log10_p"], "D", color=ORANGE, markersize=5, label="Lead marker of a locus")
    if len(loci):
        ax.figure.legend(loc="outside upper left")
    middles = genome.middles()
    ax.set_xticks(middles, middles.index, rotation=90 if len(" ".join(middles.index)) > 90 else 0)
    ax.set(xlim=(-0.01 * genome.width, 1.01 * genome.width), xlabel=genome.title)
    ax.set(ylim=(0, 1.08 * max(gwas["neg_log10_p"].max(), -np.log10(threshold))), ylabel="-log10 p")
    return [ax]


@figure
def top_gains(top: pd.DataFrame, *, most: int = 20) -> list[Axes]:
    """Bars for the markers of highest gain, coloured by `region` (empty outside any)."""
    shown = top.drop_duplicates("marker").head(most)
    (ax,) = panels(height=0.8 + 0.19 * len(shown))
    regions = pd.Index(shown["region"][shown["region"] != ""].unique())
    colours = [
        GREY if number < 0 else COLOURS[number % len(COLOURS)] for number in regions.get_indexer(shown["region"])
    ]
    ax.barh(range(len(shown)), shown["gain"], color=colours, tick_label=shown["marker"].tolist())
    ax.set_title("Bars of one colour lie in one region" if len(regions) else "")
    ax.set(xlabel="Gain", ylim=(len(shown) - 0.4, -0.6))
    return [ax]


@figure
def qq(gwas: pd.DataFrame) -> list[Axes]:
    """The observed -log10 p against what no association would give."""
    observed = np.sort(gwas["neg_log10_p"].dropna().to_numpy(float))[::-1]
    expected = -np.log10((np.arange(len(observed)) + 0.5) / len(observed))
    (ax,) = panels()
    shown = highest_in_cells(expected, observed, 1000, 500)
    ax.plot([0, expected[0]], [0, expected[0]], color=GREY, linewidth=1)
    ax.plot(expected[shown], observed[shown], ".", markeredgewidth=0)
    ax.set(xlabel="Expected -log10 p", ylabel="Observed -log10 p")
    return [ax]


@figure
def markers_per_chromosome(sets: Mapping[str, pd.DataFrame]) -> list[Axes]:
    """Bars for each named table of markers. Beyond 40 chromosomes, the least used are pooled."""
    counts = pd.DataFrame({name: table["chrom"].fillna("no position").value_counts() for name, table in sets.items()})
    counts = counts.fillna(0)
    shown = counts.loc[chromosome_order(counts.sum(axis=1).nlargest(MOST_BARS).index)]
    if len(shown) < len(counts):
        shown.loc["others"] = counts.sum() - shown.sum()
    (ax,) = panels(height=2.6, width=HALF if shown.size <= 24 else FULL)
    crowded = len(shown) * (shown.index.str.len().max() + 0.5) > (55 if shown.size <= 24 else 110)
    shown.plot.bar(ax=ax, width=0.8, legend=False, rot=90 if crowded else 0)
    if len(sets) > 1:
        legend_above(ax)
    ax.set(xlabel="Chromosome", ylabel="Markers")
    return [ax]


def highest_in_cells(x: np.ndarray, y: np.ndarray, columns: int, rows: int) -> np.ndarray:
    """A mask of the highest point in each cell of a grid, so that millions are drawn as fast as thousands."""
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    column, row = (
        (values[known].clip(0) / values[known].max(initial=1e-300) * (count - 1e-6)).astype(int)
        for values, count in ((x, columns), (y, rows))
    )
    mask = np.zeros(len(x), bool)
    mask[pd.Series(y[known], known).groupby(column * rows + row).idxmax().to_numpy(int)] = True
    return mask
