"""The restricted likelihood of several columns, with its slope and average information (Gilmour et al. 1995)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from gptools._util.errors import InputError
from gptools.mixed.newton import ai_reml
from gptools.mixed.several.solvers import Inverse, Solver, cheapest_solver
from gptools.mixed.several.structures import Structure

LEAST_RESIDUAL = 1e-4  # In every direction, of a column's variance: duplicated columns would have none.
RESIDUAL_PRIOR = 0.5  # The weight of log det(residual correlations). One record's worth sets those that no line shows.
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

    def at(self, covariances: np.ndarray) -> State:
        solver, inverse = self.solver, self.solver.invert(*covariances)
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

    def maximise(
        self, structures: tuple[Structure, Structure], covariances: np.ndarray, slopes: np.ndarray
    ) -> Estimate:
        """From a start near `covariances`, where the likelihood has these `slopes`."""
        seen: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

        def evaluate(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            parts = list(zip(structures, np.split(point, [structures[0].size]), strict=True))
            covariances = np.array([structure.covariance(part) for structure, part in parts])
            covariances[1] += LEAST_RESIDUAL * np.eye(len(self.y))
            try:
                state = self.at(covariances)
            except np.linalg.LinAlgError:
                return -np.inf, np.zeros(len(point)), np.eye(len(point))
            directions = [structure.directions(part) for structure, part in parts]
            bases, coordinates = zip(*map(_spanned, directions), strict=True)
            jacobian = block_diag(*coordinates)
            information = jacobian @ self.information(state, *bases) @ jacobian.T
            value, slope, stiffness = self._penalties(covariances[1], directions[1])
            slopes = state.slopes + np.array([0 * slope, slope])
            information[structures[0].size :, structures[0].size :] += stiffness
            # The average information vanishes with a variance. The square's own curvature then leads to the boundary.
            information -= block_diag(*map(Structure.curvature, structures, map(_falling, slopes), strict=True))
            seen[point.tobytes()] = covariances, slopes
            gradient = np.concatenate([np.tensordot(*pair, 2) for pair in zip(directions, slopes, strict=True)])
            return state.log_likelihood + value, gradient, information

        start = np.concatenate(list(map(Structure.start, structures, covariances, slopes, strict=True)))
        best = ai_reml(evaluate, start)
        points = np.split(best.point, [structures[0].size])
        return Estimate(structures, points, *seen[best.point.tobytes()], best.log_likelihood, best.converged)

    def _penalties(self, residual: np.ndarray, directions: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The prior on the residual correlations and the floors: value, slope, and information in `directions`."""
        variances, precision = np.diagonal(residual), np.linalg.inv(residual)
        short = np.log(np.maximum(self.floor / variances, 1))
        stiffness = FLOOR_STIFFNESS * self.records * (short > 0)
        value = RESIDUAL_PRIOR * (np.linalg.slogdet(residual)[1] - np.log(variances).sum()) - stiffness @ short**2 / 2
        slope = RESIDUAL_PRIOR * precision + np.diag((stiffness * short - RESIDUAL_PRIOR) / variances)
        relative, whitened = np.diagonal(directions, axis1=1, axis2=2) / variances, precision @ directions
        information = RESIDUAL_PRIOR * (_flat(whitened) @ _flat(whitened.mT).T - relative @ relative.T)
        return float(value), slope, information + (relative * stiffness) @ relative.T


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
