"""A trait's samples, and the ways in which they are parted into those that teach a model and those that judge it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from gptools._util.cached import cached
from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.kinship import pooled
from gptools.mixed.additive import adjusted, covariate_effects, without_family_effects
from gptools.models.base import GenomicModel
from gptools.models.foreign import genomic_copy
from gptools.models.linear.target import MultiTraitTarget
from gptools.training import Relatives, Secondary, Training

FEWEST_TRAINING, FEWEST_TEST = 20, 5


def check_usable(samples: pd.DataFrame) -> None:
    """Refuse a trait from which nothing could be learned, or on which nothing could be tested."""
    y = samples["phenotype"][samples["set"] == "training"]
    if len(y) < FEWEST_TRAINING or len(samples) - len(y) < FEWEST_TEST:
        raise InputError(
            f"This trait has {len(y)} usable training samples and {len(samples) - len(y)} test samples; "
            f"it needs at least {FEWEST_TRAINING} and {FEWEST_TEST}."
        )
    if y.nunique() < 2:
        raise InputError("This trait has the same value in every training sample, so there is nothing to learn.")


@dataclass(frozen=True, eq=False)
class Ungenotyped:
    """Lines with a phenotype and a pedigree, but no genotypes. They teach `SingleStep`, and are never scored."""

    samples: pd.DataFrame
    """As in `Dataset`, without a fold: each is held out with its unit."""
    covariates: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Dataset:
    """One trait, ready for models."""

    genotypes: Genotypes
    """The usable markers, imputed from the training samples. Lines without a phenotype are here too."""
    samples: pd.DataFrame
    """The phenotyped samples, in the genotypes' order: set, fold, unit, group, cluster, phenotype, weight,
    and perhaps error_variance."""
    covariates: pd.DataFrame
    """As numbers; it may have no columns."""
    groups_column: str | None = None
    """The name that the groups have among the covariates, if they are one."""
    ungenotyped: Ungenotyped | None = None
    """None without a pedigree."""
    secondary: Secondary | None = None

    def __post_init__(self) -> None:
        check_usable(self.samples)
        object.__setattr__(self, "genotypes", pooled(self.genotypes, self.samples.index))

    @cached
    def y(self) -> pd.Series:
        """The training samples' phenotypes."""
        return self.samples["phenotype"][self.samples["set"] == "training"]

    @property
    def has_classes(self) -> bool:
        return not pd.api.types.is_numeric_dtype(self.y)

    @property
    def adjustments(self) -> dict[str, pd.DataFrame | pd.Series]:
        """The `covariates` and `sample_weight` to give to anything that learns from `y`."""
        return {"covariates": self.covariates, "sample_weight": self.samples["weight"]}

    @property
    def error_variance(self) -> pd.Series | None:
        """The known error variances of the phenotypes."""
        return self.samples.get("error_variance")

    @cached
    def test(self) -> Holdout:
        """All training samples against the test set."""
        return self.holdout(self.samples.index.difference(self.y.index), split="test")

    @cached
    def folds(self) -> list[Holdout]:
        """Each fold of the training samples against the others."""
        by_fold = self.y.groupby(self.samples["fold"]).groups
        if len(by_fold) < 2:
            raise InputError("All training samples of this trait lie in one fold. Choose finer `groups`.")
        return [self.holdout(held, split="cv", fold=fold) for fold, held in by_fold.items()]

    def holdout(self, held: pd.Index, *, split: str, fold: int = 0) -> Holdout:
        """Hold out the named samples, and train on the other training samples."""
        names = self.everyone.genotypes.samples
        training = self.everyone.take(names.isin(self.y.index) & ~names.isin(held))
        return Holdout(training, self.everyone.take(names.isin(held)), split, fold, self.samples[["group", "cluster"]])

    @cached
    def everyone(self) -> Training:
        """Training and test samples together: for the model that is put to use, once scoring is over."""
        units = self.samples["unit"].rename(self.groups_column)
        y = self.samples["phenotype"]
        training = Training.of(self.genotypes, y, groups=units, error_variance=self.error_variance, **self.adjustments)
        relatives = self._relatives(self.ungenotyped) if self.ungenotyped else None
        return replace(training, relatives=relatives, secondary=self.secondary)

    def _relatives(self, others: Ungenotyped) -> Relatives:
        lines = pd.concat([self.samples, others.samples])
        return Relatives.of(
            self.genotypes,
            lines["phenotype"],
            others.samples.index[others.samples["set"] == "test"],
            covariates=pd.concat([self.covariates, others.covariates]),
            sample_weight=lines["weight"],
            groups=lines["unit"].rename(self.groups_column),
            error_variance=lines.get("error_variance"),
        )


