"""Fit on some samples and predict others, so that no held-out phenotype reaches a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gptools import models
from gptools._numerics.folds import draw_folds
from gptools._util.cached import cached
from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map
from gptools._util.progress import progress
from gptools.genotypes import Genotypes
from gptools.kinship import pooled
from gptools.metrics import correlation
from gptools.mixed.additive import adjusted, covariate_effects
from gptools.models.base import GenomicModel
from gptools.models.foreign import genomic_copy
from gptools.models.linear.gblup import KinshipBLUP
from gptools.training import Training

FEWEST_TRAINING, FEWEST_TEST = 20, 5
WITHIN_GROUPS_MARGIN = 0.02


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
class Dataset:
    """One trait, ready for models."""

    genotypes: Genotypes
    """The usable markers, filled from the training samples. Lines without a phenotype are here too."""
    samples: pd.DataFrame
    """The phenotyped samples, in the genotypes' order: set, fold, unit, group, cluster, phenotype, weight."""
    covariates: pd.DataFrame
    """As numbers; it may have no columns."""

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
    def adjustments(self) -> dict[str, Any]:
        """The `covariates` and `sample_weight` to give to anything that learns from `y`."""
        return {"covariates": self.covariates, "sample_weight": self.samples["weight"]}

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
        training = self._training(self.y.drop(held, errors="ignore"))
        return Holdout(self, training, self.samples.index[self.samples.index.isin(held)], split, fold)

    def everyone(self) -> Training:
        """Training and test samples together: for the model that is put to use, once scoring is over."""
        return self._training(self.samples["phenotype"])

    def _training(self, y: pd.Series) -> Training:
        return Training.of(self.genotypes, y, groups=self.samples["unit"], **self.adjustments)


@dataclass(frozen=True, eq=False)
class Holdout:
    data: Dataset
    training: Training
    held: pd.Index
    split: str
    fold: int

    @cached
    def observed(self) -> pd.Series:
        """The held-out phenotypes, less the covariates' effects as the training samples estimate them."""
        phenotype = self.data.samples.loc[self.held, "phenotype"]
        if self.data.has_classes:
            return phenotype
        return phenotype - covariate_effects(self.training, self.data.covariates.loc[self.held].to_numpy(float))

    def fit(self, model: Any, markers: Iterable[str] | None = None) -> GenomicModel:
        """A fitted copy of `model`, on all markers or on the named ones."""
        return fit_copy(model, self.training, markers)

    def predictions(self, model: GenomicModel, name: str, marker_set: str = "all", **labels: Any) -> pd.DataFrame:
        """A fitted model's rows for `metrics.score`."""
        predicted = model.predict(self.data.genotypes.select(samples=self.held))
        n_markers = min(len(model.markers_), getattr(model, "max_markers", None) or len(model.markers_))
        return self.rows(predicted, name, marker_set, n_markers, **labels)

    def rows(
        self, predicted: Any, name: str, marker_set: str, n_markers: int, *, score_kind: str = "accuracy"
    ) -> pd.DataFrame:
        about = self.data.samples.loc[self.held, ["unit", "group"]]
        keys = {"model": name, "marker_set": marker_set, "n_markers": n_markers, "split": self.split}
        values = {"score_kind": score_kind, "fold": self.fold, "observed": self.observed, "predicted": predicted}
        rows = pd.DataFrame(keys | values).join(about).rename_axis("sample").reset_index()
        # Only a user's own test list can part relatives; the lines without any in training are then also scored alone.
        strangers = ~rows["unit"].isin(self.training.groups)
        if self.split == "test" and FEWEST_TEST <= strangers.sum() < len(rows):
            return pd.concat([rows, rows[strangers].assign(split="test_unrelated")], ignore_index=True)
        return rows

    def naive_predictions(self) -> pd.DataFrame:
        """What needs no marker effects: the majority class, and the training mean (or class) of each group.

        A line whose group has no training sample gets the value of its kinship cluster.
        """
        classes, samples = self.data.has_classes, self.data.samples
        y = pd.Series((self.training if classes else adjusted(self.training)).y, self.training.genotypes.samples)
        typical = (lambda values: values.mode().iloc[0]) if classes else pd.Series.mean
        by_group, by_cluster = (
            samples.loc[self.held, level].map(y.groupby(samples[level]).agg(typical)).astype(y.dtype)
            for level in ("group", "cluster")
        )
        predicted = by_group.fillna(by_cluster).fillna(typical(y))
        rows = [self.rows(predicted, "Group majority" if classes else "Group means", "none", 0)]
        return pd.concat([*rows, self.rows(typical(y), "Majority class", "none", 0)] if classes else rows)


def fit_copy(model: Any, training: Training, markers: Iterable[str] | None = None) -> GenomicModel:
    """Fit a fresh copy of any scikit-learn estimator, on all markers of `training` or on the named ones."""
    if markers is not None:
        training = replace(training, genotypes=pooled(training.genotypes.select(markers=markers)))
    return genomic_copy(model).fit_training(training)


