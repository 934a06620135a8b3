"""Predict new lines: the value, how far to trust it, and whether the line is like those that the model learned from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from gptools import qc
from gptools._numerics.folds import group_numbers
from gptools._util.parallel import parallel_map
from gptools.genotypes import Genotypes, positions_in
from gptools.genotypes.alleles import Harmonised
from gptools.kinship import kinship_with
from gptools.kinship.products import tiles
from gptools.models.base import GenomicModel
from gptools.models.linear.gblup import GBLUP
from gptools.models.storage import load_model, save_model
from gptools.training import Training
from gptools.validation import Holdout

INTERVAL_LEVEL = 0.9
FEWEST_CALLED = 0.1  # A line with a smaller share of the model's markers called gets no prediction.


@dataclass(frozen=True)
class Predictions:
    table: pd.DataFrame
    """A row for each sample, in the genotypes' order."""
    harmonised: Harmonised


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted model, with all that is needed to use it on other files. This is what a model folder holds."""

    model: GenomicModel
    about: Mapping[str, Any] = field(default_factory=dict)
    """Plain facts, such as the trait. With `lower_is_better`, rank 1 is the lowest prediction."""
    additive: GBLUP | None = None
    """Gives breeding values and reliabilities, and makes the interval wider for lines that are less well known."""
    interval: float | None = None
    """The interval's half-width: in `additive`'s predictive standard deviations, or else in the trait's unit."""
    reference: Genotypes | None = None
    """The training genotypes, where `additive` does not hold them."""
    reference_kinship: np.ndarray | None = None
    """Each training sample's kinship with itself."""
    distance_limit: float | None = None

    @classmethod
    def from_fitted(
        cls,
        model: GenomicModel,
        training: Training,
        holdouts: Sequence[Holdout],
        held_out: pd.DataFrame,
        **about: Any,
    ) -> Predictor:
        """Equip a model fitted on `training`. `held_out` has what its like predicted for the `holdouts`.

        A model on markers that were chosen by their phenotypes gets no reliabilities: they would be far too high.
        """
        all_markers = model.markers_.index.equals(training.genotypes.markers.index)
        if not all_markers:
            training = training.on_markers(positions_in(training.genotypes.markers.index, model.markers_.index))
        own = np.diagonal(training.kinship).copy()
        predictor = cls(model, about, None, None, training.genotypes, own, _distance_limit(training))
        if is_classifier(model):
            return predictor
        held_out = held_out[held_out["split"].isin({holdout.split for holdout in holdouts})]
        errors = (held_out["observed"] - held_out["predicted"]).abs().set_axis(held_out["sample"])
        if all_markers:
            predictor = replace(predictor, additive=GBLUP().fit_training(training), reference=None)
            errors /= pd.concat(parallel_map(_predictive_spread, holdouts))[errors.index]
        # Conformal prediction: of n held-out errors, the one that a new error stays under nine times in ten.
        place = min(len(errors), int(np.ceil(INTERVAL_LEVEL * (len(errors) + 1))))
        return replace(predictor, interval=float(np.sort(errors)[place - 1]))

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Predictor:
        model = load_model(folder)
        return cls(model, model.about_, **model.extras_)

    @property
    def genetic_sd(self) -> float:
        """The standard deviation of true breeding values among lines like the training ones."""
        assert self.additive and self.reference_kinship is not None
        return float(np.sqrt(self.additive.genetic_variance_ * self.reference_kinship.mean()))

    def save(self, folder: str | PathLike[str]) -> None:
        extras = {name: value for name, value in vars(self).items() if name not in ("model", "about")}
        save_model(self.model, folder, about=self.about, extras=extras)

    def predict(self, g: Genotypes, *, min_coverage: float = 0.5, trust_coding: bool = False) -> Predictions:
        """Harmonise `g` with the model's markers and alleles, and score each of its lines.

        Markers without alleles are checked by their frequencies, unless you `trust_coding`.
        """
        model = self.model
        harmonised = model.harmonised(g, min_coverage=min_coverage, trust_coding=trust_coding)
        g = harmonised.genotypes
        table = pd.DataFrame({"prediction": model.predict(g)}, g.samples)
        called = 1 - qc.sample_summary(g)["missing"]
        usable = called >= min(FEWEST_CALLED, harmonised.coverage / 2)
        if is_classifier(model):
            table[[f"probability_{name}" for name in model.classes_]] = model.predict_proba(g)
        else:
            ranks = table["prediction"][usable].rank(method="min", ascending=self.about.get("lower_is_better", False))
            table["rank"] = ranks.astype("Int64")
        table = table.assign(**self._trust(model.view(g), table["prediction"]))
        return Predictions(table.where(usable, axis=0).assign(called=called).reset_index(), harmonised)

    def _trust(self, g: Genotypes, prediction: pd.Series) -> dict[str, Any]:
        reference = self.additive.reference_ if self.additive else self.reference
        if reference is None:
            return {}
        uncertainty, columns, spread = self.additive and self.additive.uncertainty(), {}, 1.0

        def figures(rows: slice) -> np.ndarray:
            cross, own = kinship_with(g[rows], reference)
            nearest = own + (self.reference_kinship - 2 * cross).min(axis=1)
            return np.vstack([nearest, *(uncertainty(cross, own) if uncertainty else ())])

        nearest, *uncertainties = np.hstack([figures(rows) for rows in tiles(len(g))])
        if self.additive:
            error_variance, reliability = uncertainties
            columns = {"breeding_value": self.additive.breeding_values(g), "reliability": reliability}
            spread = np.sqrt(error_variance + self.additive.residual_variance_)
        if self.interval is not None:
            columns = {
                "low": prediction - self.interval * spread,
                "high": prediction + self.interval * spread,
                **columns,
            }
        return columns | {"far_from_training": pd.array(nearest > self.distance_limit, "boolean")}


def predict(model: Predictor | str | PathLike[str], g: Genotypes, **options: Any) -> pd.DataFrame:
    """Score genotypes with a model folder. `Predictor.predict` has the options, and also gives the audit of markers."""
    predictor = model if isinstance(model, Predictor) else Predictor.load(model)
    return predictor.predict(g, **options).table


def selection_index(values: pd.DataFrame, weights: Mapping[str, float], spreads: Mapping[str, float]) -> pd.Series:
    """The weighted sum of breeding values, each in its trait's genetic standard deviations.

    >>> selection_index(pd.DataFrame({"a": [2.0], "b": [3.0]}), {"a": 1, "b": -2}, {"a": 4, "b": 3}).tolist()
    [-1.5]
    """
    return sum(weight * values[trait] / spreads[trait] for trait, weight in weights.items())


def _predictive_spread(holdout: Holdout) -> pd.Series:
    model = GBLUP().fit_training(holdout.training)
    variance = model.prediction_error_variance(holdout.data.genotypes.select(samples=holdout.held))
    return pd.Series(np.sqrt(variance + model.residual_variance_), holdout.held)


def _distance_limit(training: Training) -> float:
    """The squared distance within which 99% of the training lines have a neighbour outside their own group."""
    kinship = training.kinship
    own = np.diagonal(kinship)
    unit = group_numbers(len(own), training.groups)
    nearest = [(own - 2 * row)[unit != mine].min(initial=np.inf) for row, mine in zip(kinship, unit, strict=True)]
    return float(np.quantile(own + nearest, 0.99, method="higher"))
