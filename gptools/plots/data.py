"""The trait, the quality of the genotypes, and the population's structure."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from gptools.plots.style import BLUE, GREY, SET_COLOURS, THIRD, figure, legend_above, panels


@figure
def trait(samples: pd.DataFrame) -> list[Axes]:
    """The distribution of `phenotype`, coloured by `set`."""
    import seaborn as sns

    (ax,) = panels(height=2.8)
    numeric = pd.api.types.is_numeric_dtype(samples["phenotype"])
    direction = {"x": "phenotype", "bins": 30} if numeric else {"y": "phenotype", "shrink": 0.8}
    colours = {"hue": "set", "hue_order": ["test", "training"], "palette": SET_COLOURS, "edgecolor": "white"}
    sns.histplot(samples.sort_values("phenotype"), multiple="stack", ax=ax, **direction, **colours)
    ax.set(xlabel="Phenotype" if numeric else "Samples", ylabel="Samples" if numeric else None)
    sns.move_legend(ax, "lower right", bbox_to_anchor=(1, 1), ncols=2, title=None)
    return [ax]


@figure
def quality(markers: pd.DataFrame, samples: pd.DataFrame) -> list[Axes]:
    """Histograms of two summaries, each with a `verdict` column."""
    shown = [
        (markers, "maf", "Minor allele frequency", "Markers"),
        (markers, "missing", "Share missing", "Markers"),
        (markers, "heterozygosity", "Heterozygosity", "Markers"),
        (samples, "missing", "Share missing", "Samples"),
        (samples, "heterozygosity", "Heterozygosity", "Samples"),
    ]
    layers: dict[str, Any] = {"stacked": True, "color": [BLUE, GREY], "label": ["kept", "dropped"]}
    axes = panels(len(shown), height=2.0, width=THIRD)
    for ax, (table, column, label, unit) in zip(axes, shown, strict=True):
        kept, values = (table["verdict"] == "kept").to_numpy(), table[column].to_numpy()
        parts, span = [values[kept], values[~kept]], (0, max(values.max(), 0.01))
        ax.hist(parts, bins=30, range=span, histtype="stepfilled", **layers)
        ax.set(xlabel=label, ylabel=unit)
        ax.locator_params(axis="x", nbins=4)
    legend_above(axes[0])
    return axes


@figure
def masking(by_marker: pd.DataFrame, by_sample: pd.DataFrame) -> list[Axes]:
    """Histograms of the `r2` of imputation on hidden calls. Mean imputation scores 0, and worse is drawn there."""
    axes = panels(2, height=2.4)
    for ax, table, unit in zip(axes, (by_marker, by_sample), ("Markers", "Samples"), strict=True):
        ax.hist(table["r2"].dropna().clip(lower=0), bins=40, range=(0, 1), histtype="stepfilled", color=BLUE)
        ax.set(xlabel="R² on hidden calls (0: no better than the mean)", ylabel=unit)
    return axes


@figure
def structure(scores: pd.DataFrame, shares: pd.Series, sets: pd.Series) -> list[Axes]:
    """The first principal components in pairs. A sample that is not in `sets` has no phenotype."""
    import seaborn as sns

    pairs = list(zip(scores.columns[0:4:2], scores.columns[1:4:2], strict=False))
    axes = panels(len(pairs), height=3.8)
    role = sets.reindex(scores.index).fillna("no phenotype")
    order = [name for name in SET_COLOURS if (role == name).any()]
    points = scores.assign(set=pd.Categorical(role, order)).sort_values("set")
    dots = {"s": 14 if len(scores) < 1500 else 5, "alpha": 0.75, "linewidth": 0}
    for ax, (x, y) in zip(axes, pairs, strict=True):
        sns.scatterplot(points, x=x, y=y, hue="set", palette=SET_COLOURS, ax=ax, **dots)
        sns.move_legend(ax, "lower right", bbox_to_anchor=(1, 1), ncols=3, title=None, markerscale=2)
        ax.set(xlabel=f"{x} ({shares[x]:.1%})", ylabel=f"{y} ({shares[y]:.1%})")
    return axes
