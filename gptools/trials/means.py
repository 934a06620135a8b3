"""A trial's adjusted means."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from gptools._util.errors import InputError, examples
from gptools._util.parallel import serial_blas
from gptools.genotypes import Genotypes
from gptools.trials.design import labels
from gptools.trials.fitting import TrialFit, fit_trial
from gptools.trials.links import UNMARKED_SHARE

Factor = str | Sequence[str]


@dataclass(frozen=True, eq=False)
class AdjustedMeans:
    means: pd.Series
    """By sample, on the trait's scale in the average environment."""
    weights: pd.Series
    """By sample; they average 1 over the training lines."""
    heritability: float
    """Of the training lines' means; NaN without replication."""
    outliers: pd.DataFrame
    """Training plots far from their fitted value: their labels, `value`, `expected` and `z`. They stay in the fit."""
    disconnected: list[str]
    """Sentences on environments and blocks that share no lines, on tied classes, and on what was done."""
    n_plots: pd.Series
    """By sample, the plots behind its mean."""
    error_variances: pd.Series
    """By sample, the variance that errors of plots and blocks give its mean; 0 where no replication shows it."""
    environments: pd.DataFrame = field(default_factory=pd.DataFrame)
    """By environment: its training `lines`, the `shared_lines` among them, its `effect` and that one's `error` (SD)."""
    link_error: float = 0.0
    """The SD that errors in the environments' effects put among the means; NaN where it is not known."""
    linked_by_kinship: bool = False
    variances: dict[str, float] = field(default_factory=dict)
    """Of each kind of block, of line x environment and of a plot, where the trial shows them."""


def most_frequent(classes: pd.Series) -> pd.Series:
    """Give each sample one class.

    Parameters
    ----------
    classes
        A row for each plot, indexed by sample.

    Returns
    -------
    pandas.Series
        Each sample's most frequent class; missing where two tie.
    """
    counts = pd.DataFrame({"sample": classes.index, "value": classes.array}).value_counts().reset_index(name="n")
    winners = counts[counts["n"] == counts.groupby("sample")["n"].transform("max")]
    winners = winners.drop_duplicates("sample", keep=False).set_index("sample")["value"]
    return winners.reindex(classes.index.unique()).rename(classes.name)


