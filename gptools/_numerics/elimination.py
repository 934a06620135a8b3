"""LDL' factors of a sparse, positive definite matrix with a dense core, and its inverse where the factors have entries.

Equations with few neighbours are eliminated one by one. What remains fills in, and goes to LAPACK as one dense block.
"""

import numba
import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs

SPARSE_SHARE = 1 / 6  # LAPACK is the quicker for an equation that is linked with more of the remaining ones.


class Layout:
    """An order of elimination, and a place in one flat array for each entry of the factors' lower triangle.

    `pattern` has every diagonal entry. The equations in `dense` come last, in that order, and may all be linked.
    """

    def __init__(self, pattern: sparse.csr_array, dense: np.ndarray) -> None:
        self.size = pattern.shape[0]
        eliminated, neighbours, remaining = _minimum_degree(pattern, dense)
        self.order = np.concatenate([*eliminated, np.setdiff1d(remaining, dense), dense]).astype(np.int64)
        self.rank = np.argsort(self.order)
        self.core_size = len(remaining)
        self.n_sparse = self.size - self.core_size
        columns, rows = (self.rank[np.concatenate(side)] for side in zip(*neighbours, strict=True))
        self._keys = np.sort((columns * self.size + rows)[rows >= columns])
        self.rows = self._keys % self.size
        self.starts = np.searchsorted(self._keys, np.arange(self.n_sparse + 1) * self.size)

    def zeros(self) -> np.ndarray:
        return np.zeros(len(self.rows) + self.core_size**2)

    def core(self, values: np.ndarray) -> np.ndarray:
        """A view of the dense block, of which the lower triangle counts."""
        return values[len(self.rows) :].reshape(self.core_size, self.core_size).T

    def places(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where entries of the matrix are kept; an entry and its mirror image share a place."""
        first, second = np.minimum(self.rank[rows], self.rank[columns]), np.maximum(self.rank[rows], self.rank[columns])
        in_core = len(self.rows) + (first - self.n_sparse) * self.core_size + second - self.n_sparse
        return np.where(first < self.n_sparse, np.searchsorted(self._keys, first * self.size + second), in_core)


class Factors:
    """Of the matrix whose entries are `values`, which it overwrites. `log_det` is infinite if it is not definite."""

    def __init__(self, layout: Layout, values: np.ndarray) -> None:
        self._layout, self._values, self._core = layout, values, layout.core(values)
        _eliminate(layout.starts, layout.rows, layout.core_size, values)
        failed = dpotrf(self._core, lower=True, overwrite_a=True)[1]
        pivots = np.append(values[layout.starts[:-1]], np.square(self._core.diagonal()))
        self.log_det = float(np.log(pivots).sum()) if not failed and (pivots > 0).all() else np.inf

    def solve(self, right: np.ndarray) -> np.ndarray:
        """The inverse times `right`, a vector or equations x columns."""
        layout = self._layout
        solved = np.ascontiguousarray(right[layout.order].reshape(layout.size, -1), float)
        _forward(layout.starts, layout.rows, self._values, solved)
        if layout.core_size:
            solved[layout.n_sparse :] = dpotrs(self._core, solved[layout.n_sparse :], lower=True)[0]
        _backward(layout.starts, layout.rows, self._values, solved)
        return solved[layout.rank].reshape(right.shape)

    def selected_inverse(self) -> np.ndarray:
        """The inverse's entries at the layout's places (Takahashi et al. 1973)."""
        layout, inverse = self._layout, self._values.copy()
        if layout.core_size:
            dpotri(layout.core(inverse), lower=True, overwrite_c=True)
        _invert(layout.starts, layout.rows, layout.core_size, self._values, inverse)
        return inverse


def _minimum_degree(
    pattern: sparse.csr_array, dense: np.ndarray
) -> tuple[list[np.ndarray], list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """In rounds, eliminate equations that have few neighbours and are not each other's (Liu 1985).

    Returns each round's equations, their pairs with their neighbours, and the equations that remain.
    """
    size = pattern.shape[0]
    remaining = np.setdiff1d(np.arange(size), dense)
    links = pattern.astype(bool)[remaining]  # The links of the dense equations are never needed.
    tie_break = np.random.default_rng(0).permutation(size)  # In index order, a chain would lose one link a round.
    eliminated, neighbours = [], [(remaining[:0], remaining[:0])]

    def take(rows: np.ndarray) -> sparse.csr_array:
        """Take these rows out of `links`."""
        nonlocal links, remaining
        theirs, kept = links[rows], np.delete(np.arange(len(remaining)), rows)
        eliminated.append(remaining[rows])
        neighbours.append((np.repeat(remaining[rows], np.diff(theirs.indptr)), theirs.indices))
        links, remaining = links[kept], remaining[kept]
        return theirs

    while len(remaining):
        degree = np.diff(links.indptr)
        most = min(max(2 * degree.min(), np.quantile(degree, 0.3)), SPARSE_SHARE * (len(remaining) + len(dense)))
        few = np.flatnonzero(degree <= most)
        if not len(few):
            break
        priority = np.full(size, np.iinfo(np.int64).max)
        priority[remaining[few]] = degree[few].astype(np.int64) * size + tie_break[remaining[few]]
        theirs = links[few]
        chosen = few[np.minimum.reduceat(priority[theirs.indices], theirs.indptr[:-1]) == priority[remaining[few]]]
        theirs = _without(take(chosen), eliminated[-1])
        links = _without(links, eliminated[-1]) + links[:, eliminated[-1]] @ theirs
        # A neighbour that is now linked with nothing else goes too, since it adds no link.
        clique = np.zeros(size, np.int64)
        clique[theirs.indices] = np.repeat(np.diff(theirs.indptr), np.diff(theirs.indptr))
        if take(np.flatnonzero(np.diff(links.indptr) == clique[remaining])).shape[0]:
            links = _without(links, eliminated[-1])
    return eliminated, neighbours, np.append(remaining, dense)


def _without(links: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    links = links.copy()
    links.data[np.isin(links.indices, columns, kind="table")] = False
    links.eliminate_zeros()
    return links


@numba.njit(cache=True, nogil=True)
def _find(starts: np.ndarray, rows: np.ndarray, core_size: int, first: int, end: int, places: np.ndarray) -> None:
    """The places of the entries `rows[first:end]` in the column `rows[first]`."""
    column, n_sparse = rows[first], len(starts) - 1
    if column >= n_sparse:
        offset = len(rows) + (column - n_sparse) * core_size - n_sparse
        for entry in range(first, end):
            places[entry - first] = offset + rows[entry]
        return
    place = starts[column]
    for entry in range(first, end):
        while rows[place] != rows[entry]:
            place += 1
        places[entry - first] = place


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _eliminate(starts: np.ndarray, rows: np.ndarray, core_size: int, values: np.ndarray) -> None:
    places = np.empty(len(starts) + core_size, np.int64)
    for column in range(len(starts) - 1):
        pivot, end = values[starts[column]], starts[column + 1]
        for first in range(starts[column] + 1, end):
            _find(starts, rows, core_size, first, end, places)
            multiplier = values[first] / pivot
            for entry in range(first, end):
                values[places[entry - first]] -= multiplier * values[entry]
            values[first] = multiplier


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _invert(starts: np.ndarray, rows: np.ndarray, core_size: int, values: np.ndarray, inverse: np.ndarray) -> None:
    places = np.empty(len(starts) + core_size, np.int64)
    for column in range(len(starts) - 2, -1, -1):
        diagonal, end = starts[column], starts[column + 1]
        inverse[diagonal:end] = 0
        for first in range(diagonal + 1, end):
            _find(starts, rows, core_size, first, end, places)
            total = inverse[places[0]] * values[first]
            for entry in range(first + 1, end):
                known = inverse[places[entry - first]]
                total += known * values[entry]
                inverse[entry] -= known * values[first]
            inverse[first] -= total
            inverse[diagonal] -= inverse[first] * values[first]
        inverse[diagonal] += 1 / values[diagonal]


@numba.njit(cache=True, nogil=True)
def _forward(starts: np.ndarray, rows: np.ndarray, values: np.ndarray, right: np.ndarray) -> None:
    for column in range(len(starts) - 1):
        for entry in range(starts[column] + 1, starts[column + 1]):
            for side in range(right.shape[1]):
                right[rows[entry], side] -= values[entry] * right[column, side]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _backward(starts: np.ndarray, rows: np.ndarray, values: np.ndarray, right: np.ndarray) -> None:
    for column in range(len(starts) - 2, -1, -1):
        for side in range(right.shape[1]):
            right[column, side] /= values[starts[column]]
        for entry in range(starts[column] + 1, starts[column + 1]):
            for side in range(right.shape[1]):
                right[column, side] -= values[entry] * right[rows[entry], side]
