"""The secondary traits that a study names for a target."""

from dataclasses import replace

import pandas as pd

from gptools import qc
from gptools._util.errors import InputError
from gptools.kinship import pooled
from gptools.models.linear.target import OwnRecords
from gptools.study.inputs.phenotypes import Phenotypes, training_lines, trait_phenotypes
from gptools.study.inputs.study import Study
from gptools.training import Secondary, Training, encode_covariates
from gptools.validation import Dataset
from gptools.validation.holdouts import FEWEST_TRAINING


def secondary_phenotypes(study: Study, trait: str) -> dict[str, Phenotypes]:
    """Each one is adjusted like any trait, so no test line's plots shape the training lines' means."""
    names, found = study.parameters.compare.secondary_traits.get(trait, []), {}
    for name in dict.fromkeys([trait, *names] if names else []):
        study.records.check_trait(name)
        if study.records.kind(name) != "quantitative":
            raise InputError(
                f'`compare.secondary_traits` is for quantitative traits, and "{name}" has classes. If they are '
                f'numbers in order, set `kinds: {{"{name}": quantitative}}`.'
            )
    for name in dict.fromkeys(names):
        found[name] = trait_phenotypes(study, name)
        if (count := len(training_lines(found[name].samples))) < FEWEST_TRAINING:
            raise InputError(
                f'The secondary trait "{name}" has {count} usable training samples, and needs {FEWEST_TRAINING}. '
                "Take it out of `compare.secondary_traits`."
            )
    return found


def with_secondary_traits(data: Dataset, study: Study, trait: str) -> Dataset:
    """The target's `data` with its secondary traits, also of lines that lack the target. As it is, if it has none."""
    if not (phenotypes := secondary_phenotypes(study, trait)):
        return data
    lines = pd.concat(one.samples["set"] for one in phenotypes.values()).groupby(level=0).first()
    others = lines.index.difference(data.samples.index)
    if len(others):
        others = qc.kept(qc.screen_samples(data.genotypes, others, **study.parameters.qc.for_samples)["verdict"])
    usable = data.samples.index.append(others)
    g, traits = pooled(data.genotypes, usable), {}
    for name, one in phenotypes.items():
        samples = one.samples[one.samples.index.isin(usable)]
        traits[name] = Training.of(
            g,
            samples["phenotype"],
            covariates=one.covariates,
            sample_weight=samples["weight"],
            groups=samples["unit"].rename(data.groups_column),
            error_variance=samples["error_variance"],
        ).numeric()
    known = tuple(name for name in traits if name in study.parameters.compare.candidates_have)
    return replace(data, secondary=Secondary(trait, g, traits, known, lines.index[lines == "test"]))


def candidates_records(study: Study, names: list[str]) -> OwnRecords:
    """The study's records of these traits, with those of the lines that it has no genotypes for."""
    if not names:
        return {}
    covariates = encode_covariates(study.records.table[study.parameters.covariates].dropna()).groupby(level=0).mean()
    return {name: (trait_phenotypes(study, name).trial.means, covariates) for name in names}
