"""Draw folds and held-out sets that keep groups whole."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gptools._util.errors import InputError

type Seed = int | Sequence[int] | np.random.Generator | None


def draw_folds(n: int, folds: int, *, groups: ArrayLike | None = None, seed: Seed = 1) -> np.ndarray:
    """A fold from 1 to `folds` for each of `n` samples, as even in size as the groups allow.

    >>> draw_folds(6, 2, groups=list("aabbcc"), seed=3)
    array([1, 1, 2, 2, 1, 1])
    """
    numbers = group_numbers(n, groups)
    sizes = np.bincount(numbers)
    if folds < 2:
        raise InputError(f"There must be at least 2 folds, not {folds}.")
    if len(sizes) < folds:
        what = "samples" if groups is None else "groups"
        raise InputError(
            f"{folds} folds need at least {folds} {what}, but there are {len(sizes)}. Ask for fewer folds."
        )
    order = np.random.default_rng(seed).permutation(len(sizes))
    # Groups that are large for a fold go first, or one drawn last would leave the folds uneven.
    order = order[np.argsort(-(sizes[order] * 4 * folds // n), kind="stable")]
    fold, filled = np.empty(len(sizes), int), np.zeros(folds, int)
    for group in order:
        fold[group] = filled.argmin()
        filled[fold[group]] += sizes[group]
    return fold[numbers] + 1


def draw_held_out(n: int, share: float, *, groups: ArrayLike | None = None, seed: Seed = 1) -> np.ndarray:
    """A mask over `n` samples that holds about `share` of them: at least one group, and never all."""
    numbers = group_numbers(n, groups)
    sizes = np.bincount(numbers)
    if len(sizes) < 2:
        raise InputError("All samples are in one group, so none can be held out.")
    order = np.random.default_rng(seed).permutation(len(sizes))
    held, room = np.zeros(len(sizes), bool), share * n
    for group in order:
        if sizes[group] < 2 * room:  # Taking it brings the count nearer to the target.
            held[group] = True
            room -= sizes[group]
    if not held.any():
        held[order[sizes[order].argmin()]] = True
    if held.all():
        held[order[-1]] = False
    return held[numbers]


def group_numbers(n: int, groups: ArrayLike | None) -> np.ndarray:
    """Each of `n` samples' group, numbered from 0. With no `groups`, each sample is its own."""
    return np.arange(n) if groups is None else pd.factorize(np.asarray(groups))[0]
