"""Update an eigendecomposition by a matrix of rank one."""

import numba
import numpy as np


def rank_one_eigh(values: np.ndarray, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors (as rows) of diag(values) + vector vector', for ascending `values`."""
    n, norm = len(values), float(np.linalg.norm(vector))
    # The secular equation takes O(n^2), but needs distinct poles that all carry weight.
    if n < 3 or np.abs(vector).min() <= 1e-10 * norm or np.diff(values).min() <= 1e-13 * values[-1]:
        roots, columns = np.linalg.eigh(np.diag(values) + np.outer(vector, vector))
        return roots, columns.T
    origins, offsets = _secular_roots(values, vector * vector)
    return origins + offsets, _secular_vectors(values, vector, origins, offsets)


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _secular_sums(poles: np.ndarray, squares: np.ndarray, origin: float, offset: float) -> tuple[float, float]:
    value, slope = 0.0, 0.0
    for index in range(len(poles)):
        inverse = 1 / _gap(poles[index], origin, offset)
        value += squares[index] * inverse
        slope += squares[index] * inverse * inverse
    return value, slope


@numba.njit(cache=True, nogil=True, fastmath=False)
def _gap(pole: float, origin: float, offset: float) -> float:
    """Pole less root. It is compiled without fastmath, since the order of the subtractions keeps it accurate."""
    return (pole - origin) - offset


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _secular_roots(poles: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The roots of 1 + sum(squares / (poles - x)), each as its nearest pole and an offset (Bunch et al. 1978).

    Each step fits one pole to the terms on either side of the root. LAPACK's solver does the like, unvectorised.
    """
    n = len(poles)
    origins, offsets = poles.copy(), np.empty(n)
    for root in range(n):
        cut = min(root + 1, n - 1)  # The last root lies beyond the two poles that describe it.
        width = poles[root + 1] - poles[root] if root < n - 1 else 2 * squares.sum()
        low, high, offset = 0.0, width, width / 2
        for step in range(200):
            left, left_slope = _secular_sums(poles[:cut], squares[:cut], origins[root], offset)
            right, right_slope = _secular_sums(poles[cut:], squares[cut:], origins[root], offset)
            value = 1 + left + right
            if abs(value) <= 2e-15 * (1 + abs(left) + abs(right)):
                break
            if step == 0 and value < 0 and root < n - 1:
                origins[root], low, high, offset = poles[root + 1], -width, 0.0, -width / 2
            low, high = (offset, high) if value < 0 else (low, offset)
            below, above = _gap(poles[cut - 1], origins[root], offset), _gap(poles[cut], origins[root], offset)
            c = value - below * left_slope - above * right_slope
            a, b = (below + above) * value - below * above * (left_slope + right_slope), below * above * value
            radical = np.sqrt(abs(a * a - 4 * b * c)) * (1 if root < n - 1 else -1)
            moved = offset + (2 * b / (a + radical) if a * radical > 0 else (a - radical) / (2 * c))
            if abs(moved - offset) <= 1e-9 * abs(offset):  # Convergence is quadratic, so this step is the last.
                offset = moved
                break
            offset = moved if low < moved < high else (low + high) / 2
        offsets[root] = offset
    return origins, offsets


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _secular_vectors(poles: np.ndarray, vector: np.ndarray, origins: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Built from the vector for which the roots are exact, so that they are orthogonal (Gu and Eisenstat 1994)."""
    n = len(poles)
    rows, exact = np.empty((n, n)), np.ones(n)
    for root in range(n):
        row, pole, origin, offset = rows[root], poles[root], origins[root], offsets[root]
        for index in range(n):
            row[index] = _gap(poles[index], origin, offset)
            exact[index] *= row[index] / (poles[index] - pole if index != root else -1.0)
    exact = np.copysign(np.sqrt(exact), vector)
    for root in range(n):
        row = rows[root]
        for index in range(n):
            row[index] = exact[index] / row[index]
        row *= 1 / np.sqrt(row @ row)
    return rows
