"""Count the products of whole diploid dosages on bits, and add what their fractions contribute."""

from typing import Any

import numba
import numpy as np

from gptools._numerics.lanes import LANES, count_bits, load, repeat, store

WORD, WORDS_AT_ONCE = 32, 8


@numba.njit(cache=True, nogil=True, inline="always")
def _nearest(dosage: np.float32) -> np.float32:
    return np.float32(dosage > np.float32(0.5)) + np.float32(dosage > np.float32(1.5))


@numba.njit(cache=True, nogil=True)
def bit_planes(dosages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Groups of samples x words x (is 1, is 2) x `LANES`, padded with 1; and words x samples, set at fractions."""
    m, n = dosages.shape
    n_words, n_groups = -(-m // (WORD * WORDS_AT_ONCE)) * WORDS_AT_ONCE, -(-n // LANES)
    planes, fractions = np.empty((n_groups, n_words, 2, LANES), np.int32), np.zeros((n_words, n), np.uint32)
    above_half, is_two = np.empty(n_groups * LANES, np.uint32), np.empty(n_groups * LANES, np.uint32)
    for word in range(n_words):
        above_half[:], is_two[:], odd = 0xFFFFFFFF, 0, fractions[word]
        for marker in range(word * WORD, min(m, (word + 1) * WORD)):
            row, bit, none = dosages[marker], np.uint32(1 << marker % WORD), np.uint32(0)
            for sample in range(n):
                dosage = row[sample]
                above_half[sample] ^= none if dosage > np.float32(0.5) else bit
                is_two[sample] |= bit if dosage > np.float32(1.5) else none
                odd[sample] |= bit if dosage != _nearest(dosage) else none
        for group in range(n_groups):
            for lane in range(LANES):
                at = np.uint64(group * LANES + lane)
                planes[group, word, 0, lane] = above_half[at] ^ is_two[at]
                planes[group, word, 1, lane] = is_two[at]
    return planes, fractions


@numba.njit(cache=True, nogil=True)
def half_fractions(dosages: np.ndarray) -> np.ndarray:
    """About 1, and with half of each fraction: the product of two fractions is added from both sides."""
    halfway = np.empty_like(dosages)
    for marker in range(len(dosages)):
        row, out = dosages[marker], halfway[marker]
        for sample in range(len(row)):
            out[sample] = np.float32(0.5) * (row[sample] + _nearest(row[sample])) - np.float32(1)
    return halfway


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def add_fractions(dosages: np.ndarray, fractions: np.ndarray, others: np.ndarray, out: np.ndarray) -> None:
    markers, sizes = np.zeros(len(dosages) + 4, np.uint64), np.zeros(len(dosages) + 4)
    for sample in range(len(out)):
        count, target = 0, out[sample]
        for word in range(len(fractions)):
            waiting = np.int64(fractions[word, sample])
            while waiting:
                marker = word * WORD + int(np.log2(waiting & -waiting))
                markers[count], sizes[count] = marker, dosages[marker, sample] - _nearest(dosages[marker, sample])
                count, waiting = count + 1, waiting & (waiting - 1)
        sizes[count : count + 4] = 0
        for at in range(0, count, 4):  # Four at a time, for one load and store of the target.
            a, b, c, d = others[markers[at]], others[markers[at + 1]], others[markers[at + 2]], others[markers[at + 3]]
            p, q, r, s = sizes[at], sizes[at + 1], sizes[at + 2], sizes[at + 3]
            for other in range(len(target)):
                target[other] += p * a[other] + q * b[other] + r * c[other] + s * d[other]


@numba.njit(cache=True, nogil=True)
def add_counts(left: np.ndarray, right: np.ndarray, same: bool, out: np.ndarray) -> None:
    """Sum 1 less the product, which is 0, 1 or 2, in carry-save adders that rarely need a bit count (Harley, Seal)."""
    n_groups, n_words = right.shape[:2]
    counts, flat = np.empty(LANES, np.int32), left.reshape(-1)
    for group in range(n_groups):
        for sample in range(group * LANES * same, len(out)):
            ones = twos = fours = eights = total = repeat(0)
            at, row = sample // LANES * n_words * 2 * LANES + sample % LANES, group * n_words * 2
            for _ in range(n_words // WORDS_AT_ONCE):
                ones, twos, fours, first = _add_four_words(ones, twos, fours, flat, at, right, row)
                ones, twos, fours, second = _add_four_words(ones, twos, fours, flat, at + 8 * LANES, right, row + 8)
                eights, sixteens = _add(eights, first, second)
                total = total + count_bits(sixteens)
                at, row = at + 16 * LANES, row + 16
            for bits in (eights, fours, twos, ones):
                total = total + total + count_bits(bits)
            store(counts, 0, repeat(n_words * WORD) - total)
            for other in range(group * LANES, min((group + 1) * LANES, sample + 1 if same else out.shape[1])):
                out[sample, other] += counts[other % LANES] / (2 if same and other == sample else 1)


@numba.njit(forceinline=True)
def _add_four_words(ones: Any, twos: Any, fours: Any, left: np.ndarray, at: int, right: np.ndarray, row: int) -> Any:
    ones, twos, first = _add_two_words(ones, twos, left, at, right, row)
    ones, twos, second = _add_two_words(ones, twos, left, at + 4 * LANES, right, row + 4)
    fours, carry = _add(fours, first, second)
    return ones, twos, fours, carry


@numba.njit(forceinline=True)
def _add_two_words(ones: Any, twos: Any, left: np.ndarray, at: int, right: np.ndarray, row: int) -> Any:
    ones, first = _add_word(ones, left, at, right, row)
    ones, second = _add_word(ones, left, at + 2 * LANES, right, row + 2)
    twos, carry = _add(twos, first, second)
    return ones, twos, carry


@numba.njit(forceinline=True)
def _add_word(ones: Any, left: np.ndarray, at: int, right: np.ndarray, row: int) -> Any:
    """A heterozygote on either side adds 1, and opposite homozygotes add 2."""
    either = repeat(left[np.uint64(at)]) | load(right, row)
    opposite = repeat(left[np.uint64(at + LANES)]) ^ load(right, row + 1)
    return ones ^ either, opposite ^ (either & (opposite ^ ones))


@numba.njit(forceinline=True)
def _add(a: Any, b: Any, c: Any) -> Any:
    return a ^ b ^ c, (a & b) | ((a ^ b) & c)
