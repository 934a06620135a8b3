"""Let any scikit-learn estimator take part in a comparison."""

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.models.base import GenomicClassifier, GenomicModel, GenomicRegressor
from gptools.models.linear.several import MultiTrait
from gptools.models.linear.target import MultiTraitTarget
from gptools.models.trees.boosting import XGBoost, XGBoostClassifier, is_xgboost
from gptools.training import Training


class _Foreign(GenomicModel):
    """Gives the estimator imputed dosages, with covariates allowed for, and weights if it takes them."""

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def unsavable_reason(self) -> str:
        return f"{type(self.estimator).__name__} could be saved only with pickle, which runs code when it is loaded."

    def _fit(self, training: Training) -> None:
        training = self.without_covariates(training)
        weights = {"sample_weight": training.weight} if has_fit_parameter(self.estimator, "sample_weight") else {}
        self.fitted_ = clone(self.estimator).fit(training.genotypes.to_numpy(), training.y, **weights)


class ForeignRegressor(GenomicRegressor, _Foreign):
    def _predict(self, g: Genotypes) -> np.ndarray:
        return np.ravel(self.fitted_.predict(g.to_numpy())).astype(float)


class ForeignClassifier(GenomicClassifier, _Foreign):
    def _predict(self, g: Genotypes) -> np.ndarray:
        if hasattr(self.fitted_, "predict_proba"):
            return self.fitted_.predict_proba(g.to_numpy())
        return np.eye(len(self.classes_))[self.fitted_.predict(g.to_numpy())]  # It gives no probabilities.


def genomic_copy(model: BaseEstimator) -> GenomicModel:
    """An unfitted copy that takes a `Training` and predicts its trait. A bare XGBoost one becomes an `XGBoost`."""
    if isinstance(model, type) or not hasattr(model, "get_params"):
        raise InputError(
            f"{model!r:.60} is not an estimator. Write SVR(), not SVR, and a Keras function as Network(cnn)."
        )
    if isinstance(model, MultiTrait):
        return MultiTraitTarget(model.order)
    if isinstance(model, GenomicModel):
        return clone(model)
    if is_xgboost(model):
        return clone((XGBoostClassifier if is_classifier(model) else XGBoost)(model))
    return ForeignClassifier(model) if is_classifier(model) else ForeignRegressor(model)
