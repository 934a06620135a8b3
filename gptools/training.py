"""Line up genotypes, phenotypes, covariates, weights and groups once, for everything that learns from them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gptools._util.cached import cached
from gptools._util.errors import InputError, examples
from gptools.genotypes import Genotypes
from gptools.kinship import kinship, kinship_scale, kinship_with, pooled
from gptools.mixed import reml


@dataclass(frozen=True, eq=False)
class Training:
    """Samples to learn from. Every array follows `genotypes.samples`, and nothing is missing."""

    genotypes: Genotypes
    y: np.ndarray
    weight: np.ndarray
    """Precision of each phenotype, scaled to a mean of 1."""
    covariates: np.ndarray
    """Samples x covariates, as numbers; it may have no columns."""
    groups: np.ndarray | None = None

    @classmethod
    def of(
        cls, g: Genotypes, y: Any, *, covariates: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Training:
        """Join the arguments: pandas objects on their sample index, arrays by position.

        The samples are those of `y` that have a value and a weight above 0, in the order of the genotypes.
        """
        if not isinstance(y, pd.Series) or (isinstance(y.index, pd.RangeIndex) and len(y) == len(g)):
            y = _by_sample(y, g.samples, "phenotypes")
        given = y.index.astype("str")
        if given.has_duplicates:
            raise InputError(f"Some samples have several phenotypes: {examples(given[given.duplicated()].unique())}.")
        weight = pd.Series(1.0, given) if sample_weight is None else _by_sample(sample_weight, given, "weights")
        y = y.set_axis(given)[y.notna().to_numpy() & (weight != 0).to_numpy()]
        samples = g.samples[g.samples.isin(y.index)]
        if len(samples) < 2:
            raise InputError(
                f"Only {len(samples)} sample(s) have genotypes, a phenotype and a weight above zero. The genotypes "
                f"name {examples(g.samples)}; the phenotypes name {examples(given)}."
            )

        def joined(values: Any, what: str) -> Any:
            subset = _by_sample(values, given, what).loc[samples]
            lacking = samples[pd.DataFrame(subset).isna().any(axis=1)]
            if len(lacking):
                raise InputError(f"Some phenotyped samples lack {what}: {examples(lacking)}.")
            return subset

        weights = joined(weight, "weights").to_numpy(float)
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError("Weights must be finite and not negative.")
        design = pd.DataFrame(index=samples) if covariates is None else joined(covariates, "covariates")
        return cls(
            pooled(g if len(samples) == len(g) else g.select(samples=samples)),
            y.loc[samples].to_numpy(),
            weights / weights.mean(),
            encode_covariates(pd.DataFrame(design)).to_numpy(float),
            None if groups is None else joined(groups, "groups").to_numpy(),
        )

    @property
    def has_classes(self) -> bool:
        return isinstance(self.y[0], str)

    def numeric(self) -> Training:
        """The same, with `y` checked to hold finite numbers."""
        try:
            y = self.y.astype(np.float64, copy=False)
        except TypeError, ValueError:
            raise InputError(f"This method needs a numeric trait, not {examples(pd.unique(self.y))}.") from None
        if not np.isfinite(y).all():
            raise InputError("The phenotypes contain infinity.")
        return self if y is self.y else self.replace(y=y)

    def replace(self, **changes: Any) -> Training:
        """The same samples and markers with another `y`, `weight` or `covariates`."""
        return replace(self, **changes)

    def on_markers(self, positions: np.ndarray) -> Training:
        """The same samples at some of the markers."""
        return replace(self, genotypes=pooled(self.genotypes.take(markers=positions)))

    def take(self, rows: np.ndarray) -> Training:
        """Some of the samples, by position or mask, with the same fill values."""
        weight, groups = self.weight[rows], None if self.groups is None else self.groups[rows]
        return Training(self.genotypes[rows], self.y[rows], weight / weight.mean(), self.covariates[rows], groups)

    @property
    def kinship(self) -> np.ndarray:
        """Made once for the samples that these were taken from, and cut from that each time."""
        return kinship(self.genotypes)

    @cached
    def fixed(self) -> np.ndarray:
        """The intercept and a basis of the centred covariates: a design of full rank."""
        centred = self.covariates - self.covariates.mean(axis=0)
        return np.column_stack([np.ones(len(self.y)), centred @ self._covariate_basis])

    @cached
    def gblup(self) -> reml.MixedFit:
        """The model y = Xb + u + e with var(u) = Vu kinship, by REML."""
        return reml.fit_kernel(self.kinship, self.y, self.fixed, self.weight)

    def blup(self, g: Genotypes) -> np.ndarray:
        """What `gblup` predicts for other samples. Within a pool, this reads no marker."""
        return self.gblup.fixed_effects[0] + np.vecdot(kinship_with(g, self.genotypes)[0], self.gblup.coefficients)

    @cached
    def ridge(self) -> reml.MixedFit:
        """The all-marker model y = Xb + Zu + e on centred dosages, by REML; its coefficients are marker effects."""
        g = self.genotypes
        if len(g.markers) < len(g):
            return reml.fit_markers(g.dosages(centre=g.means), self.y, self.fixed, self.weight)
        fit, scale = self.gblup, kinship_scale(g)
        return replace(
            fit,
            penalty=fit.penalty * scale,
            genetic_variance=fit.genetic_variance / scale,
            coefficients=g.marker_sums(fit.coefficients) / scale,
        )

    def covariate_part(self, covariates: np.ndarray) -> np.ndarray:
        """What these samples say that the given covariates add to a phenotype, beyond the average sample's.

        The effects are fitted beside all markers, so that a covariate which follows the families does not take
        their genetic differences with it.
        """
        if not self._covariate_basis.size:
            return np.zeros(len(covariates))
        return (covariates - self.covariates.mean(axis=0)) @ self._covariate_basis @ self.ridge.fixed_effects[1:]

    def adjusted(self) -> Training:
        """The same samples with the covariates' effects taken out of `y`, for methods without fixed effects."""
        if not self.covariates.size:
            return self
        return self.replace(y=self.y - self.covariate_part(self.covariates), covariates=self.covariates[:, :0])

    @cached
    def _covariate_basis(self) -> np.ndarray:
        """Columns that combine the centred covariates into independent ones; constant and redundant ones drop out."""
        centred = self.covariates - self.covariates.mean(axis=0)
        spread = np.where(np.ptp(self.covariates, axis=0) > 0, centred.std(axis=0), np.inf)
        _, values, directions = np.linalg.svd(centred / spread, full_matrices=False)
        keep = values > 1e-8 * np.sqrt(len(centred))
        return (directions[keep] / spread).T / values[keep] * np.sqrt(len(centred))


def encode_covariates(covariates: pd.DataFrame) -> pd.DataFrame:
    """Numbers stay numbers; any other column becomes one indicator for each level."""
    return pd.get_dummies(covariates, dtype=float).astype(float) if covariates.shape[1] else covariates


def _by_sample(values: Any, samples: pd.Index, what: str) -> Any:
    if isinstance(values, pd.Series | pd.DataFrame) and not isinstance(values.index, pd.RangeIndex):
        return values.set_axis(values.index.astype("str")).reindex(samples)
    if len(values) != len(samples):
        raise InputError(f"There are {len(values):,} {what} for {len(samples):,} samples.")
    if not isinstance(values, pd.Series | pd.DataFrame):
        values = pd.Series(np.asarray(values)) if np.ndim(values) == 1 else pd.DataFrame(values)
    return values.set_axis(samples)
