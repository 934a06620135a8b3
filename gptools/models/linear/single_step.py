"""Single-step GBLUP: one model for the lines with genotypes and those that have only a pedigree."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from sklearn.utils.validation import check_is_fitted

from gptools import qc
from gptools._numerics.folds import group_numbers
from gptools._util.errors import InputError, examples
from gptools._util.parallel import serial_blas
from gptools.genotypes import Genotypes
from gptools.genotypes.imputed import recovered_shares
from gptools.kinship import pooled
from gptools.mixed import engine
from gptools.mixed.additive import inherited_columns
from gptools.mixed.families import family_ratio
from gptools.models.base import GenomicRegressor, Samples
from gptools.models.linear.gblup import RRBLUP
from gptools.models.solution import LinearScore
from gptools.pedigree.combined import Combined
from gptools.pedigree.table import PARENTS, completed
from gptools.training import BySample, Relatives, Training

UNNAMED = ""
USUAL_BLEND = 0.05
BLENDS = (USUAL_BLEND, 0.25, 0.55, 0.9)  # Those tried in turn. Below 1, the markers still rank lines of one family.
CLEAR_GAIN = 2.7  # In log likelihood: a one-sided test at 1%
# Of more genotyped lines than this, those with no phenotype and no offspring stay out of a validation's many fits.
MOST_WITH_CANDIDATES = 5000
FEWEST_CALLED = 0.25  # Of the typical line's share of called markers
GAIN_PER_RECORD = 1e-9  # In log likelihood. REML then stops within about 0.1% of the variances, at any size.

type Start = dict[str, float] | None


class SingleStep(GenomicRegressor, LinearScore):
    """BLUP on the relationship H, which joins a pedigree's with the markers' (Legarra et al. 2009).

    After `fit`: `breeding_values_` and `reliabilities_` of everyone in the pedigree or the genotypes, and the table
    `lines_`; `mean_`, `genetic_variance_` and `residual_variance_`; and the markers' `effects_`. Breeding values are
    deviations from the phenotyped lines' mean, among which the true ones have the SD `genetic_sd_`. As in `GBLUP`,
    they keep the families' differences even where the family is a covariate.

    `predict` takes any genotyped lines. `effects_` give the value of one that the pedigree lacks, and `explain` gives
    their part. For a line that the pedigree names, `predict` adds what that tells beyond them.

    Parameters
    ----------
    pedigree
        Indexed by sample: parent1 and parent2, as from `read_pedigree`.
    blend
        The share of the genetic variance that follows the pedigree and not the markers. 1 gives pedigree BLUP.
        "auto" takes 0.05, unless the likelihood clearly asks for more; then REML's estimate. `blend_` has the result.
    """

    stored = (
        *LinearScore.stored,
        "mean_",
        "blend_",
        "genetic_variance_",
        "residual_variance_",
        "genetic_sd_",
        "samples_",
        "estimates_",
        "polygenic_",
        "pedigree_effects_",
        "across_families_",
    )

    across_families_: SingleStep | None

    def __init__(self, pedigree: pd.DataFrame, *, blend: float | Literal["auto"] = "auto") -> None:
        self.pedigree = pedigree
        self.blend = blend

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
        """Learn from the pedigree, the genotypes and all phenotypes.

        Parameters
        ----------
        X
            `Genotypes`, or a DataFrame of samples x markers. Lines without a phenotype take part too.
        y
            Phenotypes by sample, of lines with genotypes or without.
        sample_weight, covariates, groups, error_variance
            As for `GBLUP`, for the samples of `y`.

        Returns
        -------
        The model itself, fitted.
        """
        if not isinstance(X, Genotypes | pd.DataFrame):
            raise InputError("SingleStep finds samples in the pedigree by name. Give it `Genotypes`, not an array.")
        g = X if isinstance(X, Genotypes) else replace(self._wrap(X, reset=True), samples=X.index.astype("str"))
        relatives = Relatives.of(
            g, y, sample_weight=sample_weight, covariates=covariates, groups=groups, error_variance=error_variance
        )
        self.remember_markers(relatives.genotypes)
        self._fit_all(relatives.genotypes, relatives.records, g.samples)
        return self

    @property
    def lines_(self) -> pd.DataFrame:
        """By sample: breeding_value, reliability, phenotyped, genotyped, and the prediction error variance pev."""
        check_is_fitted(self)
        estimates = (self.across_families_ or self).estimates_
        return pd.DataFrame(estimates, pd.Index(self.samples_, dtype="str", name="sample")).sort_index()

    @property
    def breeding_values_(self) -> pd.Series:
        return self.lines_["breeding_value"]

    @property
    def reliabilities_(self) -> pd.Series:
        return self.lines_["reliability"]

    def breeding_values(self, X: Samples) -> np.ndarray:
        """Predict the breeding values of any genotyped lines.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        numpy.ndarray
            On the scale of `breeding_values_`.
        """
        model = self.across_families_ or self
        return model.predict(X) - model.mean_

    def pedigree_part(self, g: Genotypes) -> np.ndarray:
        """What `predict` adds to the markers' effects for each sample of a `view`: 0 if the pedigree lacks it."""
        at = pd.Index(self.samples_).get_indexer(g.samples)
        by_markers = g.sample_sums(self.pedigree_effects_) if self.pedigree_effects_.any() else 0
        return np.where(at >= 0, self.polygenic_[at] + by_markers, 0)

    def uncertainties(self, by_markers: pd.DataFrame) -> pd.DataFrame:
        """The reliability and pev of `predict`'s values, given those of GBLUP for the same lines.

        A line that was genotyped for the fit has its own. For another, markers tell of one share of the genetic
        variance, and the pedigree, if it names the line, of the rest.
        """
        own, marked = self.lines_.reindex(by_markers.index), by_markers["reliability"]
        reliability = (1 - self.blend_) * marked + self.blend_ * own["reliability"].fillna(0)
        pev = by_markers["pev"] * (1 - reliability) / (1 - marked).clip(lower=1e-9)
        table = pd.DataFrame({"reliability": reliability, "pev": pev})
        table.update(own[own["genotyped"].eq(True)])
        return table

    def view(self, X: Samples) -> Genotypes:
        g = super().view(X)
        if isinstance(X, Genotypes):
            return g
        # The numbers of an array's rows may also be names in the pedigree.
        names = X.index if isinstance(X, pd.DataFrame) else [UNNAMED] * len(g)
        return replace(g, samples=pd.Index(names).astype("str"))

    def saved_settings(self) -> dict[str, Any]:
        table = completed(self.pedigree).reset_index().fillna(UNNAMED)
        return {"pedigree": table.to_numpy(str), "blend": self.blend}

    @classmethod
    def from_saved_settings(cls, settings: dict[str, Any]) -> Self:
        table = pd.DataFrame(settings["pedigree"], columns=["sample", *PARENTS], dtype="str").set_index("sample")
        return cls(table.mask(table == UNNAMED), blend=settings["blend"])

    def _fit(self, training: Training) -> None:
        own, relatives = training.genotypes, training.relatives
        if relatives is None:
            return self._fit_all(own, training, own.samples)
        g = relatives.genotypes
        if len(g) > MOST_WITH_CANDIDATES:
            parents = completed(self.pedigree).stack().dropna()
            g = pooled(g.replace(pool=None)[g.samples.isin([*relatives.records.genotypes.samples, *parents])])
        if not g.markers.index.equals(own.markers.index):
            g = pooled(g.select(markers=own.markers.index))
        return self._fit_all(g, relatives.records, own.samples)

    @serial_blas()
    def _fit_all(self, g: Genotypes, records: Training, reference: pd.Index) -> None:
        """The `reference` samples give the allele frequencies."""
        if not (0 < self.blend <= 1 if isinstance(self.blend, int | float) else self.blend == "auto"):
            raise InputError(f'`blend` is a share above 0 and at most 1, or "auto"; not {self.blend!r}.')
        pedigree, g = completed(self.pedigree, g.samples), _well_called(g)
        reference = g.samples.intersection(reference) if g.samples.isin(reference).any() else g.samples
        records = _of_known_lines(records.numeric(), pedigree.index)

        # What the groups stand for is judged as GBLUP judges it, on the lines that have genotypes.
        genotyped = _genotyped_part(records, g)
        records = records if genotyped and family_ratio(genotyped) else replace(records, groups=None)
        blended = partial(Combined.of, pedigree, g, reference)
        blend, start = _supported_blend(blended, records) if self.blend == "auto" else (self.blend, None)
        combined = blended(blend)
        self._fit_with(combined, g, records, start)
        if families := inherited_columns(genotyped) if genotyped else list(records.family_columns):
            self.across_families_ = wider = SingleStep(self.pedigree, blend=self.blend)
            wider.remember_markers(g)
            records = records.replace(covariates=np.delete(records.covariates, families, axis=1))
            wider._fit_with(combined, g, records, None)

    def _fit_with(self, combined: Combined, g: Genotypes, records: Training, start: Start) -> None:
        everyone, names = combined.ancestry.samples, records.genotypes.samples
        term = _term(combined, records)
        shares = term.design.T @ records.weight / records.weight.sum()
        relationships = _about_mean(engine.prior(term), "prior", shares)

        fit, self.blend_ = _reml(term, records, GAIN_PER_RECORD * len(names), start), combined.blend
        self.genetic_variance_, self.residual_variance_ = fit.variances["lines"], fit.residual_variance
        values, errors = fit.effects["lines"], _about_mean(fit, "lines", shares)
        total = self.genetic_variance_ * relationships
        self.genetic_sd_, self.samples_ = float(np.sqrt(shares @ total)), everyone.to_numpy(str)
        self.estimates_ = {
            "breeding_value": values - shares @ values,
            "reliability": np.clip((total - errors) / np.where(total > 0, total, 1), 0, 1),
            "phenotyped": everyone.isin(names),
            "genotyped": everyone.isin(g.samples),
            "pev": errors,
        }
        self.across_families_ = None

        # As for GBLUP, a prediction is for the average covariates of the genotyped lines.
        typical = records.fixed[names.isin(g.samples)] if names.isin(g.samples).any() else records.fixed
        level = float(typical.mean(axis=0) @ fit.fixed_effects)
        self.mean_ = level + float(shares @ values)
        self._keep_effects(combined, g, values, level)

    def _keep_effects(self, combined: Combined, g: Genotypes, values: np.ndarray, level: float) -> None:
        """Part the genotyped lines' `values` into what their markers carry, and what only the pedigree does."""
        dual = combined.genomic_inverse @ values[combined.genotyped]
        self.means_ = combined.centre
        self.effects_ = combined.marker_variance * (g.marker_sums(dual) + (g.means - self.means_) * dual.sum())
        self.intercept_ = float(level + combined.shift * dual.sum() - self.effects_ @ self.means_)
        beyond = np.bincount(combined.genotyped, combined.correction @ values[combined.genotyped], len(values))
        self.polygenic_ = combined.blend * (values + combined.ancestry.times(beyond))  # blend A inv(H) values
        self.pedigree_effects_ = np.zeros_like(self.effects_)
        if combined.blend > USUAL_BLEND and len(g) > 2:
            # For a line that the pedigree lacks, markers must stand in for it too, or its value would be far too small.
            alone = RRBLUP().fit(g, level + values[combined.genotyped])
            self.pedigree_effects_, self.effects_ = self.effects_ - alone.effects_, alone.effects_
            self.polygenic_ += self.intercept_ - alone.intercept_
            self.intercept_ = alone.intercept_

    def _predict(self, g: Genotypes) -> np.ndarray:
        return self._score(g) + self.pedigree_part(g)


