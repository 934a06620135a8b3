"""What imputation found."""

import pandas as pd

from gptools._util.errors import examples
from gptools.genotypes import Genotypes
from gptools.genotypes.cohorts import Cohort
from gptools.genotypes.imputed import is_imputed, recovered_shares
from gptools.imputation import Masking
from gptools.study.output.findings import Findings
from gptools.study.output.findings.phrases import counted

POORLY_RECOVERED = 0.5


def of_imputation(
    lines: Genotypes, cohorts: list[Cohort], faulty: pd.DataFrame, masking: Masking | None, reason: str | None
) -> Findings:
    """`lines` are imputed if they were. Where nothing was masked, `reason` says why."""
    answer = [
        f"{counted(len(one.samples), 'line')} ({examples(lines.samples[one.samples])}) were genotyped on a panel of "
        f"{len(one.markers):,} markers, and the filters judge them on that."
        for one in cohorts
    ]
    doubts = []
    if masking is None:
        answer += filter(None, [reason])
    elif is_imputed(lines):
        hidden = "all but the panel's markers are hidden in some dense lines" if cohorts else "known calls are hidden"
        answer.append(
            f"Missing calls were imputed from linked markers. When {hidden}, that gives R² = {masking.r2:.2f}."
        )
    else:
        answer.append(
            f"Missing calls get mean imputation: on hidden calls, no other did better (R² = {masking.r2:.2f})."
        )
    if len(poor := lines.samples[recovered_shares(lines) < POORLY_RECOVERED]):
        doubts.append(
            f"Calls and imputation recover under half of the marker variance of {counted(len(poor), 'line')} "
            f"({examples(poor)}), whose predictions will lie near the mean."
        )
    if cohorts and not is_imputed(lines):
        doubts.append(
            "Without imputation, the lines on a low-density panel are drawn towards the mean in every ranking."
        )
    for (problem, in_cohort), markers in faulty.groupby([faulty["problem"], faulty["cohort"].notna()]):
        suspect = "map" if problem == "misplaced" else "coding"
        where, fate = (" in one cohort", "Left out") if in_cohort else ("", f"Kept, but check the {suspect}")
        doubts.append(
            f"The calls of {counted(len(markers), 'marker')} contradict their neighbours'{where}, as if {problem}. "
            f"{fate}: {examples(markers.index, most=10)}. See contradicted_markers.tsv."
        )
    return Findings(answer, doubts)
