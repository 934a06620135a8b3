"""A kernel's eigenvectors, in which the mixed model is diagonal and held-out predictions need no refit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from gptools.errors import InputError
from gptools.training import Training

Result = TypeVar("Result")

LOG_PENALTY_BOUNDS = (np.log(1e-3), np.log(1e5))  # Relative to the mean eigenvalue
LEAST_PRECISION_KEPT = 0.2


def once_per_training(function: Callable[[Training], Result]) -> Callable[[Training], Result]:
    """Keep the result for as long as the `Training` lives, so that models fitted on it share the work."""
    results: WeakKeyDictionary[Training, Result] = WeakKeyDictionary()

    @wraps(function)
    def remembered(training: Training) -> Result:
        if training not in results:
            results[training] = function(training)
        return results[training]

    return remembered


@dataclass(frozen=True)
class Spectrum:
    """The model y = Xb + u + e with var(u) = Vu kernel, as independent contrasts.

    `basis.T @ y` is free of the fixed effects and has the variances Vu (`values` + penalty).
    """

    kernel: np.ndarray
    fixed: np.ndarray
    weight: np.ndarray
    values: np.ndarray
    basis: np.ndarray

    @classmethod
    def of(cls, kernel: np.ndarray, training: Training) -> "Spectrum":
        n, n_fixed = training.fixed.shape
        if n <= n_fixed:
            raise InputError(f"{n} samples are too few to fit {n_fixed} fixed effects. Use fewer covariates.")
        root = np.sqrt(training.weight)[:, None]
        fixed = np.linalg.qr(training.fixed * root)[0]
        matrix = kernel * root * root.T
        matrix -= fixed @ (fixed.T @ matrix)
        # The fixed effects' directions get a negative eigenvalue, which sorts them first.
        matrix -= (matrix @ fixed + (np.trace(matrix) / n + 1e-6) * fixed) @ fixed.T
        values, vectors = np.linalg.eigh(matrix)
        return cls(kernel, training.fixed, training.weight, values[n_fixed:].clip(0), vectors[:, n_fixed:] * root)

    @property
    def scale(self) -> float:
        return max(float(self.values.mean()), 1e-6)

    def penalty(self, y: np.ndarray) -> float:
        """Ve / Vu by REML. The columns of `y` share both variances."""
        squares = np.square(self.basis.T @ y.reshape(len(y), -1)).sum(axis=1) + 1e-200

        def deviance(log_penalty: float) -> float:
            variances = self.values / self.scale + np.exp(log_penalty)
            return np.log(np.mean(squares / variances)) + np.log(variances).mean()

        grid = np.linspace(*LOG_PENALTY_BOUNDS, 25)
        best = int(np.argmin([deviance(point) for point in grid]))
        bracket = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        return float(np.exp(minimize_scalar(deviance, bounds=bracket, options={"xatol": 1e-7}).x) * self.scale)

    def solve(self, y: np.ndarray, penalty: float) -> np.ndarray:
        """The coefficients for which u = kernel @ coefficients, for each column of `y`."""
        return self.basis @ (y.T @ self.basis / (self.values + penalty)).T

    def fixed_effects(self, y: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """The intercept, then the covariates' effects."""
        weighted = self.fixed.T * self.weight
        return np.linalg.solve(weighted @ self.fixed, weighted @ (y - self.kernel @ coefficients))

    def held_out_errors(
        self, y: np.ndarray, penalty: float, groups: np.ndarray | None, *, doubt: np.ndarray | None = None
    ) -> np.ndarray:
        """`y` less its prediction from the samples of all other groups, at the same penalty.

        With P the precision of y, a group's errors are inv(P[group, group]) (P y)[group]. If `y` is what remains
        after other effects were fitted, `doubt @ doubt.T` is the posterior covariance of their contrasts over Vu.
        It is taken off the precision, which allows to first order for the group's pull on those effects.
        """
        spread = np.sqrt(self.values + penalty)
        root = self.basis / spread
        pulled = root[:, :0] if doubt is None else root @ (doubt / spread[:, None])
        errors = self.solve(y, penalty).reshape(len(y), -1)
        for members in _groups_by_size(len(y), groups):
            rows = root[members]
            values, vectors = np.linalg.eigh(rows @ rows.mT)
            # A level of a covariate that only this group has cannot be predicted: its direction drops out.
            known = values > 1e-9 * self.weight[members].max(axis=1, keepdims=True) / (self.scale + penalty)
            whiten = vectors * (known / np.sqrt(np.where(known, values, 1)))[:, None, :]
            if doubt is None:
                errors[members] = whiten @ (whiten.mT @ errors[members])
                continue
            pull = whiten.mT @ pulled[members]
            lost, directions = np.linalg.eigh(pull @ pull.mT)
            whiten = whiten @ directions / np.sqrt(np.maximum(1 - lost, LEAST_PRECISION_KEPT))[:, None, :]
            errors[members] = whiten @ (whiten.mT @ errors[members])
        return errors.reshape(y.shape)


@once_per_training
def additive_spectrum(training: Training) -> Spectrum:
    return Spectrum.of(training.kinship, training)


def _groups_by_size(n: int, groups: np.ndarray | None) -> list[np.ndarray]:
    """For each size of group, the members' positions as groups x size."""
    codes = np.arange(n) if groups is None else pd.factorize(groups)[0]
    order = np.argsort(codes, kind="stable")
    sizes = np.bincount(codes)[codes[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]
