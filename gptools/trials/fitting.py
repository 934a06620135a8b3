"""One fit of a trial's plots, and the means that its effects give to these lines and to others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gptools._util.errors import examples
from gptools.genotypes import Genotypes
from gptools.trials.blocks import FEWEST_FREEDOM, BlockFit, fit_blocks, plot_weights
from gptools.trials.design import Design, Levels, labels
from gptools.trials.links import Links, link_by_kinship, link_by_shared_lines

LARGE_LINK_ERROR = 0.2  # As a share of the SD of the means


@dataclass(frozen=True, eq=False)
class TrialFit:
    lines: pd.DataFrame
    """By sample: mean, n_plots and error_variance, which is NaN where the plot variance is."""
    environments: pd.DataFrame
    residuals: np.ndarray
    heritability: float
    link_error: float
    by_kinship: bool
    plot_variance: float
    sentences: list[str]
    places: list[str]
    factors: dict[str, list[str]]
    design: Design
    blocks: BlockFit

    @property
    def variances(self) -> dict[str, float]:
        interaction = {"line x environment": self.blocks.interaction_variance} if self._interaction_ratio else {}
        return self.blocks.variances | interaction | ({"plot": self.plot_variance} if self.plot_variance > 0 else {})

    @property
    def _interaction_ratio(self) -> float:
        return _interaction_ratio(self.blocks)

    def means_of(self, plots: pd.DataFrame, trait: str) -> pd.DataFrame:
        """As `lines`, for other lines in the same environments. An unknown block is taken to be an average one."""
        design = _design(plots, self.places, self.factors, None)
        averaging = design.lines.averaging(plot_weights(design, self._interaction_ratio))
        y = plots[trait].to_numpy(float) - self.environments["effect"][labels(plots, self.places)].to_numpy()
        errors = self.plot_errors(plots)
        for name, effects in self.blocks.effects.items():
            theirs = design.blocks[name]
            at = self.design.blocks[name].names.get_indexer(theirs.names)
            y = y - np.where(at >= 0, effects[at], 0)[theirs.codes]
            unknown = 0 if name in self.blocks.nested else self.blocks.variances[name]
            shares = averaging @ theirs.design
            errors += shares.power(2) @ np.where(at >= 0, self.blocks.effect_errors[name][at], unknown)
        return _table(design, averaging @ y, errors)

    def plot_errors(self, plots: pd.DataFrame) -> np.ndarray:
        """The variance that these plots' own errors give each of their lines' means."""
        design = _design(plots, self.places, {}, None)
        return self.plot_variance / np.bincount(design.lines.codes, plot_weights(design, self._interaction_ratio))


def fit_trial(
    plots: pd.DataFrame, trait: str, places: list[str], factors: list[list[str]], genotypes: Genotypes | None
) -> TrialFit:
    """Blocks first, then the environments. Each of `factors` starts with the columns of `places`."""
    named = {" / ".join(columns[len(places) :]): columns for columns in factors}
    design, y = _design(plots, places, named, genotypes), plots[trait].to_numpy(float)
    blocks = fit_blocks(y, design)
    y = y - sum(effects[design.blocks[name].codes] for name, effects in blocks.effects.items())
    weight = plot_weights(design, _interaction_ratio(blocks))
    averaging = design.lines.averaging(weight)

    links = link_by_shared_lines(y, weight, design)
    means = averaging @ y - links.shares @ links.effects
    residuals = y - links.effects[design.environments.codes] - means[design.lines.codes]
    variance, freedom = blocks.plot_variance, design.freedom
    if np.isnan(variance) and freedom:
        variance = max(residuals @ residuals / freedom, 1e-12 * y.var())
    links = link_by_kinship(links, means, weight, variance, design)
    means = averaging @ y - links.shares @ links.effects + blocks.own_influence

    variance = float(variance) if freedom >= FEWEST_FREEDOM else np.nan
    errors = variance / np.bincount(design.lines.codes, weight) + blocks.extra_errors
    spread = means.var(ddof=1) if len(means) > 1 else 0.0
    noise = errors.mean() + blocks.group_error + links.error_among_lines
    heritability = float(np.maximum(0, 1 - noise / spread)) if spread > 0 else np.nan
    link_error = float(np.sqrt(np.maximum(links.error_among_lines, 0)))
    # Plots that agree exactly leave only rounding, and the least variance that a fit can give.
    link_error *= link_error > max(1e-3 * np.sqrt(spread), 1e-6 * y.std(), 1e-12 * np.abs(y).max())
    sentences = _about_links(design, links, link_error, np.sqrt(spread))
    sentences += [_about_groups(name, sizes) for name, sizes in blocks.nested.items()]
    return TrialFit(
        _table(design, means, errors),
        _environments(design, links),
        residuals,
        heritability,
        link_error,
        links.by_kinship,
        variance,
        sentences,
        places,
        named,
        design,
        blocks,
    )


def _design(plots: pd.DataFrame, places: list[str], factors: dict[str, list[str]], g: Genotypes | None) -> Design:
    blocks = {name: Levels.of(labels(plots, columns)) for name, columns in factors.items()}
    return Design(Levels.of(plots.index), Levels.of(labels(plots, places)), blocks, g)


def _interaction_ratio(blocks: BlockFit) -> float:
    return blocks.interaction_variance and blocks.interaction_variance / blocks.plot_variance


def _table(design: Design, means: np.ndarray, errors: np.ndarray) -> pd.DataFrame:
    columns = {"mean": means, "n_plots": design.lines.sizes, "error_variance": errors}
    return pd.DataFrame(columns, design.lines.names.rename("sample"))


def _environments(design: Design, links: Links) -> pd.DataFrame:
    grown = (links.shares > 0).astype(int)
    columns = {
        "lines": grown.sum(axis=0),
        "shared_lines": (grown.sum(axis=1) > 1) @ grown,
        "effect": links.effects,
        "error": links.standard_errors if links.by_kinship or design.n_sets == 1 else np.nan,
    }
    return pd.DataFrame(columns, design.environments.names.rename("environment"))


def _about_links(design: Design, links: Links, link_error: float, spread: float) -> list[str]:
    sentences = []
    if design.n_sets > 1:
        names, sets = design.environments.names, design.sets[0]
        members = "; ".join(examples(names[sets == number]) for number in range(min(design.n_sets, 5)))
        done = (
            "Only the kinship links them, so a genetic difference that the markers do not show is lost"
            if links.by_kinship
            else "Each set's lines were given the same mean, so genetic differences between the sets are lost"
        )
        sentences.append(
            f"The environments fall into {design.n_sets} sets that share no lines ({members}). {done}. "
            "Common checks would link them."
        )
    elif links.contradicted:
        sentences.append(
            "The lines that environments share show a difference between cohorts that the kinship does not explain. "
            "It was kept as genetic. It would be false if those lines changed, or suit some environments more than "
            "other lines do."
        )
    if links.by_kinship and link_error > LARGE_LINK_ERROR * spread:
        sentences.append(
            f"The environments are weakly linked, even with the kinship: whole cohorts may be off by {link_error:.2g} "
            f"(SD), where the means have an SD of {spread:.2g}. Compare lines within their own trials."
        )
    return sentences


def _about_groups(block: str, sizes: np.ndarray) -> str:
    if sizes.max() > sizes.sum() / 2:
        return (
            f'Some blocks of "{block}" share no line with the others, so their effects stay in the means of their '
            f"lines ({sizes.sum() - sizes.max():,} of {sizes.sum():,})."
        )
    return (
        f'The blocks of "{block}" divide the lines into {len(sizes):,} groups that never share one, as when blocks are '
        "nested in families. Differences between the groups were kept as genetic."
    )
