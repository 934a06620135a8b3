"""The trait, the quality of the genotypes, and the population's structure."""

import pandas as pd
from matplotlib.figure import Figure

from gptools.plots.style import BLUE, GREY, SET_COLOURS, figure, panels


@figure
def trait(samples: pd.DataFrame) -> Figure:
    """The distribution of `phenotype`, coloured by `set`."""
    import seaborn as sns

    drawn, (ax,) = panels(height=2.8)
    numeric = pd.api.types.is_numeric_dtype(samples["phenotype"])
    direction = {"x": "phenotype", "bins": 40} if numeric else {"y": "phenotype", "shrink": 0.8}
    colours = {"hue": "set", "hue_order": ["test", "training"], "palette": SET_COLOURS, "edgecolor": "white"}
    sns.histplot(samples.sort_values("phenotype"), multiple="stack", ax=ax, **direction, **colours)
    ax.set(xlabel="Phenotype" if numeric else "Samples", ylabel="Samples" if numeric else None)
    ax.get_legend().set_title(None)
    return drawn


@figure
def quality(markers: pd.DataFrame, samples: pd.DataFrame) -> Figure:
    """Histograms of two summaries, each with a `verdict` column."""
    shown = [
        (markers, "maf", "Minor allele frequency", "Markers"),
        (markers, "missing", "Share missing", "Markers"),
        (markers, "heterozygosity", "Heterozygosity", "Markers"),
        (samples, "missing", "Share missing", "Samples"),
        (samples, "heterozygosity", "Heterozygosity", "Samples"),
    ]
    drawn, axes = panels(len(shown), height=2.2, most_across=3)
    for ax, (table, column, label, unit) in zip(axes, shown, strict=True):
        kept, values = (table["verdict"] == "kept").to_numpy(), table[column].to_numpy()
        parts, span = [values[kept], values[~kept]], (0, max(values.max(), 0.01))
        ax.hist(parts, 30, span, histtype="stepfilled", stacked=True, color=[BLUE, GREY], label=["kept", "dropped"])
        ax.set(xlabel=label, ylabel=unit)
    drawn.legend(*axes[0].get_legend_handles_labels(), loc="center", bbox_to_anchor=(0.84, 0.3))
    return drawn


@figure
def structure(scores: pd.DataFrame, shares: pd.Series, sets: pd.Series) -> Figure:
    """The first principal components in pairs. A sample that is not in `sets` has no phenotype."""
    pairs = list(zip(scores.columns[0:4:2], scores.columns[1:4:2], strict=False))
    drawn, axes = panels(len(pairs), height=3.8)
    role = sets.reindex(scores.index).fillna("no phenotype")
    for ax, (x, y) in zip(axes, pairs, strict=True):
        for name in ("no phenotype", "training", "test"):
            if len(part := scores[role == name]):
                size = 14 if len(scores) < 1500 else 4
                ax.scatter(part[x], part[y], s=size, color=SET_COLOURS[name], alpha=0.75, linewidths=0, label=name)
        ax.set(xlabel=f"{x} ({shares[x]:.1%})", ylabel=f"{y} ({shares[y]:.1%})")
    drawn.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return drawn
