"""The tridiagonal form, by LAPACK calls that release the interpreter's lock, as `scipy.linalg.lapack`'s do not."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


@cache
def _routine(name: str, n_arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _call(name: str, *arguments: np.ndarray | str | int) -> None:
    """Call a routine whose last argument is INFO. Fortran sees the transpose of a C-ordered array."""
    scalars: dict[type, Any] = {
        int: ctypes.c_int,
        str: lambda letter: ctypes.c_char(letter.encode()),
    }
    info = ctypes.c_int()
    pointers = [a.ctypes.data if isinstance(a, np.ndarray) else ctypes.byref(scalars[type(a)](a)) for a in arguments]
    _routine(name, len(pointers) + 1)(*pointers, ctypes.byref(info))
    if info.value:
        raise np.linalg.LinAlgError(f"{name} failed with code {info.value}")


class Tridiagonal:
    """A symmetric matrix as Q T Q', in a third of the time of an eigendecomposition. It overwrites its argument."""

    def __init__(self, matrix: np.ndarray) -> None:
        n = len(matrix)
        self._reflectors = np.ascontiguousarray(matrix, dtype=np.float64)
        self.diagonal, self.off_diagonal, self._scales = np.zeros(n), np.zeros(max(n - 1, 1)), np.zeros(n)
        work = np.empty(64 * n)
        _call("dsytrd", "L", n, self._reflectors, n, self.diagonal, self.off_diagonal, self._scales, work, len(work))

    def rotate(self, rows: np.ndarray, *, back: bool = False) -> np.ndarray:
        """Each row times Q, or with `back` times Q'."""
        out = np.array(rows, dtype=np.float64, order="C")
        count, n = out.shape
        work = np.empty(count)  # The least that LAPACK takes: for a few rows its unblocked code is the faster.
        direction = "N" if back else "T"
        _call("dormtr", "L", "L", direction, n, count, self._reflectors, n, self._scales, out, n, work, len(work))
        return out