@dataclass(frozen=True, eq=False)
class Holdout:
    """Samples to learn from, and others to predict."""

    training: Training
    held_out: Training
    split: str
    fold: int
    labels: pd.DataFrame | None = None
    """By sample: its group, and its kinship cluster."""

    @property
    def held(self) -> pd.Index:
        return self.held_out.genotypes.samples

    @cached
    def unseen_level(self) -> np.ndarray:
        """For each held-out sample 0, or else a number for its levels of covariates that no training sample has."""
        constant = np.ptp(self.training.covariates, axis=0) == 0
        differences = self.held_out.covariates[:, constant] - self.training.covariates[0, constant]
        numbers = np.unique(differences, axis=0, return_inverse=True)[1] + 1
        return np.where(differences.any(axis=1), numbers, 0)

    @cached
    def observed(self) -> pd.Series:
        """The held-out phenotypes, less the covariates' effects as the training samples estimate them.

        The effect of an unseen level is unknown, so its samples are given the training mean.
        """
        y = pd.Series(self.held_out.y, self.held)
        if self.training.has_classes:
            return y
        y -= covariate_effects(self.training, self.held_out.covariates)
        centred = y - y.groupby(self.unseen_level).transform("mean") + self._training_mean
        return y.mask(self.unseen_level > 0, centred)

    def fit(self, model: BaseEstimator, markers: Iterable[str] | None = None) -> GenomicModel:
        """A fitted copy of `model`, on all markers or on the named ones."""
        return fit_copy(model, self.training, markers)

    def predictions(
        self, model: GenomicModel, name: str, marker_set: str = "all", *, score_kind: str = "accuracy"
    ) -> pd.DataFrame:
        """A fitted model's rows for `metrics.score`."""
        n_markers = min(len(model.markers_), getattr(model, "max_markers", None) or len(model.markers_))
        if isinstance(model, MultiTraitTarget):
            lines = model.assess_held_out(self.held_out)
            rows = self._rows(lines["prediction"], name, marker_set, n_markers, classes=False)
            return rows.assign(score_kind=score_kind, predictive_sd=rows["sample"].map(lines["predictive_sd"]))
        predicted = model.predict(self.held_out.genotypes)
        return self._rows(predicted, name, marker_set, n_markers, is_classifier(model)).assign(score_kind=score_kind)

    def naive_predictions(self) -> pd.DataFrame:
        """What needs no marker effects: the majority class, and the training mean (or class) of each group.

        A line whose group has no training sample gets the value of its kinship cluster.
        """
        assert self.labels is not None
        classes = self.training.has_classes
        y = pd.Series((self.training if classes else adjusted(self.training)).y, self.training.genotypes.samples)
        typical = (lambda values: values.mode().iloc[0]) if classes else pd.Series.mean
        by_group, by_cluster = (
            labels[self.held].map(y.groupby(labels).agg(typical)).astype(y.dtype) for _, labels in self.labels.items()
        )
        predicted = by_group.fillna(by_cluster).fillna(typical(y))
        named = {"Group majority": predicted, "Majority class": typical(y)} if classes else {"Group means": predicted}
        return pd.concat(self._rows(values, name, "none", 0, classes) for name, values in named.items())

    @property
    def _training_mean(self) -> float:
        return float(np.average(self.training.y.astype(float), weights=self.training.weight))

    def _rows(self, predicted: object, name: str, marker_set: str, n_markers: int, classes: bool) -> pd.DataFrame:
        columns = {
            "model": name,
            "marker_set": marker_set,
            "n_markers": n_markers,
            "split": self.split,
            "score_kind": "accuracy",
            "fold": self.fold,
            "observed": self.held_out.y if classes else self.observed,  # Classes may be labelled 0 and 1.
            "predicted": predicted,
            "unit": self.held if self.held_out.groups is None else self.held_out.groups,
            "group": "" if self.labels is None else self.labels["group"],
        }
        if not classes:
            columns |= {"training_mean": self._training_mean, "unseen_level": self.unseen_level}
        rows = pd.DataFrame(columns, self.held).rename_axis("sample").reset_index()
        # Only a user's own test list can part relatives; the lines without any in training are then also scored alone.
        if self.split == "test":
            strangers = rows[~rows["unit"].isin(self.training.groups)]
            if FEWEST_TEST <= len(strangers) < len(rows):
                return pd.concat([rows, strangers.assign(split="test_unrelated")], ignore_index=True)
        return rows


def fit_copy(model: BaseEstimator, training: Training, markers: Iterable[str] | None = None) -> GenomicModel:
    """Fit a fresh copy of any scikit-learn estimator, on all markers of `training` or on the named ones."""
    if markers is not None:
        training = training if is_classifier(model) else without_family_effects(training.numeric())
        training = replace(training, genotypes=pooled(training.genotypes.select(markers=markers)), fits_families=False)
    return genomic_copy(model).fit_training(training)
