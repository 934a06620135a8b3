"""Export a study's training set for an outside GWAS program."""

from pathlib import Path

import pandas as pd

from gptools import io
from gptools._util.files import atomic, refuse_existing
from gptools.io.results import write_table
from gptools.study.inputs.phenotypes import trait_phenotypes
from gptools.study.inputs.study import Study


def export_training(study: Study, folder: Path) -> list[Path]:
    """Write the training samples' genotypes, phenotypes and covariates, and the list of the test samples."""
    split = study.samples.split
    g = study.genotypes.take(samples=study.genotypes.samples.isin(split.index[split["set"] == "training"]))
    has_blanks = g.samples.append(g.markers.index).str.contains(r"\s").any()
    fits_plink = g.ploidy == 2 and g.has_whole_calls and not has_blanks
    genotypes = [folder / f"training.{suffix}" for suffix in (("bed", "bim", "fam") if fits_plink else ("vcf.gz",))]
    phenotypes, test_list = folder / "training_phenotypes.tsv", folder / "test_samples.txt"
    refuse_existing([*genotypes, phenotypes, test_list])
    by_trait = {trait: trait_phenotypes(study, trait) for trait in study.records.traits}
    table = pd.DataFrame({trait: found.samples["phenotype"] for trait, found in by_trait.items()})
    covariates = pd.concat(found.covariates for found in by_trait.values()).groupby(level=0).first().fillna(0)
    io.write_genotypes(g, genotypes[0])
    with atomic(phenotypes) as draft:
        write_table(table.join(covariates).reindex(g.samples), draft, missing="NA")
    with atomic(test_list) as draft:
        draft.write_text("".join(f"{name}\n" for name in split.index[split["set"] == "test"]), encoding="utf-8")
    return [*genotypes, phenotypes, test_list]
