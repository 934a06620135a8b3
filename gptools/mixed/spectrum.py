"""A kernel's eigenvectors, in which the mixed model is diagonal and held-out predictions need no refit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from gptools._numerics.folds import group_numbers
from gptools._util.errors import InputError
from gptools.mixed.reml import KERNEL_ROUNDING, Variances, check_degrees_of_freedom, estimate_variances
from gptools.training import Training

MOST_SAMPLES = 20_000
MOST_CALLS = 1 << 29  # A Markov chain holds its markers in memory, as contrasts: 2 GB


def check_size(training: Training) -> None:
    check_degrees_of_freedom(training.fixed)
    n = len(training.y)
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

    The contrasts `y @ basis` are free of the fixed effects and have the variances Vu (`values` + ratio).
    Where `y` has several columns, they share the variances.
    """

    values: np.ndarray
    basis: np.ndarray
    weight: np.ndarray
    regression: np.ndarray
    """Fixed effects x samples: weighted least squares."""
    kernel_regression: np.ndarray
    """`regression @ kernel`."""
    residual_floor: float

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
        values = values[n_fixed:].clip(0)
        return cls(values, basis, training.weight, regression, regression @ kernel, training.residual_floor)

    @property
    def scale(self) -> float:
        return max(float(self.values.mean()), 1e-6)

    def variances(self, y: np.ndarray) -> Variances:
        """By REML."""
        contrasts = self._contrasts(y)
        squares = np.square(contrasts).sum(axis=1)

        def terms(ratio: float) -> tuple[float, float]:
            return (squares / (self.values + ratio)).sum(), contrasts.shape[1] * np.log(self.values + ratio).sum()

        least = KERNEL_ROUNDING * self.values[-1]
        return estimate_variances(terms, contrasts.size, least_ratio=least, residual_floor=self.residual_floor)

    def solve(self, y: np.ndarray, ratio: float) -> np.ndarray:
        """The coefficients for which u = kernel @ coefficients."""
        return (self.basis @ (self._contrasts(y) / (self.values + ratio)[:, None])).reshape(y.shape)

    def fixed_effects(self, y: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        return self.regression @ y - self.kernel_regression @ coefficients

    def held_out_errors(
        self, y: np.ndarray, ratio: float, groups: np.ndarray | None = None, draws: Draws | None = None
    ) -> np.ndarray:
        """`y` less its prediction from the samples of all other groups, at the same variance ratio.

        With P the precision of y, a group's errors are exactly inv(P[group, group]) (P y)[group]. If `y` is what
        the mean of other effects leaves, their `draws` are weighted by the inverse of the group's likelihood,
        which takes the group out of their posterior too (Gelfand et al. 1992).
        """
        spread = np.sqrt(self.values + ratio)
        errors = self.solve(y, ratio).reshape(len(y), -1)
        drawn = errors if draws is None else self.basis @ (draws.contrasts / np.square(spread)[:, None])
        for members in _groups_by_size(len(y), groups):
            rows = self.basis[members] / spread
            values, vectors = np.linalg.eigh(rows @ rows.mT)
            # A level of a covariate that only this group has cannot be predicted: its direction drops out.
            known = values > 1e-10 * self.weight[members].max(axis=1, keepdims=True) / (self.scale + ratio)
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
