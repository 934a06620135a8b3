"""Blocks, rows and columns as random effects, and the variances of a trial."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gptools.mixed import engine
from gptools.trials.design import Design

FEWEST_FREEDOM = 10  # A variance from fewer degrees of freedom may be wrong severalfold, so it counts as unknown.
LINE, INTERACTION = "(line)", "(line x environment)"


@dataclass(frozen=True, eq=False)
class BlockFit:
    variances: dict[str, float]
    """Of each kind of block that could be estimated."""
    effects: dict[str, np.ndarray]
    effect_errors: dict[str, np.ndarray]
    """The error variances of `effects`, without the part that all linked blocks share."""
    plot_variance: float
    interaction_variance: float
    extra_errors: np.ndarray
    """By line, what the errors of the blocks' effects add to the variance of its mean."""
    group_error: float
    """The variance that blocks add among groups of lines that never share one."""
    own_influence: np.ndarray
    """By line, what its own plots took from its mean by drawing the blocks' effects towards them."""
    nested: dict[str, int]
    """The kinds of block that divide the lines into groups, with the number of groups."""


def fit_blocks(y: np.ndarray, design: Design) -> BlockFit:
    """Fit y = line + environment + blocks + line x environment. The plot variance is NaN if nothing needs a fit.

    Lines are fixed, so that blocks take no difference between families. But where most lines have one plot, fixed
    lines leave next to nothing from which to learn the blocks. They are then random, if they were randomised.
    """
    lines, sites = design.lines, design.environments
    blocks = {name: levels for name, levels in design.blocks.items() if len(sites) < len(levels) < len(y)}
    random_lines = bool(blocks) and np.median(lines.sizes) == 1 and design.is_randomised()
    groups = {} if random_lines else {name: levels.linked_sets(lines) for name, levels in blocks.items()}
    nested = {name: count for name, (sets, _) in groups.items() if (count := int(sets.max()) + 1) > design.n_sets}
    if not random_lines:
        freedom = design.freedom_within_cells + design.freedom_among_cells
        # Each block beyond the first of its environment, and of its group, is compared with others through its lines.
        blocks = {
            name: levels
            for name, levels in blocks.items()
            if freedom > 1 and len(levels) - len(sites) > nested.get(name, design.n_sets) - design.n_sets
        }
    terms = {name: engine.Term(levels.design) for name, levels in blocks.items()}
    if min(design.freedom_within_cells, design.freedom_among_cells) >= FEWEST_FREEDOM:
        terms[INTERACTION] = engine.Term(design.cells.design)
    nothing = np.zeros(len(lines))
    if not terms or np.ptp(y) == 0:
        return BlockFit({}, {}, {}, np.nan, 0.0, nothing, 0.0, nothing, nested)

    y = y - sites.design @ (sites.averaging(np.ones(len(y))) @ y)
    if random_lines:
        terms[LINE] = engine.Term(lines.design)
        fixed = sites.design
    else:
        references = np.unique(design.sets[0], return_index=True)[1]
        fixed = sparse.hstack([lines.design, sites.design[:, np.delete(np.arange(len(sites)), references)]], "csr")
    fit = engine.fit(y, fixed, terms, enough_gain=0.02)
    variances, effects = {name: fit.variances[name] for name in blocks}, {name: fit.effects[name] for name in blocks}
    plot, interaction = fit.residual_variance, fit.variances.get(INTERACTION, 0.0)
    if not blocks:
        return BlockFit({}, {}, {}, plot, interaction, nothing, 0.0, nothing, nested)

    # Errors that many lines share are counted apart: those of the environments, and of a group's average block.
    known_sites = engine.solve(y, np.ones((len(y), 1)) if random_lines else lines.design, terms, fit.variances, plot)
    weight = plot_weights(design, interaction / plot)
    from_plots = plot / np.bincount(lines.codes, weight)
    effect_errors, shared, group_error = {}, np.zeros(len(lines)), 0.0
    for name, levels in blocks.items():
        of_blocks, of_lines = groups.get(name, (np.zeros(len(levels), int), np.zeros(len(lines), int)))
        by_group = variances[name] / np.bincount(of_blocks)
        effect_errors[name] = (known_sites.error_variances(name) - by_group[of_blocks]).clip(0)
        shared += by_group[of_lines]
        if name in nested:
            shares = np.bincount(of_lines) / len(lines)
            group_error += by_group @ (shares * (1 - shares))
    if not random_lines:
        extra = (known_sites.fixed_error_variances - shared - from_plots).clip(0)
        return BlockFit(variances, effects, effect_errors, plot, interaction, extra, group_error, nothing, nested)

    # A line's BLUP over its reliability is its BLUE, with all other lines random (Garrick et al. 2009).
    genetic, errors = fit.variances[LINE], known_sites.error_variances(LINE)
    extra = (errors / np.maximum(1 - errors / genetic, 1e-12) - from_plots).clip(0, genetic + from_plots)
    own_influence = fit.effects[LINE] * extra / genetic
    return BlockFit(variances, effects, effect_errors, plot, interaction, extra, 0.0, own_influence, nested)


def plot_weights(design: Design, interaction_ratio: float) -> np.ndarray:
    """A plot counts for less if it repeats its line in one environment, since it repeats their interaction too."""
    return 1 / (1 + interaction_ratio * design.cells.sizes[design.cells.codes])
