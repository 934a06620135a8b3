"""From a table of records to its covariances, their standard errors, and the lines' effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools._util.parallel import serial_blas
from gptools.mixed.several.likelihood import Estimate, Likelihood, State, entry_directions
from gptools.mixed.several.search import akaike_weights, one_structure, refitted, search_structures
from gptools.mixed.several.structures import Order

MOST_COLUMNS = 100
LEAST_CONTRASTS = 3  # A column's records, less its fixed effects
FREE_ERRORS_UP_TO = 8  # Columns for which standard errors assume no structure


@dataclass(frozen=True, eq=False)
class Table:
    """Records as lines x columns, and their model apart from its covariances.

    A residual has the covariance R over the root of the two cells' weights, which are 0 where a cell is empty.
    """

    relationship: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    fixed: Sequence[np.ndarray]
    """For each column, lines x effects: the intercept first, and of full rank on that column's records."""
    floor: np.ndarray

    @cached_property
    def least_squares(self) -> list[np.ndarray]:
        return [
            np.linalg.lstsq(fixed * root[:, None], y * root)[0]
            for fixed, y, root in zip(self.fixed, self.y.T, np.sqrt(self.weight.T), strict=True)
        ]

    @cached_property
    def deviations(self) -> np.ndarray:
        return (self.weight > 0) * (self.y - self.fixed_part(self.least_squares))

    @cached_property
    def records(self) -> np.ndarray:
        return np.count_nonzero(self.weight, axis=0)

    @cached_property
    def sd(self) -> np.ndarray:
        return np.sqrt((self.weight * self.deviations**2).sum(axis=0) / self.records.clip(1))

    @cached_property
    def used(self) -> np.ndarray:
        """The columns that vary, and have enough records for a variance."""
        enough = self.records - [fixed.shape[1] for fixed in self.fixed] >= LEAST_CONTRASTS
        return np.flatnonzero(enough & (self.sd > 1e-12 * np.abs(self.y).max(axis=0)))

    @cached_property
    def diagonal(self) -> float:
        return mean_diagonal(self.relationship)

    @cached_property
    def likelihood(self) -> Likelihood:
        """Of the used columns, each in its standard deviations, with a relationship of mean diagonal 1."""
        used, sd = self.used, self.sd[self.used]
        fixed, y = [self.fixed[column] for column in used.tolist()], self.deviations[:, used] / sd
        return Likelihood.of(
            self.relationship / self.diagonal, y, self.weight[:, used], fixed, self.floor[used] / sd**2
        )

    def fixed_part(self, effects: Sequence[np.ndarray]) -> np.ndarray:
        return np.column_stack([fixed @ own for fixed, own in zip(self.fixed, effects, strict=True)])

    def rough_correlations(self) -> np.ndarray:
        """Positive definite, and shrunk where two columns share few lines."""
        scaled = (self.deviations * np.sqrt(self.weight))[:, self.used]
        scaled /= np.linalg.norm(scaled, axis=0)
        return 0.9 * scaled.T @ scaled + 0.1 * np.eye(len(self.used))

    def in_units(self, standardised: np.ndarray) -> np.ndarray:
        """A stack of covariances of the used columns, as those of all columns in their own units."""
        used, whole = self.used, np.zeros((*standardised.shape[:-2], len(self.sd), len(self.sd)))
        whole[..., used[:, None], used] = standardised * np.outer(self.sd[used], self.sd[used])
        return whole


@dataclass(frozen=True)
class ColumnsFit:
    """Covariances are among lines: for the relationship scaled to a mean diagonal of 1."""

    table: Table
    genetic: np.ndarray
    residual: np.ndarray
    fixed_effects: list[np.ndarray]
    coefficients: np.ndarray
    """Lines x columns. The genetic values are the relationship, as it was given, times these."""
    expected: np.ndarray
    """Each cell's expected phenotype at a weight of 1, were it empty."""
    structures: pd.DataFrame
    """Those that were fitted, the best first."""
    error_root: np.ndarray
    """Any number x 2 x columns x columns: independent errors of the two covariances, each of unit variance."""


def mean_diagonal(relationship: np.ndarray) -> float:
    return float(np.diagonal(relationship).mean()) or 1.0