def _of_known_lines(records: Training, everyone: pd.Index) -> Training:
    names = records.genotypes.samples
    known = names.isin(everyone)
    if known.sum() < 2:
        raise InputError(
            f"Only {known.sum()} phenotyped sample(s) are in the pedigree or the genotypes. Those name "
            f"{examples(everyone)}; the phenotypes name {examples(names)}."
        )
    if known.all():
        return records
    warnings.warn(
        f"{(~known).sum():,} phenotyped samples are in neither the pedigree nor the genotypes, and are left out: "
        f"{examples(names[~known])}.",
        stacklevel=5,
    )
    return records.take(known)


def _term(combined: Combined, records: Training) -> engine.Term:
    everyone = combined.ancestry.samples
    design = engine.indicators(everyone.get_indexer(records.genotypes.samples), len(everyone))
    block = combined.genotyped, combined.correction
    return engine.Term(design, precision=combined.ancestry.inverse(), dense_block=block)


def _reml(term: engine.Term, records: Training, enough_gain: float, start: Start) -> engine.Fit:
    y, terms = records.y, {"lines": term}
    if records.groups is not None:
        family = group_numbers(len(y), records.groups)
        terms["families"] = engine.Term(engine.indicators(family, family.max() + 1))
    weight, floor = records.weight, records.residual_floor
    return engine.fit(y, records.fixed, terms, weight, floor, start=start, enough_gain=enough_gain)


