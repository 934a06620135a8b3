"""A study's table of phenotypes, and what each of its columns is."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

import pandas as pd

from gptools import io
from gptools._util.errors import InputError, examples
from gptools.io.columns import holds_dates
from gptools.io.layouts import named
from gptools.study.config.parameters import Parameters


@dataclass(frozen=True, eq=False)
class Records:
    parameters: Parameters
    genotyped: pd.Index

    @cached_property
    def _read(self) -> tuple[pd.DataFrame, dict[Any, Any]]:
        p = self.parameters
        table = io.read_records(
            p.phenotypes,
            p.sample_column,
            samples=self.genotyped,
            kinds=dict.fromkeys(p.label_columns, "text") | p.kinds,
            sheets=p.sheets,
            environment=p.trial_columns,
            accept_values=p.accept_values,
            keep_rows=p.keep_rows,
            drop_rows=p.drop_rows,
            parents=p.hybrid_parents,
            on_error="collect",
        )
        facts, table.attrs = table.attrs, {}  # pandas would copy them with every column.
        for trait in p.environment_columns:
            self._join_columns(trait, table, facts)
        needed = [*p.design_columns, *p.index, *p.index_traits, *p.panel.traits]
        for name in [*needed, *p.lower_is_better, *p.wanted_class, *p.compare.secondary_traits]:
            named(p.phenotypes.name, [*table.columns, *facts["faults"]], name, facts["hint"])
        if faulty := [name for name in needed if name in facts["faults"]]:
            raise InputError(facts["faults"][faulty[0]])
        return table, facts

    def _join_columns(self, trait: str, table: pd.DataFrame, facts: dict[str, Any]) -> None:
        """Give a trait whose environments are columns a column of its own, which shows who has a value."""
        place, faults = f"`environment_columns`: {self.parameters.phenotypes.name}", facts["faults"]
        if trait in table or trait in faults:
            raise InputError(f'{place} has a column "{trait}" already. Give the joined trait another name.')
        given = self.parameters.environment_columns[trait]
        columns = [named(place, [*table.columns, *faults], name, facts["hint"]) for name in given]
        if faulty := [name for name in columns if name in faults]:
            faults[trait] = faults[faulty[0]]
        elif labels := [name for name in columns if not pd.api.types.is_numeric_dtype(table[name])]:
            faults[trait] = f'{place} holds text in {examples(labels)}, so that is no environment of "{trait}".'
        else:
            table[trait] = table[columns].mean(axis=1)

    def plots(self, trait: str) -> tuple[pd.DataFrame, list[str]]:
        """A row for each value of the trait, and the columns that name its environment."""
        p, table = self.parameters, self.table
        if not (columns := p.environment_columns.get(trait)):
            return table[table[trait].notna()], p.trial_columns
        label, names = f"column of {trait}", list(dict.fromkeys(name.strip() for name in columns))
        others = table.drop(columns=names)
        stacked = pd.concat(others.assign(**{trait: table[name], label: name}) for name in names)
        return stacked[stacked[trait].notna()], [*p.trial_columns, label]

    @property
    def table(self) -> pd.DataFrame:
        """The phenotype table, indexed by sample, which may repeat. A faulty column is left out: see `faults`."""
        return self._read[0]

    @property
    def facts(self) -> dict[str, Any]:
        """The `attrs` of `io.read_records`."""
        return self._read[1]

    @property
    def faults(self) -> dict[str, str]:
        return self.facts["faults"]

    @cached_property
    def columns(self) -> list[str]:
        return [*self.table.columns, *self.faults]

    def kind(self, column: str) -> str | None:
        """Quantitative, binary or multiclass; None for a column that cannot be a trait."""
        if column in self.faults:
            raise InputError(self.faults[column])
        stated = self.parameters.kinds.get(column)
        return stated if stated and stated != "text" else io.trait_kind(self.table[column])

    @cached_property
    def traits(self) -> list[str]:
        """The traits asked for, or every usable column. A column with a mistyped cell is among them, and will fail."""
        if classes := [name for name in self.parameters.index_traits if self.kind(name) != "quantitative"]:
            raise InputError(f"A selection index adds up quantitative traits, which {examples(classes)} is not.")
        if self.parameters.traits:
            # A long table's column of values stands for all of its traits.
            spread = {
                values: [name for name in names if name in self.faults or self.kind(name)]
                for values, names in self.facts["spread"].items()
            }
            return list(
                dict.fromkeys(
                    trait for name in self.parameters.traits for trait in spread.get(name) or [self.trait_named(name)]
                )
            )
        kinds = self.parameters.kinds
        labels = [name for name in self.columns if kinds.get(name, "text" * (name in self.facts["design"])) == "text"]
        taken = {*self.parameters.design_columns, *self.facts["factors"], *self.facts["covariates"], *labels}
        taken.update(self.parameters.columns_of_environments, self.environment_descriptors)
        usable = [name for name in self.columns if name not in taken and (name in self.faults or self.kind(name))]
        if not usable:
            raise InputError(
                f"{self.parameters.phenotypes.name} has no column that varies like a trait.{self.facts['hint']}"
            )
        return usable

    @cached_property
    def environment_descriptors(self) -> list[str]:
        """Columns, such as rainfall, that differ only between environments and have no role in the study."""
        p, table = self.parameters, self.table
        if not p.trial_columns or table.index.is_unique:
            return []
        roles = {*p.design_columns, *p.columns_of_environments, *p.kinds, *self.facts["design"]}
        trials = table.groupby(p.trial_columns)
        return [
            name
            for name in table.columns
            if name not in roles
            and 2 * trials.ngroups <= table[name].count()
            and trials[name].nunique().max() == 1 < table[name].nunique()
        ]

    def trait_named(self, name: object) -> str:
        """The column of that name, or an error that suggests the nearest."""
        return named(self.parameters.phenotypes.name, self.columns, name, self.facts["hint"])

    def check_trait(self, trait: str) -> None:
        if self.trait_named(trait) in self.parameters.design_columns:
            raise InputError(f'"{trait}" describes the samples or the trial in this study, so it cannot be a trait.')
        if self.kind(trait):
            self._check_wanted_class(trait)
            return
        if holds_dates(self.table[trait]):
            raise InputError(f'"{trait}" holds dates. To read them as days, set `kinds: {{"{trait}": quantitative}}`.')
        raise InputError(f'"{trait}" cannot be a trait: it is empty, constant, or a label for nearly every sample.')

    def _check_wanted_class(self, trait: str) -> None:
        if (wanted := self.parameters.wanted_class.get(trait)) is None:
            return
        if self.kind(trait) == "quantitative":
            raise InputError(
                f'`wanted_class` names "{trait}", which is quantitative. Use `lower_is_better` to rank it from the '
                f'lowest, or `kinds: {{"{trait}": multiclass}}` if its numbers are classes.'
            )
        classes = [name if isinstance(name, str) else f"{name:g}" for name in self.table[trait].dropna().unique()]
        if wanted not in classes:
            nearest = max(classes, key=lambda name: SequenceMatcher(None, name.casefold(), wanted.casefold()).ratio())
            raise InputError(
                f'`wanted_class`: "{trait}" has no class "{wanted}". Did you mean "{nearest}"? '
                f"Its classes are {examples(sorted(classes), most=8)}."
            )

    @cached_property
    def groups(self) -> pd.Series | None:
        if not self.parameters.groups:
            return None
        labels = self.table[self.parameters.groups].dropna(how="all").groupby(level=0)
        for name, counts in labels.nunique().items():
            if len(torn := counts.index[counts > 1]):
                raise InputError(
                    f'Some samples have several values of "{name}": {examples(torn)}. '
                    "`groups` must be an attribute of the line, such as its family."
                )
        first, *others = (column.astype("str") for _, column in labels.first().items())
        groups = first.str.cat(others, sep=" / ", na_rep="?") if others else first
        blank = self.table.index[~self.table.index.isin(groups.index)]
        if len(blank) and not groups.value_counts().median() > 1:
            raise InputError(
                f'{self.parameters.phenotypes.name}: "{self.parameters.groups_name}" has {len(blank):,} blank '
                f"cells (samples {examples(blank.unique())}), and most groups are named for only one line. Write the "
                "group on every row, or relatives will be split between the training and the test set."
            )
        return groups
