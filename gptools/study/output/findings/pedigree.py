"""What a study's pedigree adds, and what the genotypes say of it."""

import pandas as pd

from gptools._util.errors import examples
from gptools.study.inputs.study import Study
from gptools.study.output.findings.phrases import counted, scores_of


def about_pedigree(study: Study) -> list[str]:
    """For `check` and for the report."""
    if not study.pedigree:
        return []
    table, check = study.pedigree.table, study.pedigree.check
    n_genotyped = int(study.genotypes.samples.isin(table.index).sum())
    return [
        f"The pedigree has {counted(len(table), 'line')}: {n_genotyped:,} with genotypes, and "
        f"{len(study.pedigree.split):,} with phenotypes alone, which SingleStep uses for a quantitative trait.",
        f"The genotypes can judge {counted(check.n_checked, 'listed parent')}, and contradict "
        f"{len(check.contradicted) or 'none'}.",
    ]


def pedigree_doubts(study: Study) -> list[str]:
    if not study.pedigree:
        return []
    doubts, wrong = [], study.pedigree.check.contradicted
    if len(wrong):
        cases = "; ".join(
            f'"{row.parent}" of "{row.sample}"' + (f" (likelier: {row.likelier})" if row.likelier else "")
            for row in wrong.head(3).itertuples()
        )
        doubts.append(
            f"The genotypes contradict {counted(len(wrong), 'listed parent')}: {cases}{'; ...' * (len(wrong) > 3)}. "
            "The pedigree is used as it is written, so correct it. contradicted_parents.tsv lists them all."
        )
    if near := study.pedigree.facts["near_matches"] + study.pedigree.match.near_matches:
        pairs = examples(f"{one} / {other}" for one, other in near)
        doubts.append(f"Some IDs of the pedigree nearly match others, and were not joined: {pairs}.")
    if len(strangers := study.genotypes.samples.difference(study.pedigree.table.index)) > len(study.genotypes) / 2:
        doubts.append(f"The pedigree lacks most of the genotyped lines: {examples(strangers)}.")
    return doubts


def single_step_doubts(metrics: pd.DataFrame) -> list[str]:
    """Breeding values come from SingleStep whichever model is recommended, so say if it did worse than GBLUP."""
    scores = scores_of(metrics, "SingleStep", split="cv")
    if "r_minus_gblup" not in scores.index or not scores.loc["r_minus_gblup", "high"] < 0:
        return []
    return [
        f"Breeding values come from SingleStep, which predicts genotyped lines worse than GBLUP does, by "
        f"{-scores.loc['r_minus_gblup', 'value']:.2f} in r. Check the pedigree, and whether the lines without "
        "genotypes were tested alike. To use the genotyped lines alone, remove `pedigree`."
    ]
