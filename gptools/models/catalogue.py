"""The models that each paper compares, as published or on a laptop's budget."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from gptools import models

Settings = Literal["standard", "paper"]

# Slow learning keeps a marker's mean gain from fading as the trees use it up.
FOR_IMPORTANCE = {"learning_rate": 0.02, "n_estimators": 60, "max_depth": 2, "subsample": 0.8, "colsample_bytree": 0.6}


def gmstool_models(
    names: Iterable[str] = ("rrb", "rf", "dnn", "cnn"),
    *,
    settings: Settings = "standard",
    max_markers: int | None = 5000,
) -> dict[str, Any]:
    """GMStool's final models, unfitted, by name."""
    makers = {
        "rrb": lambda: models.RRBLUP(),
        "rf": lambda: models.RandomForest(**models.forest.PAPER_SETTINGS["gmstool"], max_markers=max_markers),
        "dnn": lambda: models.Network(**_network("gmstool_dnn", settings, max_markers)),
        "cnn": lambda: models.Network(**_network("gmstool_cnn", settings, max_markers)),
    }
    return {name.upper(): makers[name]() for name in names}


def comparison_models(
    names: Iterable[str],
    *,
    classes: bool = False,
    settings: Settings = "standard",
    max_markers: int | None = 5000,
    search_iterations: int = 20,
    search_folds: int = 3,
    seed: int = 1,
) -> dict[str, Any]:
    """Gill et al.'s four models and the field's baselines, unfitted, by name. GBLUP is always among them.

    RKHS, the Bayesian regression and the ensemble are for numbers, and are left out for `classes`.
    """
    kind, paper = "Classifier" if classes else "", settings == "paper"

    def make(name: str, **arguments: Any) -> Any:
        return getattr(models, name + kind)(**arguments | {"max_markers": max_markers, "random_state": seed})

    search = {"n_iter": search_iterations, "folds": search_folds, "space": settings, "one_hot": paper}
    makers = {
        "gblup": ("GBLUP", lambda: getattr(models, "GBLUP" + kind)()),
        "rkhs": ("RKHS", lambda: models.RKHS()),
        "bayes": ("BayesR", lambda: models.BayesianRegression(random_state=seed)),
        "ensemble": ("Ensemble", lambda: models.Ensemble(random_state=seed)),
        "xgboost": ("XGBoost", lambda: make("XGBoost", **search)),
        "rf": ("RF", lambda: make("RandomForest", **(models.forest.PAPER_SETTINGS["gill"] if paper else {}))),
        "cnn": ("CNN", lambda: make("Network", **_network("gill_cnn", settings, max_markers))),
        "dnn": ("DNN", lambda: make("Network", **_network("gill_dnn", settings, max_markers))),
    }
    wanted = {"gblup", *names} - ({"rkhs", "bayes", "ensemble"} if classes else set())
    return {label: maker() for name, (label, maker) in makers.items() if name in wanted}


def importance_model(
    *, classes: bool = False, settings: Settings = "standard", tuned: Sequence[Mapping[str, float]] = (), seed: int = 1
) -> Any:
    """The XGBoost model whose gains rank the markers: the paper's is the `tuned` one, if that holds any.

    The standard one is the same for every trait. A search for accuracy favours trees that see so few markers that
    a locus loses its gain to distant stand-ins.
    """
    params = tuned[0] if settings == "paper" and tuned else FOR_IMPORTANCE
    kind = models.XGBoostClassifier if classes else models.XGBoost
    return kind(n_iter=0, params=dict(params), space=settings, one_hot=settings == "paper", random_state=seed)


def _network(architecture: str, settings: Settings, max_markers: int | None) -> dict[str, Any]:
    table = models.networks.PAPER_SETTINGS if settings == "paper" else models.networks.STANDARD_SETTINGS
    return table[architecture] | {"max_markers": max_markers}
