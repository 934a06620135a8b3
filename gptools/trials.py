"""From plots to one value a line: adjusted means (BLUEs), their weights and their heritability."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special
from scipy.sparse.csgraph import connected_components

from gptools._util.errors import InputError, examples
from gptools._util.parallel import serial_blas

Factor = str | Sequence[str]

MAX_LEVELS = 10_000
UNMARKED_SHARE = 0.2  # Of the genetic variance, the part that markers are taken not to capture.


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
    """By sample, the variance that plot errors give its mean; 0 where no replication shows it."""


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
) -> AdjustedMeans:
    """Fit trait = line + environment + blocks within environments by least squares.

    Lines that no block links keep the difference that they have without blocks; sets of environments that share no
    lines are given the same mean. Weights follow Garrick et al. (2009, Genet Sel Evol 41:55), so that a check with
    hundreds of plots cannot dominate.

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

    Returns
    -------
    AdjustedMeans
        The lines' means, with their weights and error variances.
    """
    places = _columns(environment)
    factors = [places + _columns(block) for block in ([blocks] if isinstance(blocks, str) else blocks)]
    labels = list(dict.fromkeys(places + [column for factor in factors for column in factor]))
    if absent := [column for column in [trait, *labels] if column not in records]:
        raise InputError(f"The phenotypes have no column {examples(absent)}. They have {examples(records, most=8)}.")
    plots = records.loc[records[trait].notna(), [trait, *labels]].rename_axis("sample")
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
        nothing = pd.DataFrame(columns=[*labels, "value", "expected", "z"], index=plots.index[:0])
        tied = plots.index.unique().difference(classes.index)
        sentences = [f"Lines whose plots tie between classes are left out: {examples(tied)}."] if len(tied) else []
        weights = pd.Series(1.0, classes.index, name="weight")
        no_errors = pd.Series(0.0, counts.index, name="error_variance")
        return AdjustedMeans(classes, weights, np.nan, nothing, sentences, counts, no_errors)

    fit = _fit(plots[training], trait, places, factors)
    corrected = plots[trait] - fit.effects_on(plots)
    sentences = list(fit.sentences)
    if (unseen := corrected.isna().to_numpy()).any():
        sentences.append(
            f"Only held-out lines grew in {examples(_levels(plots[unseen], places).unique())}. Those plots count only "
            "for lines that have no others; such lines are compared among themselves and given the training mean."
        )
        if (alone := ~plots.index.isin(plots.index[~unseen])).any():
            own = _fit(plots[alone], trait, places, factors)
            shift = fit.means.mean() - own.means.mean()
            corrected[alone] = (plots[trait][alone] - own.effects_on(plots[alone]) + shift).to_numpy()
    by_line = corrected.groupby("sample", sort=False)
    counts = by_line.count().rename("n_plots")

    heritability, weights = np.nan, pd.Series(1.0, counts.index, name="weight")
    if fit.error_variance >= 0 and (spread := fit.means.var()) > 0:
        heritability = max(0.0, 1 - fit.error_variance * fit.error_share / spread)
        weights /= UNMARKED_SHARE * heritability * spread + fit.error_variance / counts
        weights /= weights[fit.means.index].mean()
    outliers = _outliers(plots[training], trait, fit.residuals, counts)
    error_variances = (np.nan_to_num(fit.error_variance) / counts).rename("error_variance")
    means = by_line.mean().rename(trait)
    return AdjustedMeans(means, weights, float(heritability), outliers, sentences, counts, error_variances)


@dataclass(frozen=True)
class _Fit:
    means: pd.Series
    effects: list[tuple[list[str], pd.Series]]
    """The environments' effects, then those of each kind of block."""
    residuals: np.ndarray
    error_variance: float
    error_share: float
    """The variance among the means that plot errors of variance 1 would cause."""
    sentences: list[str]

    def effects_on(self, plots: pd.DataFrame) -> np.ndarray:
        """NaN in an unknown environment. An unknown block is taken to be an average one."""
        site, *blocks = (effect.reindex(_levels(plots, factor)).to_numpy() for factor, effect in self.effects)
        return site + sum(np.nan_to_num(block) for block in blocks)


