"""Real traits as `Dataset`s, prepared as a study with default filters prepares them."""

from functools import cache

import pandas as pd
from harness import shared

import gptools
from gptools import qc, split
from gptools.validation import Dataset

FILES = {  # genotypes, phenotypes
    "mice": ("mice.bed", "phenotypes.csv"),
    "rice": ("rice.bed", "phenotypes.txt"),
    "wheat": ("genotypes.csv", "phenotypes.csv"),
    "maize": ("mdp_genotype.hmp.txt", "mdp_traits.txt"),
    "potato": ("genotypes.csv", "phenotypes.csv"),
}


@cache
def read(name: str) -> tuple[gptools.Genotypes, pd.DataFrame]:
    genotypes, phenotypes = (shared() / "data" / name / file for file in FILES[name])
    g = gptools.read_genotypes(genotypes)
    table = gptools.read_phenotypes(phenotypes, samples=g.samples)
    return g, table[table.index.isin(g.samples)]


def prepared(g: gptools.Genotypes, y: pd.Series, assignment: pd.DataFrame) -> Dataset:
    """`assignment` has set, fold and unit for each sample."""
    samples = assignment.loc[g.samples.intersection(y.dropna().index, sort=False)]
    samples = samples.assign(phenotype=y, weight=1.0, group="all", cluster="all")
    summary = qc.marker_summary(g.select(samples=samples.index[samples["set"] == "training"]))
    kept = qc.kept(qc.screen(summary, min_maf=0.01, max_missing=0.8))
    in_memory = gptools.Genotypes(g.select(markers=kept).calls(), g.samples, g.markers.loc[kept], g.ploidy)
    return Dataset(in_memory.filled(summary.loc[kept, "mean"]), samples, pd.DataFrame(index=samples.index))


def drawn_study(g: gptools.Genotypes, y: pd.Series, *, seed: int, folds: int = 5) -> Dataset:
    """With a seeded 20% test set that keeps near-duplicate lines together."""
    return prepared(g, y, split.draw_split(g.samples, twins=split.near_identical(g), folds=folds, seed=seed))
