"""Three ways to invert the covariance of the recorded cells, V = G x K + R x I, and the choice of the cheapest.

An array of cells is (...) x columns x lines, and holds 0 where a cell is empty.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.sparse.linalg import LinearOperator, cg

from gptools._util.parallel import parallel_map

type Loadings = list[np.ndarray] | None
"""If they are known, the factors that leave G and R diagonal."""

MOST_EQUATIONS = 4000  # The largest dense matrix that is inverted at each step for an exact likelihood
LOW_RANK_EQUATIONS, FINER_EQUATIONS = 2000, 6000
ENOUGH_RANK = 500  # On SoyNAM's lines, more eigenvectors hardly move the estimates.
MOST_DECOMPOSED = 6000  # Lines whose relationship is decomposed whole


@dataclass(frozen=True)
class Inverse:
    """What the likelihood needs of V."""

    log_det: float
    solve: Callable[[np.ndarray], np.ndarray]
    genetic_traces: np.ndarray
    """The derivatives of `log_det` by each entry of G."""
    residual_traces: np.ndarray


class Solver(ABC):
    """`spread` multiplies each cell's residual. `related`, `invert` and `spread` work on what `rotate` gives."""

    spread: np.ndarray

    def rotate(self, cells: np.ndarray) -> np.ndarray:
        return cells

    def unrotate(self, cells: np.ndarray) -> np.ndarray:
        """The transpose of `rotate`."""
        return cells

    def exact(self, inverse: Inverse, genetic: np.ndarray, residual: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """`inverse.solve`, without any approximation that serves the likelihood."""
        return inverse.solve

    def finer(self) -> Solver:
        """One that approximates less, for a few last steps; itself if there is none."""
        return self

    def coherent(self, cross: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Other lines' relationships with these, made to fit the matrix that `related` multiplies by."""
        return cross

    @abstractmethod
    def related(self, cells: np.ndarray) -> np.ndarray:
        """Each column times the relationship matrix."""

    @abstractmethod
    def invert(self, genetic: np.ndarray, residual: np.ndarray, loadings: Loadings = None) -> Inverse: ...


def cheapest_solver(relationship: np.ndarray, weight: np.ndarray) -> Solver:
    """`weight` is columns x lines, and 0 where a cell is empty."""
    n, records = len(relationship), int(np.count_nonzero(weight))
    empty = weight.size - records
    by_line = weight.max(axis=0)
    can_rotate = n <= MOST_DECOMPOSED and np.allclose(weight, by_line * (weight > 0), rtol=1e-9, atol=0)
    if can_rotate and empty**2 * (empty + 3 * n) < min(records, MOST_EQUATIONS) ** 3:
        return AmongEmptyCells(relationship, weight)
    has_many_columns = 6 * n < records <= 1.5 * MOST_EQUATIONS  # Their factors keep the steps cheap.
    return (AmongRecords if records <= MOST_EQUATIONS or has_many_columns else LowRank)(relationship, weight)


class AmongRecords(Solver):
    """V itself is inverted: for few records, whatever their weights."""

    def __init__(self, relationship: np.ndarray, weight: np.ndarray) -> None:
        self.relationship, self.spread = relationship, _spread(weight)
        self.columns, self.lines = np.nonzero(weight)
        self.among = relationship[np.ix_(self.lines, self.lines)]
        self.same_line = np.nonzero(self.lines[:, None] == self.lines)
        self.starts = np.searchsorted(self.columns, np.arange(len(weight)))
        self.blocks = [slice(*ends) for ends in pairwise([*self.starts, len(self.lines)])]

    def related(self, cells: np.ndarray) -> np.ndarray:
        return _times(cells, self.relationship)

    def invert(self, genetic: np.ndarray, residual: np.ndarray, loadings: Loadings = None) -> Inverse:
        columns, lines, (first, second) = self.columns, self.lines, self.same_line
        spread = self.spread[columns, lines]
        pairs, shared = (columns[first], columns[second]), spread[first] * spread[second]
        if loadings and 1.5 * np.hstack(loadings).shape[1] * len(self.relationship) < len(lines):
            inverse, log_det, times_inverse = self._through_factors(genetic, residual, *loadings)
        else:
            matrix = genetic[:, columns][columns]
            matrix *= self.among
            matrix[first, second] += residual[pairs] * shared
            inverse, log_det = _inverted(matrix)
            times_inverse = inverse.__matmul__

        def solve(cells: np.ndarray) -> np.ndarray:
            solved = np.zeros_like(cells).reshape(-1, *self.spread.shape)
            solved[:, columns, lines] = times_inverse(cells.reshape(solved.shape)[:, columns, lines].T).T
            return solved.reshape(cells.shape)

        by_column = np.array([np.einsum("ij,ij->j", inverse[block], self.among[block]) for block in self.blocks])
        residual_traces = np.zeros_like(residual)
        np.add.at(residual_traces, pairs, inverse[first, second] * shared)
        return Inverse(log_det, solve, np.add.reduceat(by_column, self.starts, axis=1), residual_traces)

    @cached_property
    def _root(self) -> np.ndarray:
        values, vectors = np.linalg.eigh(self.relationship)
        return vectors * np.sqrt(values.clip(0))

    def _through_factors(
        self, genetic: np.ndarray, residual: np.ndarray, genetic_loadings: np.ndarray, residual_loadings: np.ndarray
    ) -> tuple[np.ndarray, float, Callable[[np.ndarray], np.ndarray]]:
        """Given the lines' scores on a few factors, columns are independent (Thompson et al. 2003).

        So only each column's own block is inverted, and a matrix among the scores.
        """
        n, columns, spread = len(self.relationship), self.columns, self.spread[self.columns, self.lines]
        specific = [np.diagonal(genetic) - np.vecdot(genetic_loadings, genetic_loadings)]
        specific.append(np.diagonal(residual) - np.vecdot(residual_loadings, residual_loadings))
        own, log_dets = zip(
            *(
                _inverted(inherited * self.among[block, block] + np.diag(error * spread[block] ** 2))
                for block, inherited, error in zip(self.blocks, *specific, strict=True)
            ),
            strict=True,
        )

        def by_column(records: np.ndarray) -> np.ndarray:
            return np.concatenate([one @ records[block] for one, block in zip(own, self.blocks, strict=True)])

        def times_roots(matrix: np.ndarray, root: np.ndarray) -> np.ndarray:
            for _ in range(2):
                for start in range(0, genetic_loadings.shape[1] * n, n):
                    matrix[start : start + n] = root @ matrix[start : start + n]
                matrix = np.ascontiguousarray(matrix.T)
            return matrix

        values = np.hstack([genetic_loadings[columns], residual_loadings[columns] * spread[:, None]])
        count = values.shape[1]
        places = np.repeat(np.arange(len(columns)), count), (self.lines[:, None] + n * np.arange(count)).ravel()
        design = sparse.csr_array((values.ravel(), places), (len(columns), n * max(count, 1)))
        information = times_roots(design.T @ by_column(design.toarray()), self._root.T)
        errors, log_det = _inverted(information + np.eye(len(information)))
        errors = times_roots(errors, self._root)
        scores = np.ascontiguousarray(by_column(design @ errors).T)
        inverse = np.empty_like(self.among)
        for one, block in zip(own, self.blocks, strict=True):
            np.matmul(-one, design[block] @ scores, out=inverse[block])
            inverse[block, block] += one

        def times_inverse(records: np.ndarray) -> np.ndarray:
            return by_column(records - design @ (errors @ (design.T @ by_column(records))))

        return inverse, log_det + sum(log_dets), times_inverse


class AmongEmptyCells(Solver):
    """For few empty cells, and weights by line.

    The relationship's eigenvectors split a complete table into one small problem each. An empty cell is a record
    with a fixed effect of its own, so only a matrix among the empty cells is inverted.
    """

    def __init__(self, relationship: np.ndarray, weight: np.ndarray) -> None:
        root = np.sqrt(weight.max(axis=0))
        values, vectors = eigh(relationship * root * root[:, None], driver="evd", overwrite_a=True, check_finite=False)
        self.values, self.basis, self.spread = values.clip(0), vectors * root[:, None], np.ones(weight.shape)
        self.empty = [vectors[row == 0] for row in weight]
        self.blocks = [slice(*ends) for ends in pairwise([0, *np.cumsum([len(rows) for rows in self.empty])])]
        self.gapped = np.flatnonzero((weight == 0).any(axis=1))
        self.constant = -np.log(weight[weight > 0]).sum()

    def rotate(self, cells: np.ndarray) -> np.ndarray:
        return _times(cells, self.basis)

    def unrotate(self, cells: np.ndarray) -> np.ndarray:
        return _times(cells, self.basis.T)

    def related(self, cells: np.ndarray) -> np.ndarray:
        return cells * self.values

    def invert(self, genetic: np.ndarray, residual: np.ndarray, loadings: Loadings = None) -> Inverse:
        empty, blocks, pairs = self.empty, self.blocks, list(combinations_with_replacement(self.gapped, 2))
        ratios, canonical = eigh(genetic, residual, check_finite=False)
        shrink = 1 / (1 + ratios.clip(0)[:, None] * self.values)
        log_det = self.constant + len(self.values) * np.linalg.slogdet(residual)[1] - np.log(shrink).sum()
        precision = (canonical * shrink.T[:, None]) @ canonical.T  # For each eigenvector

        def complete(cells: np.ndarray) -> np.ndarray:
            return canonical @ (shrink * (canonical.T @ cells))

        if not pairs:
            return Inverse(log_det, complete, np.tensordot(self.values, precision, 1), precision.sum(axis=0))
        matrix = np.zeros((blocks[-1].stop,) * 2)
        for a, b in pairs:
            matrix[blocks[a], blocks[b]] = (empty[a] * precision[:, a, b]) @ empty[b].T
        inverse, among_empty = _inverted(matrix)

        def solve(cells: np.ndarray) -> np.ndarray:
            solved = complete(cells)
            effects = np.concatenate([solved[..., a, :] @ rows.T for a, rows in enumerate(empty)], axis=-1) @ inverse
            return solved - complete(np.stack([effects[..., blocks[a]] @ rows for a, rows in enumerate(empty)], -2))

        unknown = np.zeros_like(precision)
        for a, b in pairs:
            unknown[:, a, b] = unknown[:, b, a] = np.einsum(
                "ik,ik->k", empty[a], inverse[blocks[a], blocks[b]] @ empty[b]
            )
        left = precision - precision @ unknown @ precision
        return Inverse(log_det + among_empty, solve, np.tensordot(self.values, left, 1), left.sum(axis=0))


class LowRank(Solver):
    """For large tables. In the likelihood, the relationship's smaller eigenvalues are replaced by their mean.

    That leaves equations for the leading eigenvectors only. Effects are then solved with the whole relationship,
    by conjugate gradients with this inverse as the preconditioner.
    """

    def __init__(self, relationship: np.ndarray, weight: np.ndarray, rank: int | None = None) -> None:
        n = len(relationship)
        rank = min(rank or LOW_RANK_EQUATIONS // len(weight), ENOUGH_RANK, n - 1)
        self.relationship, self.spread, self.weight = relationship, _spread(weight), weight
        self.values, self.vectors = _leading_eigenvectors(relationship, rank)
        self.rest = float(np.clip((np.trace(relationship) - self.values.sum()) / (n - rank), 1e-9, None))
        self.factor = self.vectors * np.sqrt((self.values - self.rest).clip(0))

    def related(self, cells: np.ndarray) -> np.ndarray:
        return _times(_times(cells, self.factor), self.factor.T) + self.rest * cells

    def invert(self, genetic: np.ndarray, residual: np.ndarray, loadings: Loadings = None) -> Inverse:
        factor, (t, rank) = self.factor, (len(genetic), self.factor.shape[1])
        both, spread = (by_cell.T[:, :, None] * by_cell.T[:, None] for by_cell in (self.weight > 0, self.spread))
        own = np.where(both, spread * residual + self.rest * genetic, np.eye(t))
        precision = np.linalg.inv(own) * both  # For each line
        variances, axes = np.linalg.eigh(genetic)
        sd = np.sqrt(variances.clip(1e-8))
        root = axes * sd
        weights, pairs = root.T @ precision @ root, list(combinations_with_replacement(range(t), 2))
        matrix = np.eye(t * rank).reshape(t, rank, t, rank)

        def add_block(pair: tuple[int, int]) -> None:
            matrix[pair[0], :, pair[1]] += (factor.T * weights[:, *pair].copy()) @ factor

        list(parallel_map(add_block, pairs))
        inverse, log_det = _inverted(matrix.reshape(t * rank, -1))

        def by_line(cells: np.ndarray) -> np.ndarray:
            lines_first = np.ascontiguousarray(cells.reshape(-1, *cells.shape[-2:]).T)
            return np.ascontiguousarray((precision @ lines_first).T).reshape(cells.shape)

        def solve(cells: np.ndarray) -> np.ndarray:
            solved = by_line(cells)
            sums = root.T @ _times(solved, factor)
            effects = (sums.reshape(-1, t * rank) @ inverse).reshape(sums.shape)
            return solved - by_line(_times(root @ effects, factor.T))

        blocks, errors = inverse.reshape(t, rank, t, rank), np.empty_like(precision)
        single = factor.astype(np.float32)  # These errors steer the steps, and are no part of the likelihood.

        def add_errors(pair: tuple[int, int]) -> None:
            a, b = pair
            errors[:, a, b] = errors[:, b, a] = np.vecdot(single @ blocks[a, :, b].astype(np.float32), single)

        list(parallel_map(add_errors, pairs))
        left = precision - precision @ (root @ errors @ root.T) @ precision
        leading = (axes / sd) @ (rank * np.eye(t) - np.einsum("aibi->ab", blocks)) @ (axes / sd).T
        log_det += np.linalg.slogdet(own)[1].sum()
        return Inverse(log_det, solve, leading + self.rest * left.sum(axis=0), (spread * left).sum(axis=0))

    def exact(self, inverse: Inverse, genetic: np.ndarray, residual: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        def operator(function: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...]) -> LinearOperator:
            return LinearOperator((np.prod(shape),) * 2, lambda x: function(x.reshape(shape)).ravel(), dtype=float)

        def covariance(cells: np.ndarray) -> np.ndarray:
            inherited = (self.weight > 0) * (genetic @ _times(cells, self.relationship))
            return inherited + self.spread * (residual @ (self.spread * cells))

        def solve(cells: np.ndarray) -> np.ndarray:
            matrix, guess = operator(covariance, cells.shape), operator(inverse.solve, cells.shape)
            return cg(matrix, cells.ravel(), M=guess, rtol=1e-7, maxiter=500)[0].reshape(cells.shape)

        return solve

    def finer(self) -> Solver:
        rank = min(FINER_EQUATIONS // len(self.weight), ENOUGH_RANK, len(self.relationship) - 1)
        return LowRank(self.relationship, self.weight, rank) if rank > 1.3 * len(self.values) else self

    def coherent(self, cross: np.ndarray, own: np.ndarray) -> np.ndarray:
        leading = cross @ self.vectors
        rest = cross - leading @ self.vectors.T
        # Beyond the leading eigenvectors, these lines can explain no more of a line than the variance it has left.
        left = (own - np.square(leading) @ (1 / np.maximum(self.values, self.rest))).clip(0)
        keep = np.sqrt(self.rest * left / np.vecdot(rest, rest).clip(1e-300)).clip(max=1)
        return cross - (1 - keep[:, None]) * rest


def _spread(weight: np.ndarray) -> np.ndarray:
    return (weight > 0) / np.sqrt(np.where(weight > 0, weight, 1))


def _times(cells: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`cells @ matrix` as one product, where NumPy would make one for each table of a stack."""
    return (cells.reshape(-1, cells.shape[-1]) @ matrix).reshape(*cells.shape[:-1], matrix.shape[1])


def _inverted(upper: np.ndarray) -> tuple[np.ndarray, float]:
    """A positive definite matrix's inverse and log determinant. Its upper triangle is read, and overwritten."""
    factor, failed = dpotrf(upper.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The covariance of the records is not positive definite.")
    log_det = 2 * np.log(np.diagonal(factor)).sum()
    half = dpotri(factor, lower=True, overwrite_c=True)[0]
    half[np.diag_indices(len(half))] /= 2
    return half.T + half, float(log_det)


def _leading_eigenvectors(matrix: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """By subspace iteration (Halko et al. 2011), which for hundreds of vectors is far quicker than Lanczos's."""
    basis = np.random.default_rng(0).normal(size=(len(matrix), min(rank + 20, len(matrix))))
    for _ in range(3):
        basis = np.linalg.qr(matrix @ basis)[0]
    values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
    return values[-rank:], basis @ vectors[:, -rank:]
