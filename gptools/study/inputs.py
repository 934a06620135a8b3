"""A study's files, read once and joined."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

import gptools
from gptools import io
from gptools._lazy import cached
from gptools.errors import InputError, examples
from gptools.files import atomic, remove, remove_drafts
from gptools.genotypes import Genotypes
from gptools.io.samples import SampleMatch
from gptools.study import layout
from gptools.study.fingerprints import code_digest, digest, file_hash
from gptools.study.parameters import Parameters
from gptools.study.settings import read_parameters


@dataclass(frozen=True, eq=False)
class Study:
    path: Path
    parameters: Parameters
    overrides: dict[str, Any]

    @classmethod
    def open(cls, path: str | PathLike[str], overrides: Mapping[str, Any] | None = None) -> Study:
        """Read and check the study file. Data files are read when they are first needed."""
        return cls(Path(path).absolute(), read_parameters(Path(path), overrides), dict(overrides or {}))

    @property
    def output(self) -> Path:
        return self.parameters.output or self.path.parent / "outputs" / self.path.stem

    @property
    def internal(self) -> Path:
        return self.output / layout.INTERNAL

    def folder_name(self, trait: str) -> str:
        return layout.trait_folder(trait, self.columns)

    def hashes(self, paths: Iterable[Path | None]) -> dict[str, str]:
        """The SHA-256 of each file, by its name."""
        found: dict[str, str] = {}
        for path in filter(None, paths):
            if not path.is_file():
                raise InputError(f"{self.path.name} names {path}, which is not a file. Paths start at the study file.")
            name = path.name if path.name not in found else f"{path.name} ({len(found) + 1})"
            found[name] = file_hash(path, self.internal / "hashes")
        return found

    @cached
    def genotype_files(self) -> list[Path | None]:
        return [*(file for path in self.parameters.genotypes for file in io.genotype_files(path)), self.parameters.map]

    @property
    def input_files(self) -> list[Path | None]:
        """The files that every stage depends on."""
        return [*self.genotype_files, self.parameters.phenotypes, self.parameters.test_samples]

    @cached
    def genotype_hashes(self) -> dict[str, str]:
        return self.hashes(self.genotype_files)

    @cached
    def input_hashes(self) -> dict[str, str]:
        return self.hashes(self.input_files)

    @cached
    def genotypes(self) -> Genotypes:
        """As read, before any filter."""
        return io.open_genotypes(self.store)

    @cached
    def store(self) -> Path:
        """Where the genotypes are kept for every trait and notebook, once they are parsed."""
        p = self.parameters

        def parse(folder: Path) -> None:
            cells = set(io.read_table(p.phenotypes).to_numpy().ravel())
            paths = p.genotypes if len(p.genotypes) > 1 else p.genotypes[0]
            io.store_genotypes(io.read_genotypes(paths, p.map, p.ploidy, samples=cells, coding=p.coding), folder)
            pa.default_memory_pool().release_unused()  # The run goes on for hours beside its kernels.

        self.hashes([p.phenotypes])
        return self._once("genotypes", parse, self.genotype_hashes, p.ploidy, p.coding)

    @cached
    def records(self) -> pd.DataFrame:
        """The phenotype table, indexed by sample, which may repeat. A faulty column is left out: see `faults`."""
        p = self.parameters
        labels = dict.fromkeys(p.label_columns, "text")
        table = io.read_records(
            p.phenotypes, p.sample_column, samples=self.genotypes.samples, kinds=labels | p.kinds, on_error="collect"
        )
        for name in [*p.design_columns, *p.index, *p.panel.traits]:
            _require(table, name, p.phenotypes)
        for name in set(p.lower_is_better) - set(table.attrs["faults"]):
            _require(table, name, p.phenotypes)
        return table

    @property
    def faults(self) -> dict[str, str]:
        return self.records.attrs["faults"]

    @property
    def columns(self) -> list[str]:
        return [*self.records.columns, *self.faults]

    def kind(self, column: str) -> str | None:
        """Quantitative, binary or multiclass; None for a column that cannot be a trait."""
        stated = self.parameters.kinds.get(column)
        return stated if stated and stated != "text" else io.trait_kind(self.records[column])

    @cached
    def traits(self) -> list[str]:
        """The traits asked for, or every usable column. A column with a mistyped cell is among them, and will fail."""
        if classes := [name for name in self.parameters.index if self.kind(name) != "quantitative"]:
            raise InputError(f"A selection index adds up quantitative traits, which {examples(classes)} is not.")
        if self.parameters.traits:
            return list(dict.fromkeys(self.trait_named(name) for name in self.parameters.traits))
        declared = [*self.records.attrs.get("factors", ()), *self.records.attrs.get("covariates", ())]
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
            _require(self.records, trait, self.parameters.phenotypes)
        return trait

    def check_trait(self, trait: str) -> None:
        _require(self.records, trait, self.parameters.phenotypes)
        if trait in self.parameters.design_columns:
            raise InputError(f'"{trait}" describes the samples or the trial in this study, so it cannot be a trait.')
        if not self.kind(trait):
            raise InputError(f'"{trait}" cannot be a trait: it is empty, constant, or a label for nearly every sample.')

    @cached
    def match(self) -> SampleMatch:
        """How the IDs of the two files agree."""
        match = io.match_samples(self.genotypes.samples, self.records.index.unique())
        if match.matched.empty:
            raise InputError(f"No sample of {self.parameters.phenotypes.name} has genotypes. {match.describe()}")
        return match

    @cached
    def groups(self) -> pd.Series | None:
        if not self.parameters.groups:
            return None
        labels = self.records[self.parameters.groups].dropna().groupby(level=0)
        if len(torn := labels.nunique().loc[lambda count: count > 1].index):
            raise InputError(
                f'Some samples have several values of "{self.parameters.groups}": {examples(torn)}. '
                "`groups` must be an attribute of the line, such as its family."
            )
        return labels.first()

    @cached
    def test_list(self) -> tuple[list[str], list[str]]:
        """The names of `test_samples` that have genotypes, and those that do not."""
        path = self.parameters.test_samples
        return io.read_names(path, self.genotypes.samples) if path else ([], [])

    @cached
    def twins(self) -> pd.DataFrame:
        """Near-identical pairs among the phenotyped samples."""

        def find(path: Path) -> None:
            gptools.split.near_identical(self.genotypes.select(samples=self._phenotyped)).to_parquet(path)

        p = self.parameters
        return pd.read_parquet(self._once("twins", find, self.genotype_hashes, p.ploidy, p.coding, [*self._phenotyped]))

    @cached
    def split(self) -> pd.DataFrame:
        """The one split and fold assignment, of which each trait takes its subset."""
        p = self.parameters
        if p.test_samples and not self._phenotyped.isin(self.test_list[0]).any():
            raise InputError(f"{p.test_samples.name} names no sample that has both genotypes and a phenotype.")
        return gptools.split.draw_split(
            self._phenotyped,
            groups=self.groups,
            twins=self.twins,
            test_samples=self.test_list[0] if p.test_samples else None,
            test_share=p.test_share,
            folds=p.folds,
            seed=p.seed,
        )

    @cached
    def _phenotyped(self) -> pd.Index:
        """The samples that have genotypes and a value of any trait."""
        values = self.records.drop(columns=self.parameters.design_columns)
        return self.match.matched[self.match.matched.isin(values.index[values.notna().any(axis=1)])].sort_values()

    def _once(self, what: str, make: Callable[[Path], None], *key: Any) -> Path:
        """The path of something that all traits share, made now unless it already was from the same `key`."""
        from filelock import FileLock

        folder = self.internal / what
        path = folder / digest(code_digest(), *key)
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.internal / f"{what}.lock"):
                if not path.exists():
                    remove_drafts(folder, deep=False)
                    # The newest of the others stays: a batch run may be reading it while someone explores.
                    for former in sorted(folder.iterdir(), key=lambda other: other.stat().st_mtime)[:-1]:
                        remove(former)
                    with atomic(path) as draft:
                        make(draft)
        return path


def _require(table: pd.DataFrame, column: str, path: Path) -> None:
    if column in table.attrs["faults"]:
        raise InputError(table.attrs["faults"][column])
    if column not in table.columns:
        nearest = difflib.get_close_matches(column, [*table.columns, *table.attrs["faults"]], n=1, cutoff=0)
        raise InputError(
            f'{path.name} has no column "{column}".' + (f' Did you mean "{nearest[0]}"?' if nearest else "")
        )
