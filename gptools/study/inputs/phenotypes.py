"""From a study's records to one value, weight and set of covariates for each sample."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from gptools import qc, trials
from gptools._util.errors import InputError
from gptools.io.design import trial_columns
from gptools.study.inputs.adjusted import adjusted_once
from gptools.study.inputs.study import Study
from gptools.training import encode_covariates
from gptools.validation import Ungenotyped


@dataclass(frozen=True)
class Phenotypes:
    samples: pd.DataFrame
    """The usable samples, in the genotypes' order: set, fold, unit, group, phenotype, weight."""
    covariates: pd.DataFrame
    verdict: pd.Series
    """For every sample of either file, why it is left out, or "kept"."""
    trial: trials.AdjustedMeans
    unnamed_trials: list[str]
    """Columns such as year or site that differ among a line's rows, and for which nothing was adjusted."""
    ungenotyped: Ungenotyped | None = None
    """The further lines that a pedigree makes usable, for a quantitative trait."""


def trait_phenotypes(study: Study, trait: str) -> Phenotypes:
    """Plots become adjusted means, with effects of environments and blocks that no test line has influenced."""
    study.records.check_trait(trait)
    p, pedigree = study.parameters, study.pedigree if study.records.kind(trait) == "quantitative" else None
    split = pd.concat([study.samples.split, pedigree.split]) if pedigree else study.samples.split
    records, environment = study.records.plots(trait)
    unnamed = trial_columns(records, study.records.facts["factors"], within=environment)
    unnamed = [name for name in unnamed if name not in (trait, *p.design_columns)]
    if unnamed and not p.trial_columns and study.records.kind(trait) == "quantitative":
        raise InputError(
            f'{p.phenotypes.name}: lines have values of "{trait}" from several trials, which must not be averaged as '
            f"they are. Name the trials with `environment: [{', '.join(unnamed)}]`."
        )
    if study.records.kind(trait) != "quantitative" and pd.api.types.is_numeric_dtype(records[trait]):
        records = records.assign(**{trait: records[trait].map("{:g}".format)})
    test = split.index[split["set"] == "test"]
    design = {"environment": environment, "blocks": p.blocks, "held_out": test, "genotypes": study.genotypes}
    adjust = partial(trials.adjust_means, records, trait, **design)
    trial = adjusted_once(study, trait, adjust) if environment else adjust()

    described = records[p.covariates].notna().all(axis=1).to_numpy()
    covariates = encode_covariates(records.loc[described, p.covariates]).groupby(level=0).mean()
    weight = trial.weights * (_stated_weights(records, p.weights) if p.weights else 1)

    everyone = study.genotypes.samples.append(study.samples.match.only_phenotyped).rename("sample")
    genotyped = everyone.isin(study.genotypes.samples)
    reasons = {
        "no genotypes" + " and no pedigree" * bool(pedigree): ~(genotyped | everyone.isin(split.index)),
        "no value for this trait": ~everyone.isin(records.index),
        "its records disagree on the class": ~everyone.isin(trial.means.dropna().index),
        "a covariate is missing": ~everyone.isin(covariates.index),
        "its weight is missing or 0": ~everyone.isin(weight.index[weight > 0]),
    }
    verdict = pd.Series(np.select(list(reasons.values()), list(reasons), qc.KEPT), everyone, name="verdict")
    kept, others = qc.kept(verdict[genotyped]), qc.kept(verdict[~genotyped])
    values = {"phenotype": trial.means, "weight": weight, "error_variance": trial.error_variances}
    lines = split.assign(group=study.records.groups, **values)
    ungenotyped = Ungenotyped(lines.loc[others].drop(columns="fold"), covariates.loc[others]) if pedigree else None
    return Phenotypes(lines.loc[kept], covariates.loc[kept], verdict, trial, unnamed, ungenotyped)


def training_lines(samples: pd.DataFrame) -> pd.Index:
    """The samples whose `set` is "training"."""
    return samples.index[samples["set"] == "training"]


def _stated_weights(records: pd.DataFrame, column: str) -> pd.Series:
    if not pd.api.types.is_numeric_dtype(records[column]) or (records[column] < 0).any():
        raise InputError(f'The weights in column "{column}" must be numbers, and not negative.')
    return records[column].groupby(level=0).mean()
