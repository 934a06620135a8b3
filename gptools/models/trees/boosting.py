"""XGBoost, with its hyperparameters tuned inside the training data (Gill et al. 2022)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import signature
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone, is_classifier

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.models.base import GenomicClassifier, GenomicModel, GenomicRegressor, Samples
from gptools.models.inputs import by_marker, encode, inputs_per_marker
from gptools.models.screen import screen_markers
from gptools.models.trees.description import arguments, build, describe
from gptools.models.trees.search import Learner, Params, is_search, open_spaces, run_search, search_space
from gptools.training import Training

if TYPE_CHECKING:
    import xgboost

UNTUNED = {"learning_rate": 0.05, "n_estimators": 150, "max_depth": 4, "subsample": 0.7, "colsample_bytree": 0.1}
IN_THE_TRAITS_UNIT = {"objective", "base_score", "gamma", "min_split_loss", "reg_alpha", "alpha", "max_delta_step"}
BY_COLUMN = {"monotone_constraints", "interaction_constraints", "feature_weights", "feature_types"}


def is_xgboost(estimator: object) -> bool:
    """Whether `estimator` is XGBoost's boosted trees, or a search around them: what `XGBoost` takes."""
    inner = getattr(estimator, "estimator", None) if is_search(estimator) else estimator
    return type(inner).__name__ in ("XGBRegressor", "XGBClassifier") and getattr(inner, "booster", None) != "gblinear"


@dataclass(frozen=True, eq=False)
class _Inputs:
    """Turns genotypes into a sparse matrix. XGBoost's work grows with the entries, so the commonest are left out."""

    seen: np.ndarray
    alt_is_major: np.ndarray
    one_hot: bool

    def matrix(self, g: Genotypes, **labels: np.ndarray) -> xgboost.DMatrix:
        import xgboost

        g = g.take(markers=self.seen)

        def entries(block: slice) -> sparse.csr_matrix:
            if self.one_hot:
                return sparse.csr_matrix(encode(g, True, block))
            dosages = g.dosages(block)
            minor = np.where(self.alt_is_major[block, None], g.ploidy - dosages, dosages)
            return sparse.csr_matrix(np.rint(minor))  # As in the forests, splits lie between whole dosages.

        return xgboost.DMatrix(sparse.vstack(list(g.map_blocks(entries))).T.tocsr(), nthread=1, **labels)


def _gradients(objective: Callable[..., Any], margins: np.ndarray, matrix: xgboost.DMatrix) -> tuple[np.ndarray, ...]:
    """The weighted gradient and hessian of a user's objective."""
    y, weight = matrix.get_label(), matrix.get_weight()
    if "sample_weight" in signature(objective).parameters:
        return objective(y, margins, sample_weight=weight)
    return tuple((part.T * weight).T for part in objective(y, margins))


