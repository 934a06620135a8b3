"""Ridge regression for forward selection, with the variance ratio estimated by REML again for every candidate.

Almost every candidate is rejected, so the eigendecomposition of the accepted markers' kinship is kept, and a
candidate is a low-rank update of it. The scores are those of refitting `rrBLUP::mixed.solve`.
"""

import numba
import numpy as np

from gptools._numerics.correlation import correlations
from gptools._numerics.secular import rank_one_eigh
from gptools.mixed.reml import RATIO_BOUNDS
from gptools.selection.scorer import Fold

LOG_LOWEST, LOG_HIGHEST = np.log(RATIO_BOUNDS).tolist()


class RidgeScorer:
    """The kinship of the accepted markers is basis' vectors' diag(values) vectors basis.

    `basis` only gains rows, so accepting a marker costs the cube of the rank, whatever the number of samples.
    """

    most_candidates = 256

    def __init__(self, fold: Fold) -> None:
        self.n = len(fold.y_train)
        self.share, self.root = fold.weight / fold.weight.sum(), np.sqrt(fold.weight / fold.weight.mean())
        self.y_valid = fold.y_valid
        self._room = np.zeros((self.n, self.n)), np.zeros((self.n, len(self.y_valid)))  # Untouched rows cost nothing.
        self.basis, self.valid_kinship = (room[:0] for room in self._room)  # The latter is with the basis vectors.
        self.values, self.vectors = np.empty(0), np.empty((0, 0))
        self.y_inside = np.empty(0)  # in the basis
        self.y_outside = (fold.y_train - self.share @ fold.y_train) * self.root
        self._n_scored = 0  # since the last marker was accepted
        self._merged: tuple[np.ndarray, np.ndarray] | None = None

    def score(self, candidates: np.ndarray) -> np.ndarray:
        count, size, _ = candidates.shape
        train, valid = _centre(candidates.reshape(count * size, -1), self.share, self.root)
        self._n_scored += count
        if not self._merged and self._n_scored > 2 * len(self.values):  # By now, one product for two has paid.
            self._merged = self.vectors @ self.basis, self.vectors @ self.valid_kinship
        rotated = train @ self._merged[0].T if self._merged else train @ self.basis.T @ self.vectors.T
        rotated = rotated.reshape(count, size, len(self.values))
        dual, effects = _fit_candidates(
            train.reshape(count, size, -1), rotated, self.values, self.vectors @ self.y_inside, self.y_outside
        )
        predicted = dual @ self._merged[1] if self._merged else dual @ self.vectors @ self.valid_kinship
        predicted += np.einsum("ck,ckv->cv", effects, valid.reshape(count, size, -1))
        return correlations(predicted, self.y_valid)

    def accept(self, markers: np.ndarray) -> None:
        self._n_scored, self._merged = 0, None
        for train, valid in zip(*_centre(markers, self.share, self.root), strict=True):
            inside = self.basis @ train
            outside = train - inside @ self.basis
            outside -= (self.basis @ outside) @ self.basis  # A second pass keeps the basis orthogonal.
            rank, norm, rotated = len(inside), np.linalg.norm(outside), self.vectors @ inside
            if norm > 1e-7 * np.linalg.norm(train) and rank < self.n - 1:
                # The new direction is an eigenvector of eigenvalue 0, so it comes first.
                self._extend(outside / norm)
                inside, rotated = np.append(inside, norm), np.append(norm, rotated)
                self.values = np.append(0, self.values)
            if inside.any():
                self.valid_kinship += np.outer(inside, valid)
                self.values, rotation = rank_one_eigh(self.values, rotated)
                added = len(inside) - rank
                former, self.vectors = self.vectors, np.empty_like(rotation)
                np.matmul(rotation[:, added:], former, out=self.vectors[:, :rank])
                self.vectors[:, rank:] = rotation[:, :added]

    def _extend(self, direction: np.ndarray) -> None:
        rank, along = len(self.basis), direction @ self.y_outside
        self.y_inside, self.y_outside = np.append(self.y_inside, along), self.y_outside - along * direction
        self.basis, self.valid_kinship = (room[: rank + 1] for room in self._room)
        self.basis[rank] = direction


