"""The restricted likelihood of several columns, with its slope and average information (Gilmour et al. 1995)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from gptools._util.errors import InputError
from gptools.mixed.newton import ai_reml
from gptools.mixed.several.solvers import Inverse, Loadings, Solver, cheapest_solver
from gptools.mixed.several.structures import Structure

LEAST_RESIDUAL = 1e-4  # In every direction, of a column's variance: duplicated columns would have none.
RESIDUAL_PRIOR = 0.5  # The weight of log det(residual correlations). One record's worth sets those that no line shows.
DAMPING = 0.3  # Times the largest slope (Fan and Yuan 2005): the likelihood is flat along rotations of the factors.
FLOOR_STIFFNESS = 200  # For each record: the weight of the squared log of a residual variance's shortfall
MOST_VARIATES = 1 << 27  # Fixed effects x cells: 1 GB, of which a few copies are held
VARIATES_AT_ONCE = 1 << 23  # Cells


@dataclass(frozen=True)
class State:
    """The model at given covariances. Pairs are the genetic part, then the residual one."""

    covariances: np.ndarray
    inverse: Inverse
    fixed: np.ndarray
    """Z, for which P = inv(V) - Z'Z."""
    projected: np.ndarray
    """P y."""
    log_likelihood: float
    slopes: np.ndarray
    """By each entry of the covariances."""

    def products(self, cells: np.ndarray, others: np.ndarray) -> np.ndarray:
        """cells P others', for stacks of tables."""
        fixed, flat = _flat(self.fixed), _flat(others)
        return _flat(self.inverse.solve(cells)) @ flat.T - (_flat(cells) @ fixed.T) @ (fixed @ flat.T)


@dataclass(frozen=True)
class Estimate:
    structures: tuple[Structure, Structure]
    points: Sequence[np.ndarray]
    covariances: np.ndarray
    slopes: np.ndarray
    log_likelihood: float
    converged: bool

    @property
    def aic(self) -> float:
        return 2 * (sum(structure.degrees_of_freedom for structure in self.structures) - self.log_likelihood)


