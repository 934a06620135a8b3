"""SHAP values by marker, for every kind of model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gptools.genotypes import Genotypes

VALUES_AT_ONCE = 20_000_000
PATH_STEPS = 32


def shap_values(model: Any, g: Genotypes) -> np.ndarray:
    """Samples x markers (x classes): each marker's part in how far a prediction lies from a common baseline.

    They are exact for linear models and trees. For kernels and networks they are Aumann-Shapley values, also called
    integrated gradients, from the average training line. XGBoost and networks explain classes on the logits.
    """
    if hasattr(model, "explain"):
        return model.explain(g)
    if hasattr(model, "shap_values"):
        return model.shap_values(g)
    return _integrated_gradients(model, g)


def mean_absolute_shap(model: Any, g: Genotypes, *, most_samples: int = 200) -> pd.DataFrame:
    """Each marker's position and mean absolute SHAP value, over evenly taken samples and summed over classes."""
    g = g[np.unique(np.linspace(0, len(g) - 1, most_samples).astype(int))]
    step = max(1, VALUES_AT_ONCE // (len(model.markers_) * len(getattr(model, "classes_", [0]))))
    total = np.zeros(len(model.markers_))
    for start in range(0, len(g), step):
        values = np.abs(shap_values(model, g[start : start + step]))
        total += values.reshape(*values.shape[:2], -1).sum(axis=(0, 2))
    return model.markers_[["chrom", "pos"]].assign(shap=total / len(g)).reset_index()


def _integrated_gradients(model: Any, g: Genotypes) -> np.ndarray:
    import jax

    network, inputs = model.to_keras(), model.inputs(g)
    average = replace(Genotypes.from_numpy(model.fill_[None], ploidy=g.ploidy), markers=model.markers_)
    start = model.inputs(average)
    # Samples are independent, so the gradient of their sum holds each one's own.
    slopes = jax.jit(jax.jacrev(lambda x: network(x, training=False).sum(axis=0)))
    shares = (np.arange(PATH_STEPS, dtype=np.float32) + 0.5) / PATH_STEPS
    terms = np.mean([slopes(start + share * (inputs - start)) for share in shares], axis=0) * (inputs - start)
    values = np.zeros((len(g), len(model.markers_), len(terms)), np.float32)
    values[:, model.seen_] = terms.reshape(len(terms), len(g), len(model.seen_), -1).sum(axis=3).transpose(1, 2, 0)
    if not hasattr(model, "classes_"):
        return values[..., 0] * model.target_scale_
    return np.concatenate([-values, values], axis=2) / 2 if len(model.classes_) == 2 else values
