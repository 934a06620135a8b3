"""Steps on a study's genotypes that see no phenotype, and so are done once for all traits."""

import hashlib
import inspect
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gptools._numerics.dosages import PAGE
from gptools._util.errors import InputError
from gptools._util.files import digest, read_record, write_record
from gptools.genotypes import Genotypes
from gptools.genotypes.calls import DiskCalls
from gptools.genotypes.cohorts import gaps_mark_families, low_density_cohorts, roughly_missing
from gptools.genotypes.imputed import ImputedCalls, compacted, is_imputed, recovered_shares
from gptools.imputation import Masking
from gptools.study.inputs.study import Study

FOLDER = ".imputed"  # In the result of preprocessing
MANY_CALLS, FEW_MISSING = 20_000_000, 0.03
NO_FAULTS = pd.DataFrame({"problem": [], "cohort": []}, pd.Index([], name="marker"), dtype="str")


def is_large(g: Genotypes) -> bool:
    """Whether imputing these, or checking each marker against its neighbours, would be much of a study's time."""
    return len(g) * len(g.markers) > MANY_CALLS


def reason_for_mean(study: Study) -> str | None:
    """Why imputation from linked markers is not even tried; None if it is."""
    g, fill = study.lines, study.parameters.qc.fill
    if not study.parameters.qc.imputes:
        return f"Missing calls get the {fill.replace('_', ' ')} call of the training samples, as `qc.fill` asks."
    missing = roughly_missing(g).mean()
    if fill == "impute" or low_density_cohorts(g):
        return None
    if not missing:
        return "Next to no call is missing."
    if missing < FEW_MISSING and is_large(g):
        return (
            f"Only {missing:.1%} of the calls are missing, and they get mean imputation: at this size a better "
            "one takes long and changes little. `qc.fill: impute` asks for it."
        )
    if gaps_mark_families(g):
        return (
            "Each family seems to lack the markers that do not segregate in it. Those calls get mean imputation, "
            "since linked markers would make them segregate. They still tell a model the family, so judge models "
            "within families. `qc.fill: impute` imputes them all the same."
        )
    return None


def once_for_all_traits(study: Study) -> Callable[..., Any]:
    """A function `once(step, g, **settings)` that gives `step(g, **settings)`, and keeps it for the other traits.

    `g` is `study.lines`, or some of its markers. A step gives a table, a `Masking`, or imputed genotypes; those come
    back with all the study's markers. It is done again when its code or its arguments change.
    """

    def once(step: Callable[..., Any], g: Genotypes, **settings: Any) -> Any:
        if g.source is not study.lines.source or not g.samples.equals(study.lines.samples):
            raise InputError("A step for all traits takes `stage.study.lines`, or some of its markers.")
        p, plain = study.parameters, {name: np.ravel(value).tolist() for name, value in settings.items()}
        key = study.files.genotype_hashes, p.ploidy, p.coding, hashlib.sha256(g.rows.tobytes()).hexdigest(), plain

        def make(folder: Path) -> None:
            _write(step(g, **settings), g, folder)

        folder = study.files.made_once(f"step-{digest(step.__name__)}", make, inspect.getsource(step), *key)
        if (folder / "pages.bin").exists():
            return open_imputed(study.lines, folder)
        tables = {path.stem: pd.read_parquet(path) for path in folder.glob("*.parquet")}
        return Masking(**tables, **figures) if (figures := read_record(folder / "figures.json")) else tables["table"]

    return once


def _write(result: object, g: Genotypes, folder: Path) -> None:
    if isinstance(result, Genotypes):
        if not (result.samples.equals(g.samples) and result.markers.index.equals(g.markers.index)):
            raise InputError("Imputed genotypes must keep the samples and markers that they were given.")
        whole = is_imputed(result) and result.source_rows is None and result.source_columns is None
        calls = (result if whole else compacted(g, result, recovered_shares(result))).source
        assert isinstance(calls, ImputedCalls)
        spans = np.zeros((g.source.shape[0], 2), calls.spans.dtype)
        spans[g.rows] = calls.spans
        SavedImputation(replace(calls, spans=spans)).save(folder)
        return
    folder.mkdir()
    parts = vars(result) if isinstance(result, Masking) else {"table": result}
    for name, table in parts.items():
        if isinstance(table, pd.DataFrame):
            table.to_parquet(folder / f"{name}.parquet")
    if figures := {name: value for name, value in parts.items() if not isinstance(value, pd.DataFrame)}:
        write_record(folder / "figures.json", figures)


@dataclass(frozen=True)
class SavedImputation:
    """The imputed dosages of a study's lines, without the calls, which are in its store."""

    calls: ImputedCalls

    def save(self, folder: Path, /) -> None:
        folder.mkdir()
        np.savez(folder / "places.npz", spans=self.calls.spans, recovered=self.calls.recovered)
        pages = self.calls.pages
        if not isinstance(pages, DiskCalls):
            np.asarray(pages).tofile(folder / "pages.bin")
            return
        try:
            os.link(pages.path, folder / "pages.bin")  # The traits then share one file.
        except OSError:
            shutil.copyfile(pages.path, folder / "pages.bin")


def open_imputed(lines: Genotypes, folder: Path) -> Genotypes:
    """A study's `lines` with the dosages that a `SavedImputation` wrote."""
    path = folder / "pages.bin"
    pages = DiskCalls(path, (path.stat().st_size // PAGE, PAGE), "uint8")
    with np.load(folder / "places.npz") as arrays:
        return replace(
            lines, source=ImputedCalls(lines.source, pages, arrays["spans"], arrays["recovered"], lines.ploidy)
        )
