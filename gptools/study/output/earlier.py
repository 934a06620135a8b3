"""What a stage takes from those before it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.io import open_genotypes
from gptools.kinship import pooled
from gptools.prediction import Predictor
from gptools.study.inputs import imputed
from gptools.study.inputs.study import Study
from gptools.study.output.findings import Verdict
from gptools.study.output.results import Result, latest_verdict
from gptools.validation import Dataset, Ungenotyped

KINSHIP = ".kinship.npy"


@dataclass(frozen=True, eq=False)
class EarlierResults:
    """The results that a stage builds on. `"gwas" in stage.earlier` tells whether one is there."""

    study: Study
    by_stage: dict[str, Result]

    def __contains__(self, stage: str) -> bool:
        return stage in self.by_stage

    def table(self, name: str, stage: str | None = None, *, columns: list[str] | None = None) -> pd.DataFrame:
        """A table that an earlier stage kept.

        Parameters
        ----------
        name
            Its name, without a suffix.
        stage
            By default the last one that kept a table of that name.
        columns
            Read only these.
        """
        found = [
            result for made_by, result in self.by_stage.items() if stage in (None, made_by) and result.has_table(name)
        ]
        if not found:
            raise InputError(f'No earlier stage has kept a table called "{name}".')
        return found[-1].table(name, columns)

    def lines(self) -> Genotypes:
        """The study's `lines` at all markers, imputed if preprocessing imputed them."""
        # Opened anew, so that the names of all markers do not stay in memory beside those of the usable ones.
        lines, folder = open_genotypes(self.study.store), self.by_stage["preprocess"].folder / imputed.FOLDER
        return imputed.open_imputed(lines, folder) if folder.exists() else lines

    def dataset(self, *, thinned: bool = True) -> Dataset:
        """The trait as preprocessing left it.

        Parameters
        ----------
        thinned
            If False, with every marker that passed the filters.
        """
        markers = self.table("markers")
        markers = markers[markers["kept_after_thinning"]] if thinned else markers
        genotypes = self.study.samples_of(self.lines())
        genotypes = genotypes.take(markers=markers["row"].to_numpy()).filled(markers["fill"])
        samples, saved = self.table("split"), self.by_stage["preprocess"].folder / KINSHIP
        if saved.exists() and markers["kept_after_thinning"].all():
            genotypes = pooled(genotypes, samples.index, known=lambda: np.load(saved))
        groups_column = self.study.parameters.groups_name
        return Dataset(genotypes, samples, self.table("covariates"), groups_column, ungenotyped=self._ungenotyped())

    def _ungenotyped(self) -> Ungenotyped | None:
        if not self.by_stage["preprocess"].has_table("ungenotyped_lines"):
            return None
        return Ungenotyped(self.table("ungenotyped_lines"), self.table("ungenotyped_covariates"))

    @property
    def verdict(self) -> Verdict | None:
        """Whether to select on the trait, as the latest stage that judged it says."""
        return latest_verdict(self.by_stage)

    def model(self, stage: str, folder: str = "model") -> Predictor:
        """A model that an earlier stage saved."""
        return Predictor.load(self.path(stage, folder))

    def path(self, stage: str, name: str) -> Path:
        """The path of a file or folder that an earlier stage kept."""
        if stage not in self or not (self.by_stage[stage].folder / name).exists():
            raise InputError(f'No earlier stage called "{stage}" has kept "{name}".')
        return self.by_stage[stage].folder / name
