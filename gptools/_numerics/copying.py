"""A sample as a mosaic of other samples' genotypes: the Markov model of Li and Stephens (2003), without phase."""

import numba
import numpy as np

STEPS, IMPUTED = 120, 128
"""A donor's share of alt alleles is stored in a byte, in steps that hold every common ploidy's calls exactly.
Its top bit is set if the share was imputed."""
TRUST = np.float32(0.2)  # The weight of an imputed share, against that of a call.

_ONE, _LARGEST = np.float32(1), np.float32(1e15)


@numba.njit(cache=True, nogil=True)
def nearest(local: np.ndarray, scales: np.ndarray, genome: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
    """Fill each row of `columns` and `values` with the smallest of `scales` x `local` + `genome`.

    With k places to fill, each takes the least of every k-th column. That is many times quicker than a partial sort,
    and seldom loses one of the nearest few.
    """
    count = columns.shape[1]
    for sample in range(len(local)):
        best, least, scale = columns[sample], values[sample], scales[sample]
        for slot in range(count):
            least[slot] = np.inf
        for first in range(0, local.shape[1], count):
            near, far = local[sample, first : first + count], genome[sample, first : first + count]
            for slot in range(len(near)):
                distance, column, so_far = scale * near[slot] + far[slot], best[slot], least[slot]
                best[slot] = np.int32(first + slot) if distance < so_far else column
                least[slot] = distance if distance < so_far else so_far


@numba.njit(inline="always")
def _bits(words: np.ndarray, donor: int, shift: np.uint32, mask: int = IMPUTED - 1) -> np.float32:
    return np.float32(np.int32(np.uint32(words[donor] >> shift) & np.uint32(mask)))


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def copy_from_donors(
    shares: np.ndarray,
    wanted: np.ndarray,
    donors: np.ndarray,
    chosen: np.ndarray,
    priors: np.ndarray,
    places: np.ndarray,
    sharpness: float,
) -> np.ndarray:
    """What a sample copies at each wanted cell, given its calls at all other markers.

    Parameters
    ----------
    shares, wanted
        Samples x markers: the share of alt alleles or NaN, and a mask.
    donors
        Donors x markers in `STEPS`, four markers to a uint32.
    chosen, priors
        For each sample, its donors and the chance of switching to each.
    places
        The markers' positions, in expected switches.
    sharpness
        A difference d between sample and donor has the likelihood 1 / (1 + sharpness d^2)^2.

    Returns
    -------
    numpy.ndarray
        Three rows: the mean, the variance, and the weight of imputed donors. The cells come sample by sample.
    """
    n_markers, count = shares.shape[1], chosen.shape[1]
    end = 0
    for sample in range(len(wanted)):
        for marker in range(n_markers):
            end += wanted[sample, marker]
    copied = np.empty((3, end), np.float32)
    words = np.empty((donors.shape[1], count), np.uint32)
    forward, likelihoods = np.empty((n_markers + 1, count), np.float32), np.empty((n_markers + 1, count), np.float32)
    totals, where = np.ones(n_markers + 1, np.float32), np.zeros(n_markers + 1, np.float32)
    backward, scale = np.empty(count, np.float32), np.float32(sharpness / STEPS**2)
    for sample in range(len(shares) - 1, -1, -1):
        own, prior, asked = shares[sample], priors[sample], wanted[sample]
        for donor in range(count):
            row = donors[chosen[sample, donor]]
            for word in range(len(row)):
                words[word, donor] = row[word]
            forward[0, donor], backward[donor] = prior[donor], _ONE

        called = 0
        for marker in range(n_markers):
            if own[marker] >= 0:
                stay = _ONE / (_ONE + places[marker] - where[called])
                kept, moved, total = stay / totals[called], _ONE - stay, np.float32(0)
                before, after, likelihood = forward[called], forward[called + 1], likelihoods[called + 1]
                row, shift, call = words[marker >> 2], np.uint32(8 * (marker & 3)), own[marker] * np.float32(STEPS)
                for donor in range(count):
                    difference = _bits(row, donor, shift) - call
                    root = _ONE / (_ONE + scale * difference * difference)
                    value = (kept * before[donor] + moved * prior[donor]) * root * root
                    likelihood[donor], after[donor] = root * root, value
                    total += value
                called += 1
                totals[called], where[called] = total, places[marker]

        later, later_total = _LARGEST, _ONE
        for marker in range(n_markers - 1, -1, -1):
            is_called = own[marker] >= 0
            called -= is_called
            if not (is_called or asked[marker]):
                continue
            stay = _ONE / (_ONE + later - places[marker])
            kept_later, moved_later = stay / later_total, _ONE - stay
            if asked[marker]:
                stay = _ONE / (_ONE + places[marker] - where[called])
                kept, moved, before = stay / totals[called], _ONE - stay, forward[called]
                row, shift = words[marker >> 2], np.uint32(8 * (marker & 3))
                total = first = second = hearsay = np.float32(0)
                for donor in range(count):
                    weight = kept * before[donor] + moved * prior[donor]
                    weight *= kept_later * backward[donor] + moved_later
                    value, imputed = _bits(row, donor, shift), _bits(row, donor, shift, IMPUTED) > 0
                    weight *= TRUST if imputed else _ONE
                    hearsay += weight if imputed else np.float32(0)
                    total += weight
                    first += weight * value
                    second += weight * value * value
                end -= 1
                mean = first / total
                copied[0, end], copied[1, end] = mean / STEPS, abs(second / total - mean * mean) / STEPS**2
                copied[2, end] = hearsay / total
            if is_called:
                likelihood, total = likelihoods[called + 1], np.float32(0)
                for donor in range(count):
                    value = (kept_later * backward[donor] + moved_later) * likelihood[donor]
                    backward[donor] = min(value, _LARGEST)  # A donor with no chance could grow without bound.
                    total += value * prior[donor]
                later, later_total = places[marker], total
    return copied
