"""XGBoost, with its hyperparameters tuned inside the training data (Gill et al. 2022)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax
from sklearn.base import is_classifier

from gptools._numerics.folds import draw_folds
from gptools.genotypes import Genotypes
from gptools.models.base import GenomicClassifier, GenomicModel, GenomicRegressor
from gptools.models.inputs import encode, inputs_per_marker
from gptools.models.screen import screen_markers
from gptools.training import Training

if TYPE_CHECKING:
    import xgboost

UNTUNED = {"learning_rate": 0.05, "n_estimators": 150, "max_depth": 4, "subsample": 0.7, "colsample_bytree": 0.1}


@dataclass(frozen=True, eq=False)
class _Inputs:
    """Turns genotypes into a sparse matrix. XGBoost's work grows with the entries, so the commonest are left out."""

    seen: np.ndarray
    alt_is_major: np.ndarray
    one_hot: bool

    def matrix(self, g: Genotypes, **labels: Any) -> xgboost.DMatrix:
        import xgboost

        g = g.take(markers=self.seen)

        def entries(block: slice) -> sparse.csr_matrix:
            if self.one_hot:
                return sparse.csr_matrix(encode(g, True, block))
            dosages = g.dosages(block)
            minor = np.where(self.alt_is_major[block, None], g.ploidy - dosages, dosages)
            return sparse.csr_matrix(np.rint(minor))  # As in the forests, splits lie between whole dosages.

        return xgboost.DMatrix(sparse.vstack(list(g.map_blocks(entries))).T.tocsr(), nthread=1, **labels)


