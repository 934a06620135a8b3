"""The effects of environments: from the lines that they share and, where those are few, from their lines' relatives."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax

from gptools._numerics.factors import Whitener
from gptools._util.errors import InputError
from gptools.mixed.reml import Variances, fit_kernel
from gptools.trials.blocks import FEWEST_FREEDOM
from gptools.trials.design import Design

MAX_ENVIRONMENTS = 10_000
UNMARKED_SHARE = 0.2  # Of the genetic variance, the part that markers are taken not to capture.
WEAK_LINK = 0.01  # A link that adds less than this share to the error variance of the means needs no kinship.
FEWEST_GENOTYPED = 20
SELECTION_SHOWN = 1.5  # In standard errors, the predicted difference from which cohorts are taken to be selected
UNMARKED_CHANCE = 0.1  # The prior chance that cohorts differ, as much as two lines do, in a way that no marker shows


@dataclass(frozen=True, eq=False)
class Links:
    effects: np.ndarray
    error_root: np.ndarray
    """Environments x independent errors: times its transpose, it is the covariance of the effects' errors."""
    shares: sparse.csr_array
    """Lines x environments: what each counts for in a line's mean."""
    by_kinship: bool = False
    contradicted: bool = False
    """Whether the shared lines show a difference that the kinship does not, and so prevailed."""

    def scaled(self, variance: float) -> Links:
        return replace(self, error_root=self.error_root * np.sqrt(variance))

    @property
    def error_among_lines(self) -> float:
        """The variance that the effects' errors put among the lines' means."""
        return float(np.trace(self.products_among_lines(self.error_root)))

    @property
    def standard_errors(self) -> np.ndarray:
        """Of each effect, against the environments of the average line."""
        return np.linalg.norm(self.error_root - self.shares.mean(axis=0) @ self.error_root, axis=1)

    def products_among_lines(self, root: np.ndarray) -> np.ndarray:
        """The covariances over lines of `shares @ root`."""
        n, mean = self.shares.shape[0], self.shares.mean(axis=0) @ root
        return (root.T @ ((self.shares.T @ self.shares) @ root) - n * np.outer(mean, mean)) / max(1, n - 1)


def link_by_shared_lines(y: np.ndarray, weight: np.ndarray, design: Design) -> Links:
    """Least squares with fixed lines; the errors are for a plot variance of 1. Unlinked sets get the same mean."""
    lines, sites = design.lines, design.environments
    if len(sites) > MAX_ENVIRONMENTS:
        raise InputError(
            f"The trials have {len(sites):,} environments; the limit is {MAX_ENVIRONMENTS:,}. Name the smaller units "
            "in `blocks`, or adjust each year on its own."
        )
    averaging, weighted = lines.averaging(weight), sparse.csr_array(sites.design.T * weight)
    shares, totals = averaging @ sites.design, weighted.sum(axis=1)
    precision = np.diag(totals) - (weighted @ lines.design @ shares).toarray()
    values, vectors = linalg.eigh(precision / np.sqrt(np.outer(totals, totals)), driver="evd")
    root = vectors[:, design.n_sets :] / np.sqrt(values[design.n_sets :]) / np.sqrt(totals)[:, None]
    effects = root @ (root.T @ (weighted @ (y - lines.design @ (averaging @ y))))
    site_sets, line_sets = design.sets
    means = averaging @ y - shares @ effects
    effects += (np.bincount(line_sets, means) / np.bincount(line_sets))[site_sets]
    # Errors are then taken about each set's own lines.
    members = sparse.csr_array((1 / np.bincount(line_sets)[line_sets], (line_sets, np.arange(len(lines)))))
    return Links(effects - effects.mean(), root - (members @ shares @ root)[site_sets], shares)


