"""The one loop that fits models without some samples and predicts those."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from gptools._numerics.folds import draw_folds
from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map
from gptools._util.progress import progress
from gptools.genotypes import Genotypes
from gptools.models import GBLUP, GBLUPClassifier, SingleStep
from gptools.models.base import GenomicModel
from gptools.models.foreign import genomic_copy
from gptools.models.linear.gblup import KinshipBLUP
from gptools.training import BySample, Relatives, Training
from gptools.validation.holdouts import Dataset, Holdout


@dataclass(frozen=True)
class Evaluation:
    held_out: pd.DataFrame
    """A row for each model and held-out sample, as `metrics.score` takes them."""
    fitted: dict[tuple[str, str, int], GenomicModel]
    """By name, split and fold."""

    @property
    def tested(self) -> dict[str, GenomicModel]:
        """By name, the models that were fitted on all training samples."""
        return {name: model for (name, split, _), model in self.fitted.items() if split == "test"}


def evaluate(
    models: Mapping[str, BaseEstimator],
    holdouts: Sequence[Holdout],
    *,
    markers: Iterable[str] | None = None,
    marker_set: str = "all",
) -> Evaluation:
    """Fit each model on each holdout's training samples, on all cores, and predict the samples held out.

    Parameters
    ----------
    models
        Unfitted estimators of gptools or scikit-learn, by name.
    holdouts
        Such as a `Dataset`'s folds and test set.
    markers, marker_set
        The markers to use, by default all, and the name of that set in the tables.

    Returns
    -------
    Evaluation
        The held-out predictions and the fitted models.
    """
    for name, model in models.items():  # Before any long fit
        _check_kind(name, model, holdouts[0].training)

    def run(job: tuple[str, Holdout]) -> tuple[GenomicModel, pd.DataFrame]:
        name, holdout = job
        try:
            model = holdout.fit(models[name], markers)
            return model, holdout.predictions(model, name, marker_set)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        except (ValueError, TypeError) as error:  # Mostly from a user's own model, who will want the traceback.
            raise ValueError(f'The model "{name}" failed. {type(error).__name__}: {error}') from error

    jobs = [(name, holdout) for holdout in holdouts for name in models]  # A faulty model fails in the first fold.
    done = list(progress(parallel_map(run, jobs, uneven=True), label="Fitting models", total=len(jobs)))
    by_model = sorted(zip(jobs, done, strict=True), key=lambda item: list(models).index(item[0][0]))
    fitted = {(name, holdout.split, holdout.fold): model for (name, holdout), (model, _) in by_model}
    return Evaluation(pd.concat([rows for _, (_, rows) in by_model], ignore_index=True), fitted)


def cross_validate(
    g: Genotypes,
    y: pd.Series,
    model: BaseEstimator | None = None,
    *,
    folds: int = 5,
    groups: BySample | None = None,
    covariates: BySample | None = None,
    sample_weight: BySample | None = None,
    error_variance: BySample | None = None,
    seed: int = 1,
) -> pd.DataFrame:
    """Predict each fold of the samples of `y` from the others.

    Parameters
    ----------
    g, y, covariates, sample_weight, error_variance
        As for `Training.of`. The folds share one imputation and the work of one kinship.
    model
        Any estimator; by default GBLUP, from the kinship alone. `SingleStep` also learns from the lines of `y`
        without genotypes, unless their group is held out.
    folds, groups, seed
        The number of folds, which keep the groups whole. Near-duplicate lines stay together only if `groups` says so.

    Returns
    -------
    pandas.DataFrame
        By sample: fold, observed and predicted. An observed number is less the covariates' effects, as the other
        folds estimate them.
    """
    everyone = Training.of(
        g, y, covariates=covariates, sample_weight=sample_weight, groups=groups, error_variance=error_variance
    )
    if isinstance(model, SingleStep):
        adjustments = {"covariates": covariates, "sample_weight": sample_weight, "error_variance": error_variance}
        everyone = replace(everyone, relatives=Relatives.of(g, y, groups=groups, **adjustments))
    if model is None:
        model, everyone = KinshipBLUP(), everyone.numeric()
    fold = draw_folds(len(everyone.y), folds, groups=everyone.groups, seed=seed)
    holdouts = [Holdout(everyone.take(fold != k), everyone.take(fold == k), "cv", k) for k in range(1, folds + 1)]
    rows = evaluate({type(model).__name__: model}, holdouts).held_out.set_index("sample")
    return rows.loc[everyone.genotypes.samples, ["fold", "observed", "predicted"]]


def gblup_for(data: Dataset | Training) -> GenomicModel:
    """The baseline for a trait of numbers, or of classes."""
    return GBLUPClassifier() if data.has_classes else GBLUP()


def baselines(holdouts: Sequence[Holdout]) -> pd.DataFrame:
    """The predictions that every table of scores needs: all-marker GBLUP, and those without marker effects."""
    fitted = evaluate({"GBLUP": gblup_for(holdouts[0].training)}, holdouts).held_out
    return pd.concat([fitted, *(holdout.naive_predictions() for holdout in holdouts)], ignore_index=True)


def _check_kind(name: str, model: BaseEstimator, training: Training) -> None:
    model = genomic_copy(model)
    if training.has_classes and not is_classifier(model):
        raise InputError(f'"{name}" predicts numbers, but this trait has classes. Use a classifier, or leave it out.')
    if is_classifier(model) and not training.has_classes and (pd.to_numeric(training.y) % 1).any():
        raise InputError(f'"{name}" predicts classes, but this trait is a number. Use a regressor, or leave it out.')