@serial_blas()
def adjust_means(
    records: pd.DataFrame,
    trait: str,
    *,
    environment: Factor | None = None,
    blocks: Sequence[Factor] = (),
    held_out: Collection[str] = (),
    genotypes: Genotypes | None = None,
) -> AdjustedMeans:
    """Fit trait = line + environment + random blocks within environments, and give each line's mean, unshrunk.

    Groups of lines that no block links keep their differences. Weights follow Garrick et al. (2009, Genet Sel Evol
    41:55), so that a check with hundreds of plots cannot dominate.

    Parameters
    ----------
    records
        A row for each plot, indexed by sample.
    trait
        A column. A class trait, or one with two values, gets its most frequent class.
    environment, blocks
        A factor is a column, or several that together name a level, such as ("year", "site") or ("rep", "block").
    held_out
        Everything is estimated without these lines, whose plots are then corrected by the same effects. Their plots in
        environments without training lines are used only for lines that have no others, in a fit of their own.
    genotypes
        Of any of the lines. Environments that share few lines are then linked through the kinship too, and the blocks
        of an unreplicated trial are learned from all its lines. Without, sets of environments that share no lines are
        given the same mean.

    Returns
    -------
    AdjustedMeans
        The lines' means, with their weights and error variances.
    """
    places = _columns(environment)
    factors = [places + _columns(block) for block in ([blocks] if isinstance(blocks, str) else blocks)]
    columns = list(dict.fromkeys(places + [column for factor in factors for column in factor]))
    if absent := [name for name in [trait, *columns] if name not in records]:
        raise InputError(f"The phenotypes have no column {examples(absent)}. They have {examples(records, most=8)}.")
    plots = records.loc[records[trait].notna(), [trait, *columns]].rename_axis("sample")
    if (unplaced := plots[places].isna().any(axis=1)).any():
        raise InputError(
            f'Plots of {examples(plots.index[unplaced].unique())} have a value of "{trait}" but no '
            f"{examples(places)}. Fill in their environment or remove them."
        )
    training = ~plots.index.isin(list(held_out))
    if not training.any():
        raise InputError(f'No training line has a value of "{trait}".')
    if not pd.api.types.is_numeric_dtype(plots[trait]) or plots[trait][training].nunique() == 2:
        classes = most_frequent(plots[trait]).dropna()
        counts = plots.index.value_counts()[classes.index].rename("n_plots")
        nothing = pd.DataFrame(columns=[*columns, "value", "expected", "z"], index=plots.index[:0])
        tied = plots.index.unique().difference(classes.index)
        sentences = [f"Lines whose plots tie between classes are left out: {examples(tied)}."] if len(tied) else []
        weights = pd.Series(1.0, classes.index, name="weight")
        no_errors = pd.Series(0.0, counts.index, name="error_variance")
        return AdjustedMeans(classes, weights, np.nan, nothing, sentences, counts, no_errors)

    fit = fit_trial(plots[training], trait, places, factors, genotypes)
    tables, sentences = [fit.lines], list(fit.sentences)
    known = labels(plots, places).isin(fit.environments.index)
    if (known & ~training).any():
        tables.append(fit.means_of(plots[known & ~training], trait))
    if not known.all():
        sentences.append(
            f"Only held-out lines grew in {examples(labels(plots[~known], places).unique())}. Those plots count only "
            "for lines that have no others; such lines are compared among themselves and given the training mean."
        )
        if (alone := ~plots.index.isin(plots.index[known])).any():
            own = fit_trial(plots[alone], trait, places, factors, None)
            table = own.lines.assign(mean=own.lines["mean"] - own.lines["mean"].mean() + fit.lines["mean"].mean())
            tables.append(table.assign(error_variance=fit.plot_errors(plots[alone])))
    lines = pd.concat(tables).loc[plots.index.unique()]

    weights = pd.Series(1.0, lines.index, name="weight")
    if fit.heritability >= 0:
        weights /= UNMARKED_SHARE * fit.heritability * fit.lines["mean"].var() + lines["error_variance"]
        weights /= weights[fit.lines.index].mean()
    return AdjustedMeans(
        lines["mean"].rename(trait),
        weights,
        fit.heritability,
        _outliers(plots[training], trait, fit),
        sentences,
        lines["n_plots"],
        lines["error_variance"].fillna(0),
        fit.environments,
        fit.link_error,
        fit.by_kinship,
        fit.variances,
    )


def _outliers(plots: pd.DataFrame, trait: str, fit: TrialFit) -> pd.DataFrame:
    """A Bonferroni test at 5% on residuals scaled by their MAD (after Bernal-Vasquez et al. 2016, TAG 129:787)."""
    n, residuals = fit.lines["n_plots"][plots.index].to_numpy(), fit.residuals
    scaled = residuals / np.sqrt(np.maximum(1 - 1 / n, 0.5))
    sizes = np.abs(scaled[n > 1]) if (n > 1).any() else np.zeros(1)
    noise = 1e-9 * plots[trait].abs().max()
    scale = 1.4826 * np.median(sizes)
    if scale <= noise:  # Scores, most of which agree exactly.
        scale = np.sqrt(np.mean(sizes**2))
    z = scaled / scale if scale > noise else np.zeros(len(plots))
    table = plots.drop(columns=trait).assign(value=plots[trait].array, expected=plots[trait].array - residuals, z=z)
    return table[np.abs(z) > -special.ndtri(0.025 / len(sizes))].sort_values("z", key=abs, ascending=False)


def _columns(factor: Factor | None) -> list[str]:
    return [factor] if isinstance(factor, str) else list(factor or ())
