"""From plots to a table of lines x environments."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gptools.genotypes import Genotypes
from gptools.trials import AdjustedMeans, adjust_means
from gptools.trials.design import labels
from gptools.trials.means import Factor

ALL = "All environments"


@dataclass(frozen=True, eq=False)
class Environments:
    cells: pd.DataFrame
    """Lines x environments: each line's mean there, or NaN."""
    plots: pd.DataFrame
    """By environment: its `plots`, and the `plot_heritability` of its lines' means where replicates show it."""
    targets: dict[str, list[str]] = field(default_factory=dict)
    """Sets of environments to breed for, by name."""
    left_out: pd.Series = field(default_factory=pd.Series)
    """By environment that is not among the columns, the reason."""


def environment_means(
    records: pd.DataFrame,
    trait: str,
    environment: Sequence[str],
    *,
    by: Sequence[str] = (),
    blocks: Sequence[Factor] = (),
    held_out: Collection[str] = (),
    genotypes: Genotypes | None = None,
) -> Environments:
    """Give each line a mean in each environment, from that environment's plots alone.

    Effects of blocks that were fitted across environments would carry a line's other records into the cell, and so
    make environments look alike.

    Parameters
    ----------
    records, trait, environment, blocks, held_out, genotypes
        As for `trials.adjust_means`.
    by
        Columns, such as the site, whose levels join several trials into one environment.

    Returns
    -------
    Environments
        With the one target `ALL`.
    """
    records = records[records[trait].notna()]
    trials = {}
    for name, plots in records.groupby(labels(records, by or environment).to_numpy()):
        held = () if plots.index.isin(list(held_out)).all() else held_out
        trials[name] = adjust_means(
            plots, trait, environment=environment, blocks=blocks, held_out=held, genotypes=genotypes
        )
    cells = pd.DataFrame({name: trial.means for name, trial in trials.items()}).rename_axis("sample")
    facts = [(trial.n_plots.sum(), trial.heritability) for trial in trials.values()]
    table = pd.DataFrame(facts, pd.Index(trials, name="environment"), ["plots", "plot_heritability"])
    return Environments(cells, table, {ALL: list(trials)})


def line_means(cells: pd.DataFrame, g: Genotypes | None = None, held_out: Collection[str] = ()) -> AdjustedMeans:
    """Each line's mean over the columns, adjusted for those in which it grew.

    Parameters
    ----------
    cells
        Lines x environments.
    g, held_out
        As for `trials.adjust_means`.
    """
    values = cells.to_numpy(float)
    lines, columns = np.nonzero(~np.isnan(values))
    plots = pd.DataFrame({"value": values[lines, columns], "column": columns}, cells.index[lines])
    return adjust_means(plots, "value", environment="column", held_out=held_out, genotypes=g)
