"""Factor a samples x samples matrix. Large ones are kept as strips of their lower half, and use all cores."""

from itertools import pairwise

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dgeqrt, dormqr, dsytrd, dtrtri

from gptools._util.cached import cached
from gptools._util.parallel import parallel_map, serial_blas

STRIP_ROWS = 512
BAND = 64
MOST_FOR_TRIDIAGONAL = 1500  # Beyond the cache, that reduction waits for memory.


def band_reduce(matrix: np.ndarray, scale: np.ndarray) -> Tridiagonal | Banded:
    """The matrix, scaled on both sides, as Q B Q' with a narrow band B. That is far cheaper than its eigenvectors."""
    return (Tridiagonal if len(matrix) <= MOST_FOR_TRIDIAGONAL else Banded)(matrix, scale)


class Tridiagonal:
    def __init__(self, matrix: np.ndarray, scale: np.ndarray) -> None:
        scaled = np.asarray(matrix * scale * scale[:, None], float).T
        packed, diagonal, below, self._scales, _ = dsytrd(scaled, lower=True, lwork=64 * len(scaled), overwrite_a=True)
        self._reflectors = np.asfortranarray(packed[1:, :-1])
        self.band = np.array([diagonal, np.append(below, 0)])
        """The diagonal, and below it each further one, as LAPACK stores a band."""

    def rotate(self, rows: np.ndarray, *, back: bool = False) -> np.ndarray:
        """Each row times Q, or with `back` times Q'."""
        out = np.array(rows, dtype=np.float64)
        if self._reflectors.size:  # With the least workspace LAPACK runs unblocked, which for a few rows is faster.
            out[:, 1:] = dormqr("L", "N" if back else "T", self._reflectors, self._scales, out[:, 1:].T, len(out))[0].T
        return out


class Banded:
    """Reduces `BAND` columns at a time, by matrix products alone (Bischof, Lang and Sun 2000)."""

    def __init__(self, matrix: np.ndarray, scale: np.ndarray) -> None:
        n = len(matrix)
        self._strips = [
            np.multiply(matrix[rows, : rows.stop] * scale[: rows.stop], scale[rows, None], order="C")
            for rows in _strip_rows(n, STRIP_ROWS)
        ]
        self._mixes: list[np.ndarray] = []
        self.band = np.zeros((BAND + 1, n))
        for start in range(0, n, BAND):
            below = np.concatenate(self._columns(start, start))
            if len(below) > BAND:
                below[BAND:] = self._reflect(start)
            for offset in range(min(BAND + 1, len(below))):
                diagonal = np.diagonal(below, -offset)
                self.band[offset, start : start + len(diagonal)] = diagonal

    def rotate(self, rows: np.ndarray, *, back: bool = False) -> np.ndarray:
        out = np.array(rows, dtype=np.float64)
        for number, mix in list(enumerate(self._mixes))[:: -1 if back else 1]:
            start, end = number * BAND, (number + 1) * BAND
            vectors = np.concatenate(self._columns(start, end))[:, : len(mix)]
            out[:, end:] -= out[:, end:] @ vectors @ (mix.T if back else mix) @ vectors.T
        return out

    def _columns(self, start: int, first_row: int) -> list[np.ndarray]:
        return [part[:, start : start + BAND] for part in self._from(first_row)]

    def _from(self, first_row: int) -> list[np.ndarray]:
        return [strip[first_row - strip.shape[1] :] for strip in self._strips if strip.shape[1] > first_row]

    def _reflect(self, start: int) -> np.ndarray:
        """Clear some columns below the band, keep the reflectors in their place, and return what is left of them."""
        end = start + BAND
        panel = np.concatenate(self._columns(start, end))
        count = min(panel.shape)
        panel, mix, _ = dgeqrt(count, panel)
        vectors, mix = np.ascontiguousarray(np.tril(panel[:, :count], -1)), np.triu(mix)
        np.fill_diagonal(vectors, 1)
        parts = [(slice(part.shape[1] - len(part) - end, part.shape[1] - end), part) for part in self._from(end)]

        def multiply(item: tuple[slice, np.ndarray]) -> np.ndarray:
            rows, strip = item
            strip[:, start : start + count] = vectors[rows]
            rest = strip[:, end:]
            return np.concatenate([rest[:, : rows.start].T @ vectors[rows], rest @ vectors[: rows.stop]])

        moved = np.zeros_like(vectors)
        for product in parallel_map(multiply, parts):
            moved[: len(product)] += product
        moved = moved @ mix
        moved -= vectors @ (mix.T @ (vectors.T @ moved) / 2)
        left, right = np.hstack([vectors, moved]), np.hstack([moved, vectors])

        def update(item: tuple[slice, np.ndarray]) -> None:
            rows, strip = item
            strip[:, end:] -= left[rows] @ right[: rows.stop].T

        list(parallel_map(update, parts[::-1]))
        self._mixes.append(mix)
        return np.triu(panel)


class Whitener:
    """The lower triangle W for which W y has independent errors of variance 1, if y has `kernel` + diag(`noise`)."""

    @serial_blas()
    def __init__(self, kernel: np.ndarray, noise: np.ndarray) -> None:
        covariance = np.array(kernel, float, order="C")
        covariance[np.diag_indices_from(covariance)] += noise
        factor = cholesky(covariance.T, overwrite_a=True, check_finite=False)
        self._matrix = dtrtri(factor, overwrite_c=True)[0].T
        # Products with strips skip the zeros, and unlike SciPy's triangular products they let other threads run.
        self._strips = [self._matrix[rows, : rows.stop] for rows in _strip_rows(len(kernel), STRIP_ROWS // 4)]

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Each row times W'."""
        return np.hstack(list(parallel_map(lambda strip: rows[:, : strip.shape[1]] @ strip.T, self._strips)))

    def apply_transposed(self, rows: np.ndarray) -> np.ndarray:
        """Each row times W."""
        return rows @ self._matrix

    def squared_lengths(self, rows: np.ndarray) -> np.ndarray:
        """Of each row times W', in single precision."""
        parts = (rows[:, : strip.shape[1]] @ strip.T for strip in self._single)
        return sum((np.vecdot(part, part) for part in parts), np.zeros(len(rows)))

    @cached
    def _single(self) -> list[np.ndarray]:
        return [strip.astype(np.float32) for strip in self._strips]


class Weighting:
    """The `Whitener` of independent errors with the variances 1 / `weight`."""

    def __init__(self, weight: np.ndarray) -> None:
        self._root = np.sqrt(weight)

    def apply(self, rows: np.ndarray) -> np.ndarray:
        return rows * self._root

    apply_transposed = apply

    def squared_lengths(self, rows: np.ndarray) -> np.ndarray:
        return (np.square(rows, out=rows) @ np.square(self._root, dtype=np.float32)).astype(np.float64)


def _strip_rows(n: int, size: int) -> list[slice]:
    return [slice(*edges) for edges in pairwise([*range(0, n, size), n])]
