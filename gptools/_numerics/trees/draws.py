"""Random numbers at a few cycles each. A stream is one uint64 in an array, so that a tree depends on its seed alone."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True, inline="always")
def draw_bits(stream: np.ndarray) -> np.uint64:
    """64 bits from SplitMix64 (Steele, Lea and Flood 2014)."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@numba.njit(cache=True, nogil=True, inline="always")
def draw_below(stream: np.ndarray, limit: int) -> np.uint32:
    return np.uint32((draw_bits(stream) >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@numba.njit(cache=True, nogil=True)
def draw_bootstrap(stream: np.ndarray, counts: np.ndarray) -> None:
    """Fill `counts` with how often each sample comes up in as many draws as there are samples."""
    counts[:] = 0
    for _ in range(len(counts)):
        counts[draw_below(stream, len(counts))] += 1
