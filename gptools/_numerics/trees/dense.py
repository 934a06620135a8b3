"""Regression trees (Breiman et al. 1984) that score every cut at every node, `LANES` cuts at a time.

A cut's gain needs only the sums of weights and of weighted phenotypes on its right. They are kept as integers, so
the larger child's sums are exactly its parent's less its sibling's, and cuts that part a node alike tie exactly.
"""

from typing import NamedTuple

import numba
import numpy as np

from gptools._numerics.lanes import LANES, equal, float_bits, larger, largest, load, repeat, store, to_float
from gptools._numerics.trees.draws import draw_below, draw_bits, draw_bootstrap

_FULL_SCALE = 2**30  # No sum over a bootstrap sample goes beyond this.
SAME_MEAN = 1e-6  # Of the largest deviation; a smaller step between two children is rounding.


class Target(NamedTuple):
    """Weights, and weights times centred phenotypes, as integers. `unit` turns a ratio of their sums into a mean."""

    weight: np.ndarray
    weighted_y: np.ndarray
    unit: float


def whole_target(y: np.ndarray, weight: np.ndarray) -> Target:
    most = _FULL_SCALE // len(y)
    whole_weight = np.maximum(np.rint(weight / weight.max() * most), 1)
    centred = y - np.average(y, weights=weight)
    unit = float(np.abs(whole_weight * centred).max() / most) or 1.0
    return Target(whole_weight.astype(np.int32), np.rint(whole_weight * centred / unit).astype(np.int32), unit)


class Workspace(NamedTuple):
    """Arrays that serve tree after tree."""

    counts: np.ndarray
    """How often each training sample is in the bootstrap sample."""
    cut: np.ndarray
    """Of each node; -1 at a leaf."""
    left: np.ndarray
    """Each node's left child. The right one follows it."""
    prediction: np.ndarray
    """For each sample; set for the validation samples, in the target's unit."""
    bagged: np.ndarray
    """For each training sample, its weight and weighted phenotype times its count."""
    rows: np.ndarray
    """Two lists of samples, in which a node is a range. A split copies its range from one to the other."""
    pending: np.ndarray
    """A stack of nodes that wait to be split; `grow` names the fields where it takes one off."""
    sums: np.ndarray
    """For each place in the stack: tiles x (weights, weighted phenotypes) x lanes."""
    gains: np.ndarray
    tickets: np.ndarray
    """For each cut, a random number that the cuts of its column share."""
    numbers: np.ndarray
    """0, 1, 2, ... for each cut."""


@numba.njit(cache=True, nogil=True)
def new_workspace(tiles: np.ndarray, column: np.ndarray, n_train: int, stream: np.ndarray) -> Workspace:
    n_tiles, n_samples, _ = tiles.shape
    depth = int(np.log2(n_train)) + 3  # The smaller child is split first, so each place halves the node.
    tickets = np.zeros(n_tiles * LANES, np.int32)
    for cut in range(len(column)):
        tickets[cut] = tickets[cut - 1] if cut and column[cut] == column[cut - 1] else np.int32(draw_bits(stream)) | 1
    return Workspace(
        np.empty(n_train, np.int32),
        np.empty(2 * n_train, np.int32),
        np.empty(2 * n_train, np.int32),
        np.empty(n_samples, np.float32),
        np.empty((n_train, 2), np.int32),
        np.empty((2, n_samples), np.uint32),
        np.empty((depth, 9), np.int64),
        _aligned(depth * n_tiles * 2 * LANES),
        _aligned(n_tiles * LANES),
        tickets,
        np.arange(n_tiles * LANES).astype(np.int32),
    )


