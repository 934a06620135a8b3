"""A mixed model through Henderson's equations, which are sparse but for the levels that have a dense relationship."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gptools._numerics.elimination import Factors, Layout
from gptools._util.errors import InputError
from gptools.mixed.among_records import invert
from gptools.mixed.newton import Likelihood
from gptools.mixed.terms import Model, Term

MOST_LINKED = 30_000  # Two dense matrices of this size take 14 GB.
INDEPENDENT_SHARE = 1e-4  # Added to a relationship's diagonal, since a kinship has no inverse


@dataclass(frozen=True)
class _Entries:
    """A sparse symmetric matrix, at its places in a `Layout`."""

    places: np.ndarray
    values: np.ndarray
    counts: np.ndarray
    """2 for an entry that stands for its mirror image too."""

    @classmethod
    def of(cls, matrix: sparse.csr_array, offset: int, layout: Layout) -> _Entries:
        lower = sparse.tril(matrix, format="csr").tocoo()
        return cls(layout.places(lower.row + offset, lower.col + offset), lower.data, 1 + (lower.row != lower.col))


@dataclass(frozen=True)
class _Precision:
    """A term's inverse relationship: a sparse matrix, plus a dense one among some of its levels."""

    matrix: sparse.csr_array
    levels: np.ndarray
    block: np.ndarray

    @classmethod
    def of(cls, term: Term) -> _Precision:
        if term.covariance is not None:
            extra = INDEPENDENT_SHARE * (term.covariance.diagonal().mean() or 1)
            inverse, log_det = invert(np.array(term.covariance, float, order="C"), extra)
            if np.isinf(log_det):
                raise InputError("A relationship matrix is not positive semi-definite.")
            return cls(sparse.csr_array((term.size, term.size)), np.arange(term.size), inverse)
        matrix = sparse.eye_array(term.size) if term.precision is None else term.precision
        return cls(sparse.csr_array(matrix), *(term.dense_block or (np.zeros(0, int), np.zeros((0, 0)))))

    def square(self, effects: np.ndarray) -> float:
        return effects @ (self.matrix @ effects) + effects[self.levels] @ self.block @ effects[self.levels]


class Equations:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.design = sparse.hstack([model.fixed, *(term.design for term in model.terms.values())], format="csr")
        ends = np.cumsum([model.fixed.shape[1], *(term.size for term in model.terms.values())])
        self.spans = {name: slice(start, end) for name, start, end in zip(model.terms, ends, ends[1:], strict=False)}
        self.precisions = {name: _Precision.of(term) for name, term in model.terms.items()}

        products = self.design.T @ (self.design * model.weight[:, None])
        priors = [sparse.csr_array((ends[0], ends[0])), *(one.matrix for one in self.precisions.values())]
        pattern = abs(products) + abs(sparse.block_diag(priors)) + sparse.eye_array(ends[-1])
        dense = [self.spans[name].start + one.levels for name, one in self.precisions.items()]
        self.layout = Layout(sparse.csr_array(pattern), np.concatenate([np.zeros(0, int), *dense]))
        if self.layout.core_size > MOST_LINKED:
            raise InputError(
                f"The mixed model links {self.layout.core_size:,} lines, parents and blocks with each other; the limit "
                f"is {MOST_LINKED:,}. Fit fewer years or generations at once."
            )
        self.products = _Entries.of(products, 0, self.layout)
        self.entries, self.blocks = {}, {}
        start = self.layout.core_size - sum(map(len, dense))
        for name, one in self.precisions.items():
            self.entries[name] = _Entries.of(one.matrix, self.spans[name].start, self.layout)
            self.blocks[name] = (slice(start, start + len(one.levels)),) * 2
            start += len(one.levels)

    def at(self, variances: np.ndarray) -> Solution:
        return Solution(self, variances)


class Solution:
    def __init__(self, equations: Equations, variances: np.ndarray) -> None:
        self._equations, self.variances = equations, variances
        model, layout = equations.model, equations.layout
        self._n_fixed, self._weight = model.fixed.shape[1], model.weight / variances[-1]
        values = layout.zeros()
        values[equations.products.places] = equations.products.values / variances[-1]
        for name, variance in zip(model.terms, variances, strict=False):
            values[equations.entries[name].places] += equations.entries[name].values / variance
            layout.core(values)[equations.blocks[name]] += equations.precisions[name].block.T / variance
        self._factors = Factors(layout, values)
        solved = self._factors.solve(equations.design.T @ (self._weight * model.y))
        self.fixed_effects, self.residuals = solved[: self._n_fixed], model.y - equations.design @ solved
        self.effects = {name: solved[span] for name, span in equations.spans.items()}

    def likelihood(self) -> Likelihood:
        equations, variances, weight = self._equations, self.variances, self._weight
        y, terms = equations.model.y, equations.model.terms
        if np.isinf(self._factors.log_det):
            return -np.inf, variances, np.diag(variances)
        sizes = np.array([*(term.size for term in terms.values()), len(y)])
        squares = [equations.precisions[name].square(self.effects[name]) for name in terms]
        shares = np.array([*squares, equations.model.weight @ np.square(self.residuals)]) / variances
        # The effective number of each term's levels, and the residual's degrees of freedom
        effective = sizes[:-1] - self._inverse[0] / variances[:-1]
        effective = np.append(effective, len(y) - self._n_fixed - effective.sum())
        moved = np.column_stack([*(term.design @ self.effects[name] for name, term in terms.items()), self.residuals])
        weighted = weight[:, None] * moved
        right = equations.design.T @ weighted
        information = (moved.T @ weighted - right.T @ self._factors.solve(right)) / np.outer(variances, variances)
        deviance = self._factors.log_det + sizes @ np.log(variances) + shares.sum()
        return -deviance / 2, (shares - effective) / variances / 2, information / 2

    def error_variances(self, name: str) -> np.ndarray:
        return self._inverse[1][self._equations.spans[name]]

    def error_covariances(self, name: str, right: np.ndarray) -> np.ndarray:
        return self._inverse_times(self._equations.spans[name], right)

    def fixed_error_covariances(self, right: np.ndarray) -> np.ndarray:
        return self._inverse_times(slice(self._n_fixed), right)

    def fixed_error_variances(self) -> np.ndarray:
        return self._inverse[1][: self._n_fixed]

    def _inverse_times(self, span: slice, right: np.ndarray) -> np.ndarray:
        padded = np.zeros((self._equations.layout.size, *right.shape[1:]))
        padded[span] = right
        return self._factors.solve(padded)[span]

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """The trace of the equations' inverse times each term's precision, and that inverse's diagonal."""
        equations, inverse, traces = self._equations, self._factors.selected_inverse(), []
        for name, entries in equations.entries.items():
            lower, block = equations.layout.core(inverse)[equations.blocks[name]], equations.precisions[name].block
            dense = 2 * np.einsum("ij,ij->", lower.T, block) - lower.diagonal() @ block.diagonal()
            traces.append(dense + inverse[entries.places] @ (entries.values * entries.counts))
        every = np.arange(equations.layout.size)
        return np.array(traces), inverse[equations.layout.places(every, every)]
