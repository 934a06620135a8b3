"""A mixed model through the covariance of its records: the quicker way when they are no more than its levels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from gptools.mixed.newton import Likelihood
from gptools.mixed.terms import Model


class Projection:
    """REML's matrix P, for records with the covariance `genetic` + diag(`noise`). It overwrites `genetic`."""

    def __init__(self, genetic: np.ndarray, noise: np.ndarray, fixed: np.ndarray) -> None:
        self.matrix, log_det = invert(genetic, noise)
        solved = self.matrix @ fixed
        gram = fixed.T @ solved
        self.log_det = log_det + np.linalg.slogdet(gram)[1]
        self.fixed_covariance = np.linalg.inv(gram)
        self.regression = self.fixed_covariance @ solved.T
        self.matrix -= solved @ self.regression

    def likelihood(self, y: np.ndarray, changes: Sequence[tuple[float, np.ndarray]]) -> Likelihood:
        """For columns of `y` that share the parameters.

        `changes` has the covariance's derivative by each parameter, as a factor and a matrix or its diagonal.
        """
        solved, n_columns = self.matrix @ y, y.shape[1]
        moved = np.array([size * (v @ solved if v.ndim == 2 else v[:, None] * solved) for size, v in changes])
        traces = [size * np.vdot(self.matrix if v.ndim == 2 else self.matrix.diagonal(), v) for size, v in changes]
        slope = np.einsum("psc,sc->p", moved, solved) - n_columns * np.array(traces)
        information = np.einsum("psc,qsc->pq", moved, self.matrix @ moved)
        return -(n_columns * self.log_det + np.vdot(y, solved)) / 2, slope / 2, information / 2


class AmongRecords:
    def __init__(self, model: Model) -> None:
        self.model, self.fixed = model, model.fixed.toarray()
        self.kernels = [
            (term.design @ term.design.T).toarray()
            if term.covariance is None
            else term.design @ (term.design @ np.asarray(term.covariance, float)).T
            for term in model.terms.values()
        ]

    def at(self, variances: np.ndarray) -> Solution:
        return Solution(self, variances)


class Solution:
    def __init__(self, records: AmongRecords, variances: np.ndarray) -> None:
        self._model, self._kernels, self.variances = records.model, records.kernels, variances
        genetic, noise = np.zeros((len(self._model.y),) * 2), variances[-1] / self._model.weight
        for variance, kernel in zip(variances, self._kernels, strict=False):
            genetic += variance * kernel
        self._projection = Projection(genetic, noise, records.fixed)
        self._variance_of = dict(zip(self._model.terms, variances, strict=False))
        self._solved = self._projection.matrix @ self._model.y
        self.fixed_effects, self.residuals = self._projection.regression @ self._model.y, noise * self._solved

    @cached_property
    def effects(self) -> dict[str, np.ndarray]:
        effects = {}
        for name, term in self._model.terms.items():
            sums = self._variance_of[name] * (term.design.T @ self._solved)
            effects[name] = sums if term.covariance is None else term.covariance @ sums
        return effects

    def likelihood(self) -> Likelihood:
        changes = [(1.0, matrix) for matrix in [*self._kernels, 1 / self._model.weight]]
        return self._projection.likelihood(self._model.y[:, None], changes)

    def error_variances(self, name: str) -> np.ndarray:
        term, variance = self._model.terms[name], self._variance_of[name]
        with_records = term.design.toarray() if term.covariance is None else term.design @ term.covariance
        own = 1 if term.covariance is None else term.covariance.diagonal()
        return variance * (own - variance * (with_records * (self._projection.matrix @ with_records)).sum(axis=0))

    def error_covariances(self, name: str, right: np.ndarray) -> np.ndarray:
        term, variance = self._model.terms[name], self._variance_of[name]

        def related(values: np.ndarray) -> np.ndarray:
            return variance * (values if term.covariance is None else term.covariance @ values)

        return related(right - term.design.T @ (self._projection.matrix @ (term.design @ related(right))))

    def fixed_error_covariances(self, right: np.ndarray) -> np.ndarray:
        return self._projection.fixed_covariance @ right

    def fixed_error_variances(self) -> np.ndarray:
        return self._projection.fixed_covariance.diagonal()


def invert(matrix: np.ndarray, diagonal: np.ndarray | float) -> tuple[np.ndarray, float]:
    """The inverse of `matrix` + diag(`diagonal`) and its log determinant, infinite if it has none. It overwrites."""
    matrix[np.diag_indices_from(matrix)] += diagonal
    factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        return np.eye(len(matrix)), np.inf
    log_det = 2 * np.log(factor.diagonal()).sum()
    lower = dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = np.add(lower, lower.T, order="C")
    inverse[np.diag_indices_from(inverse)] /= 2
    return inverse, log_det