def _supported_blend(blended: Callable[[float], Combined], records: Training) -> tuple[float, Start]:
    """The blend to use, and variances near its own. Where the usual one fits, a single other one is tried."""

    def profile(blend: float, start: Start) -> tuple[float, Start]:
        combined = blended(blend)
        log_det = np.linalg.slogdet(combined.genomic_inverse)[1]  # All of the inverse of H's that the blend changes
        fit = _reml(_term(combined, records), records, 0.05, start)
        return fit.log_likelihood + log_det / 2, fit.variances | {engine.RESIDUAL: fit.residual_variance}

    tried = [profile(USUAL_BLEND, None)]
    for blend in BLENDS[1:]:
        tried.append(profile(blend, tried[-1][1]))
        if tried[-1][0] <= tried[-2][0]:
            break
    likelihoods, starts = zip(*tried, strict=True)
    if len(tried) > 2:
        blends = np.linspace(USUAL_BLEND, BLENDS[len(tried) - 1], 100)
        curve = CubicSpline(BLENDS[: len(tried)], likelihoods)(blends)
        if curve.max() - likelihoods[0] > CLEAR_GAIN:
            return round(float(blends[curve.argmax()]), 2), starts[np.argmax(likelihoods)]
    return USUAL_BLEND, starts[0]


def _well_called(g: Genotypes) -> Genotypes:
    """A line of mostly mean dosages would be held at the mean. It is better known from its pedigree alone."""
    called = recovered_shares(g) * (1 - qc.sample_summary(replace(g, fill=None))["missing"].to_numpy())
    enough = called >= FEWEST_CALLED * np.median(called)
    return g if enough.all() else g[enough]


def _genotyped_part(records: Training, g: Genotypes) -> Training | None:
    """None if there are no groups, which is all that it is needed for."""
    names = records.genotypes.samples
    genotyped = names.isin(g.samples)
    if records.groups is None or genotyped.sum() < 2:
        return None
    return replace(records.take(genotyped), genotypes=g.select(samples=names[genotyped]))


def _about_mean(fit: engine.Fit, name: str, shares: np.ndarray) -> np.ndarray:
    """The error variance of each level's difference from the mean that `shares` weighs."""
    with_mean = fit.error_covariances(name, shares)
    return np.maximum(fit.error_variances(name) - 2 * with_mean + shares @ with_mean, 0)
