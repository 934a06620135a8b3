"""Simulated annealing over sets of pairs, under a limit on a quadratic form of how often each member is used."""

import numba
import numpy as np

HOT, COLD = 0.4, 0.004
PENALTY_STEP = 1.0005


@numba.njit(cache=True, nogil=True, forceinline=True)
def _value(values: np.ndarray, one: int, other: int) -> float:
    return values[one, other] if len(values) else 0.0


@numba.njit(cache=True, nogil=True, forceinline=True)
def _mark(free: np.ndarray, one: int, other: int, is_free: bool) -> None:
    free[one, other] = free[other, one] = is_free


@numba.njit(cache=True, nogil=True, forceinline=True)
def _change(form: np.ndarray, pull: np.ndarray, a: int, b: int, c: int, d: int) -> float:
    """Of the quadratic form, when the pair (c, d) replaces (a, b)."""
    own = form[a, a] + form[b, b] + form[c, c] + form[d, d]
    between = form[a, b] + form[c, d] - form[a, c] - form[a, d] - form[b, c] - form[b, d]
    return own + 2 * (between + pull[c] + pull[d] - pull[a] - pull[b])


@numba.njit(cache=True, nogil=True)
def anneal(
    pairs: np.ndarray,
    n_fixed: int,
    values: np.ndarray,
    form: np.ndarray,
    free: np.ndarray,
    most_uses: int,
    limit: float,
    draws: np.ndarray,
) -> np.ndarray:
    """The best set of pairs met on one cooling from `pairs`, which keep to every limit.

    It has the largest sum of `values` (of spread about 1) with uses' `form` uses <= `limit`. With empty `values`, it
    has the smallest form. The first `n_fixed` pairs stay, others must be `free`, and earlier members are tried more
    often. `draws` are uniform numbers, five for each step; a first one of 0 swaps partners. The walk may pass the
    limit, at a price that keeps it near.
    """
    pairs, best, n, n_open = pairs.copy(), pairs.copy(), len(form), len(pairs) - n_fixed
    uses, pull, total, load = np.zeros(n, np.int64), np.zeros(n), 0.0, 0.0
    for a, b in pairs:
        _mark(free, a, b, False)
        total += _value(values, a, b)
        for member in (a, b):
            load += 2 * pull[member] + form[member, member]
            uses[member] += 1
            for other in range(n):
                pull[other] += form[member, other]
    valued = len(values) > 0
    floor, record = (limit, total) if valued else (-1e9, -load)
    heat, cooling, price = HOT, (COLD / HOT) ** (1 / len(draws)), 0.3 if valued else 1.0

    for step in range(len(draws) if n_open else 0):
        kind, slot, first, second, luck = draws[step]
        heat *= cooling
        if valued:
            price = min(price * PENALTY_STEP, 1e3) if load > limit else max(price / PENALTY_STEP, 1e-3)
        at, side = n_fixed + int(slot * n_open), int(2 * slot * n_open) % 2
        a, b = pairs[at, side], pairs[at, 1 - side]
        tolerance = heat * np.log(luck + 1e-300)
        if kind < 0.2:  # Two pairs swap partners, which changes nobody's uses.
            there, side = n_fixed + int(first * n_open), int(2 * second)
            c, d = pairs[there, side], pairs[there, 1 - side]
            gain = _value(values, a, d) + _value(values, c, b) - _value(values, a, b) - _value(values, c, d)
            if not (free[a, d] and free[c, b]) or gain < tolerance:
                continue
            _mark(free, c, d, True)
            _mark(free, c, b, False)
            pairs[there, 0], pairs[there, 1], c = c, b, a
        else:
            if kind < 0.4:
                d = pairs[int(first * len(pairs)), int(2 * second)]
            else:
                d = int(n * (first**4 if valued and kind < 0.85 else first))
            c = int(n * second * second) if 0.75 < kind < 0.9 else a
            most = max(uses[c] - (c == a) - (c == b), uses[d] - (d == a) - (d == b))
            if not free[c, d] or most >= most_uses:
                continue
            gain, after = _value(values, c, d) - _value(values, a, b), load + _change(form, pull, a, b, c, d)
            if gain - price * (max(after, floor) - max(load, floor)) < tolerance:
                continue
            load = after
            for old, new in ((a, c), (b, d)):
                uses[old] -= 1
                uses[new] += 1
                for other in range(n if old != new else 0):
                    pull[other] += form[new, other] - form[old, other]
        _mark(free, a, b, True)
        _mark(free, c, d, False)
        pairs[at, 0], pairs[at, 1] = c, d
        total += gain
        score = total if valued else -load
        if score > record + 1e-9 and (load <= limit or not valued):
            record, best = score, pairs.copy()
    for a, b in pairs:
        _mark(free, a, b, True)
    return best