def link_by_kinship(links: Links, means: np.ndarray, weight: np.ndarray, variance: float, design: Design) -> Links:
    """Correct weakly linked effects by what the kinship says of the differences between their lines.

    `links` is from the shared lines and gave the `means`; `variance` is that of a plot of `weight` 1. An error in the
    effects shifts whole cohorts of means. GBLUP estimates that shift anew, from relatives in other environments, and
    the two estimates are weighted by their precision. At given variances this equals one joint fit of all plots.
    """
    known, totals = design.genotyped, np.bincount(design.lines.codes, weight)
    if len(known) < FEWEST_GENOTYPED or np.ptp(means[known]) <= 1e-9 * np.abs(means).max():
        return links.scaled(variance)
    doubted = _with_selection_bias(links, means, totals, variance)
    if design.n_sets == 1 and doubted.error_among_lines <= WEAK_LINK * np.mean(1 / totals):
        return links.scaled(variance)
    links = doubted
    # A set that shares no lines is taken to differ from the others by about as much as one line from another.
    sets = np.eye(design.n_sets)[design.sets[0]] * means.std() * (design.n_sets > 1)
    shares, matrix, y = links.shares[known], design.kinship, means[known] - means[known].mean()

    # The variances are estimated with the least certain shifts left free.
    rough = np.hstack([links.error_root * y.std(), sets])
    spreads, directions = np.linalg.eigh(replace(links, shares=shares).products_among_lines(rough))
    free = directions[:, spreads > 1e-4 * y.var()][:, -(len(y) // 10) :]
    fixed = np.column_stack([np.ones(len(y)), shares @ (rough @ free) / y.std()])
    n_cells = (links.shares > 0).sum(axis=1)
    precision = 1 / (UNMARKED_SHARE + 1 / n_cells[known])
    left = y - fixed @ np.linalg.lstsq(fixed, y)[0]
    fit = fit_kernel(matrix, y, fixed, precision, residual_floor=0.1 * left.var())

    # Two checks give their interaction with two years one degree of freedom, which is too few to trust alone.
    # GBLUP's residual variance makes up the number, and no more: it also holds what the markers miss.
    of_shared_cell = np.mean(1 / np.bincount(design.cells.codes, weight)[design.cells.codes], where=_shared(design))
    own_share = min(1, design.freedom_among_cells / FEWEST_FREEDOM)
    pooled = own_share * np.nan_to_num(variance) + (1 - own_share) * fit.residual_variance / of_shared_cell
    root = np.hstack([links.error_root * np.sqrt(pooled), sets])

    shifts = shares @ root
    directions, estimates, errors = _shifts_by_kinship(y, shifts, matrix, fit, precision)
    root, seen = root @ directions, slice(len(directions) - len(estimates), None)

    # Markers may miss a true difference altogether. That is believed as far as the shared lines show it.
    moves = shifts @ directions[:, seen]
    sizes, matters = np.ptp(moves, axis=0), moves.std(axis=0) > 0.05 * left.std()
    totals = 1 + np.array([errors, errors + np.square(left.std() / sizes)])
    chances = softmax(
        np.log([[1 - UNMARKED_CHANCE], [UNMARKED_CHANCE]] / np.sqrt(totals)) - estimates**2 / totals / 2, 0
    )
    corrections = (chances * estimates / totals).sum(axis=0)
    effects = links.effects + root[:, seen] @ corrections
    root[:, seen] *= np.sqrt((chances * (1 - 1 / totals + np.square(estimates / totals - corrections))).sum(axis=0))
    return Links(effects - effects.mean(), root, links.shares, True, bool((chances[1] > 0.9)[matters].any()))


def _with_selection_bias(links: Links, means: np.ndarray, totals: np.ndarray, variance: float) -> Links:
    """Widen the errors of links whose lines are better than the rest. `totals` are the weights of the lines' plots.

    Lines that were carried over for doing well were also lucky. They fall back, and the next cohort seems to gain.
    """
    root, shares = links.error_root, links.shares
    # Leads are over the lines of the same environments, since a false gain would hide them.
    leads = means - shares @ (means @ shares / shares.sum(axis=0))
    spread = leads.var() or 1.0
    leverage = totals[:, None] * (shares @ np.square(root) - np.square(shares @ root))
    squared_z = np.square(leads @ np.sqrt(leverage.clip(0))) / spread
    # The share of a lead that is luck. It is doubled, since selection also narrows the errors from which it is known.
    luck = min(1, 2 * np.nan_to_num(variance) * np.mean(1 / totals) / spread)
    return replace(links, error_root=root * np.sqrt(1 + 2 * luck * (squared_z - 4).clip(0)))


def _shifts_by_kinship(
    y: np.ndarray, shifts: np.ndarray, matrix: np.ndarray, fit: Variances, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Combinations of the `shifts` whose estimates are independent; those estimates, and their error variances.

    The first combinations move no genotyped line, and have no estimate.
    """
    whitener = Whitener(matrix, fit.variance_ratio / precision)
    white = whitener.apply(np.vstack([np.ones(len(y)), y, shifts.T])) / np.sqrt(fit.genetic_variance)
    white = white[1:] - np.outer(white[1:] @ white[0], white[0]) / (white[0] @ white[0])
    information, directions = np.linalg.eigh(white[1:] @ white[1:].T)
    seen = information > 1e-6
    estimates, errors = (white[1:] @ white[0]) @ directions[:, seen] / information[seen], 1 / information[seen]

    contrasts = np.linalg.pinv((shifts - shifts.mean(axis=0)) @ directions[:, seen])
    by_drift = fit.genetic_variance * np.vecdot(contrasts, contrasts @ matrix)
    predicted = contrasts @ y - estimates
    by_chance = np.maximum(by_drift + np.square(contrasts) @ (fit.residual_variance / precision) - errors, 1e-12)
    # Selection parts cohorts further than drift does, and GBLUP would shrink that gain by its reliability. So what
    # the markers predict beyond chance is scaled up again.
    reliability = np.clip(by_chance / np.maximum(by_drift, 1e-12), 0.1, 1)
    selected = np.maximum(0, 1 - SELECTION_SHOWN**2 * by_chance / np.maximum(np.square(predicted), 1e-24))
    gain = selected * predicted / reliability
    errors += selected * by_chance * np.square(1 / reliability - 1) + UNMARKED_SHARE * (by_drift + np.square(gain))
    return directions, estimates - (1 - reliability) * gain, errors


def _shared(design: Design) -> np.ndarray | bool:
    """The plots of lines that grew in several environments; all plots if there are none."""
    first_plots = np.unique(design.cells.codes, return_index=True)[1]
    several = np.bincount(design.lines.codes[first_plots])[design.lines.codes] > 1
    return several if several.any() else True
