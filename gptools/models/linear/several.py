"""GBLUP of several traits, or of one trait in several environments."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from gptools._util.errors import InputError, examples
from gptools._util.parallel import serial_blas
from gptools.genotypes import Genotypes
from gptools.genotypes.imputed import recovered_shares
from gptools.kinship import kinship, kinship_scale, kinship_with
from gptools.kinship.products import tiles
from gptools.mixed.several import fit_columns, summary
from gptools.mixed.several.errors import error_covariances
from gptools.mixed.several.structures import Order, order_pair
from gptools.models.base import GenomicRegressor, Samples
from gptools.training import BySample, Training, by_sample, phenotypes_by_sample

MOST_SAMPLES = 20_000


class MultiTrait(GenomicRegressor):
    """GBLUP of several traits or environments at once, with any cells empty (Henderson and Quaas 1976).

    The genetic and the residual covariance among the columns are estimated by REML.

    Parameters
    ----------
    order
        The structure of both covariances, or a pair: the genetic one's and the residual one's. A number is that of
        the factors in a factor-analytic model (Smith et al. 2001), so that 0 makes the columns independent; "common"
        is one effect that all columns share; "unstructured" leaves every entry free. By default the data decide:
        several structures are fitted, and their estimates are averaged by AIC.

    Attributes
    ----------
    genetic_covariance_, residual_covariance_ : pandas.DataFrame
        The genetic one is that among lines, so the two add up to the phenotypic covariance.
    correlations_, heritabilities_ : pandas.DataFrame
        With standard errors, and whether an estimate lies at a boundary.
    completed_ : pandas.DataFrame
        The table that was fitted, with each empty cell's expected phenotype given all records.
    structures_ : pandas.DataFrame
        The structures that were fitted, and their weights. `order_` is the best.
    effects_, mean_ : numpy.ndarray
        Markers x columns, and each column's mean.
    notes_ : list of str
        What was left out, and why.
    """

    stored = (
        "columns_",
        "effects_",
        "mean_",
        "covariances_",
        "diagonal_",
        "reference_",
        "weight_",
        "fixed_",
        "order_",
        "notes_",
        "tables_",
    )

    def __init__(self, order: Order | tuple[Order, Order] | None = None) -> None:
        self.order = order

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
        """Learn from genotypes and a table of phenotypes.

        Parameters
        ----------
        X
            `Genotypes`, or samples x markers with NaN for missing calls.
        y
            Samples x columns, with NaN where nothing was recorded. A DataFrame names its samples, in any order.
        sample_weight, error_variance
            As for `Training.of`: one value for each sample, or a table like `y`.
        covariates
            Fixed effects, by sample. Each column has its own.
        groups
            Not used: no samples are held out.

        Returns
        -------
        The model itself, fitted.
        """
        given = _numbers(y)
        g = X if isinstance(X, Genotypes) else self._wrap(X, reset=True)

        def named(values: BySample) -> pd.Series | pd.DataFrame | np.ndarray:
            return values if g is X and isinstance(values, pd.Series | pd.DataFrame) else np.asarray(values)

        table = given.set_axis(phenotypes_by_sample(g, named(given.iloc[:, 0])).index)
        weight = 1.0 * table.notna()
        if sample_weight is not None:
            weight = _by_cell(named(sample_weight), table, "weights")
        if covariates is not None and g is not X:
            covariates = pd.DataFrame(covariates).reset_index(drop=True)
        recorded = (weight > 0).any(axis=1)
        lines = Training.of(g, pd.Series(0.0, table.index).where(recorded), covariates=covariates)
        samples = lines.genotypes.samples
        errors = 0 * weight if error_variance is None else _by_cell(named(error_variance), table, "error variances")
        cells = [values.loc[samples].to_numpy() for values in (table, weight, errors)]
        if len(empty := table.columns[~cells[1].any(axis=0)]):
            raise InputError(f"No genotyped sample has a record in {examples(empty)}. Leave such columns out.")
        covariate_parts = [lines.take(rows).in_basis(lines.covariates) for rows in cells[1].T > 0]
        fixed = [np.column_stack([np.ones(len(samples)), part]) for part in covariate_parts]
        expected = pd.DataFrame(self._fit_cells(lines.genotypes, list(table), fixed, *cells), samples, table.columns)
        others = g.samples[g.samples.isin(table.index[~recorded])]
        if len(others):
            expected = pd.concat(
                [expected, pd.DataFrame(self.predict(g.select(samples=others)), others, table.columns)]
            )
        if len(lost := table.index[recorded].difference(samples)):
            self.notes_.append(f"{len(lost):,} sample(s) with records have no genotypes: {examples(lost)}.")
        self.completed_ = table.where(table.notna(), expected.reindex(table.index)).set_axis(given.index)
        return self

    def fit_traits(self, g: Genotypes, traits: Mapping[Any, Training]) -> Self:
        """Learn from a training set for each column. `g` holds the samples of them all, imputed."""
        cells, fixed = np.zeros((3, len(g), len(traits))), []
        for column, trait in enumerate(traits.values()):
            rows = g.samples.get_indexer(trait.genotypes.samples)
            errors = 0 * trait.y if trait.error_variance is None else trait.error_variance
            cells[:, rows, column] = trait.y, trait.weight, errors
            fixed.append(np.zeros((len(g), trait.fixed.shape[1])))
            fixed[-1][rows] = trait.fixed
        self._fit_cells(g, list(traits), fixed, *cells)
        return self

    @serial_blas()
    def _fit_cells(
        self,
        g: Genotypes,
        columns: list,
        fixed: list[np.ndarray],
        y: np.ndarray,
        weight: np.ndarray,
        errors: np.ndarray,
    ) -> np.ndarray:
        """Fit arrays of samples x columns, whose empty cells have the weight 0. Gives each cell's expectation."""
        if len(g) > MOST_SAMPLES:
            raise InputError(f"MultiTrait takes at most {MOST_SAMPLES:,} samples, not {len(g):,}. Train it on fewer.")
        weight, orders = _mean_one(weight), None if self.order is None else order_pair(self.order)
        floor = (weight * errors).sum(axis=0) / np.count_nonzero(weight, axis=0)
        fit = fit_columns(kinship(g), y, fixed, weight, floor, orders)

        self.remember_markers(g)
        self.columns_, self.reference_, self.weight_, self.fixed_ = columns, g, weight, fixed
        self.covariances_, self.diagonal_ = np.array([fit.genetic, fit.residual]), fit.table.diagonal
        self.effects_ = g.marker_sums(fit.coefficients) / kinship_scale(g)
        self.mean_ = np.array([effects[0] for effects in fit.fixed_effects])
        self.structures_ = fit.structures
        self.order_ = tuple(next(iter(fit.structures.to_dict("split")["data"]), (0, 0))[:2])
        tables = {"heritabilities": summary.heritabilities(fit), "correlations": summary.correlations(fit)}
        self.tables_ = {
            name: {key: column.to_numpy() for key, column in table.items()} for name, table in tables.items()
        }
        self.notes_ = summary.notes(fit, columns)
        return fit.expected

    def _fit(self, training: Training) -> None:
        self.fit_traits(training.genotypes, {0: training})

    def _predict(self, g: Genotypes) -> np.ndarray:
        return self.mean_ + g.sample_sums(self.effects_) - self.reference_.means @ self.effects_

    @property
    def genetic_covariance_(self) -> pd.DataFrame:
        return pd.DataFrame(self.covariances_[0], self.columns_, self.columns_)

    @property
    def residual_covariance_(self) -> pd.DataFrame:
        return pd.DataFrame(self.covariances_[1], self.columns_, self.columns_)

    @property
    def genetic_correlation_(self) -> pd.DataFrame:
        return self._square("genetic")

    @property
    def residual_correlation_(self) -> pd.DataFrame:
        return self._square("residual")

    @property
    def heritabilities_(self) -> pd.DataFrame:
        return pd.DataFrame(self.tables_["heritabilities"], self.columns_)

    @property
    def correlations_(self) -> pd.DataFrame:
        table, name = pd.DataFrame(self.tables_["correlations"]), self.columns_.__getitem__
        return table.assign(first=table["first"].map(name), second=table["second"].map(name))

    def _square(self, part: str) -> pd.DataFrame:
        pairs, matrix = self.tables_["correlations"], np.eye(len(self.columns_))
        matrix[pairs["first"], pairs["second"]] = matrix[pairs["second"], pairs["first"]] = pairs[part]
        return pd.DataFrame(matrix, self.columns_, self.columns_)

    def breeding_values(self, X: Samples) -> np.ndarray:
        """Predict breeding values.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        numpy.ndarray
            Samples x columns: deviations from the training samples' mean.
        """
        return self.predict(X) - self.mean_

    def error_covariances(self, X: Samples) -> np.ndarray:
        """The covariances of the errors of each sample's breeding values.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        numpy.ndarray
            Samples x columns x columns. The diagonals are the prediction error variances.
        """
        g, errors = self.view(X), self.uncertainty()
        missed = (1 - recovered_shares(g))[:, None, None] * self.covariances_[0]  # What imputation could not recover
        return missed + np.concatenate([errors(*kinship_with(g[rows], self.reference_)) for rows in tiles(len(g))])

    def own_kinship(self, X: Samples) -> np.ndarray:
        """Each sample's kinship with itself, over the training samples' mean.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        numpy.ndarray
            Times `genetic_covariance_`, it is the covariance of the sample's true breeding values.
        """
        g = self.view(X)
        seen = np.concatenate([kinship_with(g[rows], self.reference_)[1] for rows in tiles(len(g))])
        return seen / self.diagonal_ + 1 - recovered_shares(g)

    def reliability(self, X: Samples) -> np.ndarray:
        """The expected squared correlation of each breeding value with the true one.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        numpy.ndarray
            Samples x columns.
        """
        g = self.view(X)
        prior = np.outer(self.own_kinship(g), np.diagonal(self.covariances_[0]))
        explained = prior - np.diagonal(self.error_covariances(g), axis1=1, axis2=2)
        return (explained / np.where(prior > 0, prior, 1)).clip(0, 1)

    def uncertainty(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """A function that gives `error_covariances` from `kinship_with` of some samples and `reference_`."""
        return error_covariances(kinship(self.reference_), self.weight_, self.fixed_, *self.covariances_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags


def _numbers(y: BySample) -> pd.DataFrame:
    table = pd.DataFrame(y)
    if table.empty:
        raise InputError("The table of phenotypes is empty. Give samples x traits or environments.")
    if table.columns.has_duplicates:
        raise InputError(f"Some columns have the same name: {examples(table.columns[table.columns.duplicated()])}.")
    numbers = table.apply(pd.to_numeric, errors="coerce").astype(float)
    if len(faulty := table.columns[(table.notna() & ~np.isfinite(numbers)).any()]):
        raise InputError(f"MultiTrait needs finite numbers, but {examples(faulty)} hold(s) other values.")
    return numbers


def _by_cell(values: pd.Series | pd.DataFrame | np.ndarray, y: pd.DataFrame, what: str) -> pd.DataFrame:
    """Values for each sample or for each cell, as a table like `y` with 0 in its empty cells."""
    if np.ndim(values) == 1:
        values = pd.DataFrame(dict.fromkeys(y.columns, by_sample(values, y.index, what)))
    elif not isinstance(values, pd.DataFrame):
        if values.shape != y.shape:
            raise InputError(f"The {what} have the shape {values.shape}, and the phenotypes {y.shape}.")
        values = pd.DataFrame(values, y.index, y.columns)
    if len(absent := y.columns.difference(values.columns)):
        raise InputError(f"The table of {what} lacks the column(s) {examples(absent)}.")
    cells = pd.DataFrame({name: by_sample(values[name], y.index, what) for name in y}).astype(float).where(y.notna(), 0)
    if len(faulty := y.index[~(np.isfinite(cells) & (cells >= 0)).all(axis=1)]):
        raise InputError(f"Every record needs {what} that are finite and not negative. See {examples(faulty)}.")
    return cells


def _mean_one(weight: np.ndarray) -> np.ndarray:
    """Weights that belong to lines are scaled together, and any others column by column."""
    by_line = weight.max(axis=1, keepdims=True)
    if np.array_equal(weight, by_line * (weight > 0)):
        return weight / by_line.mean()
    return weight * np.count_nonzero(weight, axis=0) / weight.sum(axis=0)
