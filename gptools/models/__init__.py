"""Prediction models, as scikit-learn estimators that take `Genotypes` or an array with NaN."""

from gptools._lazy import lazy_names

# The only classes that a saved model may name, and the module of each.
KINDS = {
    "GBLUP": "linear",
    "RRBLUP": "linear",
    "XGBoost": "boosting",
    "XGBoostClassifier": "boosting",
    "RandomForest": "forest",
    "RandomForestClassifier": "forest",
    "Network": "networks",
    "NetworkClassifier": "networks",
    "RKHS": "kernel",
    "BayesianRegression": "bayes",
    "Ensemble": "ensemble",
    "GBLUPClassifier": "classes",
    "RKHSClassifier": "classes",
}

__getattr__, __dir__ = lazy_names(__name__, {**KINDS, "load_model": "storage", "save_model": "storage"})