class _Boosting(GenomicModel):
    stored: ClassVar[tuple[str, ...]] = ("trees_", "seen_", "alt_is_major_", "target_scale_", "best_params_")

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        n_iter: int = 20,
        folds: int = 3,
        space: Literal["standard", "paper"] = "standard",
        params: Params | None = None,
        one_hot: bool = False,
        max_markers: int | None = 5000,
        random_state: int | None = 1,
    ) -> None:
        self.estimator = estimator
        self.n_iter = n_iter
        self.folds = folds
        self.space = space
        self.params = params
        self.one_hot = one_hot
        self.max_markers = max_markers
        self.random_state = random_state

    @cached_property
    def estimator(self) -> BaseEstimator | None:
        """A loaded model builds it when asked, since predicting needs no search."""
        return build(self._description)

    def saved_settings(self) -> dict[str, Any]:
        return describe(self.get_params(deep=False))

    @classmethod
    def from_saved_settings(cls, settings: dict[str, Any]) -> Self:
        model = cls(**{name: build(value) for name, value in settings.items() if name != "estimator"})
        if settings.get("estimator") is not None:
            model._description = settings["estimator"]
            del model.estimator
        return model

    def gains(self) -> pd.DataFrame:
        """The markers that the trees use, by falling gain.

        Returns
        -------
        `marker`, the mean `gain` of its splits, and `n_splits`. With over two classes each has trees of its own, and
        rows of its own, named in a column `class`.
        """
        booster = self._booster()
        nodes = booster.trees_to_dataframe()
        splits = nodes.query("Feature != 'Leaf'")
        column = splits["Feature"].astype("str").str[1:].astype(int) // inputs_per_marker(self.ploidy_, self.one_hot)
        splits = splits.assign(marker=self.markers_.index[self.seen_[column]])
        if self._n_classes > 2:
            trees_per_class = nodes["Tree"].nunique() // booster.num_boosted_rounds() // self._n_classes
            splits["class"] = self.classes_[splits["Tree"] // trees_per_class % self._n_classes]
        keys = [key for key in ("class", "marker") if key in splits]
        table = splits.groupby(keys)["Gain"].agg(gain="mean", n_splits="size").reset_index()
        table = table.astype({"gain": float, "n_splits": int})  # XGBoost 3.4 gives pandas' nullable types.
        return table.sort_values("gain", ascending=False, kind="stable", ignore_index=True)

    def explain(self, X: Samples) -> np.ndarray:
        """Exact SHAP values, by `shap.TreeExplainer`.

        Parameters
        ----------
        X
            The samples to explain.

        Returns
        -------
        Samples x markers (x classes). With `expected_value_` they add up to the prediction, or to each class's logit.
        """
        import shap

        terms = shap.TreeExplainer(self._booster()).shap_values(self._inputs.matrix(self.view(X)))
        return by_marker(self._from_margins(np.atleast_3d(terms)), self.seen_, len(self.markers_))

    @property
    def expected_value_(self) -> np.ndarray:
        """The training samples' mean prediction, or mean logits, from which `explain` counts."""
        import xgboost

        booster = self._booster()
        nobody = xgboost.DMatrix(sparse.csr_matrix((1, booster.num_features())), nthread=1)
        return self._from_margins(booster.predict(nobody, pred_contribs=True, strict_shape=True)[0, :, -1])

    def _fit(self, training: Training) -> None:
        training = self.without_covariates(training)
        fixed = dict(self.params or {})
        given = self._standard_estimator() if self.estimator is None else self.estimator
        trees = self._checked_trees(given)
        spaces = open_spaces(given, fixed) if is_search(given) else []
        self.target_scale_ = self._target_scale(training, {*arguments(trees), *fixed}.union(*(s for s, _ in spaces)))
        self.__dict__.pop("search_", None)
        if not spaces:
            chosen = {name: value for name, value in arguments(trees).items() if isinstance(value, str | int | float)}
        elif getattr(given, "n_iter", None) == 0 or self._n_classes == 1:  # A rare class may all be held out.
            chosen = UNTUNED | {name: value for name, value in arguments(trees).items() if name in UNTUNED}
        else:

            def prepare(learning: Training, held: Training) -> Learner:
                inputs, matrix = self._prepared(learning)
                judging = inputs.matrix(held.genotypes)
                return lambda params: self._outputs(self._boost(trees, {**params, **fixed}, matrix), judging)

            self.search_, chosen = run_search(
                given, training, prepare, fixed=fixed, folds=self.folds, seed=self.random_state
            )
        self.best_params_ = chosen | fixed
        inputs, matrix = self._prepared(training)
        self.seen_, self.alt_is_major_ = inputs.seen, inputs.alt_is_major
        self.trees_ = np.frombuffer(self._boost(trees, self.best_params_, matrix).save_raw("ubj"), np.uint8)

    def _standard_estimator(self) -> BaseEstimator:
        """What `n_iter` and `space` ask for."""
        from xgboost import XGBClassifier, XGBRegressor

        classes = is_classifier(self)
        kind = XGBClassifier if classes else XGBRegressor
        if not self.n_iter:
            return kind() if self.params else kind(**UNTUNED)
        from skopt import BayesSearchCV

        space = search_space(self.space, classes=classes, binary=self._n_classes == 2)
        scoring = "neg_log_loss" if classes and self.space == "standard" else None
        return BayesSearchCV(kind(), space, n_iter=self.n_iter, scoring=scoring)

    def _checked_trees(self, given: BaseEstimator) -> xgboost.XGBModel:
        """The XGBoost estimator in `given`, if it suits this model."""
        name, wanted = type(self).__name__, "XGBClassifier" if is_classifier(self) else "XGBRegressor"
        if not is_xgboost(given):
            raise InputError(f"{name} takes an {wanted} of trees, or a search around one, not {given!r:.60}.")
        trees = given.estimator if is_search(given) else given
        if is_classifier(trees) != is_classifier(self):
            raise InputError(
                f"{name} was given an {type(trees).__name__}. Use XGBoost with an XGBRegressor for a trait of "
                "numbers, and XGBoostClassifier with an XGBClassifier for classes."
            )
        if by_column := BY_COLUMN.intersection([*arguments(trees), *(self.params or {})]):
            raise InputError(f"{name} picks and recodes its markers, so `{min(by_column)}` cannot apply. Remove it.")
        return trees

    def _target_scale(self, training: Training, names: set[str]) -> float:
        """XGBoost makes no split in a trait of tiny numbers. So it is scaled, unless a parameter is in its unit."""
        keeps_unit = self.space == "paper" if self.estimator is None else names & IN_THE_TRAITS_UNIT
        return 1.0 if is_classifier(self) or keeps_unit else float(training.y.std()) or 1.0

    def _prepared(self, training: Training) -> tuple[_Inputs, xgboost.DMatrix]:
        g, seen = training.genotypes, screen_markers(training, self.max_markers, classes=is_classifier(self))
        inputs = _Inputs(seen, g.take(markers=seen).means > g.ploidy / 2, self.one_hot)
        return inputs, inputs.matrix(g, label=training.y / self.target_scale_, weight=training.weight)

    def _boost(self, trees: xgboost.XGBModel, params: Params, matrix: xgboost.DMatrix) -> xgboost.Booster:
        """Do what the estimator's `fit` does. That would bin the matrix anew, which doubles the time of a search."""
        import xgboost

        model = clone(trees).set_params(**params)
        settings: dict[str, Any] = {"random_state": self.random_state or 0}
        settings |= {name: value for name, value in model.get_xgb_params().items() if value is not None}
        settings["n_jobs"] = 1  # The order of XGBoost's sums follows the number of threads.
        if self._n_classes > 2:
            settings |= {"objective": "multi:softprob", "num_class": self._n_classes}
        elif is_classifier(self):  # A fold may lack a class.
            settings.setdefault("base_score", float(np.clip(matrix.get_label().mean(), 0.01, 0.99)))
        options = {"callbacks": model.callbacks, "early_stopping_rounds": model.early_stopping_rounds}
        if callable(model.objective):
            options["obj"] = partial(_gradients, model.objective)
            settings.setdefault("objective", type(model)().objective)
        try:
            return xgboost.train(settings, matrix, int(model.get_num_boosting_rounds()), **options)
        except ValueError as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(f"XGBoost cannot be fitted: {cause}. Check its parameters and its search space.") from None

    def _predict(self, g: Genotypes) -> np.ndarray:
        return self._outputs(self._booster(), self._inputs.matrix(g))

    def _outputs(self, booster: xgboost.Booster, matrix: xgboost.DMatrix) -> np.ndarray:
        """Predictions in the trait's unit, or the probability of each class."""
        classes = is_classifier(self)
        outputs = self._from_margins(booster.predict(matrix, output_margin=classes, strict_shape=True).astype(float))
        return softmax(outputs, axis=1) if classes else outputs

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
        if self._n_classes > 2:
            return margins
        return np.concatenate([-margins, margins], axis=-1)[..., : self._n_classes] / 2


class XGBoost(GenomicRegressor, _Boosting):
    """Boosted trees for a quantitative trait, tuned inside the training samples on folds that keep groups whole.

    Parameters
    ----------
    estimator
        An `XGBRegressor`, or a `BayesSearchCV`, `GridSearchCV` or `RandomizedSearchCV` around one. A search's `cv`
        gives the number of folds, and its `n_iter=0` means no search.
    n_iter, space
        Without an `estimator`: the candidates (0 for no search) of a `BayesSearchCV` over a ready-made space.
    folds
        The number of inner folds, where the search has no `cv`.
    params
        XGBoost parameters that are fixed, and left out of the search.
    one_hot
        Give the trees an indicator of each whole dosage, in place of the copies of the minor allele.
    max_markers
        A cap on the markers, applied anew in each inner fold.
    random_state
        The seed of the folds, and of a search or an estimator that has none.

    Attributes
    ----------
    best_params_
        The chosen and the fixed parameters.
    search_
        Each candidate's parameters and `score`, by default R². It was optimised, so it overstates performance.
    """


class XGBoostClassifier(GenomicClassifier, _Boosting):
    """`XGBoost` for classes, around an `XGBClassifier`.

    The standard search maximises the log likelihood. One without a `scoring`, as the paper's, maximises the accuracy.
    """
