"""Grow a random forest (Breiman 2001) with whichever kernel suits it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gptools._numerics.trees import dense, sampled
from gptools._numerics.trees.cuts import Cuts, cut_sides, extend_tiles, find_cuts, no_tiles
from gptools._numerics.trees.draws import draw_bootstrap
from gptools._numerics.trees.nodes import Nodes, node_means
from gptools._util.parallel import parallel_map

TREES_PER_TASK = 10
DENSE_SHARE = 1 / 25  # Where more of the columns are tried, scoring them all at once is the faster way.


@dataclass(frozen=True)
class Splittable:
    """Training inputs as the kernels read them."""

    cuts: Cuts
    sides: np.ndarray
    first_cut: np.ndarray
    """For each column that varies, and one more for the end."""

    @classmethod
    def of(cls, blocks: Iterable[np.ndarray]) -> Splittable:
        """From consecutive blocks of columns x samples."""
        parts, first = [], 0
        for inputs in blocks:
            cuts = find_cuts(inputs, inputs.shape[1])
            parts.append((cuts.column + first, cuts.threshold, cut_sides(inputs, cuts)))
            first += len(inputs)
        column, threshold, sides = map(np.concatenate, zip(*parts, strict=True))
        return cls(Cuts(column, threshold), sides, np.flatnonzero(np.diff(column, prepend=-1, append=first)))

    @property
    def n_columns(self) -> int:
        return len(self.first_cut) - 1


def grow_forest(
    inputs: Splittable, outputs: np.ndarray, weight: np.ndarray, *, seeds: np.ndarray, n_tried: int, min_node_size: int
) -> tuple[Nodes, np.ndarray]:
    """The nodes of one tree for each seed, and each tree's root.

    `outputs` has a row for each sample: its phenotype, or an indicator for each class.
    """
    n_samples, n_outputs = outputs.shape
    target = dense.whole_target(outputs[:, 0], weight)
    column, threshold = np.append(inputs.cuts.column, np.int32(-1)), np.append(inputs.cuts.threshold, np.float32(0))
    if n_outputs == 1 and n_tried > DENSE_SHARE * inputs.n_columns:
        tiles = extend_tiles(no_tiles(n_samples), 0, inputs.sides)
        grow = partial(dense.grow_whole, tiles, inputs.cuts.column, target, inputs.n_columns)
    else:
        target = target._replace(weighted_y=target.weight) if n_outputs > 1 else target
        label = outputs.argmax(axis=1)
        grow = partial(sampled.grow, inputs.sides, inputs.first_cut, target, label, np.argsort(label, kind="stable"))

    def tree(seed: np.uint64) -> Nodes:
        stream, counts = np.array([seed]), np.empty(n_samples, np.int32)
        draw_bootstrap(stream, counts)
        cut, left = grow(n_tried, min_node_size, stream, counts)
        weights, means = node_means(cut, left, inputs.sides, counts * weight, outputs)
        return Nodes(column[cut], threshold[cut], np.where(cut < 0, np.int32(-1), left), weights, means)

    tasks = np.split(seeds, range(TREES_PER_TASK, len(seeds), TREES_PER_TASK))
    trees = [one for task in parallel_map(lambda task: [*map(tree, task)], tasks) for one in task]
    roots = np.cumsum([0, *(len(one.column) for one in trees[:-1])])
    return Nodes(*map(np.concatenate, zip(*trees, strict=True))), roots
