"""Predict new lines: the value, how far to trust it, and whether the line is like those that the model learned from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import clone, is_classifier

from gptools._numerics.folds import group_numbers
from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map
from gptools.genotypes import Genotypes
from gptools.genotypes.alleles import IMPUTED, Harmonised
from gptools.genotypes.cohorts import calls_by_sample
from gptools.genotypes.imputed import is_imputed, observed, recovered_shares
from gptools.kinship import kinship_with
from gptools.kinship.products import tiles
from gptools.mixed.additive import across_families
from gptools.models.base import GenomicModel
from gptools.models.completion import uncalled_sums
from gptools.models.linear.gblup import GBLUP
from gptools.models.linear.single_step import SingleStep
from gptools.models.linear.target import MultiTraitTarget, OwnRecords
from gptools.models.storage import load_model, save_model
from gptools.training import Training
from gptools.validation import Holdout
from gptools.validation.realised import Realised, has_near_duplicate, name_digests, realised

INTERVAL_LEVEL = 0.9
USUAL_SHARE = 0.99  # Of the training lines, those that would not count as far from the others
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
    """Plain facts, such as the trait. With `lower_is_better`, rank 1 is the lowest prediction. With
    `wanted_class`, it is the line most likely to be of that class."""
    additive: GBLUP | None = None
    """Gives breeding values and reliabilities, and makes the interval wider for lines that are less well known."""
    interval: float | None = None
    """The interval's half-width: in `additive`'s predictive standard deviations, or else in the trait's unit."""
    reference: Genotypes | None = None
    """The training genotypes, where `additive` does not hold them."""
    reference_kinship: np.ndarray | None = None
    """Each training sample's kinship with itself."""
    distance_limit: float | None = None
    """From the nearest training line or, without their genotypes, from the average one."""
    trained_on: list[str] | None = None
    """Digests of the training lines' names."""
    single_step: SingleStep | None = None
    """With a pedigree, it gives the breeding values in place of `additive`, and its own lines' reliabilities."""
    imputes: bool = True
    """Whether new lines are imputed from the training genotypes, where it holds them."""
    marker_variances: np.ndarray | None = None
    """For a linear model on selected markers: the variance that each gives the predictions."""
    secondary_of: Mapping[str, list[str]] = field(default_factory=dict)
    """By secondary trait: digests of the names of the lines whose records the model holds already."""

    @classmethod
    def from_fitted(
        cls,
        model: GenomicModel,
        training: Training,
        holdouts: Sequence[Holdout],
        held_out: pd.DataFrame,
        single_step: SingleStep | None = None,
        **about: object,
    ) -> Predictor:
        """Give a fitted model its intervals, breeding values and reliabilities.

        A model on markers that were chosen by their phenotypes gets only an interval of one width, since its
        reliabilities would be far too high. So it needs, and holds, no line's genotypes.

        Parameters
        ----------
        model, training
            The model, and what it was fitted on.
        holdouts, held_out
            What models like it predicted for these holdouts. Their errors set the intervals' width.
        single_step
            For breeding values that use a pedigree. It is fitted here, unless `model` is one already.
        **about
            Plain facts to keep with it.

        Returns
        -------
        Predictor
        """
        names = training.genotypes.samples
        if isinstance(model, SingleStep):
            single_step, names = model, model.lines_.query("phenotyped").index
        elif single_step is not None:
            single_step = clone(single_step).fit_training(training)
        predictor = cls(model, about, trained_on=sorted(name_digests(names)), single_step=single_step)
        if model.markers_.index.equals(training.genotypes.markers.index):
            own = np.diagonal(training.kinship).copy()
            predictor = replace(predictor, reference_kinship=own, distance_limit=_distance_limit(training))
            if is_classifier(model):
                predictor = replace(predictor, reference=training.genotypes)
            else:
                predictor = replace(predictor, additive=GBLUP().fit_training(across_families(training)))
        else:
            distances = _distances_from_mean(model.view(training.genotypes))
            predictor = replace(predictor, distance_limit=float(np.quantile(distances, USUAL_SHARE, method="higher")))
            if (effects := np.asarray(getattr(model, "effects_", 0))).ndim == 1:
                g = model.view(training.genotypes)
                variances = np.concatenate(list(g.map_blocks(lambda block: g.dosages(block).var(axis=1))))
                predictor = replace(predictor, marker_variances=variances * np.square(effects))
        if is_classifier(model):
            return predictor
        held_out = held_out[held_out["split"].isin({holdout.split for holdout in holdouts})]
        errors = (held_out["observed"] - held_out["predicted"]).abs().set_axis(held_out["sample"])
        if isinstance(model, MultiTraitTarget) and training.secondary:
            errors /= held_out["predictive_sd"].to_numpy()
            lines = {
                name: sorted(name_digests(training.secondary.traits[name].genotypes.samples)) for name in model.known_
            }
            predictor = replace(predictor, secondary_of=lines)
        elif predictor.additive:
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
        if self.single_step:
            return (self.single_step.across_families_ or self.single_step).genetic_sd_
        if isinstance(self.model, MultiTraitTarget):
            return float(np.sqrt(self.model.inherited_.covariances_[0][0, 0]))
        assert self.additive and self.reference_kinship is not None
        return float(np.sqrt(self.additive.genetic_variance_ * self.reference_kinship.mean()))

    def marker_effects(self) -> pd.DataFrame:
        """The effects that add up to the breeding values.

        Returns
        -------
        pandas.DataFrame
            A row for each marker: marker, chrom, pos, ref, alt, the effect of one copy of alt, and favourable_allele.
        """
        if not self.additive:
            raise InputError("This model gives no breeding values, and so no marker effects.")
        model = self.single_step or self.additive
        model = model.across_families_ or model
        table = model.markers_[["chrom", "pos", "ref", "alt"]].assign(effect=model.effects_)
        if isinstance(self.model, MultiTraitTarget) and not self.single_step:
            table["effect"] = self.model.inherited_.effects_[:, 0]
        alt_is_good = (table["effect"] > 0) != bool(self.about.get("lower_is_better"))
        favourable = table["alt"].fillna("alt").where(alt_is_good, table["ref"].fillna("ref"))
        return table.assign(favourable_allele=favourable.where(table["effect"] != 0)).reset_index()

    def save(self, folder: str | PathLike[str]) -> None:
        extras = {name: value for name, value in vars(self).items() if name not in ("model", "about")}
        save_model(self.model, folder, about=self.about, extras=extras)

    def predict(
        self,
        g: Genotypes,
        *,
        min_coverage: float = 0.5,
        trust_coding: bool = False,
        secondary: OwnRecords | None = None,
    ) -> Predictions:
        """Harmonise `g` with the model's markers and alleles, and score each of its lines.

        Markers without alleles are checked by their frequencies, and all against their neighbours, unless you
        `trust_coding`. What the lines lack is imputed: `Predictions.harmonised` has the result. `secondary` holds
        their own records of the traits in `secondary_of`.
        """
        harmonised = self.model.harmonised(g, min_coverage=min_coverage, trust_coding=trust_coding, extras=vars(self))
        return self.predict_harmonised(harmonised, min_coverage, secondary)

    def predict_harmonised(
        self, harmonised: Harmonised, min_coverage: float, secondary: OwnRecords | None
    ) -> Predictions:
        """`predict`, for genotypes that it has harmonised before."""
        model = self.model
        g = harmonised.genotypes.filled(model.fill_)
        table = pd.DataFrame({"prediction": model.predict(g)}, g.samples)
        if joint := isinstance(model, MultiTraitTarget):
            assessed = self._assessed(g, secondary or {})
            table["prediction"] = assessed["prediction"]
        called = pd.Series(calls_by_sample(observed(g) if model.backups_ is None else g) / len(g.markers), g.samples)
        usable = called >= min(FEWEST_CALLED, harmonised.coverage / 2)
        usable |= is_imputed(g) & (called > 0) & (model.backups_ is None) & (recovered_shares(g) >= min_coverage)
        if is_classifier(model):
            table[[f"probability_{name}" for name in model.classes_]] = model.predict_proba(g)
            merit = table.get(f"probability_{self.about['wanted_class']}") if self.about.get("wanted_class") else None
        else:
            merit = -table["prediction"] if self.about.get("lower_is_better") else table["prediction"]
        if merit is not None:
            table["rank"] = merit[usable].rank(method="min", ascending=False).astype("Int64")
        table = table.join(self._trust(g, table["prediction"]))
        if joint:
            table = table.assign(**assessed)
        return Predictions(table.where(usable, axis=0).assign(called=called).reset_index(), harmonised)

    def realised(self, predictions: Predictions, y: pd.Series, covariates: pd.DataFrame | None = None) -> Realised:
        """Show how predictions did, now that the lines have records.

        The lines that the model was trained on are not scored. It knows them by name and, if it holds their
        genotypes, by those too.

        Parameters
        ----------
        predictions
            From `predict`.
        y, covariates
            By sample. `trials.adjust_means` makes one value of several plots.

        Returns
        -------
        Realised
        """
        g, reference = observed(predictions.harmonised.genotypes), self.model.training_genotypes(vars(self))
        if reference is None and self.trained_on is None:
            raise InputError(
                "This model does not know which lines it was trained on, and they would flatter its score. "
                "Save it again from a study."
            )
        g = g[g.samples.isin(y.index.astype("str"))]
        known = named = self.was_trained_on(g.samples)
        if reference is not None and len(g):
            used = ~predictions.harmonised.audit["action"].isin(IMPUTED).to_numpy()
            known = named | has_near_duplicate(g[:, used], observed(reference)[:, used])
        result = realised(predictions.table, y, g.samples[known], covariates)
        alike = g.samples[known & ~named].intersection(result.lines["sample"])
        return replace(result, near_duplicates=tuple(alike))

    def was_trained_on(self, names: pd.Index) -> np.ndarray:
        """For each name, whether a training line had it."""
        return np.isin(name_digests(names), self.trained_on or [""])

    def _assessed(self, g: Genotypes, secondary: OwnRecords) -> pd.DataFrame:
        """The columns that a model of several traits gives in place of `additive`. No record counts twice."""
        assert isinstance(self.model, MultiTraitTarget)
        unseen = {
            name: (values[~np.isin(name_digests(values.index), self.secondary_of.get(name, [""]))], covariates)
            for name, (values, covariates) in secondary.items()
        }
        lines = self.model.assess(g, unseen)
        spread = lines.pop("predictive_sd")
        if self.interval is not None:
            lines["low"], lines["high"] = (lines["prediction"] + sign * self.interval * spread for sign in (-1, 1))
        left_out = ["breeding_value", "pev", "reliability"] if self.single_step else []
        return lines.drop(columns=left_out if secondary else [*left_out, "own_records"])

    def _trust(self, g: Genotypes, prediction: pd.Series) -> pd.DataFrame:
        """Those of low, high, breeding_value, reliability, far_from_training and pev that this model can give."""
        reference = self.additive.reference_ if self.additive else self.reference
        uncertainty = self.additive and self.additive.uncertainty()

        def from_kinship(rows: slice) -> np.ndarray:
            assert reference is not None
            cross, own = kinship_with(g[rows], reference)
            nearest = own + (self.reference_kinship - 2 * cross).min(axis=1)
            return np.vstack([nearest, *(uncertainty(cross, own, recovered_shares(g[rows])) if uncertainty else ())])

        if reference is None:
            distance, uncertainties = _distances_from_mean(observed(g).filled(g.fill)), []
        else:
            distance, *uncertainties = np.hstack([from_kinship(rows) for rows in tiles(len(g))])
        table, spread = pd.DataFrame(index=g.samples), 1.0
        if self.additive:
            error_variance, reliability = uncertainties
            table = table.assign(breeding_value=self.additive.breeding_values(g), reliability=reliability)
            spread = np.sqrt(error_variance + self.additive.residual_variance_)
        elif self.marker_variances is not None and self.interval:
            uncalled = uncalled_sums(g, self.marker_variances, self.model.backups_)
            spread = np.sqrt(1 + uncalled * (ndtri((1 + INTERVAL_LEVEL) / 2) / self.interval) ** 2)
        if self.interval is not None:
            table.insert(0, "low", prediction - self.interval * spread)
            table.insert(1, "high", prediction + self.interval * spread)
        if self.distance_limit is not None:
            table["far_from_training"] = pd.array(distance > self.distance_limit, "boolean")
        if self.additive:
            table["pev"] = error_variance
        if self.single_step:
            table["breeding_value"] = self.single_step.breeding_values(g)
            table[["reliability", "pev"]] = self.single_step.uncertainties(table)
        return table


