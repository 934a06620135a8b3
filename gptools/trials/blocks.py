"""Blocks, rows and columns as random effects, and the variances of a trial."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from gptools.mixed import engine
from gptools.trials.design import Design

FEWEST_FREEDOM = 10  # A variance from fewer degrees of freedom may be wrong severalfold, so it counts as unknown.
SAMPLED_BLOCKS = 2500  # So many give their variance to within about 5%.
ENOUGH_GAIN = 0.02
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
    nested: dict[str, np.ndarray]
    """The kinds of block that divide the lines into groups, with the number of lines in each group."""


def fit_blocks(y: np.ndarray, design: Design) -> BlockFit:
    """Fit y = line + environment + blocks + line x environment. The plot variance is NaN if nothing needs a fit.

    Lines are fixed, so that blocks take no difference between families. But where most lines have one plot, fixed
    lines leave next to nothing from which to learn the blocks. They are then random, if they were randomised.
    """
    lines, sites = design.lines, design.environments
    blocks = {name: levels for name, levels in design.blocks.items() if len(sites) < len(levels) < len(y)}
    random_lines = bool(blocks) and np.median(lines.sizes) == 1 and design.is_randomised()
    groups = {} if random_lines else {name: levels.linked_sets(lines) for name, levels in blocks.items()}
    nested = {name: np.bincount(sets) for name, (_, sets) in groups.items() if sets.max() >= design.n_sets}
    if not random_lines:
        # Each block beyond the first of its environment, and of its group, is compared with others through its lines.
        blocks = {
            name: levels
            for name, levels in blocks.items()
            if design.freedom > 1 and len(levels) - len(sites) > groups[name][0].max() + 1 - design.n_sets
        }
    nothing = np.zeros(len(lines))
    interacts = min(design.freedom_within_cells, design.freedom_among_cells) >= FEWEST_FREEDOM
    if not (blocks or interacts) or np.ptp(y) == 0:
        return BlockFit({}, {}, {}, np.nan, 0.0, nothing, 0.0, nothing, nested)

    y = y - sites.design @ (sites.averaging(np.ones(len(y))) @ y)
    design = replace(design, blocks=blocks)
    fixed, terms = _model(design, random_lines, interacts)
    if (sample := _sampled_plots(design)).all():
        fit = engine.fit(y, fixed, terms, enough_gain=ENOUGH_GAIN)
    else:
        fit = engine.fit(y[sample], *_model(design.take(sample), random_lines, interacts), enough_gain=ENOUGH_GAIN)
        fit = engine.solve(y, fixed, terms, fit.variances, fit.residual_variance)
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
            shares = nested[name] / len(lines)
            group_error += float(by_group @ (shares * (1 - shares)))
    if not random_lines:
        extra = (known_sites.fixed_error_variances - shared - from_plots).clip(0)
        return BlockFit(variances, effects, effect_errors, plot, interaction, extra, group_error, nothing, nested)

    # A line's BLUP over its reliability is its BLUE, with all other lines random (Garrick et al. 2009).
    genetic, errors = fit.variances[LINE], known_sites.error_variances(LINE)
    extra = (errors / np.maximum(1 - errors / genetic, 1e-12) - from_plots).clip(0, genetic + from_plots)
    own_influence = fit.effects[LINE] * extra / genetic
    return BlockFit(variances, effects, effect_errors, plot, interaction, extra, 0.0, own_influence, nested)


def _model(design: Design, random_lines: bool, interacts: bool) -> tuple[sparse.csr_array, dict[str, engine.Term]]:
    terms = {name: engine.Term(levels.design) for name, levels in design.blocks.items()}
    lines, sites = design.lines.design, design.environments.design
    if interacts:
        terms[INTERACTION] = engine.Term(design.cells.design)
    if random_lines:
        return sites, terms | {LINE: engine.Term(lines)}
    references = np.unique(design.sets[0], return_index=True)[1]
    return sparse.hstack([lines, sites[:, np.delete(np.arange(sites.shape[1]), references)]], "csr"), terms


def _sampled_plots(design: Design) -> np.ndarray:
    """The plots from which to estimate the variances. Blocks that share their lines at random cost their cube."""
    everything, finest = np.ones(len(design.lines.codes), bool), max(design.blocks.values(), key=len, default=None)
    if finest is None or min(len(finest), int((design.lines.sizes > 1).sum())) < 1.5 * SAMPLED_BLOCKS:
        return everything
    sample = (np.random.default_rng(0).permutation(len(finest)) < SAMPLED_BLOCKS)[finest.codes]
    return sample if design.take(sample).freedom > SAMPLED_BLOCKS else everything


def plot_weights(design: Design, interaction_ratio: float) -> np.ndarray:
    """A plot counts for less if it repeats its line in one environment, since it repeats their interaction too."""
    return 1 / (1 + interaction_ratio * design.cells.sizes[design.cells.codes])