@dataclass(frozen=True)
class Evaluation:
    held_out: pd.DataFrame
    fitted: dict[tuple[str, str, int], GenomicModel]
    """By name, split and fold."""


def evaluate(
    models: Mapping[str, Any],
    holdouts: Sequence[Holdout],
    *,
    markers: Iterable[str] | None = None,
    marker_set: str = "all",
) -> Evaluation:
    """Fit each model on each holdout's training samples, on all cores, and predict the samples held out."""

    def run(job: tuple[str, Holdout]) -> tuple[GenomicModel, pd.DataFrame]:
        name, holdout = job
        model = holdout.fit(models[name], markers)
        return model, holdout.predictions(model, name, marker_set)

    jobs = [(name, holdout) for name in models for holdout in holdouts]
    fitted, rows = zip(*progress(parallel_map(run, jobs), label="Fitting models", total=len(jobs)), strict=True)
    keys = [(name, holdout.split, holdout.fold) for name, holdout in jobs]
    return Evaluation(pd.concat(rows, ignore_index=True), dict(zip(keys, fitted, strict=True)))


def cross_validate(
    g: Genotypes,
    y: pd.Series,
    model: Any = None,
    *,
    folds: int = 5,
    groups: Any = None,
    covariates: Any = None,
    sample_weight: Any = None,
    seed: int = 1,
) -> pd.DataFrame:
    """Predict each fold of the samples of `y` from the others. Returns fold, observed and predicted, by sample.

    `model` is any estimator; by default GBLUP, from the kinship alone. The folds share one fill and the work of one
    kinship. Observed values are less the covariates' effects, as the other folds estimate them. Near-identical
    lines stay together only if `groups` says so.
    """
    everyone = Training.of(g, y, covariates=covariates, sample_weight=sample_weight, groups=groups)
    everyone = everyone.numeric() if model is None else everyone
    fold = draw_folds(len(everyone.y), folds, groups=everyone.groups, seed=seed)

    def one(number: int) -> pd.DataFrame:
        training, held = everyone.take(fold != number), everyone.take(fold == number)
        predict = fit_copy(KinshipBLUP() if model is None else model, training).predict
        observed = held.y if held.has_classes else held.y - covariate_effects(training, held.covariates)
        columns = {"fold": number, "observed": observed, "predicted": predict(held.genotypes)}
        return pd.DataFrame(columns, held.genotypes.samples)

    return pd.concat(parallel_map(one, range(1, folds + 1))).loc[everyone.genotypes.samples]


def gblup_for(data: Dataset) -> GenomicModel:
    return models.GBLUPClassifier() if data.has_classes else models.GBLUP()


def baselines(holdouts: Sequence[Holdout]) -> pd.DataFrame:
    """The predictions that every table of accuracies needs: all-marker GBLUP, and those without marker effects."""
    fitted = evaluate({"GBLUP": gblup_for(holdouts[0].data)}, holdouts).held_out
    return pd.concat([fitted, *(holdout.naive_predictions() for holdout in holdouts)], ignore_index=True)


def best_fold_predictions(evaluation: Evaluation, data: Dataset) -> pd.DataFrame:
    """Gill et al.'s choice: each model's best fold, on that fold (a selection score) and on the test set."""

    def merit(rows: pd.DataFrame) -> float:
        observed, predicted = rows["observed"].to_numpy(), rows["predicted"].to_numpy()
        return np.mean(observed == predicted) if data.has_classes else np.nan_to_num(correlation(observed, predicted))

    tables = []
    for name, rows in evaluation.held_out.query("split == 'cv'").groupby("model", sort=False):
        fold, best = max(rows.groupby("fold"), key=lambda item: merit(item[1]))
        label = f"{name} (best fold)"
        tables.append(best.assign(model=label, split="validation", score_kind="selection"))
        tables.append(data.test.predictions(evaluation.fitted[name, "cv", fold], label))
    return pd.concat(tables, ignore_index=True)


def recommend(metrics: pd.DataFrame, among: Iterable[str]) -> str:
    """The model with the best cross-validated score; of equals, the first. The test set has no say.

    One that is clearly worse than GBLUP within groups is passed over: its lead would come from telling families
    apart, which rests on few families and is no help in choosing among relatives.
    """
    scores = metrics[metrics["split"] == "cv"].pivot(index="model", columns="metric", values="value")
    merit = scores["r" if "r" in scores else "accuracy"]
    if "r_within_groups" in scores and "GBLUP" in scores.index:
        within = scores["r_within_groups"]
        merit = merit.mask(within < within["GBLUP"] - WITHIN_GROUPS_MARGIN)
    return merit.reindex(list(among)).fillna(-np.inf).idxmax()
