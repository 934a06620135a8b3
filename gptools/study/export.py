"""Export a study's training set for an outside GWAS program."""

import gzip
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gptools import io
from gptools._util.files import atomic, refuse_existing
from gptools.genotypes import Genotypes
from gptools.io.maps import written_sites
from gptools.io.results import write_table
from gptools.study.config.stages import exported_name
from gptools.study.inputs.phenotypes import trait_phenotypes
from gptools.study.inputs.study import Study

COMMANDS = "commands.txt"
# Chromosome 23 is an autosome in many species.
_PLINK_CHROMOSOMES = "--chr-set 95 --allow-extra-chr"


def export_training(study: Study, folder: Path) -> list[Path]:
    """Write the training samples' genotypes, phenotypes and covariates, and the list of the test samples.

    Parameters
    ----------
    study
        The study whose split is exported.
    folder
        Where to write. No file in it is replaced.

    Returns
    -------
    list of Path
        The files. `instructions(folder)` says how to run GEMMA and PLINK 2 on them.
    """
    split = study.samples.split
    g = study.genotypes.take(samples=study.genotypes.samples.isin(split.index[split["set"] == "training"]))
    g = replace(g, markers=g.markers.set_axis(_without_blanks(g.markers.index)))
    g = replace(g, markers=g.markers.assign(chrom=g.markers["chrom"].str.replace(r"\s", "_", regex=True)))
    as_bed = g.ploidy == 2 and g.has_whole_calls and g.samples.equals(_without_blanks(g.samples))
    by_trait = {trait: trait_phenotypes(study, trait) for trait in study.records.traits}
    phenotypes = pd.DataFrame({trait: found.samples["phenotype"] for trait, found in by_trait.items()})
    phenotypes = phenotypes.reindex(g.samples)
    covariates = pd.concat(found.covariates for found in by_trait.values()).groupby(level=0).first().fillna(0)
    for_plink, for_gemma = _coded(phenotypes)
    design = _independent(covariates).reindex(g.samples)

    texts = {
        "test_samples.txt": "".join(f"{name}\n" for name in split.index[split["set"] == "test"]),
        "gemma_phenotypes.txt": _text(for_gemma, header=False),
        COMMANDS: _commands(g, for_gemma.columns, as_bed=as_bed, covariates=design.shape[1] > 0),
        "plink_phenotypes.tsv": _text(_with_ids(for_plink), header=True),
    }
    if design.shape[1]:
        texts["gemma_covariates.txt"] = _text(design.assign(intercept=1), header=False)
        texts["plink_covariates.tsv"] = _text(_with_ids(design), header=True)
    if not as_bed:
        sites = written_sites(g.markers, no_allele="0")
        texts["gemma_markers.txt"] = _text(sites[["marker", "pos", "chrom"]], header=False)
    writers = {"training.bed" if as_bed else "training.vcf.gz": partial(io.write_genotypes, g)}
    if not as_bed:
        writers["gemma_genotypes.gz"] = partial(_write_mean_genotypes, g)
    if (vcf := _vcf_for_plink(g)) != "training.vcf.gz":
        writers[vcf] = partial(io.write_genotypes, replace(g, samples=_without_blanks(g.samples)))
    companions = ["training.bim", "training.fam"] if as_bed else []
    paths = [folder / name for name in (*writers, *companions, "training_phenotypes.tsv", *texts)]
    refuse_existing(paths)
    for name, write in writers.items():
        write(folder / name)
    with atomic(folder / "training_phenotypes.tsv") as draft:
        write_table(phenotypes.join(covariates), draft, missing="NA")
    for name, content in texts.items():
        with atomic(folder / name) as draft:
            draft.write_text(content, encoding="utf-8", newline="\n")
    return paths


def instructions(folder: Path) -> str:
    """How to run a GWAS on what `export_training` wrote to `folder`, and how to import its result."""
    return (folder / COMMANDS).read_text(encoding="utf-8")


def _without_blanks(names: pd.Index) -> pd.Index:
    return names.str.replace(r"\s", "_", regex=True)


def _vcf_for_plink(g: Genotypes) -> str:
    """PLINK takes no blanks in samples' names, so it gets a copy without them."""
    usable = g.ploidy > 2 or g.samples.equals(_without_blanks(g.samples))
    return "training.vcf.gz" if usable else "plink_genotypes.vcf.gz"


