"""The samples that a method learns from: genotypes, phenotypes, covariates, weights and groups, lined up once."""

import re
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.genotypes import Genotypes
from gptools.kinship import kinship, pooled

type BySample = pd.Series | pd.DataFrame | np.ndarray | Sequence[float] | Sequence[str]
"""A pandas object is joined on its index of samples, and anything else by position."""

FAMILY_HEADING = r"(full|half)?.?(sib.?)?(fam(il\w*)?|fid|cross|pedigree|(sub.?)?pop(ulation)?|breed|pc|grp|cluster)"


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
    error_variance: np.ndarray | None = None
    """The part of each phenotype's variance that is known to be error, as replicated plots show it."""
    family_columns: tuple[int, ...] = ()
    """The columns of `covariates` that are named like families or subpopulations."""
    group_columns: tuple[int, ...] = ()
    """Those that are named like the groups."""
    fits_families: bool = True
    """Whether the groups may have effects of their own. Only a kinship from all markers can tell."""
    relatives: Relatives | None = None
    """What a model with a pedigree may learn from besides."""
    secondary: Secondary | None = None
    """And a model of several traits."""

    @classmethod
    def of(
        cls,
        g: Genotypes,
        y: BySample,
        *,
        covariates: BySample | None = None,
        sample_weight: BySample | None = None,
        groups: BySample | None = None,
        error_variance: BySample | None = None,
    ) -> Training:
        """Join the arguments: pandas objects on their sample index, arrays by position.

        Parameters
        ----------
        g
            Genotypes, which may hold other samples too.
        y
            Phenotypes. The samples with a value and a weight above 0 take part.
        covariates
            Fixed effects. A column that is not numeric is a factor.
        sample_weight
            The precision of each phenotype: its residual variance is Ve over its weight.
        groups
            Labels, such as families, that stay whole wherever samples are held out. What a group shares beyond its
            markers is fitted as a random effect, and is left out of predictions. In a table, such as of mothers and
            fathers, the samples that agree in all columns are one group.
        error_variance
            The known error variance of each phenotype, such as `AdjustedMeans.error_variances`. REML does not
            estimate a smaller residual variance.

        Returns
        -------
        Training
            In the order of the genotypes.
        """
        y = phenotypes_by_sample(g, y)
        given = y.index
        weight = pd.Series(1.0, given) if sample_weight is None else by_sample(sample_weight, given, "weights")
        y = y[y.notna() & (weight != 0)]
        samples = g.samples[g.samples.isin(y.index)]
        if len(samples) < 2:
            raise InputError(
                f"Only {len(samples)} sample(s) have genotypes, a phenotype and a weight above zero. The genotypes "
                f"name {examples(g.samples)}; the phenotypes name {examples(given)}."
            )

        def joined(values: BySample, what: str) -> pd.Series | pd.DataFrame:
            subset = by_sample(values, given, what).loc[samples]
            lacking = samples[pd.DataFrame(subset).isna().any(axis=1)]
            if len(lacking):
                raise InputError(f"Some phenotyped samples lack {what}: {examples(lacking)}.")
            return subset

        if isinstance(groups, pd.DataFrame):
            groups = groups.groupby(list(groups), dropna=False).ngroup().where(groups.notna().any(axis=1))
        weights = joined(weight, "weights").to_numpy(float)
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError("Weights must be finite and not negative.")
        design = pd.DataFrame(index=samples) if covariates is None else pd.DataFrame(joined(covariates, "covariates"))
        design = encode_covariates(design)
        return cls(
            pooled(g if len(samples) == len(g) else g.select(samples=samples)),
            y.loc[samples].to_numpy(),
            weights / weights.mean(),
            design.to_numpy(float),
            None if groups is None else joined(groups, "groups").to_numpy(),
            None if error_variance is None else joined(error_variance, "error variances").to_numpy(float),
            _columns_named(design.columns, FAMILY_HEADING),
            _columns_named(design.columns, re.escape(str(getattr(groups, "name", None)))),
        )

    @property
    def has_classes(self) -> bool:
        return isinstance(self.y[0], str)

    @property
    def residual_floor(self) -> float:
        """The least Ve that the known error variances allow."""
        return 0.0 if self.error_variance is None else float(np.mean(self.weight * self.error_variance))

    @property
    def kinship(self) -> np.ndarray:
        """Made once for the samples that these were taken from, and cut from that each time."""
        return kinship(self.genotypes)

    @cached_property
    def fixed(self) -> np.ndarray:
        """The intercept and a basis of the centred covariates: a design of full rank."""
        return np.column_stack([np.ones(len(self.y)), self.in_basis(self.covariates)])

    def in_basis(self, covariates: np.ndarray) -> np.ndarray:
        """Any samples' covariates, as the columns of `fixed` after the intercept."""
        return (covariates - self.covariates.mean(axis=0)) @ self._covariate_basis

    def numeric(self) -> Training:
        """The same, with `y` checked to hold finite numbers."""
        try:
            y = self.y.astype(np.float64, copy=False)
        except TypeError, ValueError:
            raise InputError(f"This method needs a numeric trait, not {examples(pd.unique(self.y))}.") from None
        if not np.isfinite(y).all():
            raise InputError("The phenotypes contain infinity.")
        return self if y is self.y else self.replace(y=y)

    def replace(self, **changes: np.ndarray) -> Training:
        """The same samples and markers with another `y`, `weight` or `covariates`."""
        training = replace(self, **changes)  # type: ignore[arg-type]
        training = replace(training, relatives=None) if "y" in changes else training
        return replace(training, family_columns=(), group_columns=()) if "covariates" in changes else training

    def on_markers(self, positions: np.ndarray) -> Training:
        """The same samples at some of the markers."""
        return replace(self, genotypes=pooled(self.genotypes.take(markers=positions)), fits_families=False)

    def take(self, rows: np.ndarray) -> Training:
        """Some of the samples, by position or mask, with the same imputed values."""
        weight = self.weight[rows]
        return replace(
            self,
            genotypes=self.genotypes[rows],
            y=self.y[rows],
            weight=weight / weight.mean(),
            covariates=self.covariates[rows],
            groups=None if self.groups is None else self.groups[rows],
            error_variance=None if self.error_variance is None else self.error_variance[rows],
            relatives=self.relatives and self.relatives.of_part(self, rows),
            secondary=self.secondary and self.secondary.of_part(self, rows),
        )

    @cached_property
    def _covariate_basis(self) -> np.ndarray:
        """Columns that combine the centred covariates into independent ones; constant and redundant ones drop out."""
        centred = self.covariates - self.covariates.mean(axis=0)
        spread = np.where(np.ptp(self.covariates, axis=0) > 0, centred.std(axis=0), np.inf)
        _, values, directions = np.linalg.svd(centred / spread, full_matrices=False)
        keep = values > 1e-8 * np.sqrt(len(centred))
        return (directions[keep] / spread).T / values[keep] * np.sqrt(len(centred))


