"""Fit on some samples and predict others, so that no held-out phenotype reaches a model."""

from gptools.validation.evaluation import Evaluation, baselines, cross_validate, evaluate, gblup_for
from gptools.validation.holdouts import Dataset, Holdout, Ungenotyped, check_usable, fit_copy
from gptools.validation.recommendation import RECOMMENDED, best_fold_predictions, recommend, recommended_predictions

__all__ = [
    "RECOMMENDED",
    "Dataset",
    "Evaluation",
    "Holdout",
    "Ungenotyped",
    "baselines",
    "best_fold_predictions",
    "check_usable",
    "cross_validate",
    "evaluate",
    "fit_copy",
    "gblup_for",
    "recommend",
    "recommended_predictions",
]