class _Boosting(GenomicModel):
    stored: ClassVar[tuple[str, ...]] = ("trees_", "seen_", "alt_is_major_", "target_scale_", "best_params_")
    without_covariates: Any

    def __init__(
        self,
        *,
        n_iter: int = 20,
        folds: int = 3,
        space: Literal["standard", "paper"] = "standard",
        params: Mapping[str, float] | None = None,
        one_hot: bool = False,
        max_markers: int | None = 5000,
        random_state: int | None = 1,
    ) -> None:
        self.n_iter = n_iter
        self.folds = folds
        self.space = space
        self.params = params
        self.one_hot = one_hot
        self.max_markers = max_markers
        self.random_state = random_state

    def gains(self) -> pd.DataFrame:
        """For each marker that the trees use: the mean gain of its splits, and their number.

        With over two classes each has trees of its own, and rows of its own, named in a column `class`.
        """
        splits = self._booster().trees_to_dataframe().query("Feature != 'Leaf'")
        column = splits["Feature"].astype("str").str[1:].astype(int) // inputs_per_marker(self.ploidy_, self.one_hot)
        splits = splits.assign(marker=self.markers_.index[self.seen_[column]])
        if self._n_classes > 2:
            splits["class"] = self.classes_[splits["Tree"] % self._n_classes]
        keys = [key for key in ("class", "marker") if key in splits]
        table = splits.groupby(keys)["Gain"].agg(gain="mean", n_splits="size").reset_index()
        table = table.astype({"gain": float, "n_splits": int})  # XGBoost 3.4 gives pandas' nullable types.
        return table.sort_values("gain", ascending=False, kind="stable", ignore_index=True)

    def explain(self, X: Any) -> np.ndarray:
        """Exact tree SHAP values: samples x markers, and for a classifier x classes, on the scale of the logits."""
        g = self.view(X)
        terms = self._booster().predict(self._inputs.matrix(g), pred_contribs=True, strict_shape=True)[:, :, :-1]
        values = np.zeros((*g.shape, terms.shape[1]), np.float32)
        values[:, self.seen_] = terms.reshape(*terms.shape[:2], len(self.seen_), -1).sum(axis=3).transpose(0, 2, 1)
        return self._from_margins(values)

    def _fit(self, training: Training) -> None:
        training = self.without_covariates(training)
        # The standard space's penalties assume a trait of variance 1; the paper's are in the trait's own unit.
        raw = is_classifier(self) or self.space == "paper"
        self.target_scale_ = 1.0 if raw else float(training.y.std()) or 1.0
        training = training if raw else training.replace(y=training.y / self.target_scale_)
        self.best_params_ = dict(self.params or UNTUNED)
        if self.n_iter:
            self.search_, self.best_params_ = self._search(training)
        inputs, matrix = self._prepared(training)
        self.seen_, self.alt_is_major_ = inputs.seen, inputs.alt_is_major
        self.trees_ = np.frombuffer(self._boost(matrix, self.best_params_).save_raw("ubj"), np.uint8)

    def _search(self, training: Training) -> tuple[pd.DataFrame, dict[str, float]]:
        from gptools.models.trees.search import bayes_search, search_space

        n_units = len(training.y) if training.groups is None else len(set(training.groups))
        groups = training.groups if n_units > 1 else None
        n_folds = max(2, min(self.folds, n_units))
        fold_of = draw_folds(len(training.y), n_folds, groups=groups, seed=self.random_state)
        folds = []
        for fold in range(1, n_folds + 1):
            inputs, learning = self._prepared(training.take(fold_of != fold))
            held = training.take(fold_of == fold)
            folds.append((learning, inputs.matrix(held.genotypes), held))

        def score(params: Mapping[str, float], fold: int) -> float:
            learning, judging, held = folds[fold]
            margins = self._boost(learning, params).predict(judging, output_margin=True, strict_shape=True)
            return self._search_score(margins.astype(float), held, training)

        space = search_space(self.space, binary=self._n_classes == 2, classes=is_classifier(self))
        return bayes_search(score, space, n_folds=n_folds, n_iter=self.n_iter, seed=self.random_state)

    def _prepared(self, training: Training) -> tuple[_Inputs, xgboost.DMatrix]:
        g, seen = training.genotypes, screen_markers(training, self.max_markers, classes=is_classifier(self))
        inputs = _Inputs(seen, g.take(markers=seen).means > g.ploidy / 2, self.one_hot)
        return inputs, inputs.matrix(g, label=training.y, weight=training.weight)

    def _boost(self, matrix: xgboost.DMatrix, params: Mapping[str, float]) -> xgboost.Booster:
        import xgboost

        settings: dict[str, Any] = {"tree_method": "hist", "nthread": 1, "seed": self.random_state or 0, **params}
        if self._n_classes > 2:
            settings |= {"objective": "multi:softprob", "num_class": self._n_classes}
        elif is_classifier(self):
            settings["objective"] = "binary:logistic"
            settings["base_score"] = float(np.clip(matrix.get_label().mean(), 0.01, 0.99))  # A fold may lack a class.
        rounds = int(settings.pop("n_estimators", 100))
        return xgboost.train(settings, matrix, rounds)

    def _margins(self, g: Genotypes) -> np.ndarray:
        return self._booster().predict(self._inputs.matrix(g), output_margin=True, strict_shape=True).astype(float)

    def _booster(self) -> xgboost.Booster:
        import xgboost

        return xgboost.Booster({"nthread": 1}, model_file=bytearray(self.trees_))

    @property
    def _inputs(self) -> _Inputs:
        return _Inputs(self.seen_, self.alt_is_major_, self.one_hot)

    @property
    def _n_classes(self) -> int:
        return len(self.classes_) if is_classifier(self) else 0

    def _from_margins(self, margins: np.ndarray) -> np.ndarray:
        """XGBoost's outputs, along the last axis, in the trait's unit or as a logit for each class."""
        if not is_classifier(self):
            return margins[..., 0] * self.target_scale_
        return (
            margins if self._n_classes > 2 else np.concatenate([-margins, margins], axis=-1)[..., : self._n_classes] / 2
        )

    def _search_score(self, margins: np.ndarray, held: Training, everyone: Training) -> float:
        if not is_classifier(self):
            return 1 - np.average((held.y - margins[:, 0]) ** 2, weights=held.weight) / (everyone.y.var() or 1)
        shares = softmax(self._from_margins(margins), axis=1)
        if self.space == "paper":
            return np.average(shares.argmax(axis=1) == held.y, weights=held.weight)
        return np.average(np.log(shares[np.arange(len(shares)), held.y] + 1e-6), weights=held.weight)


class XGBoost(GenomicRegressor, _Boosting):
    """Boosted trees for a quantitative trait, tuned by scikit-optimize over `folds` inner folds that keep groups whole.

    `space` is the paper's, or a standard one of shallow trees that each see a few of the markers. With `n_iter=0`
    there is no search, and `params` (XGBoost's names) are used. `max_markers` caps the markers, anew in each inner
    fold. After `fit`: `best_params_`, and `search_` with each iteration's parameters and its R², a selection score.
    """

    def _predict(self, g: Genotypes) -> np.ndarray:
        return self._from_margins(self._margins(g))


class XGBoostClassifier(GenomicClassifier, _Boosting):
    """`XGBoost` for classes. The search maximises the log likelihood or, in the paper's space, the accuracy."""

    def _predict(self, g: Genotypes) -> np.ndarray:
        return softmax(self._from_margins(self._margins(g)), axis=1)