def once_per_training[Result](function: Callable[[Training], Result]) -> Callable[[Training], Result]:
    """Keep the result for as long as the `Training` lives, so that the models fitted on it share the work."""
    results: WeakKeyDictionary[Training, Result] = WeakKeyDictionary()
    locks: WeakKeyDictionary[Training, threading.Lock] = WeakKeyDictionary()

    @wraps(function)
    def remembered(training: Training) -> Result:
        with locks.setdefault(training, threading.Lock()):
            if training not in results:
                results[training] = function(training)
        return results[training]

    return remembered


@dataclass(frozen=True, eq=False)
class Relatives:
    """The lines that a pedigree links with a training set: those without genotypes, and those without a phenotype."""

    genotypes: Genotypes
    """Of every line that has any."""
    records: Training
    """Of every line with a phenotype, genotyped or not. It has no markers."""
    test: pd.Index
    """Lines without genotypes that teach only the model of all samples."""

    @classmethod
    def of(cls, g: Genotypes, y: BySample, test: Iterable[str] = (), /, **adjustments: BySample | None) -> Relatives:
        """The arguments are those of `Training.of`, but `y` may name any samples."""
        y = phenotypes_by_sample(g, y)
        everyone = Genotypes(np.empty((0, len(y)), np.int8), y.index, g.markers.iloc[:0], g.ploidy)
        return cls(pooled(g), Training.of(everyone, y, **adjustments), pd.Index(test, dtype="str"))

    def of_part(self, whole: Training, rows: np.ndarray) -> Relatives:
        """Without the records of the samples that `rows` leaves out, nor those of the groups that it leaves out."""
        names, own = self.records.genotypes.samples, whole.genotypes.samples
        held = names.isin(own.difference(own[rows])) | names.isin(self.test)
        if self.records.groups is not None:
            groups = pd.Series(self.records.groups, names)
            held |= groups.isin(groups[held & names.isin(own)]) & ~groups.isin(groups[names.isin(own[rows])])
        return replace(self, records=self.records.take(~np.asarray(held)))


