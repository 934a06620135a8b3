"""Passes over blocks of calls, each in one loop where NumPy would make several."""

import numba
import numpy as np

PAGE = 16  # Imputed dosages are stored in rows of this many bytes.
STEPS = 240  # They run from 0 to the ploidy in this many steps, so that whole dosages are exact.
NOT_IMPUTED = 255


@numba.njit(cache=True, nogil=True, forceinline=True)
def _is_called(call: np.int8 | np.float32) -> bool | np.bool:
    return call == call if isinstance(call, np.float32) else call >= 0


@numba.njit(cache=True, nogil=True)
def decode(calls: np.ndarray, fill: np.ndarray, shift: np.ndarray) -> np.ndarray:
    dosages = np.empty(calls.shape, np.float32)
    for marker in range(len(calls)):
        row, out, stand_in, offset = calls[marker], dosages[marker], fill[marker], shift[marker]
        for sample in range(len(row)):
            out[sample] = (np.float32(row[sample]) if _is_called(row[sample]) else stand_in) - offset
    return dosages


@numba.njit(cache=True, nogil=True)
def gather_imputed(calls: np.ndarray, dosages: np.ndarray, ploidy: int) -> tuple[np.ndarray, np.ndarray]:
    """The dosages of the missing calls, a byte each, in pages; and each marker's number of pages."""
    codes, counts, at = np.zeros(len(calls) * (calls.shape[1] + PAGE), np.uint8), np.zeros(len(calls), np.int64), 0
    for marker in range(len(calls)):
        row, values, start = calls[marker], dosages[marker], at
        for sample in range(len(row)):
            if not _is_called(row[sample]):
                share = values[sample] / ploidy
                codes[at] = NOT_IMPUTED if np.isnan(share) else round(min(max(share, 0.0), 1.0) * STEPS)
                at += 1
        counts[marker] = -((start - at) // PAGE)
        at = start + counts[marker] * PAGE
    return codes[:at].reshape(-1, PAGE), counts


@numba.njit(cache=True, nogil=True)
def scatter_imputed(calls: np.ndarray, codes: np.ndarray, counts: np.ndarray, ploidy: int) -> np.ndarray:
    """The inverse of `gather_imputed`: dosages, with NaN where a call is neither made nor imputed."""
    dosages, start, width = np.empty(calls.shape, np.float32), 0, calls.shape[1]
    meaning = (np.arange(256) * ploidy / STEPS).astype(np.float32)
    meaning[NOT_IMPUTED] = np.nan
    gaps = np.empty(width + 1, np.uint32)
    for marker in range(len(calls)):
        row, out, n_gaps = calls[marker], dosages[marker], np.uint64(0)
        for sample in range(width):
            out[sample] = np.float32(row[sample]) if _is_called(row[sample]) else np.float32(np.nan)
        if counts[marker]:
            for sample in range(width):  # Without a branch, which scattered gaps would make unpredictable.
                gaps[n_gaps] = sample
                n_gaps += np.uint64(not _is_called(row[sample]))
            for gap in range(min(np.int64(n_gaps), counts[marker] * PAGE)):
                out[gaps[gap]] = meaning[codes[start + gap]]
            start += counts[marker] * PAGE
    return dosages


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def sum_samples(calls: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.empty((2, len(calls)))
    for marker in range(len(calls)):
        row, total, absent = calls[marker], 0.0, 0.0
        for sample in range(len(row)):
            called, weight = _is_called(row[sample]), weights[sample]
            total += weight * (np.float64(row[sample]) if called else 0.0)
            absent += 0.0 if called else weight
        sums[0, marker], sums[1, marker] = total, absent
    return sums


@numba.njit(cache=True, nogil=True)
def count_samples(calls: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """`sum_samples` of whole calls with weights of 0 and 1, in a fraction of the time."""
    sums = np.empty((2, len(calls)))
    for marker in range(len(calls)):
        row, total, absent = calls[marker], np.int32(0), np.int32(0)
        for sample in range(len(row)):
            call = np.int8(row[sample] & -taken[sample])
            total, absent = np.int32(total + np.uint8(max(call, np.int8(0)))), np.int32(absent + (np.uint8(call) >> 7))
        sums[0, marker], sums[1, marker] = total, absent
    return sums


@numba.njit(cache=True, nogil=True)
def sum_markers(calls: np.ndarray, fill: np.ndarray, effects: np.ndarray) -> np.ndarray:
    sums = np.zeros(calls.shape[1])
    for marker in range(len(calls)):
        row, stand_in, effect = calls[marker], fill[marker], effects[marker]
        for sample in range(len(row)):
            sums[sample] += effect * (np.float32(row[sample]) if _is_called(row[sample]) else stand_in)
    return sums


@numba.njit(cache=True, nogil=True)
def unpack(packed: np.ndarray, n_samples: int) -> np.ndarray:
    """Bytes coded as in PLINK's bed files, as calls."""
    calls, fours = np.empty((len(packed), n_samples), np.int8), np.empty(packed.shape[1], np.uint32)
    singles = fours.view(np.int8)
    for marker in range(len(packed)):
        row, out = packed[marker], calls[marker]
        for place in range(len(row)):
            byte = np.uint32(row[place])
            spread = np.uint32(byte | byte << 6 | byte << 12 | byte << 18)
            low, high = np.uint32(spread & 0x01010101), np.uint32(spread >> 1 & 0x01010101)
            fours[place] = np.uint32(0x02020202 - low - high) | np.uint32((low & ~high) << 7)
        for sample in range(n_samples):
            out[sample] = singles[sample]
    return calls


@numba.njit(cache=True, nogil=True)
def transpose(block: np.ndarray) -> np.ndarray:
    """In tiles that fit the cache, which NumPy's copy does not use."""
    out = np.empty(block.shape[::-1], block.dtype)
    for first in range(0, len(block), 32):
        tile = block[first : first + 32]
        for column in range(len(out)):
            for row in range(len(tile)):
                out[column, np.uint64(first + row)] = tile[row, column]
    return out


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def tally_calls(dosages: np.ndarray, ploidy: int) -> np.ndarray:
    """For each marker, the number of calls nearest to each whole dosage, and then the sum of the calls."""
    tallies = np.zeros((len(dosages), ploidy + 2))
    for marker in range(len(dosages)):
        row, total = dosages[marker], 0.0
        for level in range(ploidy + 1):
            low, high, count = np.float32(level - 0.5), np.float32(level + 0.5), np.int32(0)
            for sample in range(len(row)):
                count += np.int32((row[sample] >= low) & (row[sample] < high))
            tallies[marker, level] = count
        for sample in range(len(row)):
            total += 0.0 if np.isnan(row[sample]) else row[sample]
        tallies[marker, -1] = total
    return tallies


@numba.njit(cache=True, nogil=True, fastmath=True)
def prune_linked(rows: np.ndarray, chrom: np.ndarray, keep: np.ndarray, first: int, r2: float, window: int) -> None:
    """From `first` on, clear `keep` where a standardised row is linked to a kept one just before it."""
    for marker in range(first, len(rows)):
        for other in range(marker - 1, max(marker - window, 0) - 1, -1):
            if keep[other] and chrom[other] == chrom[marker]:
                r = np.float32(0)
                for sample in range(rows.shape[1]):
                    r += rows[marker, sample] * rows[other, sample]
                if r * r > r2:
                    keep[marker] = False
                    break


def discordance(ours: np.ndarray, theirs: np.ndarray, ploidy: int) -> tuple[np.ndarray, np.ndarray]:
    """For all pairs of columns of whole dosages: the share of their common calls that differ, and their number."""
    left, right = ([(side == level).astype(np.float32) for level in range(ploidy + 1)] for side in (ours, theirs))
    shared = sum(left[1:], left[0]).T @ sum(right[1:], right[0])
    alike = sum(one.T @ other for one, other in zip(left, right, strict=True))
    return (shared - alike) / np.maximum(shared, 1), shared


@numba.njit(cache=True, nogil=True)
def compare_pairs(dosages: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of rows, how many markers both have, and at how many they differ."""
    counts = np.zeros((2, len(first)), np.int64)
    for pair in range(len(first)):
        one, other, both, unlike = dosages[first[pair]], dosages[second[pair]], 0, 0
        for marker in range(len(one)):
            gap = abs(one[marker] - other[marker])
            both += gap >= 0
            unlike += gap >= 0.5
        counts[0, pair], counts[1, pair] = both, unlike
    return counts
