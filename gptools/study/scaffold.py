"""Start a study folder, and export a study's training set for an outside GWAS program."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from gptools import io
from gptools.errors import InputError
from gptools.files import atomic
from gptools.io.results import write_table
from gptools.study.inputs import Study
from gptools.study.parameters import described
from gptools.study.phenotypes import trait_phenotypes
from gptools.study.stages import DEMO_STUDY, OWN_STUDY, STAGES, packaged

STUDY_FILE = Path(OWN_STUDY).name
DEMO_SETTINGS = {"genotypes": "data/demo.vcf.gz", "phenotypes": "data/demo_phenotypes.csv", "groups": "family"}


def init_study(folder: Path, genotypes: Path | None = None, phenotypes: Path | None = None) -> Path:
    """Write a commented study file and editable notebooks; with no files given, the simulated demo too."""
    if (genotypes is None) != (phenotypes is None):
        raise InputError("Give both --genotypes and --phenotypes, or neither for the demo.")
    copies = {folder / "notebooks" / spec.notebook: packaged("notebooks") / spec.notebook for spec in STAGES.values()}
    if genotypes and phenotypes:
        for path in [*io.genotype_files(genotypes), phenotypes]:
            if not path.is_file():
                raise InputError(f"{path} is not a file.")
        settings = {"genotypes": _from(folder, genotypes), "phenotypes": _from(folder, phenotypes)}
    else:
        settings = DEMO_SETTINGS
        copies |= {folder / "data" / path.name: path for path in packaged("data").iterdir() if path.is_file()}
    _refuse_existing([folder / STUDY_FILE, *copies])
    for target, source in copies.items():
        with atomic(target) as draft:
            if source.suffix == ".ipynb":
                draft.write_bytes(source.read_bytes().replace(DEMO_STUDY.encode(), OWN_STUDY.encode()))
            else:
                shutil.copyfile(source, draft)
    with atomic(folder / STUDY_FILE) as draft:
        draft.write_text(study_text(settings), encoding="utf-8")
    return folder / STUDY_FILE


def study_text(settings: dict[str, str]) -> str:
    """A study file with these settings, and every other parameter as a comment that shows its default."""
    lines, section = ["# Paths are relative to this file. Remove a leading # to change a default.", ""], ""
    for dotted, default, meaning in described():
        parent, _, name = dotted.rpartition(".")
        if parent != section:
            lines += ["", f"{parent}:"]
            section = parent
        entry = f"{name}: {_yaml(settings[dotted])}" if dotted in settings else f"# {name}: {_yaml(default)}"
        lines.append(f"{'  ' * bool(parent) + entry:<36}  # {meaning}")
    return "\n".join(lines) + "\n"


def export_training(study: Study, folder: Path) -> list[Path]:
    """Write the training samples' genotypes, phenotypes and covariates, and the list of the test samples."""
    split = study.split
    g = study.genotypes.take(samples=study.genotypes.samples.isin(split.index[split["set"] == "training"]))
    has_blanks = g.samples.append(g.markers.index).str.contains(r"\s").any()
    fits_plink = g.ploidy == 2 and g.has_whole_calls and not has_blanks
    genotypes = [folder / f"training.{suffix}" for suffix in (("bed", "bim", "fam") if fits_plink else ("vcf.gz",))]
    phenotypes, test_list = folder / "training_phenotypes.tsv", folder / "test_samples.txt"
    _refuse_existing([*genotypes, phenotypes, test_list])
    by_trait = {trait: trait_phenotypes(study, trait) for trait in study.traits}
    table = pd.DataFrame({trait: found.samples["phenotype"] for trait, found in by_trait.items()})
    covariates = pd.concat(found.covariates for found in by_trait.values()).groupby(level=0).first().fillna(0)
    io.write_genotypes(g, genotypes[0])
    with atomic(phenotypes) as draft:
        write_table(table.join(covariates).reindex(g.samples), draft, missing="NA")
    with atomic(test_list) as draft:
        draft.write_text("".join(f"{name}\n" for name in split.index[split["set"] == "test"]), encoding="utf-8")
    return [*genotypes, phenotypes, test_list]


def _yaml(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=10_000).strip()[1:-1]


def _from(folder: Path, path: Path) -> str:
    """The way to a file from the study's folder: relative if it is near, so that they can move together."""
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    return Path(os.path.relpath(path, folder) if path.is_relative_to(folder.parent) else path).as_posix()


def _refuse_existing(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists already, and nothing was written. Choose another folder.")
