"""The records of the traits in a study's selection index, as one table."""

from dataclasses import dataclass

import pandas as pd

from gptools import qc
from gptools.genotypes import Genotypes
from gptools.genotypes.imputed import observed
from gptools.mixed.additive import across_families
from gptools.prediction import FEWEST_CALLED
from gptools.study.inputs.phenotypes import trait_phenotypes
from gptools.study.inputs.study import Study
from gptools.training import Training
from gptools.validation import Dataset


@dataclass(frozen=True)
class IndexRecords:
    candidates: Genotypes
    """Every line with enough calls to be predicted."""
    phenotypes: pd.DataFrame
    """Lines x traits, with NaN where a line has no value."""
    adjustments: dict[str, pd.DataFrame]
    """The other arguments of `MultiTrait.fit`."""


def index_records(study: Study, data: Dataset) -> IndexRecords:
    """`data` gives the usable markers. Test lines take part, since nothing is scored on this fit."""
    g = data.genotypes
    p, by_trait = study.parameters, {trait: trait_phenotypes(study, trait) for trait in study.parameters.index_traits}
    quality = qc.screen_samples(observed(g), g.samples, **p.qc.for_samples)
    phenotype, weight, error_variance = (
        pd.DataFrame({trait: found.samples[name] for trait, found in by_trait.items()}, qc.kept(quality["verdict"]))
        for name in ("phenotype", "weight", "error_variance")
    )
    phenotype = phenotype.dropna(how="all")
    covariates = pd.concat(found.covariates for found in by_trait.values()).fillna(0).groupby(level=0).mean()
    units = study.samples.split["unit"].rename(data.groups_column)
    lines = across_families(Training.of(g, phenotype.count(axis=1), covariates=covariates, groups=units))
    adjustments = {
        "sample_weight": weight,
        "error_variance": error_variance.fillna(0),
        "covariates": pd.DataFrame(lines.covariates, lines.genotypes.samples),
    }
    return IndexRecords(g.take(samples=(1 - quality["missing"] >= FEWEST_CALLED).to_numpy()), phenotype, adjustments)
