"""A study whose records are hybrids, of which only the parents have genotypes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gptools import io
from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.hybrids.design import MOST_TESTERS, check_candidates, count_candidates
from gptools.hybrids.model import check_tested
from gptools.hybrids.pools import find_pools, usable_crosses
from gptools.io.hybrids import parent_headings
from gptools.io.layouts import every_cell
from gptools.io.samples import SampleMatch
from gptools.split import near_identical, split_groups
from gptools.study.inputs.records import Records


@dataclass(frozen=True, eq=False)
class Hybrids:
    records: Records
    genotyped: Genotypes
    """All that the genotype files hold."""

    @cached_property
    def named(self) -> pd.DataFrame:
        """By hybrid: its parents, under the study's headings. Inbred checks are among them."""
        headings = self.records.parameters.hybrid_parents
        table = pd.DataFrame.from_dict(self.records.facts["parents"], "index", "str", headings)
        return table[table.index.isin(self.records.table.index)]  # Rows may have been filtered out.

    @cached_property
    def parents(self) -> pd.DataFrame:
        """The same, without checks."""
        try:
            return usable_crosses(self.named, self.genotyped.samples)
        except InputError as error:
            place = self.records.parameters.phenotypes.name
            raise InputError(f"{place}: {error} {self.match.describe().replace('phenotypes', 'hybrids')}") from None

    @cached_property
    def lines(self) -> Genotypes:
        """The parents, and the lines that could be. A hybrid or a check that was genotyped too is neither."""
        samples = self.genotyped.samples
        is_entry = samples.isin(self.records.table.index) & ~samples.isin(self.named.to_numpy().ravel())
        return self.genotyped.take(samples=~is_entry) if is_entry.any() else self.genotyped

    @cached_property
    def match(self) -> SampleMatch:
        """How the names in the parents' columns agree with the genotypes."""
        cells = self.records.table[self.records.parameters.hybrid_parents].dropna()
        return io.match_samples(self.genotyped.samples, np.append(self.named.to_numpy(), cells.to_numpy()))

    @cached_property
    def pool(self) -> pd.Series:
        return find_pools(self.parents, self.records.parameters.hybrids.pools)

    @property
    def most_candidates(self) -> int:
        """The possible hybrids, however the lines that are in no hybrid fall into the pools."""
        sizes, others = np.sort(np.bincount(self.pool)), len(self.lines.samples.difference(self.pool.index))
        if sizes[0] > MOST_TESTERS or sizes[-1] <= MOST_TESTERS:
            evening = min(others, (sizes[-1] + others - sizes[0]) // 2)
            sizes[0], others = sizes[0] + evening, others - evening
        sizes[-1] += others
        return count_candidates(sizes)

    def check_size(self, trait: str) -> None:
        check_candidates(self.most_candidates)
        check_tested(int(self.parents.index.isin(self.records.table[trait].dropna().index).sum()))

    @cached_property
    def parent_groups(self) -> pd.Series:
        """By parent: a label that near-duplicate lines share."""
        names = pd.Index(np.unique(self.parents.to_numpy(str)), dtype="str")
        twins = near_identical(self.genotyped.take(samples=self.genotyped.samples.isin(names)))
        return pd.Series(split_groups(names, None, twins), names)

    def twins(self, hybrids: pd.Index) -> pd.DataFrame:
        """Pairs of hybrids whose parents are both the same or near-duplicates.

        Hybrids of one parent agree at many markers too, but by that measure they would chain into one split group.
        """
        sides = [self.parent_groups[names].to_numpy(str) for _, names in self.parents.loc[hybrids].items()]
        first = hybrids.to_series().groupby(list(np.sort(sides, axis=0))).transform("first")
        pairs = pd.DataFrame({"sample": first.array, "twin": hybrids, "identity": np.nan})
        return pairs[pairs["sample"] != pairs["twin"]].reset_index(drop=True)

    def with_records(self, hybrids: pd.DataFrame, phenotype: pd.Series) -> pd.DataFrame:
        """Tested hybrids, given by `parent1` and `parent2`, under the names in their records and with `phenotype`."""
        names = {frozenset(pair): name for name, *pair in self.parents.itertuples()}
        found = pd.Index([names[frozenset(pair)] for pair in hybrids[["parent1", "parent2"]].to_numpy()], dtype="str")
        return hybrids.assign(hybrid=found, phenotype=phenotype[found].to_numpy())


def parent_columns(genotypes: Path, phenotypes: Path) -> list[str]:
    """Two columns that are headed like parents and name genotyped lines, in a table whose rows are not genotyped."""
    try:
        table = io.read_table(phenotypes)
        if not (headings := parent_headings(table.columns)):
            return []
        genotyped = io.read_genotypes(genotypes, samples=every_cell(phenotypes)).samples
    except InputError:  # `check` explains it.
        return []
    known = table.isin(set(genotyped))
    crossed = table[headings].replace("", None).nunique(axis=1) == 2
    share = known[crossed].mean() * (table.where(known).nunique() >= len(table.drop_duplicates(headings)) / 2)
    return headings if known[headings].any(axis=1).mean() > 0.5 and not (share.drop(headings) > 0.1).any() else []
