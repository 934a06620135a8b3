"""Passes along a pedigree. `parents` is lines x 2, with -1 for an unknown parent; parents come before offspring.

The relationship is A = T D T', where T passes half of each parent on and D holds the Mendelian sampling variances.
"""

import numba
import numpy as np

LEAST_VARIANCE = 1e-6  # Long selfing leaves no Mendelian sampling, and A would have no inverse.


@numba.njit(cache=True, nogil=True)
def generations(parents: np.ndarray) -> np.ndarray:
    """For lines in any order, the length of the longest path to a founder; -1 in a loop, and below one."""
    links = parents.ravel()
    waiting = (parents >= 0).sum(axis=1)
    first, following = np.full(len(parents), -1), np.full(len(links), -1)  # Each parent's offspring, as a linked list
    for link in np.flatnonzero(links >= 0):
        following[link], first[links[link]] = first[links[link]], link
    depth, ready = np.zeros(len(parents), np.int64), list(np.flatnonzero(waiting == 0))
    while ready:
        parent = ready.pop()
        link = first[parent]
        while link >= 0:
            line, link = link // 2, following[link]
            depth[line] = max(depth[line], depth[parent] + 1)
            waiting[line] -= 1
            if waiting[line] == 0:
                ready.append(line)
    return np.where(waiting > 0, -1, depth)


@numba.njit(cache=True, nogil=True)
def pass_up(parents: np.ndarray, values: np.ndarray) -> None:
    """Multiply lines x k `values` by T', in place."""
    for line in range(len(values) - 1, -1, -1):
        for side in range(2):
            parent = parents[line, side]
            if parent >= 0:
                for column in range(values.shape[1]):
                    values[parent, column] += 0.5 * values[line, column]


@numba.njit(cache=True, nogil=True)
def pass_down(parents: np.ndarray, values: np.ndarray) -> None:
    """Multiply lines x k `values` by T, in place."""
    for line in range(len(values)):
        for side in range(2):
            parent = parents[line, side]
            if parent >= 0:
                for column in range(values.shape[1]):
                    values[line, column] += 0.5 * values[parent, column]


@numba.njit(cache=True, nogil=True)
def diagonals(parents: np.ndarray, inbred: np.ndarray, ploidy: int) -> tuple[np.ndarray, np.ndarray]:
    """The diagonals of A and D (Kerr et al. 2012), from one column of A for each first parent (Colleau 2002).

    The lines marked `inbred` were made homozygous after their cross.
    """
    n = len(parents)
    own, sampling, between = np.empty(n), np.empty(n), np.zeros(n)
    crossed = np.flatnonzero((parents >= 0).sum(axis=1) == 2)
    crossed = crossed[np.argsort(parents[:, 0][crossed], kind="mergesort")]
    start = 0
    for line in range(n):
        inherited, variance = between[line] / 2, 0.0
        for parent in parents[line]:
            if parent < 0:
                variance += 0.5
            else:
                inherited += own[parent] / 4
                variance += (ploidy - own[parent]) / max(ploidy - 1, 1) / 4
        sampling[line] = max(ploidy - inherited if inbred[line] else variance, LEAST_VARIANCE)
        own[line] = inherited + sampling[line]

        stop = start
        while stop < len(crossed) and parents[crossed[stop], 0] == line:
            stop += 1
        if stop > start:
            offspring, start = crossed[start:stop], stop
            mates = parents[:, 1][offspring]
            column = np.zeros((max(line, mates.max()) + 1, 1))
            column[line] = 1
            pass_up(parents, column[: line + 1])
            column[: line + 1, 0] *= sampling[: line + 1]
            pass_down(parents, column)
            between[offspring] = column[:, 0][mates]
    return own, sampling
