"""A mixed model as data: y = Xb + the sum of Z u + e."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from gptools.mixed.newton import Likelihood


@dataclass(frozen=True, eq=False)
class Term:
    """Random effects u, with one variance times a relationship among their levels. By default they are independent."""

    design: sparse.csr_array
    """Records x levels."""
    covariance: np.ndarray | None = None
    """The relationship, such as a kinship. It may be singular."""
    precision: sparse.csr_array | None = None
    """Or its sparse inverse, as a pedigree gives it."""
    dense_block: tuple[np.ndarray, np.ndarray] | None = None
    """Some levels, and a matrix that is added to their part of `precision`."""

    @property
    def size(self) -> int:
        return self.design.shape[1]


@dataclass(frozen=True, eq=False)
class Model:
    y: np.ndarray
    fixed: sparse.csr_array
    terms: Mapping[str, Term]
    weight: np.ndarray


class Solved(Protocol):
    """A model at given variances: the terms' in their order, and then the residual one."""

    variances: np.ndarray
    fixed_effects: np.ndarray
    residuals: np.ndarray

    @property
    def effects(self) -> dict[str, np.ndarray]: ...

    def likelihood(self) -> Likelihood: ...

    def error_variances(self, name: str) -> np.ndarray: ...

    def error_covariances(self, name: str, right: np.ndarray) -> np.ndarray: ...

    def fixed_error_covariances(self, right: np.ndarray) -> np.ndarray: ...

    def fixed_error_variances(self) -> np.ndarray: ...


def indicators(levels: np.ndarray, size: int) -> sparse.csr_array:
    """The design in which each record has one level, given by its position; a record with -1 has none."""
    has_one = levels >= 0
    return sparse.csr_array(
        (np.ones(has_one.sum()), levels[has_one], np.append(0, has_one.cumsum())), (len(levels), size)
    )
