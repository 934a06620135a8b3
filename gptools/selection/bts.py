"""GMStool's bootstrap trees (BTS) as a scorer of candidates for forward selection."""

import numpy as np

from gptools._numerics.correlation import correlations
from gptools._numerics.trees.cuts import cut_sides, extend_tiles, find_cuts, no_tiles
from gptools._numerics.trees.dense import bagged_predictions, whole_target
from gptools._util.errors import InputError
from gptools.selection.scorer import Fold

MIN_NODE_SIZE = 5


class BootstrapTrees:
    """Regression trees on bootstrap samples, with every marker tried at each split (Jeong, Kim and Kim 2020).

    Each candidate gets a newly drawn forest. Nodes of 5 draws or fewer are not split. Weights count in the sums of
    squares and in the leaves' means. Splits fall half-way between whole dosages, so training samples whose
    fractional dosages round alike stay together.
    """

    most_candidates = 4

    def __init__(self, fold: Fold, *, n_trees: int = 100) -> None:
        if n_trees < 1:
            raise InputError(f"n_trees must be at least 1, not {n_trees}.")
        self._n_trees, self._n_train = n_trees, len(fold.y_train)
        self._target = whole_target(fold.y_train, fold.weight)
        self._y_valid = fold.y_valid
        self._rng = np.random.default_rng(fold.seed)
        self._tiles, self._column = no_tiles(self._n_train + len(fold.y_valid)), np.empty(0, np.int32)

    def score(self, candidates: np.ndarray) -> np.ndarray:
        """The validation r with each candidate added in turn; NaN where the prediction is constant."""
        predictions = np.array([self.predict(markers) for markers in candidates])
        return correlations(predictions, self._y_valid)

    def predict(self, markers: np.ndarray) -> np.ndarray:
        """A new forest's predictions for the validation samples, less the training mean, with `markers` added."""
        seed = np.uint64(self._rng.bit_generator.random_raw())
        return bagged_predictions(*self._with(markers), self._target, self._n_trees, MIN_NODE_SIZE, seed)

    def accept(self, markers: np.ndarray) -> None:
        """Add markers x samples to the model."""
        self._tiles, self._column = self._with(markers)

    def _with(self, markers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        markers = np.ascontiguousarray(markers, np.float32)
        cuts, used = find_cuts(markers, self._n_train), len(self._column)
        column = np.concatenate([self._column, cuts.column + self._column.max(initial=-1) + 1])
        return extend_tiles(self._tiles, used, cut_sides(markers, cuts)), column