def _fit(plots: pd.DataFrame, trait: str, places: list[str], factors: list[list[str]]) -> _Fit:
    """Environments first, then the smallest block effects that complete a least-squares solution."""
    y = plots[trait].to_numpy(float)
    lines, names = _indicators(plots.index)
    averaging = sparse.diags_array(1 / lines.sum(axis=0)) @ lines.T
    sites, site_names = _indicators(_levels(plots, places))
    site_effects, rank, error_share = _solve(lines, averaging, sites, y)
    site_effects -= site_effects.mean()
    sentences = []

    n_sets, site_sets, line_sets = _linked_sets(lines, sites)
    if n_sets > 1:
        means = averaging @ (y - sites @ site_effects)
        site_effects += (np.bincount(line_sets, means) / np.bincount(line_sets) - means.mean())[site_sets]
        members = "; ".join(examples(site_names[site_sets == number]) for number in range(min(n_sets, 5)))
        sentences.append(
            f"The environments fall into {n_sets} sets that share no lines ({members}). Each set's lines were given "
            "the same mean, so genetic differences between the sets are lost. Common checks would link them."
        )
    y = y - sites @ site_effects
    effects = [(places, pd.Series(site_effects, site_names))]

    if factors:
        designs, block_names = zip(*(_indicators(_levels(plots, factor)) for factor in factors), strict=True)
        blocks = sparse.hstack(designs, format="csr")
        block_effects, rank, error_share = _solve(lines, averaging, blocks, y)
        y = y - blocks @ block_effects
        parts = np.split(block_effects, np.cumsum([len(levels) for levels in block_names])[:-1])
        effects += zip(factors, map(pd.Series, parts, block_names, strict=True), strict=True)
        for factor, design in zip(factors, designs, strict=True):
            if (n_groups := _linked_sets(lines, design)[0]) > n_sets:
                sentences.append(
                    f'The blocks of "{factor[-1]}" divide the lines into {n_groups:,} groups that never share one, as '
                    "when blocks are nested in families. Differences between the groups were kept as genetic."
                )
    means = averaging @ y
    residuals = y - lines @ means
    error_variance = np.nan
    if (degrees_of_freedom := len(y) - len(names) - rank) > 0:
        error_variance = max(residuals @ residuals / degrees_of_freedom, 1e-12 * y.var())
    return _Fit(pd.Series(means, names), effects, residuals, error_variance, error_share, sentences)


def _solve(
    lines: sparse.csr_array, averaging: sparse.csr_array, design: sparse.csr_array, y: np.ndarray
) -> tuple[np.ndarray, int, float]:
    """Absorb the lines, and return the solution of least plot-weighted norm, its rank, and `_Fit.error_share`."""
    if design.shape[1] > MAX_LEVELS:
        raise InputError(
            f"The trial has {design.shape[1]:,} environments or blocks; the limit is {MAX_LEVELS:,}. "
            "Name only the larger blocks, or adjust each year on its own."
        )
    scale = design.sum(axis=0) ** -0.5
    scaled = design @ sparse.diags_array(scale)
    shares = averaging @ scaled
    values, vectors = linalg.eigh((scaled.T @ scaled - (lines.T @ scaled).T @ shares).toarray(), driver="evd")
    root = vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
    effects = scale * (root @ (root.T @ (scaled.T @ (y - lines @ (averaging @ y)))))
    n = lines.shape[1]
    from_effects = np.sum(root * ((shares.T @ shares) @ root)) - np.sum((shares.sum(axis=0) @ root) ** 2) / n
    return effects, root.shape[1], float(np.mean(1 / lines.sum(axis=0)) + from_effects / max(1, n - 1))


def _outliers(plots: pd.DataFrame, trait: str, residuals: np.ndarray, counts: pd.Series) -> pd.DataFrame:
    """A Bonferroni test at 5% on residuals scaled by their MAD (after Bernal-Vasquez et al. 2016, TAG 129:787)."""
    n = counts[plots.index].to_numpy()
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


def _levels(plots: pd.DataFrame, factor: list[str]) -> pd.Index:
    labels = [plots[column].astype("str").fillna("").array for column in factor] or [pd.array([""] * len(plots), "str")]
    joined = labels[0]
    for more in labels[1:]:
        joined = joined + " / " + more
    return pd.Index(joined)


def _indicators(levels: pd.Index) -> tuple[sparse.csr_array, pd.Index]:
    codes, names = levels.factorize()
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1))), names


def _linked_sets(lines: sparse.csr_array, design: sparse.csr_array) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of sets of levels that share no lines, and the set of each level and of each line."""
    meetings = design.T @ lines
    n, sets = connected_components(sparse.block_array([[None, meetings], [meetings.T, None]]), directed=False)
    return n, sets[: design.shape[1]], sets[design.shape[1] :]
