"""SHAP values by marker, for every kind of model, as shap's own `Explanation`."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from gptools.genotypes import Genotypes
from gptools.models.base import GenomicModel
from gptools.models.inputs import inputs_per_marker
from gptools.models.linear.single_step import SingleStep

if TYPE_CHECKING:
    import shap

VALUES_AT_ONCE = 20_000_000


def explanation(model: GenomicModel, g: Genotypes) -> shap.Explanation:
    """Each marker's part in how far each sample's prediction lies from a common baseline.

    Trees are explained by `shap.TreeExplainer`, and marker effects by `shap.LinearExplainer`. shap has no exact
    explainer for kernels and networks, which give integrated gradients from the average training line.

    Parameters
    ----------
    model
        A fitted model.
    g
        The samples to explain. For many samples and markers, `summary` needs less memory.

    Returns
    -------
    Samples x markers (x classes), with the dosages as its `data`. Values and base values add up to the prediction.
    For classes they add up to the logits, or under a forest or RKHS to the probabilities.
    """
    values, baseline = _shap_values(model, g)
    return _named(model, values, baseline + _beyond_markers(model, g), model.view(g).dosages().T, model.markers_.index)


def summary(
    model: GenomicModel, g: Genotypes, *, top: int = 15, most_samples: int = 200
) -> tuple[pd.DataFrame, shap.Explanation]:
    """Explain a few samples at a time, so that memory stays bounded for any number of markers and classes.

    Parameters
    ----------
    model, g
        As for `explanation`.
    top
        How many markers to keep whole: the strongest overall, and those of each class.
    most_samples
        Of more samples than this, evenly spaced ones are explained.

    Returns
    -------
    A table of every marker's position and mean absolute SHAP value (`shap`, summed over classes), and the
    `explanation` of the top markers alone, for `shap.plots`.
    """
    g = g[np.unique(np.linspace(0, len(g) - 1, most_samples).astype(int))]
    n_inputs = len(model.markers_) * inputs_per_marker(model.ploidy_, getattr(model, "one_hot", False))
    step = max(1, VALUES_AT_ONCE // (n_inputs * len(getattr(model, "classes_", [0]))))
    starts = range(0, len(g), step)

    @lru_cache(1)  # Where all samples fit at once, the second pass costs nothing.
    def part(start: int) -> _Explained:
        return _shap_values(model, g[start : start + step])

    per_class = sum(np.abs(np.atleast_3d(part(start).values)).sum(axis=0, dtype=float) for start in starts) / len(g)
    overall = np.sum(per_class, axis=1)
    kept = np.unique(np.argsort(-np.column_stack([overall, per_class]), axis=0, kind="stable")[:top])
    values = np.empty((len(g), len(kept), *part(starts[-1]).values.shape[2:]))
    for start in reversed(starts):
        values[start : start + step] = part(start).values[:, kept]
    dosages = model.view(g).dosages(kept).T
    strongest = _named(model, values, part(0).baseline + _beyond_markers(model, g), dosages, model.markers_.index[kept])
    return model.markers_[["chrom", "pos"]].assign(shap=overall).reset_index(), strongest


def by_class(explained: shap.Explanation) -> dict[str, shap.Explanation]:
    """Each class's own samples x markers, by its name. A quantitative trait has one entry, whose name is empty."""
    if explained.values.ndim == 2:
        return {"": explained}
    return {name: explained[:, :, number] for number, name in enumerate(explained.output_names)}


class _Explained(NamedTuple):
    """Plain arrays: a `shap.Explanation` refers to itself, so its memory is freed late."""

    values: np.ndarray
    baseline: np.ndarray


def _shap_values(model: GenomicModel, g: Genotypes) -> _Explained:
    import shap

    if not hasattr(model, "effects_") or hasattr(model, "bandwidth_"):
        return _Explained(model.explain(g), model.expected_value_)
    average_line = np.asarray(getattr(model, "means_", model.fill_), float)[None]
    explainer = shap.LinearExplainer((model.effects_.T, model.intercept_), average_line)
    return _Explained(explainer.shap_values(model.view(g).dosages().T), explainer.expected_value)


def _beyond_markers(model: GenomicModel, g: Genotypes) -> np.ndarray | float:
    """What a pedigree adds belongs to no marker, and so to each sample's base value."""
    return model.pedigree_part(model.view(g)) if isinstance(model, SingleStep) else 0


def _named(
    model: GenomicModel, values: np.ndarray, baseline: np.ndarray, dosages: np.ndarray, markers: pd.Index
) -> shap.Explanation:
    import shap

    classes = [str(name) for name in model.classes_] if hasattr(model, "classes_") else None
    base_values = np.full((len(values), *values.shape[2:]), baseline, float)
    return shap.Explanation(values, base_values, dosages, feature_names=markers.tolist(), output_names=classes)