def predict(
    model: Predictor | str | PathLike[str], g: Genotypes, *, min_coverage: float = 0.5, trust_coding: bool = False
) -> pd.DataFrame:
    """Score genotypes with a saved model. `Predictor.predict` also gives the audit of the markers.

    Parameters
    ----------
    model
        A model folder.
    g
        The lines to score. Their markers and alleles are matched to the model's.
    min_coverage
        The share of the model's markers that `g` must have, or of their variance that imputation must recover.
    trust_coding
        Take markers whose alleles are unknown to be counted as in training.

    Returns
    -------
    pandas.DataFrame
        A row for each line: sample, prediction and called, with whatever else the model knows.
    """
    predictor = model if isinstance(model, Predictor) else Predictor.load(model)
    return predictor.predict(g, min_coverage=min_coverage, trust_coding=trust_coding).table


def ranked(lines: pd.DataFrame) -> pd.DataFrame:
    """Some rows of a table of predictions, best first and ranked among themselves. Without ranks, as they are."""
    if "rank" not in lines:
        return lines
    return lines.assign(rank=lines["rank"].rank(method="min").astype("Int64")).sort_values("rank", kind="stable")


def _predictive_spread(holdout: Holdout) -> pd.Series:
    model = GBLUP().fit_training(across_families(holdout.training))
    variance = model.prediction_error_variance(holdout.held_out.genotypes)
    return pd.Series(np.sqrt(variance + model.residual_variance_), holdout.held)


def _distances_from_mean(g: Genotypes) -> np.ndarray:
    """Each sample's squared distance from the values with which `g` is imputed."""
    return sum(
        g.map_blocks(lambda block: np.square(g.dosages(block, centre=g.fill), dtype=float).sum(axis=0)),
        np.zeros(len(g)),
    )


def _distance_limit(training: Training) -> float:
    """The squared distance within which 99% of the training lines have a neighbour outside their own group."""
    kinship = training.kinship
    own = np.diagonal(kinship)
    unit = group_numbers(len(own), training.groups)
    nearest = [(own - 2 * row)[unit != mine].min(initial=np.inf) for row, mine in zip(kinship, unit, strict=True)]
    return float(np.quantile(own + nearest, USUAL_SHARE, method="higher"))
