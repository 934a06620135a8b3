"""The models that each paper compares, as published or on a laptop's budget."""

from collections.abc import Iterable
from typing import Any, Literal

from gptools import models

Settings = Literal["standard", "paper"]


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


def _network(architecture: str, settings: Settings, max_markers: int | None) -> dict[str, Any]:
    table = models.networks.PAPER_SETTINGS if settings == "paper" else models.networks.STANDARD_SETTINGS
    return table[architecture] | {"max_markers": max_markers}
