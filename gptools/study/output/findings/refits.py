"""What to say about the models that could not be fitted again on reduced input."""

from collections.abc import Mapping

import pandas as pd


def not_refitted(compared: pd.DataFrame, on_reduced: pd.DataFrame, refusals: Mapping[str, str]) -> dict[str, str]:
    """By name, a sentence on each model that has held-out predictions in `compared`, but none `on_reduced` input."""
    names = compared.query("split == 'cv' and marker_set == 'all'")["model"].unique()
    refitted = set(on_reduced.get("model", ()))
    return {
        name: f"{name} was not fitted on the reduced input. {refusals.get(name, 'It could be saved only as code.')}"
        for name in names
        if name not in refitted
    }
