"""A study: its parameters, and its inputs, each read when it is first needed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from gptools import io
from gptools.genotypes import Genotypes
from gptools.hybrids.genotypes import hybrid_genotypes
from gptools.io.layouts import every_cell
from gptools.io.readers import has_several_names
from gptools.study.config import layout
from gptools.study.config.parameters import Parameters
from gptools.study.config.settings import read_parameters
from gptools.study.config.stages import StageSpec
from gptools.study.inputs.design import with_exported_trials
from gptools.study.inputs.environments import why_no_environments
from gptools.study.inputs.files import InputFiles
from gptools.study.inputs.hybrids import Hybrids
from gptools.study.inputs.pedigree import Pedigree
from gptools.study.inputs.records import Records
from gptools.study.inputs.samples import Samples


@dataclass(frozen=True, eq=False)
class Study:
    path: Path
    parameters: Parameters
    overrides: dict[str, Any]

    @classmethod
    def open(cls, path: str | PathLike[str], overrides: Mapping[str, Any] | None = None) -> Study:
        """Read and check the study file. Data files are read when they are first needed."""
        return cls(
            Path(path).absolute(), with_exported_trials(read_parameters(Path(path), overrides)), dict(overrides or {})
        )

    @property
    def output(self) -> Path:
        return self.parameters.output or self.path.parent / "outputs" / self.path.stem

    @property
    def internal(self) -> Path:
        return self.output / layout.INTERNAL

    def folder_name(self, trait: str) -> str:
        return layout.trait_folder(trait, self.records.columns)

    def skip_reason(self, spec: StageSpec, trait: str) -> str | None:
        """Why a stage does not apply to a trait; None if it does."""
        if not spec.is_asked(self.parameters):
            return f"The study sets no {'selection index' if spec.name == 'merit' else f'`{spec.asked_by}`'}."
        if self.parameters.hybrid_parents and spec.not_for_hybrids:
            return spec.not_for_hybrids
        if spec.name == "merit" and trait != self.index_home:
            return f'The index is made once, with the trait "{self.index_home}".'
        sharing = self.parameters.panel.traits
        if spec.name == "panel" and trait in sharing[1:]:
            return f'This trait shares the panel of "{sharing[0]}".'
        if spec.name == "crosses" and (ploidy := self.genotypes.ploidy) > 1 and ploidy % 2:
            return f"Lines of ploidy {ploidy} have no regular meiosis, so their crosses cannot be predicted."
        if spec.name == "environments" and self.records.kind(trait) == "quantitative":
            return why_no_environments(self.records, trait, self.genotypes.samples)
        return spec.not_for_classes if self.records.kind(trait) != "quantitative" else None

    @property
    def index_home(self) -> str | None:
        """The trait in whose folder the selection index is made: the study's first that is in it."""
        traits = self.parameters.index_traits
        return next((name for name in self.records.traits if name in traits), traits[0]) if traits else None

    @cached_property
    def files(self) -> InputFiles:
        return InputFiles(self.path, self.parameters, self.internal)

    @cached_property
    def lines(self) -> Genotypes:
        """As read, before any filter. In a study of hybrids, these are the parents."""
        return io.open_genotypes(self.store)

    @cached_property
    def genotypes(self) -> Genotypes:
        """Of the samples that the records name: the `lines`, or else their hybrids."""
        return self.samples_of(self.lines)

    def samples_of(self, lines: Genotypes) -> Genotypes:
        """The `genotypes` that follow from these `lines`, such as the imputed ones."""
        return hybrid_genotypes(lines, self.hybrids.parents) if self.hybrids else lines

    @cached_property
    def hybrids(self) -> Hybrids | None:
        return Hybrids(self.records, self.lines) if self.parameters.hybrid_parents else None

    @cached_property
    def store(self) -> Path:
        """Where the genotypes are kept for every trait and notebook, once they are parsed."""
        p = self.parameters

        def parse(folder: Path) -> None:
            cells = every_cell(p.phenotypes)
            paths = p.genotypes if len(p.genotypes) > 1 else p.genotypes[0]
            io.store_genotypes(io.read_genotypes(paths, p.map, p.ploidy, samples=cells, coding=p.coding), folder)
            pa.default_memory_pool().release_unused()  # The run goes on for hours beside its kernels.

        records, key = self.files.hashes([p.phenotypes]), [self.files.genotype_hashes, p.ploidy, p.coding]
        named_by_records = any(has_several_names(io.genotype_files(path)[0]) for path in p.genotypes)
        return self.files.made_once("genotypes", parse, *key, *[records] * named_by_records)

    @cached_property
    def records(self) -> Records:
        return Records(self.parameters, self.lines.samples)

    @cached_property
    def pedigree(self) -> Pedigree | None:
        return Pedigree(self.parameters.pedigree, self.samples) if self.parameters.pedigree else None

    @cached_property
    def samples(self) -> Samples:
        return Samples(self.parameters, self.genotypes, self.records, self.files, self.hybrids)