@dataclass(frozen=True, eq=False)
class Secondary:
    """Other traits of a training set's samples, and of genotyped lines that lack its `target` trait."""

    target: str
    genotypes: Genotypes
    """Of all those lines, pooled."""
    traits: dict[str, Training]
    known: tuple[str, ...] = ()
    """The traits that candidates will have, and that held-out lines may therefore be predicted from."""
    test: Collection[str] = ()
    """Those of them that lack the target teach only the model of all samples."""

    def of_part(self, whole: Training, rows: np.ndarray) -> Secondary:
        """Without the samples that `rows` leaves out, and without the other lines of the groups that it leaves out."""
        own, traits = whole.genotypes.samples, {}
        groups = set() if whole.groups is None else set(whole.groups).difference(whole.groups[rows])
        for name, trait in self.traits.items():
            lines = trait.genotypes.samples
            held = lines.isin(self.test) | (trait.groups is not None and pd.Index(trait.groups).isin(groups))
            if (kept := np.where(lines.isin(own), lines.isin(own[rows]), ~held)).any():
                traits[name] = trait.take(kept)
        return replace(self, traits=traits)


def encode_covariates(covariates: pd.DataFrame) -> pd.DataFrame:
    """Numbers stay numbers; any other column becomes one indicator for each level."""
    return pd.get_dummies(covariates, dtype=float).astype(float) if covariates.shape[1] else covariates


def phenotypes_by_sample(g: Genotypes, y: BySample) -> pd.Series:
    """`y` with the samples' names as its index. Without names it must follow the samples of `g`."""
    if not isinstance(y, pd.Series) or (isinstance(y.index, pd.RangeIndex) and len(y) == len(g)):
        return by_sample(y, g.samples, "phenotypes")
    given = y.index.astype("str")
    if given.has_duplicates:
        raise InputError(f"Some samples have several phenotypes: {examples(given[given.duplicated()].unique())}.")
    return y.set_axis(given)


def by_sample(values: BySample, samples: pd.Index, what: str) -> pd.Series | pd.DataFrame:
    """`values` in the order of `samples`. `what` names them in a message. Only covariates may be a table."""
    if np.ndim(values) != 1 and what != "covariates":
        raise InputError(f"The {what} have the shape {np.shape(values)}. Give one value for each sample, as a Series.")
    if isinstance(values, pd.Series | pd.DataFrame) and not isinstance(values.index, pd.RangeIndex):
        return values.set_axis(values.index.astype("str")).reindex(samples)
    if len(values) != len(samples):
        raise InputError(f"There are {len(values):,} {what} for {len(samples):,} samples.")
    if isinstance(values, pd.Series | pd.DataFrame):
        return values.set_axis(samples)
    return pd.Series(np.asarray(values), samples) if np.ndim(values) == 1 else pd.DataFrame(values, samples)


def _columns_named(columns: pd.Index, headings: str) -> tuple[int, ...]:
    """A factor's indicators are named after it: family_F01."""
    pattern = re.compile(rf"({headings})(\W?(id|name|code|no))?(\d*$|_)", re.IGNORECASE)
    return tuple(number for number, name in enumerate(columns) if pattern.match(str(name)))
