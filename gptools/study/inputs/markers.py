"""What users bring about markers: an imported GWAS, lists of names, and genes."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from gptools import io
from gptools._util.errors import InputError, examples
from gptools.genotypes import plain_chromosomes
from gptools.io import text
from gptools.io.genes import read_genes
from gptools.study.config.stages import for_trait
from gptools.study.inputs.study import Study


def imported_gwas(study: Study, trait: str, markers: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The trait's GWAS file, matched to `markers`, and a sentence on how well they matched."""
    settings = study.parameters.gwas
    assert settings.file
    path = for_trait(settings.file, trait)
    _refuse_other_trait(path, trait, study.records.traits)
    gwas = io.read_gwas(path, columns=settings.columns or None, trait=trait)
    if settings.samples == "training" and "n" in gwas:
        phenotyped = study.records.table.index[study.records.table[trait].notna()]
        n_training = int((study.samples.split["set"][study.samples.split.index.isin(phenotyped)] == "training").sum())
        if gwas["n"].max() > n_training:
            raise InputError(
                f"{path.name} was computed on {gwas['n'].max():,.0f} samples, but the training set has {n_training:,}, "
                "so it has seen test samples. Run it again on what `gptools export` writes."
            )
    return io.match_gwas(gwas, markers)


def _refuse_other_trait(path: Path, trait: str, traits: Iterable[str]) -> None:
    """PLINK, GAPIT and GEMMA name the trait only in the file's name, between dots."""
    parts = set(map(text.word, path.name.split(".")))
    others = [other for other in traits if len(text.word(other)) > 1 and text.word(other) in parts]
    if others and text.word(trait) not in text.word(path.name):
        raise InputError(
            f'By its name, {path.name} holds results for "{others[0]}", not for "{trait}". '
            "Write {trait} for the trait's name in `gwas.file`, or rename the file."
        )


def listed_markers(path: Path | None, trait: str, study: Study, usable: pd.Index) -> list[str]:
    """The markers that a list names. They are to be used, so one that is unknown or filtered out is an error."""
    if path is None:
        return []
    path = for_trait(path, trait)
    found, unknown = io.read_names(path, study.genotypes.markers.index)
    if unknown:
        raise InputError(f"{path.name} names markers that the genotypes lack: {examples(unknown)}. Correct the list.")
    if dropped := [name for name in found if name not in usable]:
        raise InputError(
            f"{path.name} names markers that the filters dropped: {examples(dropped)}. "
            "Take them off the list, or relax the limits under `qc`."
        )
    return found


def study_genes(study: Study) -> pd.DataFrame:
    """The genes of `regions.genes`, on the genotypes' names for their chromosomes (Chr01 and 1 are the same)."""
    path = study.parameters.regions.genes
    assert path
    genes, own = read_genes(path), study.genotypes.markers["chrom"].dropna().drop_duplicates()
    names, annotated = dict(zip(plain_chromosomes(own), own, strict=True)), plain_chromosomes(genes["chrom"])
    if "23" in names and not annotated.eq("23").any():  # Then it is no autosome, but PLINK's number for X.
        names.setdefault("x", names["23"])
    chrom = annotated.map(names)
    if chrom.isna().all():
        raise InputError(
            f"{path.name} has genes on {examples(genes['chrom'].unique())}, but the markers lie on "
            f"{examples(own) or 'no named chromosome'}. Give an annotation that names them alike."
        )
    return genes.assign(chrom=chrom).dropna(subset="chrom")
