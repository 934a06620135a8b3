"""A study's table of phenotypes, and what each of its columns is."""

import difflib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from gptools import io
from gptools._util.errors import InputError, examples
from gptools.study.config.parameters import Parameters


@dataclass(frozen=True, eq=False)
class Records:
    parameters: Parameters
    genotyped: pd.Index

    @cached_property
    def table(self) -> pd.DataFrame:
        """The phenotype table, indexed by sample, which may repeat. A faulty column is left out: see `faults`."""
        p = self.parameters
        labels = dict.fromkeys(p.label_columns, "text")
        table = io.read_records(
            p.phenotypes, p.sample_column, samples=self.genotyped, kinds=labels | p.kinds, on_error="collect"
        )
        for name in [*p.design_columns, *p.index, *p.panel.traits]:
            _require(table, name, p.phenotypes)
        for name in set(p.lower_is_better) - set(table.attrs["faults"]):
            _require(table, name, p.phenotypes)
        return table

    @property
    def faults(self) -> dict[str, str]:
        return self.table.attrs["faults"]

    @property
    def columns(self) -> list[str]:
        return [*self.table.columns, *self.faults]

    def kind(self, column: str) -> str | None:
        """Quantitative, binary or multiclass; None for a column that cannot be a trait."""
        stated = self.parameters.kinds.get(column)
        return stated if stated and stated != "text" else io.trait_kind(self.table[column])

    @cached_property
    def traits(self) -> list[str]:
        """The traits asked for, or every usable column. A column with a mistyped cell is among them, and will fail."""
        if classes := [name for name in self.parameters.index if self.kind(name) != "quantitative"]:
            raise InputError(f"A selection index adds up quantitative traits, which {examples(classes)} is not.")
        if self.parameters.traits:
            return list(dict.fromkeys(self.trait_named(name) for name in self.parameters.traits))
        declared = [*self.table.attrs.get("factors", ()), *self.table.attrs.get("covariates", ())]
        labels = [name for name, kind in self.parameters.kinds.items() if kind == "text"]
        free = [name for name in self.columns if name not in {*self.parameters.design_columns, *declared, *labels}]
        usable = [name for name in free if name in self.faults or self.kind(name)]
        if not usable:
            raise InputError(f"{self.parameters.phenotypes.name} has no column that varies like a trait.")
        return usable

    def trait_named(self, name: object) -> str:
        """The column of that name, or an error that suggests the nearest."""
        trait = str(name).strip()
        if trait not in self.faults:
            _require(self.table, trait, self.parameters.phenotypes)
        return trait

    def check_trait(self, trait: str) -> None:
        _require(self.table, trait, self.parameters.phenotypes)
        if trait in self.parameters.design_columns:
            raise InputError(f'"{trait}" describes the samples or the trial in this study, so it cannot be a trait.')
        if not self.kind(trait):
            raise InputError(f'"{trait}" cannot be a trait: it is empty, constant, or a label for nearly every sample.')

    @cached_property
    def groups(self) -> pd.Series | None:
        if not self.parameters.groups:
            return None
        labels = self.table[self.parameters.groups].dropna().groupby(level=0)
        if len(torn := labels.nunique().loc[lambda count: count > 1].index):
            raise InputError(
                f'Some samples have several values of "{self.parameters.groups}": {examples(torn)}. '
                "`groups` must be an attribute of the line, such as its family."
            )
        return labels.first()


def _require(table: pd.DataFrame, column: str, path: Path) -> None:
    if column in table.attrs["faults"]:
        raise InputError(table.attrs["faults"][column])
    if column not in table.columns:
        nearest = difflib.get_close_matches(column, [*table.columns, *table.attrs["faults"]], n=1, cutoff=0)
        raise InputError(
            f'{path.name} has no column "{column}".' + (f' Did you mean "{nearest[0]}"?' if nearest else "")
        )