@dataclass(frozen=True)
class Likelihood:
    """`y` and the stack `fixed` are rotated cells, in units in which each column's variance is about 1."""

    solver: Solver
    y: np.ndarray
    fixed: np.ndarray
    floor: np.ndarray
    """The least residual variance of each column."""
    records: np.ndarray

    @classmethod
    def of(
        cls, relationship: np.ndarray, y: np.ndarray, weight: np.ndarray, fixed: Sequence[np.ndarray], floor: np.ndarray
    ) -> Likelihood:
        """From tables of lines x columns, and each column's design."""
        weight = np.ascontiguousarray(weight.T)
        columns = np.repeat(np.arange(len(fixed)), [design.shape[1] for design in fixed])
        if len(columns) * weight.size > MOST_VARIATES:
            raise InputError(
                f"{len(columns):,} fixed effects are too many for {weight.size:,} cells. Use fewer covariates."
            )
        stack = np.zeros((len(columns), *weight.shape))
        stack[np.arange(len(columns)), columns] = np.hstack(fixed).T * (weight > 0)[columns]
        solver = cheapest_solver(relationship, weight)
        return cls(solver, solver.rotate(y.T), solver.rotate(stack), floor, np.count_nonzero(weight, axis=1))

    def at(self, covariances: np.ndarray, loadings: Loadings = None) -> State:
        solver, inverse = self.solver, self.solver.invert(covariances[0], covariances[1], loadings)
        solved = inverse.solve(np.concatenate([self.y[None], self.fixed]))
        root = np.linalg.cholesky(_flat(solved[1:]) @ _flat(self.fixed).T)
        fixed = solve_triangular(root, _flat(solved[1:]), lower=True, check_finite=False).reshape(self.fixed.shape)
        projected = solved[0] - np.tensordot(np.tensordot(fixed, self.y, 2), fixed, 1)
        value = -(inverse.log_det + np.vdot(self.y, projected)) / 2 - np.log(np.diagonal(root)).sum()
        both = np.concatenate([projected[None], fixed])
        residuals = both * solver.spread
        genetic = (both @ solver.related(both).mT).sum(axis=0) - inverse.genetic_traces
        residual = (residuals @ residuals.mT).sum(axis=0) - inverse.residual_traces
        slopes = np.array([genetic + genetic.T, residual + residual.T]) / 4
        return State(covariances, inverse, fixed, projected, float(value), slopes)

    def information(self, state: State, genetic: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """The average information for moves of the two covariances in these directions."""
        spread = self.solver.spread
        variates = np.concatenate(
            [genetic @ self.solver.related(state.projected), spread * (residual @ (spread * state.projected))]
        )
        pieces = np.array_split(variates, min(len(variates), 1 + variates.size // VARIATES_AT_ONCE))
        products = np.vstack([state.products(piece, variates) for piece in pieces])
        return (products + products.T) / 4

    def maximise(self, structures: tuple[Structure, Structure], start: np.ndarray, enough_gain: float) -> Estimate:
        seen: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}
        first_residual = structures[0].size

        def evaluate(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            parts = list(zip(structures, np.split(point, [first_residual]), strict=True))
            covariances = np.array([one.covariance(part) for one, part in parts])
            covariances[1] += LEAST_RESIDUAL * np.eye(len(self.y))
            try:
                state = self.at(covariances, [one.root(part)[:, : one.n_factors] for one, part in parts])
            except np.linalg.LinAlgError:
                return -np.inf, np.zeros(len(point)), np.eye(len(point))
            directions = [one.directions(part) for one, part in parts]
            bases, coordinates = zip(*map(_spanned, directions), strict=True)
            jacobian = block_diag(*coordinates)
            information = jacobian @ self.information(state, *bases) @ jacobian.T
            prior, prior_slope, prior_information = _residual_prior(covariances[1], directions[1])
            slopes = state.slopes + np.array([0 * prior_slope, prior_slope])
            slope = np.concatenate([np.tensordot(*pair, 2) for pair in zip(directions, slopes, strict=True)])
            seen[point.tobytes()] = covariances, slopes

            information[first_residual:, first_residual:] += prior_information
            # The average information vanishes with a variance. The square's own curvature then leads to the boundary.
            information -= block_diag(*map(Structure.curvature, structures, map(_falling, slopes), strict=True))
            information += (DAMPING * np.abs(slope).max() + 1e-9) * np.eye(len(point))
            variances = np.diagonal(covariances[1])
            moves = np.pad(np.diagonal(directions[1], axis1=1, axis2=2) / variances, [(first_residual, 0), (0, 0)])
            return self._above_floors(variances, moves, state.log_likelihood + prior, slope, information)

        best = ai_reml(evaluate, start, enough_gain=enough_gain)
        points = np.split(best.point, [first_residual])
        return Estimate(structures, points, *seen[best.point.tobytes()], best.log_likelihood, best.converged)

    def _above_floors(
        self, variances: np.ndarray, moves: np.ndarray, value: float, slope: np.ndarray, information: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """With a steep penalty on residual variances below their floors. `moves` are the slopes of their logs.

        The slope and the information are those beyond each floor that the next step would cross, so it stops there.
        """
        if not self.floor.any():
            return value, slope, information
        short, stiffness = np.log(self.floor.clip(1e-300) / variances), FLOOR_STIFFNESS * self.records
        binding = short > 0
        for _ in range(4):
            pull = moves * (stiffness * binding)
            beyond = slope + pull @ short, information + pull @ moves.T
            binding = short > np.linalg.solve(beyond[1], beyond[0]) @ moves
        return value - stiffness @ short.clip(0) ** 2 / 2, *beyond


def _residual_prior(residual: np.ndarray, directions: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Its logarithm, its slope by the covariance, and its information in `directions`."""
    variances, precision = np.diagonal(residual), np.linalg.inv(residual)
    relative, whitened = np.diagonal(directions, axis1=1, axis2=2) / variances, precision @ directions
    return (
        RESIDUAL_PRIOR * (np.linalg.slogdet(residual)[1] - np.log(variances).sum()),
        RESIDUAL_PRIOR * (precision - np.diag(1 / variances)),
        RESIDUAL_PRIOR * (_flat(whitened) @ _flat(whitened.mT).T - relative @ relative.T),
    )


def entry_directions(n_columns: int) -> np.ndarray:
    """An orthonormal basis of the symmetric matrices."""
    rows, columns = np.triu_indices(n_columns)
    basis = np.zeros((len(rows), n_columns, n_columns))
    each = np.arange(len(rows))
    basis[each, rows, columns] = basis[each, columns, rows] = np.where(rows == columns, 1, 0.5**0.5)
    return basis


def _spanned(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """No more matrices than there are entries, and the `directions` in terms of them."""
    count, t, _ = directions.shape
    if count <= t * (t + 1) // 2:
        return directions, np.eye(count)
    basis = entry_directions(t)
    return basis, _flat(directions) @ _flat(basis).T


def _falling(slope: np.ndarray) -> np.ndarray:
    """The negative semi-definite part."""
    values, vectors = np.linalg.eigh(slope)
    return (vectors * values.clip(max=0)) @ vectors.T


def _flat(stack: np.ndarray) -> np.ndarray:
    return stack.reshape(len(stack), -1)
