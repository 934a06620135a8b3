import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import settings
from studies import command, tables, write_study

import gptools
from gptools import simulate

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference results, which is not part of the project."""
    folder = os.environ.get("GPTOOLS_SHARED")
    if not folder:
        pytest.skip("GPTOOLS_SHARED is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def rice(shared):
    """The reference's genotypes, its samples' heights and folds, and a reader of its tables."""

    def table(name):
        return pd.read_csv(shared / "reference/rice_height" / name, sep="\t", dtype={"sample": str, "chrom": str})

    samples = table("samples.tsv").set_index("sample")
    g = gptools.read_genotypes(shared / "reference/rice_height/filled.bed")
    return SimpleNamespace(g=g, y=samples["height"][samples["fold"] > 0], samples=samples, table=table)


@pytest.fixture(scope="session")
def lines():
    """A small simulated population with missing calls, and a trait with a few large QTL."""
    population = simulate.population(n_samples=160, n_markers=400, n_families=8, missing=0.02, seed=3)
    trait = simulate.trait(population.genotypes, h2=0.8, n_qtl=6, seed=3)
    return SimpleNamespace(g=population.genotypes, family=population.family, y=trait.phenotype, trait=trait)


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    """The folder of a study of one trait, after a local run up to the GWAS that nothing went wrong in."""
    study = write_study(tmp_path_factory.mktemp("undisturbed"), traits=["Yield"])
    result = command("run", study, "--stages", "gwas")
    assert result.exit_code == 0, result.output
    return study.parent


@pytest.fixture(scope="session")
def undisturbed(first_run):
    """That run's tables."""
    return tables(first_run / "out")


@pytest.fixture
def finished(first_run, tmp_path):
    """The study file of a copy of that run, so that a test need not repeat its stages."""
    return shutil.copytree(first_run, tmp_path, dirs_exist_ok=True) / "study.yaml"
