"""Figures along the genome."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gptools.genotypes import chromosome_order, positions_in
from gptools.plots.style import BLUE, COLOURS, GREY, INK, ORANGE, figure, panels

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

    def at(self, chrom: pd.Series, pos: pd.Series) -> np.ndarray:
        return np.append(self.starts, np.nan)[self._numbers(chrom)] + pos.to_numpy(float, na_value=np.nan)

    def of(self, markers: pd.DataFrame) -> np.ndarray:
        x = self.at(markers["chrom"], markers["pos"])
        x[np.isnan(x)] = self.end + self.spacing * self.unplaced.get_indexer(markers["marker"][np.isnan(x)])
        return x

    def _numbers(self, chrom: pd.Series) -> np.ndarray:
        return positions_in(self.lengths.index, pd.Index(chrom, dtype="str"))

    def label(self, ax: Axes) -> None:
        width = self.end + self.spacing * len(self.unplaced)
        wide = self.lengths[self.lengths > width / 100]
        names = [*wide.index, *(["no position"] if len(self.unplaced) else [])]
        middles = [*(self.starts[wide.index] + wide / 2), (self.end + width) / 2][: len(names)]
        ax.set_xticks(middles, names, rotation=90 if sum(len(name) + 1 for name in names) > 90 else 0)
        ax.set(xlim=(-0.01 * width, 1.01 * width), xlabel="Chromosome" if self.end else "Markers, in the file's order")

    def scatter(self, ax: Axes, table: pd.DataFrame, column: str) -> None:
        x, y = self.of(table), table[column].to_numpy(float)
        odd = self._numbers(table["chrom"]) % 2 == 1
        shown = _one_per_pixel(x, y)
        for part, colour in ((shown & ~odd, BLUE), (shown & odd, "#8fb8d4")):
            ax.plot(x[part], y[part], ".", color=colour, markersize=4, markeredgewidth=0)
        ax.set_ylim(bottom=0)


@figure
def manhattan(gwas: pd.DataFrame, loci: pd.DataFrame, threshold: float) -> Figure:
    """-log10 p along the genome, with the threshold and the loci's lead markers.

    Parameters
    ----------
    gwas, loci
        All markers, and the lead ones, with `marker`, `chrom`, `pos` and `neg_log10_p`.
    threshold
        The p-value of significance.
    """
    drawn, (ax,) = panels()
    draw_associations(ax, GenomeAxis(gwas), gwas, loci, threshold)
    return drawn


def draw_associations(ax: Axes, genome: GenomeAxis, gwas: pd.DataFrame, loci: pd.DataFrame, threshold: float) -> None:
    genome.scatter(ax, gwas, "neg_log10_p")
    ax.axhline(-np.log10(threshold), color=INK, linewidth=0.8, linestyle="--")
    ax.plot(genome.of(loci), loci["neg_log10_p"], "D", color=ORANGE, markersize=5)
    ax.set(ylabel="-log10 p", ylim=(0, 1.08 * max(gwas["neg_log10_p"].max(), -np.log10(threshold))))
    genome.label(ax)


@figure
def importance_tracks(
    gwas: pd.DataFrame,
    loci: pd.DataFrame,
    threshold: float,
    gains: pd.DataFrame,
    shap: pd.DataFrame,
    regions: pd.DataFrame,
) -> Figure:
    """The GWAS, XGBoost's gain and a model's SHAP values along one genome, with the regions shaded.

    Parameters
    ----------
    gwas, loci, threshold
        As for `manhattan`.
    gains, shap, regions
        The tables of `regions.gains`, `explain.summary` and `regions.find_regions`.
    """
    drawn, axes = panels(3, height=1.9, most_across=1, sharex=True)
    untested = shap[positions_in(pd.Index(gwas["marker"]), pd.Index(shap["marker"])) < 0]
    genome = GenomeAxis(pd.concat(table[["marker", "chrom", "pos"]] for table in (gwas, untested)))
    draw_associations(axes[0], genome, gwas, loci, threshold)
    for ax, table, column, label in zip(
        axes[1:], (gains, shap), ("gain", "shap"), ("Gain", "Mean |SHAP|"), strict=True
    ):
        genome.scatter(ax, table, column)
        ax.set(ylabel=label)
    margin = genome.end / 400  # so that a narrow region can be seen
    for start, end in zip(*(genome.at(regions["chrom"], regions[side]) for side in ("start", "end")), strict=True):
        for ax in axes:
            ax.axvspan(start - margin, end + margin, color=ORANGE, alpha=0.25, linewidth=0)
    genome.label(axes[-1])
    axes[0].set(xlabel=None)
    return drawn


@figure
def top_gains(top: pd.DataFrame, *, most: int = 20) -> Figure:
    """Bars for the markers of highest gain, coloured by `region` (empty outside any)."""
    shown = top.drop_duplicates("marker").head(most)
    drawn, (ax,) = panels(height=0.8 + 0.19 * len(shown))
    regions = pd.Index(shown["region"][shown["region"] != ""].unique())
    colours = [
        GREY if number < 0 else COLOURS[number % len(COLOURS)] for number in regions.get_indexer(shown["region"])
    ]
    places = (" (" + shown["chrom"] + ":" + shown["pos"].astype("str") + ")").fillna("")
    ax.barh(range(len(shown)), shown["gain"], color=colours, tick_label=(shown["marker"] + places).tolist())
    ax.set(xlabel="Gain", ylim=(len(shown) - 0.4, -0.6))
    return drawn


@figure
def qq(gwas: pd.DataFrame) -> Figure:
    """The observed -log10 p against what no association would give."""
    observed = np.sort(gwas["neg_log10_p"].dropna().to_numpy(float))[::-1]
    expected = -np.log10((np.arange(len(observed)) + 0.5) / len(observed))
    drawn, (ax,) = panels()
    drawn.set_figwidth(4)
    shown = _one_per_pixel(expected, observed)
    ax.plot([0, expected[0]], [0, expected[0]], color=GREY, linewidth=1)
    ax.plot(expected[shown], observed[shown], ".", markeredgewidth=0)
    ax.set(xlabel="Expected -log10 p", ylabel="Observed -log10 p")
    return drawn


@figure
def markers_per_chromosome(sets: Mapping[str, pd.DataFrame]) -> Figure:
    """Bars for each named table of markers. Beyond 40 chromosomes, the least used are pooled."""
    counts = pd.DataFrame({name: table["chrom"].fillna("no position").value_counts() for name, table in sets.items()})
    counts = counts.fillna(0)
    shown = counts.loc[chromosome_order(counts.sum(axis=1).nlargest(MOST_BARS).index)]
    if len(shown) < len(counts):
        shown.loc["others"] = counts.sum() - shown.sum()
    drawn, (ax,) = panels(height=2.6)
    shown.plot.bar(ax=ax, width=0.8, legend=len(sets) > 1, rot=90 if len("".join(shown.index)) > 70 else 0)
    ax.set(xlabel="Chromosome", ylabel="Markers")
    return drawn


def _one_per_pixel(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A mask without the points that others would hide, so that millions are drawn as fast as thousands."""
    column, row = (
        np.nan_to_num(values / max(np.nanmax(values, initial=0), 1e-300) * 1500).astype(int) for values in (x, y)
    )
    return ~pd.Index(column * 2000 + row // 3).duplicated()
