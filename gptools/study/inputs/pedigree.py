"""A study's pedigree: whom it adds to the genotyped lines, and how it agrees with their genotypes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from gptools import io
from gptools._util.errors import InputError, examples
from gptools.io.samples import SampleMatch
from gptools.pedigree import ParentCheck, check_parents
from gptools.study.inputs.samples import Samples


@dataclass(frozen=True, eq=False)
class Pedigree:
    path: Path
    samples: Samples

    @cached_property
    def _read(self) -> tuple[pd.DataFrame, dict]:
        self.samples.files.hashes([self.path])
        table = io.read_pedigree(self.path, samples=self._named)
        facts, table.attrs = table.attrs, {}  # pandas would copy them with every column.
        if not table.index.isin(self._named).any():
            raise InputError(
                f"{self.path.name} names no line that has genotypes or phenotypes. It has {examples(table.index)}, "
                f"and they have {examples(self._named)}. Spell the names alike."
            )
        return table, facts

    @property
    def table(self) -> pd.DataFrame:
        return self._read[0]

    @property
    def facts(self) -> dict:
        """The `attrs` of `io.read_pedigree`."""
        return self._read[1]

    @cached_property
    def match(self) -> SampleMatch:
        """The pedigree's lines, on the left, against those of the genotypes and the phenotypes."""
        return io.match_samples(self.table.index, self._named)

    @cached_property
    def split(self) -> pd.DataFrame:
        """The `set` and `unit` of each line that has a phenotype and a pedigree, but no genotypes.

        It goes where the genotyped lines of its group go. Without any, it trains unless the test list names it.
        Its `fold` is 0: a fold holds it out by its unit.
        """
        names, groups = self.samples.match.only_phenotyped, self.samples.records.groups
        names = names[names.isin(self.table.index)]
        split = pd.DataFrame({"set": "training", "fold": 0, "unit": names}, names)
        if groups is not None:
            # Where a test list parts a group, some of its lines train, and so do these.
            mates = self.samples.split.sort_values("set", ascending=False, kind="stable").groupby(groups).first()
            own = groups.reindex(names)
            firsts = names.to_series().groupby(own).transform("first")
            split["set"] = own.map(mates["set"]).fillna("training")
            split["unit"] = own.map(mates["unit"]).fillna(firsts).fillna(split["unit"])
        split.loc[names.isin(self.samples.test_list[1]), "set"] = "test"
        return split

    @cached_property
    def check(self) -> ParentCheck:
        """Made once for all traits."""

        def make(path: Path) -> None:
            check = check_parents(self.table, self.samples.genotypes)
            check.contradicted.attrs = {"n_checked": check.n_checked}
            check.contradicted.to_parquet(path)

        files, p = self.samples.files, self.samples.parameters
        table = pd.read_parquet(files.made_once("parents", make, files.common_hashes, p.ploidy, p.coding))
        return ParentCheck(table, table.attrs.pop("n_checked"))

    @property
    def _named(self) -> pd.Index:
        return self.samples.genotypes.samples.append(self.samples.match.only_phenotyped)
