"""One trait, predicted with the help of secondary ones."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.kinship import pooled
from gptools.mixed.additive import across_families, without_family_effects
from gptools.mixed.several.structures import Order
from gptools.models.base import GenomicRegressor, Samples
from gptools.models.linear.several import MultiTrait
from gptools.models.solution import LinearScore
from gptools.training import Training

FEWEST_CONTRASTS = 4  # Candidates with a record, less the effects that are taken out of their records

type OwnRecords = Mapping[str, tuple[pd.Series, pd.DataFrame | None]]
"""By secondary trait: some candidates' values, and any covariates, as numbers, that those are to be adjusted for."""


class MultiTraitTarget(GenomicRegressor, LinearScore):
    """A `MultiTrait` among models of one trait. It learns from `Training.secondary` too, and predicts the target alone.

    After `fit`: `joint_` is the model of all traits, with the target first. `inherited_` is the same without
    covariates that stand for families; it gives the breeding values. `known_` lists the traits that candidates have.
    """

    stored = (*LinearScore.stored, "joint_", "across_families_", "known_")

    def __init__(self, order: Order | tuple[Order, Order] | None = None) -> None:
        self.order = order

    def _fit(self, training: Training) -> None:
        if not (secondary := training.secondary):
            raise InputError("Beside models of one trait, it needs secondary traits to learn from, and has none.")
        columns = {secondary.target: training, **secondary.traits}
        g, names = training.genotypes, pd.concat(pd.Series(one.genotypes.samples) for one in columns.values())
        if not names.isin(g.samples).all():
            everyone = secondary.genotypes[secondary.genotypes.samples.isin(names)]
            same = everyone.markers.index.equals(g.markers.index)
            g = everyone if same else pooled(everyone.select(markers=g.markers.index))

        def fit(columns: Mapping[str, Training]) -> MultiTrait:
            return MultiTrait(self.order).fit_traits(
                g, {name: without_family_effects(one) for name, one in columns.items()}
            )

        self.joint_, self.known_ = fit(columns), [name for name in secondary.known if name in columns]
        wider = {name: across_families(one) for name, one in columns.items()}
        self.across_families_ = None if all(wider[name] is one for name, one in columns.items()) else fit(wider)
        self.effects_, self.means_ = self.joint_.effects_[:, 0], g.means
        self.intercept_ = float(self.joint_.mean_[0] - self.effects_ @ self.means_)

    @property
    def inherited_(self) -> MultiTrait:
        return self.across_families_ or self.joint_

    def assess(self, X: Samples, records: OwnRecords | None = None) -> pd.DataFrame:
        """Predict the target from the markers and from the candidates' own records of the traits in `known_`.

        Parameters
        ----------
        X
            As for `predict`.
        records
            Only the differences among the candidates count, so their trial need not be one of the training set's.
            They must not be records that the model was fitted on.

        Returns
        -------
        pandas.DataFrame
            By sample: prediction, predictive_sd, breeding_value, pev, reliability, and how many own_records were used.
        """
        g, records = self.view(X), {name: own for name, own in (records or {}).items() if name in self.known_}
        table = _with_own_records(self.joint_, g, records)
        inherited = _with_own_records(self.inherited_, g, records) if self.across_families_ else table
        spread = np.sqrt(table["pev"] + self.joint_.covariances_[1][0, 0])
        return inherited.assign(prediction=self.joint_.mean_[0] + table["breeding_value"], predictive_sd=spread)

    def assess_held_out(self, held_out: Training) -> pd.DataFrame:
        """`assess` with those records of held-out lines that candidates will have too, and no others."""
        traits = held_out.secondary.traits if held_out.secondary else {}
        records = {
            name: (pd.Series(one.y, one.genotypes.samples), pd.DataFrame(one.covariates, one.genotypes.samples))
            for name, one in traits.items()
        }
        return self.assess(held_out.genotypes, records)


def _with_own_records(model: MultiTrait, g: Genotypes, records: OwnRecords) -> pd.DataFrame:
    """What the markers say of each line is a prior, which its own records update."""
    (genetic, residual), values, errors = model.covariances_, model.breeding_values(g), model.error_covariances(g)
    surprises = np.full(values.shape, np.nan)
    for name, (own, covariates) in records.items():
        if genetic[column := model.columns_.index(name), column] > 0:
            surprises[:, column] = _contrasts(own.reindex(g.samples) - values[:, column], covariates)
    seen = ~np.isnan(surprises)
    covariance = np.where(seen[:, :, None] & seen[:, None], errors + residual, np.eye(len(genetic)))
    with_target = errors[:, 0] * seen
    gain = np.linalg.solve(covariance, with_target[:, :, None])[:, :, 0]
    pev, variance = (errors[:, 0, 0] - np.vecdot(gain, with_target)).clip(0), model.own_kinship(g) * genetic[0, 0]
    columns = {
        "breeding_value": values[:, 0] + np.vecdot(gain, np.nan_to_num(surprises)),
        "pev": pev,
        "reliability": ((variance - pev) / np.where(variance > 0, variance, 1)).clip(0, 1),
        "own_records": seen.sum(axis=1),
    }
    return pd.DataFrame(columns, g.samples)


def _contrasts(values: pd.Series, covariates: pd.DataFrame | None) -> np.ndarray:
    """Less their mean and the covariates' effects; NaN where a sample lacks either, and for all if they are too few."""
    described = np.empty((len(values), 0)) if covariates is None else covariates.reindex(values.index).to_numpy(float)
    rows, contrasts = values.notna().to_numpy() & ~np.isnan(described).any(axis=1), np.full(len(values), np.nan)
    if rows.any():
        y, design = values.to_numpy()[rows], described[rows] - described[rows].mean(axis=0)
        effects, _, rank, _ = np.linalg.lstsq(design, y - y.mean())
        if rows.sum() - 1 - rank >= FEWEST_CONTRASTS:
            contrasts[rows] = y - y.mean() - design @ effects
    return contrasts