@serial_blas()
def fit_columns(
    relationship: np.ndarray,
    y: np.ndarray,
    fixed: Sequence[np.ndarray] | None = None,
    weight: np.ndarray | None = None,
    residual_floor: np.ndarray | None = None,
    orders: tuple[Order, Order] | None = None,
) -> ColumnsFit:
    """Fit several traits or environments together, by REML.

    Parameters
    ----------
    relationship
        Lines x lines: genomic, from a pedigree, or any other covariance.
    y
        Lines x columns, with NaN in the empty cells.
    fixed
        For each column, a design of lines x effects that begins with the intercept. By default that alone.
    weight
        The precision of each cell.
    residual_floor
        The least residual variance of each column.
    orders
        The genetic and the residual structure. By default, several are averaged by their AIC.

    Returns
    -------
    ColumnsFit
        A column that does not vary, or has too few records, has its fixed effects only.
    """
    n, t = y.shape
    if t > MOST_COLUMNS:
        raise InputError(
            f"At most {MOST_COLUMNS} columns can be fitted together, not {t}. Group them, or leave some out."
        )
    weight = np.where(np.isnan(y), 0.0, 1.0 if weight is None else weight)
    floor = np.zeros(t) if residual_floor is None else residual_floor
    table = Table(relationship, np.where(weight > 0, y, 0), weight, fixed or [np.ones((n, 1))] * t, floor)
    residual, effects, used = np.diag(table.sd**2), list(table.least_squares), table.used
    if not len(used):
        nothing, errors = np.zeros((n, t)), np.zeros((0, 2, t, t))
        return ColumnsFit(
            table, 0 * residual, residual, effects, nothing, table.fixed_part(effects), _summary([]), errors
        )

    likelihood, rough = table.likelihood, table.rough_correlations()
    estimates = [one_structure(likelihood, rough, orders)] if orders else search_structures(likelihood, rough)
    if not orders and (finer := likelihood.solver.finer()) is not likelihood.solver:
        likelihood = replace(likelihood, solver=finer)  # Among so many records, one structure has nearly all weight.
        estimates = [refitted(likelihood, estimates[akaike_weights(estimates).argmax()])]
    covariances = np.average([one.covariances for one in estimates], axis=0, weights=akaike_weights(estimates))
    covariances[1] += np.diag((likelihood.floor - np.diagonal(covariances[1])).clip(0))
    state = likelihood.at(covariances)
    shifts, projected = _solved(likelihood, state)

    dual = np.zeros((n, t))
    dual[:, used] = likelihood.solver.unrotate(projected).T / table.sd[used]
    ends = np.cumsum([len(effects[column]) for column in used])
    for column, shift in zip(used, np.split(shifts, ends[:-1]), strict=True):
        effects[column] = effects[column] + shift * table.sd[column]
    residual[used, used] = 0
    genetic, residual = table.in_units(covariances[0]), residual + table.in_units(covariances[1])
    coefficients = dual @ genetic / table.diagonal
    own_residuals = dual / np.sqrt(np.where(weight > 0, weight, np.inf)) @ residual
    expected = table.fixed_part(effects) + relationship @ coefficients + own_residuals
    errors = table.in_units(_error_root(likelihood, state, estimates))
    return ColumnsFit(table, genetic, residual, effects, coefficients, expected, _summary(estimates), errors)


def _solved(likelihood: Likelihood, state: State) -> tuple[np.ndarray, np.ndarray]:
    """The fixed effects and P y, with the whole relationship."""
    data = np.concatenate([likelihood.y[None], likelihood.fixed])
    solved = likelihood.solver.exact(state.inverse, *state.covariances)(data)
    products = np.tensordot(data[1:], solved, ((1, 2), (1, 2)))
    effects = np.linalg.solve(products[:, 1:], products[:, 0])
    return effects, solved[0] - np.tensordot(effects, solved[1:], 1)


def _error_root(likelihood: Likelihood, state: State, estimates: list[Estimate]) -> np.ndarray:
    """From the inverse of the information. A simple structure would understate the errors, so the richest is used."""
    t = len(likelihood.y)
    bases = [entry_directions(t)] * 2
    for part in range(2 * (t > FREE_ERRORS_UP_TO)):
        richest = max(estimates, key=lambda estimate: estimate.structures[part].size)
        directions = richest.structures[part].directions(richest.points[part])
        directions = np.concatenate([directions, np.eye(t) * np.eye(t)[:, None]])  # Variances at zero have errors too.
        _, sizes, axes = np.linalg.svd(directions.reshape(len(directions), -1), full_matrices=False)
        bases[part] = axes[sizes > 1e-6 * sizes[0]].reshape(-1, t, t)
    values, vectors = np.linalg.eigh(likelihood.information(state, *bases))
    roots = np.split(vectors / np.sqrt(values.clip(1e-4)), [len(bases[0])])
    return np.stack([np.tensordot(root.T, basis, 1) for root, basis in zip(roots, bases, strict=True)], axis=1)


def _summary(estimates: list[Estimate]) -> pd.DataFrame:
    weights = akaike_weights(estimates) if estimates else np.empty(0)
    rows = [
        (*(structure.order for structure in one.structures), one.aic, weight, one.converged)
        for one, weight in zip(estimates, weights, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["genetic", "residual", "delta_aic", "weight", "converged"])
    table["delta_aic"] -= table["delta_aic"].min()
    return table.sort_values("weight", ascending=False, ignore_index=True)
