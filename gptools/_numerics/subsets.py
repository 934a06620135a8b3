"""Many small linear systems, each a subset of one matrix's rows and columns, solved side by side in vector lanes."""

import numba
import numpy as np

from gptools._numerics.lanes import LANES, load, store


@numba.njit(cache=True, nogil=True, error_model="numpy")
def solve_subsets(
    matrix: np.ndarray, update: np.ndarray, sign: float, chosen: np.ndarray, right: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """For each row i of `chosen`, solve (`matrix` + `sign` u u') w = `right[i]` on the chosen rows and columns.

    u is `update[i]`, the systems are positive definite, and all numbers are float32. The result is 0 where not chosen.
    `order` lists the systems to solve; those of like size should be neighbours. No system affects another's result.
    """
    solutions = np.zeros(right.shape, np.float32)
    width = len(matrix)
    places, sizes = np.zeros((LANES, width + 1), np.uint32), np.zeros(LANES, np.int64)
    lower, scaled = np.empty((0, LANES), np.float32), np.empty((width + 1, LANES), np.float32)
    for first in range(0, len(order), LANES):
        systems = order[first : first + LANES]
        for lane in range(LANES):
            size = 0
            if lane < len(systems):
                mask = chosen[systems[lane]]
                for place in range(width):
                    places[lane, size] = place
                    size += mask[place]
            sizes[lane] = size
        size = int(sizes.max())
        if len(lower) < _start(size + 1):
            lower = np.empty((_start(size + 1), LANES), np.float32)
        for row in range(size + 1):  # The identity pads the smaller systems. The last row is the right-hand side.
            for column in range(row + 1):
                for lane in range(LANES):
                    lower[_start(row) + column, lane] = row == column
        for lane in range(len(systems)):
            vector, at = update[systems[lane]], places[lane]
            for row in range(sizes[lane]):
                values, factor, out = matrix[at[row]], np.float32(sign) * vector[at[row]], lower[_start(row) :]
                for column in range(row + 1):
                    out[column, lane] = values[at[column]] + factor * vector[at[column]]
                lower[_start(size) + row, lane] = right[systems[lane], at[row]]
        _solve(lower, scaled, size)
        for lane in range(len(systems)):
            for row in range(sizes[lane]):
                solutions[systems[lane], places[lane, row]] = lower[_start(size) + row, lane]
    return solutions


@numba.njit(inline="always")
def _start(row: int) -> int:
    return row * (row + 1) >> 1


@numba.njit(cache=True, nogil=True)
def _solve(lower: np.ndarray, scaled: np.ndarray, size: int) -> None:
    """Factor packed triangles as L D L' in place. Their extra row goes in as the right-hand side and out solved."""
    for column in range(size):
        top = _start(column)
        pivot = load(lower, top + column)
        for inner in range(column):
            value = load(lower, top + inner)
            product = value * load(lower, _start(inner) + inner)
            store(scaled, inner, product)
            pivot = pivot - value * product
        store(lower, top + column, pivot)
        for row in range(column + 1, size + 1):
            start = _start(row)
            total = load(lower, start + column)
            for inner in range(column):
                total = total - load(lower, start + inner) * load(scaled, inner)
            store(lower, start + column, total / pivot)
    last = _start(size)
    for row in range(size - 1, 0, -1):
        solved = load(lower, last + row)
        for column in range(row):
            store(lower, last + column, load(lower, last + column) - solved * load(lower, _start(row) + column))
