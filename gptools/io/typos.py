"""Find values that lie too far from the others to be measurements, such as 1862 for 18.62."""

import numpy as np

MISSING_CODES = (-1, 99, 999, 9999, 99999)
FEWEST_VALUES = 10
TAIL = 20


def stray_values(values: np.ndarray, *, upper_only: bool = False) -> np.ndarray:
    """Mark the few values that a very wide gap cuts off from the rest.

    The gap is measured against the range of the rest and against the length of their own tail, so that a skewed
    trait, a rare class or a second mode passes.

    Parameters
    ----------
    values
        One trait's values; NaN where missing.
    upper_only
        Whether to let low values pass, as those of plots that failed.

    Returns
    -------
    numpy.ndarray
        True for each stray value.

    Examples
    --------
    >>> stray_values(np.array([*range(8, 20), 1862.0])).nonzero()[0].tolist()
    [12]
    """
    ordered = np.sort(values[~np.isnan(values)])
    repeated_code = np.isin(ordered, MISSING_CODES) & (np.diff(ordered, prepend=np.nan) == 0)
    ordered = ordered[~repeated_code]  # Many cells with one code would pass for a second mode.
    if len(ordered) < FEWEST_VALUES or _is_score(ordered):
        return np.zeros(len(values), bool)
    most = min(max(3, len(ordered) // 50), len(ordered) // FEWEST_VALUES)
    # A stray value at one end widens the range, and so can hide one at the other.
    above = _first_above(ordered, most)
    below = -np.inf if upper_only else _last_below(ordered[ordered < above], most)
    above = min(above, _first_above(ordered[ordered > below], most))
    return (values >= above) | (values <= below)


def _is_score(ordered: np.ndarray) -> bool:
    """Whole scores up to 10, and percentages of which many are 0, reach their ends in honest records."""
    in_scores = ordered[-1] <= 10 and not (ordered % 1).any()
    in_percent = ordered[-1] <= 98 or ordered[-1] == 100
    return bool(
        ordered[0] >= 0 and (in_scores or (in_percent and np.mean(ordered == 0) >= 0.2 and len(set(ordered)) > 3))
    )


def _first_above(ordered: np.ndarray, most: int, *, signed: bool = False) -> float:
    cuts = np.arange(max(1, len(ordered) - most), len(ordered))
    gaps, ranges = ordered[cuts] - ordered[cuts - 1], ordered[cuts - 1] - ordered[0]
    signed = signed or ordered[0] < 0
    for cut in cuts[(gaps > (5 if signed else 2.5) * ranges) & (ranges > 0)]:
        if signed or len(set(ordered[:cut])) == 2 or _beyond_tail(ordered[cut], ordered[:cut]):
            return float(ordered[cut])
    return np.inf


def _beyond_tail(value: float, rest: np.ndarray) -> bool:
    """In a tail as long as Pareto's, a gap on the log scale is exponential, with the mean excess as its mean."""
    tail = np.log(rest[rest > 0][-TAIL - 1 :])
    if len(tail) < FEWEST_VALUES - 1:
        return False
    step = 0 if (rest % 1).any() else np.log1p(1 / rest[-1]) / 2  # Small counts tie, which hides their tail.
    return bool(np.log(value) - tail[-1] > 8 * max(np.mean(tail[1:] - tail[0]), step))


def _last_below(ordered: np.ndarray, most: int) -> float:
    """Among positive values, a lost digit or a 0 for "missing" cannot lie far off, so a narrower gap counts."""
    if ordered[most] <= 0:
        return -_first_above(-ordered[::-1], most, signed=True)
    cuts = np.arange(most, 0, -1)
    for cut in cuts[ordered[cuts - 1] <= ordered[cuts] / 3]:
        rest, value = ordered[cut:], ordered[cut - 1]
        gap, tail = rest[0] - value, rest[: TAIL + 1]
        step = 0 if (rest % 1).any() else 1
        if gap > 3.5 * max(np.mean(tail[-1] - tail[:-1]), step) and gap > 2 * rest.std() > 0:
            return float(value)
    return -np.inf
