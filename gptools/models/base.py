"""What every model shares: reading its arguments, remembering its markers and imputing missing calls."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from gptools._util.errors import InputError, examples
from gptools._util.parallel import serial_blas
from gptools.genotypes import Genotypes, marker_table, positions_in
from gptools.genotypes.alleles import Harmonised, check_coverage, harmonise
from gptools.genotypes.coding import check_coding
from gptools.genotypes.cohorts import roughly_missing
from gptools.genotypes.imputed import is_imputed
from gptools.mixed.additive import adjusted, without_family_effects
from gptools.models import completion
from gptools.models.backups import Backups
from gptools.training import BySample, Training, by_sample, phenotypes_by_sample

type Samples = Genotypes | pd.DataFrame | np.ndarray


class GenomicModel(BaseEstimator, ABC):
    """A subclass writes `_fit` and `_predict`, and lists in `stored` the attributes that `_predict` needs.

    A stored attribute is a JSON value, an array of numbers, a `Genotypes` over the model's markers, another
    model, or a list of those. Nothing else is saved, so a saved model depends on no library's internals.
    """

    stored: ClassVar[tuple[str, ...]] = ()
    backups_: Backups | None = None
    """For a panel's model, the markers that can stand in for its own."""

    def fit(
        self,
        X: Samples,
        y: BySample,
        sample_weight: BySample | None = None,
        *,
        covariates: BySample | None = None,
        groups: BySample | None = None,
        error_variance: BySample | None = None,
    ) -> Self:
        """Learn from genotypes and phenotypes.

        Parameters
        ----------
        X
            `Genotypes`, or samples x markers with NaN for missing calls.
        y
            Phenotypes. With `Genotypes`, a Series says which samples take part, in any order.
        sample_weight, covariates, groups, error_variance
            As for `Training.of`. Covariates are allowed for here, and are not needed to predict.

        Returns
        -------
        The model itself, fitted.
        """
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        extras = {
            "sample_weight": sample_weight,
            "covariates": covariates,
            "groups": groups,
            "error_variance": error_variance,
        }
        if not isinstance(X, Genotypes):
            X = self._wrap(X, reset=True)
            y = column_or_1d(y, warn=True)
            extras = {name: _by_position(value) for name, value in extras.items()}
        return self.fit_training(Training.of(X, y, **extras))

    def fit_training(self, training: Training) -> Self:
        """Learn from arguments that are already lined up. Models given the same `training` share its kinship."""
        self.remember_markers(training.genotypes)
        with serial_blas():
            self._fit(self._target(training))
        return self

    def unsavable_reason(self) -> str | None:
        """Why a model folder, which holds no code, cannot hold this model; None if it can. It needs no fit."""
        try:
            self.saved_settings()
        except InputError as error:
            return str(error)
        return None

    def saved_settings(self) -> dict[str, Any]:
        """A fitted model's arguments as plain values, from which `from_saved_settings` makes its like, unfitted."""
        return self.get_params(deep=False)

    @classmethod
    def from_saved_settings(cls, settings: dict[str, Any]) -> Self:
        return cls(**settings)

    def remember_markers(self, g: Genotypes) -> None:
        """Take the markers, imputed values and ploidy of `g` as the model's own."""
        self.markers_, self.fill_, self.ploidy_, self.n_features_in_ = g.markers, g.fill, g.ploidy, len(g.markers)
        if self.backups_ is not None:
            self.backups_ = None

    def predict(self, X: Samples) -> np.ndarray:
        """Predict new samples.

        Parameters
        ----------
        X
            `Genotypes` are harmonised with the model's markers, and imputed from any training genotypes that it
            holds. An array must hold its markers in their order.

        Returns
        -------
        numpy.ndarray
            A prediction for each sample of `X`, in its order.
        """
        g = self.view(X)
        with serial_blas():
            return self._predict(g)

    def view(self, X: Samples) -> Genotypes:
        """`X` as the model sees it: its own markers, with its own imputed values."""
        check_is_fitted(self)
        if not isinstance(X, Genotypes) or self._fitted_without_names(X):
            return replace(self._wrap(X, reset=False), markers=self.markers_, ploidy=self.ploidy_).filled(self.fill_)
        own = X if X.ploidy == self.ploidy_ and X.markers.equals(self.markers_) else self._own_markers(X)
        if own is not None and (X.fill is not None or is_imputed(X) or not self._could_complete(own)):
            return own.filled(self.fill_)
        harmonised = self.harmonised(X, trust_coding=own is not None)
        if harmonised.coverage < 1:
            warnings.warn(harmonised.describe(), stacklevel=3)
        return harmonised.genotypes.filled(self.fill_)

    def _own_markers(self, g: Genotypes) -> Genotypes | None:
        """The model's markers, if they are among more in `g` and are described alike."""
        rows = positions_in(g.markers.index, self.markers_.index)
        selected = len(rows) < len(g.markers) and (rows >= 0).all() and g.markers.iloc[rows].equals(self.markers_)
        return g.take(markers=rows) if selected and g.ploidy == self.ploidy_ else None

    def _could_complete(self, g: Genotypes) -> bool:
        if self.backups_ is not None:
            return True
        return self.training_genotypes() is not None and any(roughly_missing(g) > completion.NEGLIGIBLE_GAPS)

    def training_genotypes(self, extras: Mapping[str, Any] | None = None) -> Genotypes | None:
        """Those that the model holds, or that are among the `extras`: by default, what was saved with it."""
        extras = getattr(self, "extras_", {}) if extras is None else extras
        held = [extras.get("reference"), *(getattr(one, "reference_", None) for one in (extras.get("additive"), self))]
        return next((g for g in held if isinstance(g, Genotypes) and len(g.markers) == len(self.markers_)), None)

    def harmonised(
        self,
        g: Genotypes,
        *,
        min_coverage: float = 0.5,
        trust_coding: bool = False,
        extras: Mapping[str, Any] | None = None,
    ) -> Harmonised:
        """Express new genotypes in the model's markers and alleles, and impute what they lack.

        Parameters
        ----------
        g
            The new genotypes.
        min_coverage
            The least share of the model's markers that must be usable, or of their variance that must be recovered.
        trust_coding
            Go on even where it is in doubt which allele is counted, and keep markers that contradict their neighbours.
        extras
            What a `Predictor` holds beside the model; by default what was saved with it.

        Returns
        -------
        Harmonised
            The genotypes, and what was done to each marker.
        """
        extras = getattr(self, "extras_", {}) if extras is None else extras
        markers = self.markers_ if self.backups_ is None else pd.concat([self.markers_, self.backups_.markers])
        own = (
            self._own_markers(g) if is_imputed(g) and self.backups_ is None else None
        )  # A view keeps what was imputed.
        harmonised = harmonise(g if own is None else own, markers, self.ploidy_, min_coverage=None)
        if own is not None:
            harmonised = replace(harmonised, n_dropped=len(g.markers) - len(markers))
        if self.backups_ is not None:
            harmonised = completion.with_backups(harmonised, self.backups_)
        reference, imputes = self.training_genotypes(extras), extras.get("imputes", True)
        check_coverage(harmonised, g, 0 if reference is not None and imputes else min_coverage)
        if not trust_coding:
            check_coding(harmonised, np.asarray(self.fill_, float))
        if reference is None:
            return harmonised
        if not trust_coding:
            harmonised = completion.without_contradicted(harmonised, reference)
        completed = completion.from_reference(harmonised, reference, impute=imputes)
        if completed.recovered < min_coverage:
            check_coverage(completed, g, min_coverage)
        return completed

    def _fitted_without_names(self, g: Genotypes) -> bool:
        """After a fit to an array, the markers are known only by their order."""
        own = self.markers_.index
        return own[0] == "0" and "0" not in g.markers.index and own.equals(pd.RangeIndex(len(own)).astype("str"))

    def _wrap(self, X: Samples, *, reset: bool) -> Genotypes:
        values = validate_data(self, X, reset=reset, dtype=np.float32, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", None)
        ploidy = int(np.ceil(np.nanmax(values, initial=2))) if reset else self.ploidy_
        return Genotypes.from_numpy(values, markers=None if names is None else marker_table(names), ploidy=ploidy)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def without_covariates(self, training: Training) -> Training: ...

    @abstractmethod
    def _target(self, training: Training) -> Training: ...

    @abstractmethod
    def _fit(self, training: Training) -> None: ...

    @abstractmethod
    def _predict(self, g: Genotypes) -> np.ndarray: ...


class GenomicRegressor(RegressorMixin, GenomicModel):
    """A model of a quantitative trait. It predicts the phenotype of a sample with average covariates."""

    def score(self, X: Samples, y: BySample, sample_weight: BySample | None = None) -> float:
        """Score the predictions.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
            R².
        """
        return super().score(*_joined(X, y, sample_weight))

    def _target(self, training: Training) -> Training:
        return training.numeric()

    def without_covariates(self, training: Training) -> Training:
        """For models that have no fixed effects: those of the covariates and families are taken out of `y`."""
        return adjusted(without_family_effects(training))


class GenomicClassifier(ClassifierMixin, GenomicModel):
    """A model of a class trait. `_fit` gets `y` as positions in `classes_`; `_predict` gives probabilities."""

    def predict_proba(self, X: Samples) -> np.ndarray:
        """Predict the probabilities of the classes.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        numpy.ndarray
            Samples x `classes_`.
        """
        return super().predict(X)

    def predict(self, X: Samples) -> np.ndarray:
        """Predict classes.

        Parameters
        ----------
        X
            `Genotypes` are harmonised with the model's markers. An array must hold them in their order.

        Returns
        -------
        numpy.ndarray
            The most probable class of each sample.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Samples, y: BySample, sample_weight: BySample | None = None) -> float:
        """Score the predictions.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
            The share of samples that are correctly classified.
        """
        return super().score(*_joined(X, y, sample_weight))

    def _target(self, training: Training) -> Training:
        assert_all_finite(training.y, input_name="y")
        check_classification_targets(training.y)
        self.classes_, codes = np.unique(training.y, return_inverse=True)
        return training.replace(y=codes)

    def without_covariates(self, training: Training) -> Training:
        """For models that have no fixed effects: weights under which the covariates say nothing about the class.

        A sample counts P(class) / P(class | covariates) (Kamiran and Calders 2012), at most tenfold.
        """
        from sklearn.linear_model import LogisticRegression

        y, design = training.y, training.fixed[:, 1:]
        weight = training.weight
        if design.size and len(self.classes_) > 1:
            given = LogisticRegression(max_iter=1000).fit(design, y, weight).predict_proba(design)[np.arange(len(y)), y]
            weight = weight * np.minimum(np.bincount(y, weight)[y] / len(y) / given, 10)
        return training.replace(weight=weight / weight.mean(), covariates=training.covariates[:, :0])


def _joined(X: Samples, y: BySample, sample_weight: BySample | None) -> tuple[Samples, BySample, BySample | None]:
    if not isinstance(X, Genotypes):
        return X, y, sample_weight
    y = phenotypes_by_sample(X, y)
    samples = X.samples[X.samples.isin(y.dropna().index)]
    if samples.empty:
        raise InputError(f"No phenotyped sample has genotypes: {examples(y.index)} against {examples(X.samples)}.")
    weight = None if sample_weight is None else by_sample(sample_weight, y.index, "weights").loc[samples]
    return X.select(samples=samples), y.loc[samples], weight


def _by_position(values: BySample | None) -> BySample | None:
    if isinstance(values, pd.Series | pd.DataFrame):
        return values.reset_index(drop=True)
    return None if values is None else np.asarray(values)
