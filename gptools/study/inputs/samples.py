"""Which samples have both genotypes and phenotypes, and how they are split."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from gptools import io
from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.io.samples import SampleMatch
from gptools.split import draw_split, near_identical
from gptools.study.config.parameters import Parameters
from gptools.study.inputs.files import InputFiles
from gptools.study.inputs.hybrids import Hybrids
from gptools.study.inputs.records import Records


@dataclass(frozen=True, eq=False)
class Samples:
    parameters: Parameters
    genotypes: Genotypes
    records: Records
    files: InputFiles
    hybrids: Hybrids | None

    @cached_property
    def match(self) -> SampleMatch:
        """How the IDs of the two files agree."""
        match = io.match_samples(self.genotypes.samples, self.records.table.index.unique())
        if match.matched.empty:
            raise InputError(f"No sample of {self.parameters.phenotypes.name} has genotypes. {match.describe()}")
        return match

    @cached_property
    def test_list(self) -> tuple[list[str], list[str]]:
        """The names of `test_samples` that have genotypes, and those that do not."""
        path = self.parameters.test_samples
        return io.read_names(path, self.genotypes.samples) if path else ([], [])

    @cached_property
    def twins(self) -> pd.DataFrame:
        """Pairs of near-duplicate lines among the phenotyped samples."""
        if self.hybrids:
            return self.hybrids.twins(self._phenotyped)

        def find(path: Path) -> None:
            near_identical(self.genotypes.select(samples=self._phenotyped)).to_parquet(path)

        p = self.parameters
        return pd.read_parquet(
            self.files.made_once("twins", find, self.files.genotype_hashes, p.ploidy, p.coding, [*self._phenotyped])
        )

    @cached_property
    def split(self) -> pd.DataFrame:
        """The one split and fold assignment, of which each trait takes its subset."""
        p = self.parameters
        if p.test_samples and not self._phenotyped.isin(self.test_list[0]).any():
            raise InputError(f"{p.test_samples.name} names no sample that has both genotypes and a phenotype.")
        return draw_split(
            self._phenotyped,
            groups=self.records.groups,
            twins=self.twins,
            test_samples=self.test_list[0] if p.test_samples else None,
            test_share=p.test_share,
            folds=p.folds,
            seed=p.seed,
        )

    @cached_property
    def _phenotyped(self) -> pd.Index:
        """The samples that have genotypes and a value of any trait."""
        values = self.records.table.drop(columns=self.parameters.design_columns)
        if self.records.faults and not any(map(self.records.kind, values.columns)):
            raise InputError(next(iter(self.records.faults.values())))
        phenotyped = self.match.matched[self.match.matched.isin(values.index[values.notna().any(axis=1)])]
        if phenotyped.empty:
            raise InputError(f"No sample with genotypes has a value in {self.parameters.phenotypes.name}.")
        return phenotyped.sort_values()
