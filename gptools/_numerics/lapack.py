"""BLAS and LAPACK calls that work in place and release the interpreter's lock, as `scipy.linalg`'s do not."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


@cache
def _routine(library: str, name: str, n_arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _call(library: str, name: str, *arguments: np.ndarray | str | int) -> None:
    """Fortran sees the transpose of a C-ordered array."""
    scalars: dict[type, Any] = {int: ctypes.c_int, str: lambda letter: ctypes.c_char(letter.encode())}
    pointers = [a.ctypes.data if isinstance(a, np.ndarray) else ctypes.byref(scalars[type(a)](a)) for a in arguments]
    _routine(library, name, len(pointers))(*pointers)


def lapack(name: str, *arguments: np.ndarray | str | int) -> None:
    """Call a routine whose last argument, left out here, is INFO."""
    info = np.zeros(1, np.intc)
    _call("lapack", name, *arguments, info)
    if info[0]:
        raise np.linalg.LinAlgError(f"{name} failed with code {info[0]}")


def subtract_product(target: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """target -= left @ right.T, for float64 matrices whose rows are contiguous."""
    sizes, one = (target.shape[1], *left.shape), np.ones(1)
    _call("blas", "dgemm", "T", "N", *sizes, -one, *_rows(right), *_rows(left), one, *_rows(target))


def multiply_by_lower(rows: np.ndarray, lower: np.ndarray) -> None:
    """rows = rows @ lower.T, for float32 matrices, in half the time of a full product."""
    _call("blas", "strmm", "L", "U", "T", "N", *rows.shape[::-1], np.ones(1, np.float32), *_rows(lower), *_rows(rows))


def _rows(matrix: np.ndarray) -> tuple[np.ndarray, int]:
    assert matrix.strides[1] == matrix.itemsize or min(matrix.shape) <= 1
    return matrix, max(matrix.strides[0] // matrix.itemsize, matrix.shape[1])
