"""Random forests (Breiman 2001) on the compiled tree kernels."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier

from gptools._numerics.trees.forest import Splittable, grow_forest
from gptools._numerics.trees.nodes import Nodes, mean_of_leaves
from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map
from gptools.genotypes import Genotypes
from gptools.models.base import GenomicClassifier, GenomicModel, GenomicRegressor, Samples
from gptools.models.inputs import encode, inputs_per_marker
from gptools.models.screen import screen_markers
from gptools.training import Training

PAPER_SETTINGS: dict[str, dict[str, Any]] = {
    "gmstool": {"n_trees": 1000, "max_features": 1 / 3, "min_node_size": 5, "one_hot": False},
    "gill": {"n_trees": 100, "max_features": "sqrt", "min_node_size": 1, "one_hot": True},
}
SAMPLES_PER_TASK = 512


@dataclass(kw_only=True, eq=False, repr=False)
class _Forest(GenomicModel):
    stored: ClassVar[tuple[str, ...]] = ("nodes_", "roots_")

    n_trees: int = 1000
    max_features: float | str = 1 / 3
    min_node_size: int = 5
    one_hot: bool = False
    max_markers: int | None = None
    random_state: int | None = 1

    def shap_trees(self) -> dict[str, Any]:
        """The forest as `shap.TreeExplainer` takes it. Its features are the markers, or with `one_hot` their inputs."""
        trees = []
        for fields in zip(*(np.split(field, self.roots_[1:]) for field in self.nodes_), strict=True):
            tree = Nodes(*fields)
            trees.append(
                {
                    "children_left": tree.left,
                    "children_right": np.where(tree.left < 0, -1, tree.left + 1),
                    "children_default": tree.left,
                    "features": tree.column,
                    "thresholds": tree.threshold.astype(float),
                    "values": tree.value / len(self.roots_),
                    "node_sample_weight": tree.weight,
                }
            )
        return {"trees": trees, "input_dtype": np.float32}

    def explain(self, X: Samples) -> np.ndarray:
        """Exact SHAP values (Lundberg et al. 2020), by `shap.TreeExplainer`.

        Parameters
        ----------
        X
            The samples to explain.

        Returns
        -------
        Samples x markers (x classes). With `expected_value_` they add up to the prediction, or to the probabilities.
        """
        import shap

        g = self.view(X)
        values = shap.TreeExplainer(self.shap_trees()).shap_values(encode(g, self.one_hot).T)
        by_marker = values.reshape(*g.shape, inputs_per_marker(g.ploidy, self.one_hot), -1).sum(axis=2)
        return by_marker if is_classifier(self) else by_marker[..., 0]

    shap_values = explain

    @property
    def expected_value_(self) -> np.ndarray:
        """The mean phenotype, or the share of each class, over the bootstrap samples."""
        return Nodes(*self.nodes_).value[self.roots_].mean(axis=0).squeeze()

    def _fit(self, training: Training) -> None:
        if self.n_trees < 1 or self.min_node_size < 1:
            raise InputError(f"n_trees ({self.n_trees}) and min_node_size ({self.min_node_size}) must be at least 1.")
        training = self.without_covariates(training)
        seen = screen_markers(training, self.max_markers, classes=is_classifier(self))
        g = training.genotypes.take(markers=seen)
        inputs = Splittable.of(g.map_blocks(lambda block: encode(g, self.one_hot, block)))
        nodes, self.roots_ = grow_forest(
            inputs,
            np.eye(len(self.classes_))[training.y] if is_classifier(self) else training.y[:, None].copy(),
            training.weight,
            seeds=np.random.default_rng(self.random_state).bit_generator.random_raw(self.n_trees),
            n_tried=_n_tried(self.max_features, inputs.n_columns),
            min_node_size=int(self.min_node_size),
        )
        self.nodes_ = list(self._renumbered(nodes, seen))

    def _leaf_means(self, g: Genotypes) -> np.ndarray:
        nodes = Nodes(*self.nodes_)
        used = np.unique(nodes.column[nodes.column >= 0] // inputs_per_marker(self.ploidy_, self.one_hot))
        position = np.zeros(len(g.markers), int)
        position[used] = np.arange(len(used))
        nodes, g = self._renumbered(nodes, position), g.take(markers=used)

        def part(start: int) -> np.ndarray:
            return mean_of_leaves(nodes, self.roots_, encode(g[start : start + SAMPLES_PER_TASK], self.one_hot))

        return np.concatenate(list(parallel_map(part, range(0, max(1, len(g)), SAMPLES_PER_TASK))))

    def _renumbered(self, nodes: Nodes, new_position: np.ndarray) -> Nodes:
        """The same nodes for another list of markers."""
        width = inputs_per_marker(self.ploidy_, self.one_hot)
        marker, level = np.divmod(nodes.column, width)
        column = np.where(nodes.column < 0, -1, new_position[marker] * width + level)
        return nodes._replace(column=column.astype(np.int32))


class RandomForest(GenomicRegressor, _Forest):
    """A random forest for a quantitative trait. The defaults are GMStool's; see also `PAPER_SETTINGS`.

    Parameters
    ----------
    n_trees
        The number of trees.
    max_features
        How many of the inputs that vary each node tries: a share, a count or "sqrt".
    min_node_size
        Nodes of this many bootstrap draws, or fewer, are not split.
    one_hot
        Give the trees an indicator of each whole dosage, in place of the dosage.
    max_markers
        A cap on the markers, applied by `screen_markers`.
    random_state
        The seed.
    """

    def _predict(self, g: Genotypes) -> np.ndarray:
        return self._leaf_means(g)[:, 0]


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestClassifier(GenomicClassifier, _Forest):
    """A random forest for classes, split by Gini's impurity. The arguments are those of `RandomForest`."""

    max_features: float | str = "sqrt"
    min_node_size: int = 1

    def _predict(self, g: Genotypes) -> np.ndarray:
        return self._leaf_means(g)


def _n_tried(max_features: float | str, n_columns: int) -> int:
    if max_features == "sqrt":
        return max(1, int(np.sqrt(n_columns)))
    if isinstance(max_features, Integral) and max_features >= 1:
        return int(max_features)
    if isinstance(max_features, Real) and 0 < float(max_features) <= 1:
        return max(1, int(max_features * n_columns))
    raise InputError(f'max_features must be a share up to 1.0, a whole number or "sqrt", not {max_features!r}.')
