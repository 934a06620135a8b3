"""Prediction models, as scikit-learn estimators that take `Genotypes` or an array with NaN."""

from gptools.models.kernel.classes import GBLUPClassifier, RKHSClassifier
from gptools.models.kernel.ensemble import Ensemble
from gptools.models.kernel.rkhs import RKHS
from gptools.models.linear.bayes import BayesianRegression
from gptools.models.linear.gblup import GBLUP, RRBLUP
from gptools.models.linear.several import MultiTrait
from gptools.models.linear.single_step import SingleStep
from gptools.models.networks import Network, NetworkClassifier
from gptools.models.screen import screen_markers
from gptools.models.storage import load_model, save_model
from gptools.models.trees import forest
from gptools.models.trees.boosting import XGBoost, XGBoostClassifier
from gptools.models.trees.forest import RandomForest, RandomForestClassifier

__all__ = [
    "GBLUP",
    "RKHS",
    "RRBLUP",
    "BayesianRegression",
    "Ensemble",
    "GBLUPClassifier",
    "MultiTrait",
    "Network",
    "NetworkClassifier",
    "RKHSClassifier",
    "RandomForest",
    "RandomForestClassifier",
    "SingleStep",
    "XGBoost",
    "XGBoostClassifier",
    "forest",
    "load_model",
    "save_model",
    "screen_markers",
]
