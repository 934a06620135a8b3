"""Trees that score only the columns drawn for a node: for classes, and for forests that try few of many columns."""

import numba
import numpy as np

from gptools._numerics.trees.dense import SAME_MEAN, Target
from gptools._numerics.trees.draws import draw_below


@numba.njit(cache=True, nogil=True, error_model="numpy")
def grow(
    sides: np.ndarray,
    first_cut: np.ndarray,
    target: Target,
    label: np.ndarray,
    by_label: np.ndarray,
    n_tried: int,
    min_node_size: int,
    stream: np.ndarray,
    counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Grow one tree on the bootstrap sample `counts`. Return each node's cut (-1 at a leaf) and left child.

    Column c has the cuts from `first_cut[c]` up to `first_cut[c + 1]`. The sum of squares is added up over labels,
    each sample having its phenotype under its own label and 0 under the others. With one label that is regression;
    with a phenotype of 1 it is Gini's impurity. While no column drawn can split a node, more are drawn.
    `by_label` is the order that sorts `label`.
    """
    rows, in_bag = np.empty(len(counts), np.uint32), 0
    for sample in by_label:  # Splits keep each label's rows together.
        rows[in_bag] = sample
        in_bag += counts[sample] > 0
    rows, n_labels = rows[:in_bag], label[by_label[-1]] + 1
    bagged_weight, bagged_y = counts * target.weight, counts * target.weighted_y
    cuts, lefts = np.full(2 * len(rows), -1, np.int32), np.empty(2 * len(rows), np.int32)
    columns = np.arange(len(first_cut) - 1)
    run_end, run_total = np.empty(n_labels, np.uint64), np.empty(n_labels, np.int64)
    pending, n_nodes = [(0, 0, len(rows))], 1
    while pending:
        node, start, end = pending.pop()
        members = rows[start:end]
        n_runs = weight = draws = 0
        lowest, highest = np.inf, -np.inf
        for row, sample in enumerate(members):
            if row == 0 or label[sample] != label[members[row - 1]]:
                run_total[n_runs] = 0
                n_runs += 1
            run_end[n_runs - 1] = row + 1
            run_total[n_runs - 1] += bagged_y[sample]
            weight, draws, y = weight + bagged_weight[sample], draws + counts[sample], bagged_y[sample]
            lowest, highest = min(lowest, y / bagged_weight[sample]), max(highest, y / bagged_weight[sample])
        if draws <= min_node_size or (n_runs == 1 and highest - lowest < SAME_MEAN):
            continue

        best, best_gain = -1, 0.0
        for drawn in range(len(columns)):
            if drawn >= n_tried and best >= 0:
                break
            other = drawn + draw_below(stream, len(columns) - drawn)
            columns[drawn], columns[other] = columns[other], columns[drawn]
            for cut in range(first_cut[columns[drawn]], first_cut[columns[drawn] + 1]):
                right_weight, run_start, left_squares, right_squares = 0, np.uint64(0), 0.0, 0.0
                for run in range(n_runs):
                    right_total = 0
                    for position in range(run_start, run_end[run]):
                        sample = members[position]
                        side = sides[np.uint64(cut), sample]
                        right_weight += bagged_weight[sample] & side
                        right_total += bagged_y[sample] & side
                    run_start = run_end[run]
                    left_squares += float(run_total[run] - right_total) ** 2
                    right_squares += float(right_total) ** 2
                if 0 < right_weight < weight:
                    gain = left_squares / (weight - right_weight) + right_squares / right_weight
                    if gain > best_gain:
                        best, best_gain = cut, gain
        if best < 0:
            continue
        middle = start + _move_left_first(members, sides[best])
        cuts[node], lefts[node] = best, n_nodes
        pending.append((n_nodes, start, middle))
        pending.append((n_nodes + 1, middle, end))
        n_nodes += 2
    return cuts[:n_nodes], lefts[:n_nodes]


@numba.njit(cache=True, nogil=True)
def _move_left_first(members: np.ndarray, side: np.ndarray) -> int:
    """Put the samples that go left before the others, each side keeping its order, and return their number."""
    right = np.empty_like(members)
    n_left = n_right = 0
    for sample in members:
        members[n_left] = right[n_right] = sample
        n_left, n_right = n_left + 1 + side[sample], n_right - side[sample]
    for row in range(n_right):
        members[n_left + row] = right[row]
    return n_left
