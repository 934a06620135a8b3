"""A kernel's eigenvectors, in which the mixed model is diagonal and held-out predictions need no refit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import softmax

from gptools._numerics.folds import group_numbers
from gptools._util.errors import InputError
from gptools.mixed.reml import minimize_on_grid
from gptools.training import Training

MOST_SAMPLES = 20_000
MOST_CALLS = 1 << 29  # A Markov chain holds its markers in memory, as contrasts: 2 GB
LOG_PENALTY_BOUNDS = (np.log(1e-4), np.log(1e6))  # Relative to the mean eigenvalue


def once_per_training[Result](function: Callable[[Training], Result]) -> Callable[[Training], Result]:
    """Keep the result for as long as the `Training` lives, so that the models fitted on it share the work."""
    results: WeakKeyDictionary[Training, Result] = WeakKeyDictionary()

    @wraps(function)
    def remembered(training: Training) -> Result:
        if training not in results:
            results[training] = function(training)
        return results[training]

    return remembered


def check_size(training: Training) -> None:
    n, n_fixed = training.fixed.shape
    if n <= n_fixed:
        raise InputError(f"{n} samples are too few to fit {n_fixed} fixed effects. Use fewer covariates.")
    if n > MOST_SAMPLES:
        raise InputError(
            f"This model holds several samples x samples matrices and takes at most {MOST_SAMPLES:,} samples, "
            f"not {n:,}. Train it on fewer, or use RRBLUP."
        )


class Draws(NamedTuple):
    """Posterior draws of what some other effects leave of the phenotypes."""

    contrasts: np.ndarray
    """Contrasts x draws."""
    variance: float
    """Vu."""


@dataclass(frozen=True)
class Spectrum:
    """The model y = Xb + u + e with var(u) = Vu kernel, as independent contrasts (Patterson and Thompson 1971).

    The contrasts `y @ basis` are free of the fixed effects and have the variances Vu (`values` + penalty).
    Where `y` has several columns, they share the variances.
    """

    values: np.ndarray
    basis: np.ndarray
    weight: np.ndarray
    regression: np.ndarray
    """Fixed effects x samples: weighted least squares."""
    kernel_regression: np.ndarray
    """`regression @ kernel`."""

    @classmethod
    def of(cls, kernel: np.ndarray, training: Training) -> Spectrum:
        n, n_fixed = training.fixed.shape
        root = np.sqrt(training.weight)[:, None]
        fixed, triangle = np.linalg.qr(training.fixed * root)
        matrix = kernel * root
        matrix *= root.T
        matrix -= fixed @ (fixed.T @ matrix)
        # The fixed effects' directions are given a negative eigenvalue, which sorts them first.
        matrix -= (matrix @ fixed + (np.trace(matrix) / n + 1e-6) * fixed) @ fixed.T
        values, vectors = np.linalg.eigh(matrix)
        basis, regression = vectors[:, n_fixed:] * root, np.linalg.solve(triangle, (fixed * root).T)
        return cls(values[n_fixed:].clip(0), basis, training.weight, regression, regression @ kernel)

    @property
    def scale(self) -> float:
        return max(float(self.values.mean()), 1e-6)

    def penalty(self, y: np.ndarray) -> float:
        """Ve / Vu by REML."""
        squares = np.square(self._contrasts(y)).sum(axis=1) + 1e-200

        def deviance(log_penalty: float) -> float:
            variances = self.values / self.scale + np.exp(log_penalty)
            return np.log(np.mean(squares / variances)) + np.log(variances).mean()

        return float(np.exp(minimize_on_grid(deviance, np.linspace(*LOG_PENALTY_BOUNDS, 30))) * self.scale)

    def solve(self, y: np.ndarray, penalty: float) -> np.ndarray:
        """The coefficients for which u = kernel @ coefficients."""
        return (self.basis @ (self._contrasts(y) / (self.values + penalty)[:, None])).reshape(y.shape)

    def fixed_effects(self, y: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        return self.regression @ y - self.kernel_regression @ coefficients

    def held_out_errors(
        self, y: np.ndarray, penalty: float, groups: np.ndarray | None = None, draws: Draws | None = None
    ) -> np.ndarray:
        """`y` less its prediction from the samples of all other groups, at the same penalty.

        With P the precision of y, a group's errors are exactly inv(P[group, group]) (P y)[group]. If `y` is what
        the mean of other effects leaves, their `draws` are weighted by the inverse of the group's likelihood,
        which takes the group out of their posterior too (Gelfand et al. 1992).
        """
        spread = np.sqrt(self.values + penalty)
        errors = self.solve(y, penalty).reshape(len(y), -1)
        drawn = errors if draws is None else self.basis @ (draws.contrasts / np.square(spread)[:, None])
        for members in _groups_by_size(len(y), groups):
            rows = self.basis[members] / spread
            values, vectors = np.linalg.eigh(rows @ rows.mT)
            # A level of a covariate that only this group has cannot be predicted: its direction drops out.
            known = values > 1e-10 * self.weight[members].max(axis=1, keepdims=True) / (self.scale + penalty)
            whiten = (vectors * (known / np.sqrt(np.where(known, values, 1)))[:, None, :]).mT
            whitened = whiten @ errors[members]
            if draws is not None:
                each = whiten @ drawn[members]
                importance = softmax(np.square(each).sum(axis=1) / (2 * draws.variance), axis=1)
                whitened += each @ (importance - 1 / each.shape[2])[:, :, None]
            errors[members] = whiten.mT @ whitened
        return errors.reshape(y.shape)

    def _contrasts(self, y: np.ndarray) -> np.ndarray:
        return self.basis.T @ (y - y.mean(axis=0)).reshape(len(y), -1)


def _groups_by_size(n: int, groups: np.ndarray | None) -> list[np.ndarray]:
    """For each size of group, the members' positions as groups x size."""
    codes = group_numbers(n, groups)
    order = np.argsort(codes, kind="stable")
    sizes = np.bincount(codes)[codes[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]