@numba.njit(cache=True, nogil=True, fastmath=True)
def _centre(markers: np.ndarray, share: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Training dosages, centred and weighted, and validation dosages less the same means."""
    n = len(share)
    train, valid = np.empty((len(markers), n)), np.empty((len(markers), markers.shape[1] - n))
    for marker in range(len(markers)):
        row, rest = markers[marker], markers[marker, n:]
        first, shift = np.float64(row[0]), 0.0  # Measured from the first call, a constant marker is exactly zero.
        for sample in range(n):
            shift += share[sample] * (row[sample] - first)
        for sample in range(n):
            train[marker, sample] = (row[sample] - (first + shift)) * root[sample]
        for sample in range(len(rest)):
            valid[marker, sample] = rest[sample] - (first + shift)
    return train, valid


@numba.njit(cache=True, nogil=True, fastmath=True, inline="always")
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _slope(
    log_ratio: float, rows: np.ndarray, outside: np.ndarray, values: np.ndarray, n: int, work: np.ndarray
) -> float:
    """The derivative of -2 log L with respect to the log variance ratio.

    `rows` are the candidate's markers and then y, in the eigenvectors' coordinates; `outside` holds their products
    in the null space. On return, the last column of `work[0]` holds the markers' effects.
    """
    ratio, size = np.exp(log_ratio), len(rows) - 1
    once, twice = work[0], work[1]  # The rows' products through inv(K + ratio I), and through its square.
    trace = 0.0
    for i in range(size + 1):
        for j in range(i + 1):
            first, second, trace = 0.0, 0.0, 0.0
            for index in range(len(values)):
                weight = 1 / (values[index] + ratio)
                term = rows[i, index] * rows[j, index] * weight
                first += term
                second += term * weight
                trace += weight
            once[i, j] = once[j, i] = first + outside[i, j] / ratio + (i == j and i < size)
            twice[i, j] = twice[j, i] = second + outside[i, j] / ratio**2
    trace += (n - 1 - len(values)) / ratio

    # Sweeping the markers leaves their inverse, their effects and the residual sum of squares.
    for pivot in range(size):
        scale = 1 / once[pivot, pivot]
        once[pivot, pivot] = 1
        for j in range(size + 1):
            once[pivot, j] *= scale
        for i in range(size + 1):
            if i != pivot:
                factor, once[i, pivot] = once[i, pivot], 0.0
                for j in range(size + 1):
                    once[i, j] -= factor * once[pivot, j]
    residual = twice[size, size]
    for i in range(size):
        residual -= 2 * once[i, size] * twice[i, size]
        for j in range(size):
            residual += once[i, size] * once[j, size] * twice[i, j]
            trace -= once[i, j] * twice[i, j]
    return ratio * (trace - (n - 1) * residual / max(once[size, size], 1e-300))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _best_log_ratio(
    top: float, rows: np.ndarray, outside: np.ndarray, values: np.ndarray, n: int, work: np.ndarray
) -> float:
    """The first optimum on the way down from the upper bound, which is the one that rrBLUP's search finds."""
    high, at_high = LOG_HIGHEST, _slope(LOG_HIGHEST, rows, outside, values, n, work)
    if at_high <= 0:
        return high
    low = min(top, LOG_HIGHEST)
    at_low = _slope(low, rows, outside, values, n, work)
    while at_low > 0:
        if low <= LOG_LOWEST:
            return low
        high, at_high, low = low, at_low, max(low - 1, LOG_LOWEST)
        at_low = _slope(low, rows, outside, values, n, work)

    # False position, with Anderson and Bjorck's scaling.
    old, at_old, new, at_new = high, at_high, low, at_low
    point = low
    for _ in range(60):
        point = new - at_new * (new - old) / (at_new - at_old)
        at_point = _slope(point, rows, outside, values, n, work)
        if at_point == 0 or abs(point - new) < 1e-7:
            break
        if (at_point > 0) == (at_new > 0):
            shrink = 1 - at_point / at_new
            at_old *= shrink if shrink > 0 else 0.5
        else:
            old, at_old = new, at_new
        new, at_new = point, at_point
    return point


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _fit_candidates(
    train: np.ndarray, rotated: np.ndarray, values: np.ndarray, y_rotated: np.ndarray, y_outside: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each candidate: the dual coefficients along the eigenvectors, and the effects of its own markers."""
    count, size, n = train.shape
    rank = len(values)
    dual, effects = np.empty((count, rank)), np.empty((count, size))
    rows, outside, work = np.empty((size + 1, rank)), np.zeros((size + 1, size + 1)), np.empty((2, size + 1, size + 1))
    for index in range(rank):
        rows[size, index] = y_rotated[index]
    has_null_space = rank < n - 1
    outside[size, size] = _dot(y_outside, y_outside) * has_null_space
    for candidate in range(count):
        largest = values[-1] if rank else 1.0  # bounds the eigenvalues with the candidate added
        for i in range(size):
            for index in range(rank):
                rows[i, index] = rotated[candidate, i, index]
            largest += _dot(train[candidate, i], train[candidate, i])
            if has_null_space:
                outside[i, size] = outside[size, i] = _dot(train[candidate, i], y_outside)
                for j in range(i + 1):
                    whole = _dot(train[candidate, i], train[candidate, j])
                    outside[i, j] = outside[j, i] = whole - _dot(rows[i], rows[j])
                outside[i, i] = max(outside[i, i], 0.0)
        ratio = np.exp(_best_log_ratio(np.log(largest), rows, outside, values, n, work))
        for index in range(rank):
            dual[candidate, index] = y_rotated[index] / (values[index] + ratio)
        for i in range(size):
            effect = effects[candidate, i] = work[0, i, size]
            for index in range(rank):
                dual[candidate, index] -= effect * rows[i, index] / (values[index] + ratio)
    return dual, effects