def _coded(phenotypes: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The traits as PLINK and as GEMMA want them, under names that are safe in a command.

    Two classes become one column, and more become one column for each class against the rest.
    """
    plink: dict[str, pd.Series] = {}
    gemma: dict[str, pd.Series] = {}

    def add(name: str, for_plink: pd.Series, for_gemma: pd.Series) -> None:
        name = exported_name(name)
        while not name or name in plink or name in ("FID", "IID", "SID") or name[0].isdigit():
            name = f"X{name}"
        plink[name], gemma[name] = for_plink, for_gemma

    for trait, values in phenotypes.items():
        if pd.api.types.is_numeric_dtype(values):
            # PLINK takes -9 for missing, and 0, 1 and 2 alone for missing, control and case. A shift changes no test.
            misread = values.round(6).eq(-9).any() or values.dropna().round(6).isin([0, 1, 2]).all()
            add(str(trait), values - values.min() + 10 if misread else values, values)
            continue
        classes = sorted(values.dropna().unique())
        for level in classes[1:] if len(classes) == 2 else classes:
            member = (values == level).astype(float).where(values.notna())
            add(str(trait) if len(classes) == 2 else f"{trait}_{level}", member + 1, member)
    return pd.DataFrame(plink), pd.DataFrame(gemma)


def _independent(covariates: pd.DataFrame) -> pd.DataFrame:
    """Without the columns that the intercept and earlier ones determine, as they do a factor's last level."""
    centred = (covariates - covariates.mean()).to_numpy(float)
    kept: list[int] = []
    for column in range(centred.shape[1]):
        rest = centred[:, column] - centred[:, kept] @ np.linalg.lstsq(centred[:, kept], centred[:, column])[0]
        if np.linalg.norm(rest) > 1e-6 * np.linalg.norm(centred[:, column]) + 1e-12:
            kept.append(column)
    return covariates.iloc[:, kept].set_axis([f"covariate_{n + 1}" for n in range(len(kept))], axis=1)


def _with_ids(table: pd.DataFrame) -> pd.DataFrame:
    names = _without_blanks(table.index)
    return pd.DataFrame({"FID": names, "IID": names}, table.index).join(table)


def _text(table: pd.DataFrame, *, header: bool) -> str:
    return table.to_csv(sep="\t", header=header, index=False, na_rep="NA", float_format="%.8g", lineterminator="\n")


def _write_mean_genotypes(g: Genotypes, path: Path) -> None:
    """BIMBAM's format, since GEMMA reads no VCF: a marker, its counted and other allele, and dosages from 0 to 2."""
    sites = written_sites(g.markers, no_allele="0")[["marker", "alt", "ref"]]
    with atomic(path) as draft, draft.open("wb") as raw, gzip.GzipFile("", "wb", 4, raw, mtime=0) as file:
        for block in g.blocks():
            dosages = pd.DataFrame(g.dosages(block) * (2 / g.ploidy), sites.index[block])
            file.write(_text(sites.iloc[block].join(dosages), header=False).encode())


def _commands(g: Genotypes, traits: pd.Index, *, as_bed: bool, covariates: bool) -> str:
    gemma = "gemma " + ("-bfile training" if as_bed else "-g gemma_genotypes.gz -a gemma_markers.txt")
    gemma += " -p gemma_phenotypes.txt -miss 0.5"
    scan = "-k output/kinship.cXX.txt" + " -c gemma_covariates.txt" * covariates + " -lmm 1"
    lines = [
        "# Run these in the exported folder.",
        "# GEMMA, a mixed model. It writes output/TRAIT.assoc.txt.",
        f"{gemma} -gk -o kinship",
        *(f"{gemma} -n {number} {scan} -o {trait}" for number, trait in enumerate(traits, 1)),
    ]
    if g.ploidy <= 2:
        vcf = f"--vcf {_vcf_for_plink(g)}" + " dosage=DS" * (not g.has_whole_calls) + " --double-id"
        model = (
            "hide-covar --covar plink_covariates.tsv --covar-variance-standardize" if covariates else "allow-no-covars"
        )
        lines += [
            "# Or PLINK 2, which does not allow for kinship. It writes plink.TRAIT.glm.*.",
            f"plink2 {'--bfile training' if as_bed else vcf} {_PLINK_CHROMOSOMES} "
            f"--pheno plink_phenotypes.tsv --glm {model} --out plink",
        ]
    lines.append(
        "# To import a result, set `test_samples` to test_samples.txt, and `gwas: {file: ..., samples: training}`."
    )
    return "\n".join([*lines, ""])
