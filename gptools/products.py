"""The sums over markers of two samples' centred dosages: the work behind every kinship.

Diploid calls are mostly whole, so their products can be counted on bits, several times faster than BLAS multiplies.
What a filled or fractional dosage adds beyond its nearest whole one is then put right, one dosage at a time.
"""

from itertools import pairwise
from typing import Any

import numba
import numpy as np

from gptools.errors import InputError
from gptools.genotypes import Genotypes
from gptools.lanes import LANES, count_bits, load, repeat, store
from gptools.parallel import parallel_map

TILE_SAMPLES = 2048
BLOCKS_PER_TASK = 8
MOST_FRACTIONAL = 0.1  # Beyond this share of the dosages, putting them right takes longer than BLAS would.
WORD, WORDS_AT_ONCE = 32, 8


def centred_products(reference: Genotypes, g: Genotypes | None = None) -> np.ndarray:
    """Samples of `g` (by default the reference's own) x samples of `reference`, about the latter's means.

    Both are filled, and hold the same markers.
    """
    own, g = g is None, reference if g is None else g
    if len(g.markers) != len(reference.markers):
        raise InputError(f"These genotypes have {len(g.markers):,} markers, not {len(reference.markers):,}.")
    if not len(g) or not len(reference):
        return np.zeros((len(g), len(reference)))
    counted = _mostly_whole(reference) and (own or _mostly_whole(g))
    blocks = max(reference.blocks(), g.blocks(), key=len)
    tasks = [
        (rows, columns, blocks[first : first + BLOCKS_PER_TASK])
        for rows in tiles(len(g))
        for columns in tiles(len(reference))
        if not own or columns.start <= rows.start
        for first in range(0, len(blocks), BLOCKS_PER_TASK)
    ]
    centre = reference.means

    def part(task: tuple[slice, slice, list[slice]]) -> np.ndarray:
        """For a tile with itself, a matrix that gives the products once its transpose is added."""
        rows, columns, some = task
        left, right = g[rows], None if own and rows == columns else reference[columns]
        if counted:
            return _counted(left, right, some)
        return _multiplied(left, right, some, centre, np.float32 if own else np.float64)

    total = np.zeros((len(g), len(reference)))
    for (rows, columns, _), products in zip(tasks, parallel_map(part, tasks), strict=True):
        total[rows, columns] += products
    if own:
        for rows in tiles(len(g)):
            total[: rows.start, rows] = total[rows, : rows.start].T
            total[rows, rows] += total[rows, rows].T
        return _recentre(total)
    if counted:  # The counts are about a dosage of 1. About the reference's means, each row adds up to 0.
        total -= total.mean(axis=1, keepdims=True)
        from_reference = reference.sample_sums(centre - 1)
        total -= from_reference - from_reference.mean()
    return total


def _recentre(products: np.ndarray) -> np.ndarray:
    """Turn some samples' products about any dosages into those about their own means, in place."""
    means = products.mean(axis=0)
    means -= means.mean() / 2
    for rows in tiles(len(products)):
        products[rows] -= means[rows, None] + means
    return products


def tiles(n: int) -> list[slice]:
    """Even runs of samples, so few in each that their products with all others take little memory."""
    return [
        slice(*edges) for edges in pairwise(np.linspace(0, n, 1 + max(1, -(-n // TILE_SAMPLES))).astype(int).tolist())
    ]


def _mostly_whole(g: Genotypes) -> bool:
    some = g.dosages(slice(None, None, 1 + len(g.markers) // 256))
    return bool(np.count_nonzero((some != 0) & (some != 1) & (some != 2)) <= MOST_FRACTIONAL * some.size)


def _multiplied(
    left: Genotypes, right: Genotypes | None, blocks: list[slice], centre: np.ndarray, dtype: type
) -> np.ndarray:
    total = np.zeros((len(left), len(right or left)))
    for block in blocks:
        sides = [np.subtract(g.dosages(block), centre[block, None], dtype=dtype) for g in (left, right) if g]
        total += sides[0].T @ sides[-1]
    return total if right else total / 2


def _counted(left: Genotypes, right: Genotypes | None, blocks: list[slice]) -> np.ndarray:
    """Products about a dosage of 1. No `right` means `left` with itself."""
    total, planes = np.zeros((len(left), len(right or left))), []
    mirrored = np.zeros(total.shape[::-1]) if right else total
    for block in blocks:
        dosages = [g.dosages(block) for g in (left, right) if g]
        wholes, fractions = zip(*map(_bit_planes, dosages), strict=True)
        planes.append(wholes)
        for side, out in zip(range(len(dosages)), (total, mirrored), strict=False):
            if fractions[side].any():
                _add_fractions(dosages[side], fractions[side], _halfway(dosages[-1 - side]), out)
    joined = [np.concatenate(side, axis=1) for side in zip(*planes, strict=True)]
    _add_counts(joined[0], joined[-1], not right, total)
    return total + mirrored.T if right else total


@numba.njit(cache=True, nogil=True, inline="always")
def _nearest(dosage: np.float32) -> np.float32:
    return np.float32(dosage > np.float32(0.5)) + np.float32(dosage > np.float32(1.5))


@numba.njit(cache=True, nogil=True)
def _bit_planes(dosages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
def _halfway(dosages: np.ndarray) -> np.ndarray:
    """About 1, and with half of each fraction: the product of two fractions is added from both sides."""
    halfway = np.empty_like(dosages)
    for marker in range(len(dosages)):
        row, out = dosages[marker], halfway[marker]
        for sample in range(len(row)):
            out[sample] = np.float32(0.5) * (row[sample] + _nearest(row[sample])) - np.float32(1)
    return halfway


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _add_fractions(dosages: np.ndarray, fractions: np.ndarray, others: np.ndarray, out: np.ndarray) -> None:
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
def _add_counts(left: np.ndarray, right: np.ndarray, same: bool, out: np.ndarray) -> None:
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