@numba.njit(cache=True, nogil=True)
def _aligned(size: int) -> np.ndarray:
    """Integers that start on a cache line."""
    room = np.empty(size + 16, np.int32)
    return room[np.int64(room.ctypes.data) // 4 * 15 % 16 :][:size]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def grow(
    tiles: np.ndarray,
    column: np.ndarray,
    target: Target,
    n_columns: int,
    n_tried: int,
    min_node_size: int,
    stream: np.ndarray,
    work: Workspace,
) -> int:
    """Grow one tree on the bootstrap sample in `work.counts`, and return its number of nodes.

    `n_tried` of the `n_columns` are drawn at each node, and nodes of `min_node_size` draws or fewer are leaves.
    Samples of `tiles` beyond the target's are validation samples: they get predictions, and branches that none of
    them reaches are not grown.
    """
    counts, cuts, lefts, prediction, bagged, rows, pending, sums, gains, tickets, numbers = work
    n_tiles, n_samples, _ = tiles.shape
    n_train = len(counts)
    grow_all = n_samples == n_train
    cut_bits = 1  # A mask that holds any cut's number.
    while cut_bits < n_tiles * LANES:
        cut_bits = 2 * cut_bits + 1

    in_bag = weight = total = 0
    for sample in range(n_train):
        bagged[sample, 0] = counts[sample] * target.weight[sample]
        bagged[sample, 1] = counts[sample] * target.weighted_y[sample]
        weight += bagged[sample, 0]
        total += bagged[sample, 1]
        rows[0, np.uint64(in_bag)] = sample
        in_bag += counts[sample] > 0
    for sample in range(n_train, n_samples):
        rows[0, sample] = sample
        prediction[sample] = total / weight
    cuts[0], n_nodes = -1, 1
    if n_train <= min_node_size:
        return n_nodes
    for tile in range(n_tiles):
        _sum_right(tiles, tile, bagged, rows, np.uint64(0), 0, in_bag, sums, 2 * tile)
    _put(pending, 0, (0, 0, 0, in_bag, n_train, n_samples, n_train, weight, total))

    top = 0
    while top >= 0:
        node, source, start, end, valid_start, valid_end, draws, weight, total = _get(pending, top)
        place = 2 * n_tiles * top
        best = _score_cuts(sums, place, n_tiles, weight, total, gains)
        cut = _draw_tied(gains, best, n_tiles, tickets, numbers, cut_bits, stream)
        # Drawing columns lazily, best first, gives the best of a random subset after a few draws.
        undrawn = n_columns
        while best > 0 and undrawn > n_tried and draw_below(stream, undrawn) >= n_tried:
            undrawn -= 1
            best = _drop_column(gains, n_tiles, column, cut)
            cut = _draw_tied(gains, best, n_tiles, tickets, numbers, cut_bits, stream)
        top -= 1
        if best == 0:
            continue
        cut_tile, lane = np.uint64(cut // LANES), np.uint64(cut % LANES)
        at = np.uint64(place * LANES) + cut_tile * np.uint64(2 * LANES) + lane
        right_weight, right_total = np.int64(sums[at]), np.int64(sums[at + np.uint64(LANES)])
        left_mean, right_mean = (total - right_total) / (weight - right_weight), right_total / right_weight
        if abs(left_mean - right_mean) < SAME_MEAN:
            continue

        # Without a branch: a sample is written at both ends, and the end of its side (0 or -1) moves on.
        here, there = np.uint64(source), np.uint64(1 - source)
        middle, last, right_draws = start, end - 1, 0
        for row in range(np.uint64(start), np.uint64(end)):
            sample = rows[here, row]
            side = np.int64(tiles[cut_tile, sample, lane])
            rows[there, np.uint64(middle)] = rows[there, np.uint64(last)] = sample
            middle, last, right_draws = middle + 1 + side, last + side, right_draws + (counts[sample] & side)
        valid_middle, last = valid_start, valid_end - 1
        on_left, on_right = np.float32(left_mean), np.float32(right_mean)
        for row in range(np.uint64(valid_start), np.uint64(valid_end)):
            sample = rows[here, row]
            side = np.int64(tiles[cut_tile, sample, lane])
            rows[there, np.uint64(valid_middle)] = rows[there, np.uint64(last)] = sample
            valid_middle, last = valid_middle + 1 + side, last + side
            prediction[sample] = on_right * np.float32(-side) + on_left * np.float32(1 + side)

        child = n_nodes
        n_nodes += 2
        cuts[np.uint64(node)], lefts[np.uint64(node)] = cut, child
        cuts[np.uint64(child)] = cuts[np.uint64(child + 1)] = -1
        left = (
            *(child, 1 - source, start, middle, valid_start, valid_middle),
            *(draws - right_draws, weight - right_weight, total - right_total),
        )
        right = (child + 1, 1 - source, middle, end, valid_middle, valid_end, right_draws, right_weight, right_total)
        small, large = (left, right) if middle - start < end - middle else (right, left)
        split_small, split_large = _splits(small, min_node_size, grow_all), _splits(large, min_node_size, grow_all)
        if split_large:
            for tile in range(n_tiles):
                own = place + 2 * tile
                weights, totals = _sum_right(
                    tiles, tile, bagged, rows, there, small[2], small[3], sums, own + 2 * n_tiles
                )
                store(sums, own, load(sums, own) - weights)
                store(sums, own + 1, load(sums, own + 1) - totals)
            top += 1
            _put(pending, top, large)
        elif split_small:
            for tile in range(n_tiles):
                _sum_right(tiles, tile, bagged, rows, there, small[2], small[3], sums, place + 2 * tile)
        _put(pending, top + 1, small)
        top += split_small
    return n_nodes


@numba.njit(inline="always")
def _splits(node: tuple, min_node_size: int, grow_all: bool) -> bool:
    _, _, start, end, valid_start, valid_end, draws, _, _ = node
    return (draws > min_node_size) & (end - start > 1) & (grow_all | (valid_end > valid_start))


@numba.njit(inline="always")
def _put(pending: np.ndarray, top: int, node: tuple) -> None:
    for field in range(9):
        pending[np.uint64(top), field] = node[field]


@numba.njit(inline="always")
def _get(pending: np.ndarray, top: int) -> tuple:
    p, i = pending, np.uint64(top)
    return p[i, 0], p[i, 1], p[i, 2], p[i, 3], p[i, 4], p[i, 5], p[i, 6], p[i, 7], p[i, 8]


@numba.njit(inline="always")
def _sum_right(
    tiles: np.ndarray,
    tile: int,
    bagged: np.ndarray,
    rows: np.ndarray,
    source: np.uint64,
    start: int,
    end: int,
    sums: np.ndarray,
    place: int,
) -> tuple:
    """Store and return, for one tile of cuts, the sums over the samples in a range that go right."""
    weights = totals = repeat(0)
    first = tile * tiles.shape[1]
    for row in range(np.uint64(start), np.uint64(end)):
        sample = rows[source, row]
        right = load(tiles, first + sample)
        weights = weights + (right & repeat(bagged[sample, 0]))
        totals = totals + (right & repeat(bagged[sample, 1]))
    store(sums, place, weights)
    store(sums, place + 1, totals)
    return weights, totals


@numba.njit(inline="always")
def _score_cuts(sums: np.ndarray, place: int, n_tiles: int, weight: int, total: int, gains: np.ndarray) -> int:
    """Store a multiple of each cut's fall in the sum of squares, and return the largest. Mirrored cuts tie."""
    best = repeat(0)
    for tile in range(n_tiles):
        weights, totals = load(sums, place + 2 * tile), load(sums, place + 2 * tile + 1)
        left, right = to_float(repeat(weight) - weights), to_float(weights)
        contrast = to_float(totals) * left - to_float(repeat(total) - totals) * right
        gain = float_bits(contrast / (left * right + to_float(repeat(1))) * contrast)  # An empty side gives 0 / 1.
        store(gains, tile, gain)
        best = larger(best, gain)
    return largest(best)


@numba.njit(inline="always")
def _draw_tied(
    gains: np.ndarray, best: int, n_tiles: int, tickets: np.ndarray, numbers: np.ndarray, mask: int, stream: np.ndarray
) -> int:
    """One of the cuts with the best gain, every column among them being as likely.

    Small nodes are full of ties. A fixed rule would favour the markers accepted first, or the candidate.
    """
    bits = draw_bits(stream)
    factor, flip = np.int32(bits) | 1, np.int32(bits >> np.uint64(32)) & mask
    winner = repeat(0)
    for tile in range(n_tiles):
        lot = (load(tickets, tile) * repeat(factor)) & repeat(0x7FFFFFFF - mask) | (load(numbers, tile) ^ repeat(flip))
        winner = larger(winner, lot & equal(load(gains, tile), repeat(best)))
    return (largest(winner) & mask) ^ flip


@numba.njit(inline="always")
def _drop_column(gains: np.ndarray, n_tiles: int, column: np.ndarray, cut: int) -> int:
    """Take the column of `cut` out of the running, and return the best gain that remains."""
    other = cut
    while other > 0 and column[other - 1] == column[cut]:
        other -= 1
    while other < len(column) and column[other] == column[cut]:
        gains[other] = 0
        other += 1
    best = repeat(0)
    for tile in range(n_tiles):
        best = larger(best, load(gains, tile))
    return largest(best)


@numba.njit(cache=True, nogil=True)
def bagged_predictions(
    tiles: np.ndarray, column: np.ndarray, target: Target, n_trees: int, min_node_size: int, seed: np.uint64
) -> np.ndarray:
    """The validation samples' mean prediction, less the training mean, from trees that try every column."""
    n_train = len(target.weight)
    stream = np.full(1, seed, np.uint64)
    work = new_workspace(tiles, column, n_train, stream)
    total, latest = np.zeros(tiles.shape[1] - n_train), work.prediction[n_train:]
    for _ in range(n_trees):
        draw_bootstrap(stream, work.counts)
        grow(tiles, column, target, len(column), len(column), min_node_size, stream, work)
        total += latest
    return total * (target.unit / n_trees)


@numba.njit(cache=True, nogil=True)
def grow_whole(
    tiles: np.ndarray,
    column: np.ndarray,
    target: Target,
    n_columns: int,
    n_tried: int,
    min_node_size: int,
    stream: np.ndarray,
    counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Grow one tree on the bootstrap sample `counts`. Return each node's cut (-1 at a leaf) and left child."""
    work = new_workspace(tiles, column, len(counts), stream)
    for sample in range(len(counts)):
        work.counts[sample] = counts[sample]
    n_nodes = grow(tiles, column, target, n_columns, n_tried, min_node_size, stream, work)
    return work.cut[:n_nodes], work.left[:n_nodes]
