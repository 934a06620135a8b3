"""Covariances among columns as L L' + diag(s²), which no choice of L and s can make indefinite."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from gptools._util.errors import InputError

type Order = int | Literal["common", "unstructured"]
"""The number of factors. 0 makes the columns independent; "common" is one factor with loadings of equal size."""

NAMED = ("common", "unstructured")
MOST_FACTORS = 4


def order_pair(order: Order | Sequence[Order]) -> tuple[Order, Order]:
    """The genetic and the residual order, from one for both or from a pair."""
    match [one.item() if isinstance(one, np.integer) else one for one in np.array(order, object, ndmin=1)]:
        case [one] | [one, _] as given if all(k in NAMED or (isinstance(k, int) and k >= 0) for k in given):
            return one, given[-1]
    raise InputError(f'The order {order!r} is not a number of factors, "common" or "unstructured", or a pair of those.')


def ladder(n_columns: int) -> list[Order]:
    """The orders that are worth trying, from the simplest."""
    factors: list[Order] = [k for k in range(1, MOST_FACTORS + 1) if n_columns - k > (n_columns + k) ** 0.5]
    common: list[Order] = ["common"] if n_columns > 2 else []
    whole: list[Order] = ["unstructured"] if n_columns > 1 and len(factors) < MOST_FACTORS else []
    return [0, *common, *factors, *whole]


@dataclass(frozen=True, eq=False)
class Structure:
    """Its parameters are a linear code for the root [L, diag(s)] of a covariance."""

    order: Order
    signs: np.ndarray
    """Those of the common factor's loadings."""

    @property
    def n_factors(self) -> int:
        if isinstance(self.order, int):
            return min(self.order, len(self.signs))
        return 1 if self.order == "common" else len(self.signs)

    @property
    def degrees_of_freedom(self) -> int:
        t, k = len(self.signs), self.n_factors
        return min(self.size - k * (k - 1) // 2, t * (t + 1) // 2)

    @property
    def size(self) -> int:
        return len(self.code)

    @cached_property
    def code(self) -> np.ndarray:
        """Parameters x columns x (factors + columns): what each parameter adds to the root."""
        t, k = len(self.signs), self.n_factors
        free = np.hstack([np.ones((t, k)), np.eye(t) * (self.order != "unstructured")])
        rows, columns = np.nonzero(free)
        code = np.zeros((len(rows), t, k + t))
        code[np.arange(len(rows)), rows, columns] = 1
        if self.order == "common":
            return np.concatenate([np.tensordot(self.signs, code[columns == 0], 1)[None], code[columns > 0]])
        return code

    def root(self, point: np.ndarray) -> np.ndarray:
        return np.tensordot(point, self.code, 1)

    def covariance(self, point: np.ndarray) -> np.ndarray:
        root = self.root(point)
        return root @ root.T

    def directions(self, point: np.ndarray) -> np.ndarray:
        """The covariance's derivative by each parameter."""
        half = self.code @ self.root(point).T
        return half + half.mT

    def curvature(self, slope: np.ndarray) -> np.ndarray:
        """What the square adds to the second derivatives, given the likelihood's `slope` by the covariance."""
        return 2 * self.code.reshape(self.size, -1) @ (slope @ self.code).reshape(self.size, -1).T

    def start(self, covariance: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """Parameters near `covariance`, with no factor and no variance at zero, where its slope would vanish."""
        t, k = len(covariance), self.n_factors
        variances = np.diagonal(covariance) + 0.02
        sd = np.sqrt(variances)
        scaled, uphill = covariance / sd / sd[:, None], slope * sd * sd[:, None] * (1 - np.eye(t))
        if self.order == "unstructured":
            values, vectors = np.linalg.eigh(scaled)
            loadings = vectors * np.sqrt(values.clip(0.05))
        elif self.order == "common":
            mean = (self.signs @ scaled @ self.signs - np.trace(scaled)) / max(t * (t - 1), 1)
            loadings = self.signs[:, None] * np.sqrt(max(mean, 0.25))
        else:
            loadings = _principal_factors(scaled + 0.2 * uphill / max(np.linalg.norm(uphill, 2), 1e-9), k)
        specific = np.sqrt((1 - np.square(loadings).sum(axis=1)).clip(0.05))
        root = sd[:, None] * np.hstack([loadings, np.diag(specific)])
        return np.tensordot(self.code, root, 2) / np.square(self.code).sum(axis=(1, 2))


def _principal_factors(matrix: np.ndarray, count: int) -> np.ndarray:
    """Loadings that reproduce the entries off the diagonal, by iterated principal axes."""
    reduced = matrix.copy()
    for _ in range(20):
        values, vectors = np.linalg.eigh(reduced)
        loadings = (vectors * np.sqrt(values.clip(0.05)))[:, len(matrix) - count :]
        np.fill_diagonal(reduced, np.square(loadings).sum(axis=1).clip(max=1))
    return loadings
