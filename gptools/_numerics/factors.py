"""Factor a samples x samples matrix. Large ones are kept as strips of their lower half, and use all cores."""

from functools import partial
from itertools import pairwise

import numpy as np

from gptools._numerics.lapack import lapack, multiply_by_lower, subtract_product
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
        n = len(matrix)
        self._reflectors, self._scales = np.ascontiguousarray(matrix * scale * scale[:, None], float), np.zeros(n)
        self.band, work = np.zeros((2, n)), np.empty(64 * n)
        """The diagonal, and below it each further one, as LAPACK stores a band."""
        lapack("dsytrd", "L", n, self._reflectors, n, *self.band, self._scales, work, len(work))

    def rotate(self, rows: np.ndarray, *, back: bool = False) -> np.ndarray:
        """Each row times Q, or with `back` times Q'."""
        out = np.array(rows, dtype=np.float64, order="C")
        count, n = out.shape
        work = np.empty(count)  # The least that LAPACK takes: for a few rows its unblocked code is the faster.
        direction = "N" if back else "T"
        lapack("dormtr", "L", "L", direction, n, count, self._reflectors, n, self._scales, out, n, work, len(work))
        return out


class Banded:
    """Reduces `BAND` columns at a time, by matrix products alone (Bischof, Lang and Sun 2000)."""

    def __init__(self, matrix: np.ndarray, scale: np.ndarray) -> None:
        n = len(matrix)
        self._strips = [
            np.multiply(matrix[rows, : rows.stop], scale[: rows.stop], order="C") for rows in _strip_rows(n)
        ]
        for rows, strip in zip(_strip_rows(n), self._strips, strict=True):
            strip *= scale[rows, None]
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
        panel = np.asfortranarray(np.concatenate(self._columns(start, end)))
        height, count = len(panel), min(panel.shape)
        mix, work = np.zeros((count, count), order="F"), np.empty(BAND * count)
        lapack("dgeqrt", height, BAND, count, panel, height, mix, count, work)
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
        list(parallel_map(lambda item: subtract_product(item[1][:, end:], left[item[0]], right), parts[::-1]))
        self._mixes.append(mix)
        return np.triu(panel)


class Whitener:
    """The lower triangle W for which W y has independent errors of variance 1, if y has `kernel` + diag(`noise`)."""

    @serial_blas()
    def __init__(self, kernel: np.ndarray, noise: np.ndarray) -> None:
        self._strips: list[np.ndarray] = []
        for rows in _strip_rows(len(kernel)):
            variance, regression = kernel[rows, rows] + np.diag(noise[rows]), np.zeros((len(noise[rows]), rows.stop))
            for explained, slopes in parallel_map(partial(_regress, kernel[rows]), self._strips):
                variance -= explained
                regression[:, : slopes.shape[1]] -= slopes
            np.fill_diagonal(regression[:, rows], 1)
            inverse = np.linalg.cholesky(variance)
            lapack("dtrtri", "U", "N", len(inverse), inverse, len(inverse))
            self._strips.append(inverse @ regression)

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Each row times W'."""
        return np.hstack(list(parallel_map(lambda strip: rows[:, : strip.shape[1]] @ strip.T, self._strips)))

    def apply_transposed(self, rows: np.ndarray) -> np.ndarray:
        """Each row times W."""
        out = np.zeros(rows.shape)
        for own, strip in zip(_strip_rows(rows.shape[1]), self._strips, strict=True):
            out[:, : own.stop] += rows[:, own] @ strip
        return out

    def squared_lengths(self, rows: np.ndarray) -> np.ndarray:
        """Of each row times W', in single precision. `rows` is overwritten."""
        multiply_by_lower(rows, self._single)
        return np.vecdot(rows, rows).astype(np.float64)

    @cached
    def _single(self) -> np.ndarray:
        dense = np.zeros((self._strips[-1].shape[1],) * 2, np.float32)
        for rows, strip in zip(_strip_rows(len(dense)), self._strips, strict=True):
            dense[rows, : rows.stop] = strip
        return dense


class Weighting:
    """The `Whitener` of independent errors with the variances 1 / `weight`."""

    def __init__(self, weight: np.ndarray) -> None:
        self._root = np.sqrt(weight)

    def apply(self, rows: np.ndarray) -> np.ndarray:
        return rows * self._root

    apply_transposed = apply

    def squared_lengths(self, rows: np.ndarray) -> np.ndarray:
        return (np.square(rows, out=rows) @ np.square(self._root, dtype=np.float32)).astype(np.float64)


def _regress(covariances: np.ndarray, strip: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the whitened samples of one strip explain of some later samples, and by which slopes."""
    shared = covariances[:, : strip.shape[1]] @ strip.T
    return shared @ shared.T, shared @ strip


def _strip_rows(n: int) -> list[slice]:
    return [slice(*edges) for edges in pairwise([*range(0, n, STRIP_ROWS), n])]
