"""The places where a tree may split: half-way between the whole dosages that the training samples have."""

from typing import NamedTuple

import numba
import numpy as np

from gptools._numerics.lanes import LANES

LARGEST_DOSAGE = 127


class Cuts(NamedTuple):
    """A sample goes right at a cut if its value in `column` is above `threshold`. The columns ascend."""

    column: np.ndarray
    threshold: np.ndarray


@numba.njit(cache=True, nogil=True)
def find_cuts(inputs: np.ndarray, n_train: int) -> Cuts:
    """The cuts of columns x samples, from its first `n_train` samples. A fraction counts as the nearest whole."""
    column, threshold = [np.int32(0)][:0], [np.float32(0)][:0]
    seen = np.empty(2 * LARGEST_DOSAGE + 1, np.bool_)
    for index in range(len(inputs)):
        seen[:] = False
        for value in inputs[index, :n_train]:
            whole = min(max(np.ceil(value - 0.5), -LARGEST_DOSAGE), LARGEST_DOSAGE)
            seen[np.uint32(whole + LARGEST_DOSAGE)] = True
        lower = -1
        for upper in range(len(seen)):
            if seen[upper] and lower >= 0:
                column.append(np.int32(index))
                threshold.append(np.float32((lower + upper) / 2 - LARGEST_DOSAGE))
            lower = upper if seen[upper] else lower
    return Cuts(np.array(column), np.array(threshold))


@numba.njit(cache=True, nogil=True)
def cut_sides(inputs: np.ndarray, cuts: Cuts) -> np.ndarray:
    """Cuts x samples: all bits set where the sample goes right, so that the value can serve as a mask."""
    sides = np.empty((len(cuts.column), inputs.shape[1]), np.int8)
    for cut in range(len(sides)):
        values, threshold, out = inputs[cuts.column[cut]], cuts.threshold[cut], sides[cut]
        for sample in range(len(values)):
            out[sample] = -1 if values[sample] > threshold else 0
    return sides


@numba.njit(cache=True, nogil=True)
def extend_tiles(tiles: np.ndarray, used: int, sides: np.ndarray) -> np.ndarray:
    """Tiles x samples x `LANES` cuts: the `used` cuts of `tiles`, then those of `sides`. Spare lanes split nothing."""
    extended = np.zeros(((used + len(sides) + LANES - 1) // LANES, sides.shape[1], LANES), np.int8)
    old, new = tiles.reshape(-1), extended.reshape(-1)
    for position in range(len(old)):
        new[position] = old[position]
    for cut in range(len(sides)):
        tile, lane = divmod(used + cut, LANES)
        for sample in range(sides.shape[1]):
            extended[tile, sample, lane] = sides[cut, sample]
    return extended


def no_tiles(n_samples: int) -> np.ndarray:
    return np.empty((0, n_samples, LANES), np.int8)
