"""What a study of hybrids holds, and what their combining abilities show."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gptools._util.errors import examples
from gptools._util.numbers import number
from gptools.hybrids.design import count_candidates
from gptools.hybrids.model import HETEROSIS, SCA
from gptools.hybrids.validation import KINDS, RANDOM_FOLDS
from gptools.study.inputs.study import Study
from gptools.study.output.findings import DO_NOT_SELECT, SELECT, WITH_CARE, Findings, Verdict
from gptools.study.output.findings.phrases import counted, headline, sourced
from gptools.study.output.findings.verdicts import NO_INTERVAL, R_WITHOUT_INTERVAL, USEFUL_R


def describe_hybrids(study: Study) -> Iterator[str]:
    """The design, in sentences."""
    hybrids, headings = study.hybrids, study.parameters.hybrid_parents
    assert hybrids
    pool = hybrids.pool
    sizes, possible = np.bincount(pool), counted(count_candidates(np.bincount(pool)), "hybrid")
    pools = f'two pools, {sizes[0]:,} in "{headings[0]}" and {sizes[-1]:,} in "{headings[1]}"'
    yield (
        f"{counted(len(hybrids.parents), 'hybrid')} of {len(pool):,} parents, in "
        f"{pools if pool.any() else 'one pool, as in a diallel'}. These parents allow {possible}."
    )
    if len(others := hybrids.lines.samples.difference(pool.index)):
        yield f"Genotyped lines in no hybrid, which get a GCA too: {len(others):,} ({examples(others)})."
    if len(lacking := pool.index.difference(hybrids.lines.samples)):
        yield f"Parents without genotypes, judged by their own hybrids alone: {len(lacking):,} ({examples(lacking)})."
    if len(checks := study.records.table.index.unique().difference(hybrids.parents.index)):
        yield (
            f"Checks, which only link the trials: {len(checks):,} ({examples(checks)}). A check is an entry without "
            "two different parents, or with none that is genotyped."
        )


def hybrid_doubts(study: Study) -> list[str]:
    """Parents that may be misspelled; or, in a study of lines, records that may be of hybrids."""
    if study.hybrids:
        pairs = examples(f"{one} / {other}" for one, other in study.hybrids.match.near_matches)
        return [f"Some parents nearly match a genotyped line, and were not joined: {pairs}."] if pairs else []
    table = study.records.table
    if table.index.is_unique:
        return []
    return [
        f'"{name}" names genotyped lines too, and differs among a sample\'s rows. If the rows are hybrids, set '
        f"`hybrid_parents: [{study.records.facts['sample_column']}, {name}]`."
        for name, cells in table.drop(columns=study.parameters.design_columns).select_dtypes(exclude="number").items()
        if cells.isin(study.genotypes.samples).mean() > 0.5 and cells.groupby(level=0).nunique().max() > 1
    ]


def verdict_on_hybrids(scores: pd.DataFrame) -> Verdict:
    """Judge by the random folds, by the rule for lines."""
    r, low = scores.loc[RANDOM_FOLDS, ["r", "low"]]
    if not (r >= R_WITHOUT_INTERVAL if pd.isna(low) else low > 0):
        return Verdict(DO_NOT_SELECT, "The predictive ability cannot be told from zero, so the order may be chance.")
    if pd.isna(low):
        return Verdict(WITH_CARE, NO_INTERVAL)
    if low < USEFUL_R:
        return Verdict(WITH_CARE, f"The predictions beat chance, but r may be as low as {low:.2f}. Test many hybrids.")
    return Verdict(SELECT, "The predictions rank held-out hybrids clearly better than chance.")


def of_hybrids(
    untested: pd.DataFrame, gca: pd.DataFrame, variances: pd.DataFrame, scores: pd.DataFrame, verdict: Verdict
) -> Findings:
    """`untested` and `gca` are in order, best first."""
    said = {kind: headline(row.rename({"r": "value"}).to_frame("r").T) for kind, row in scores.iterrows()}
    scored = [kind for kind in KINDS.values() if pd.notna(scores.loc[kind, "r"])]
    answer = [f"In random folds, held-out hybrids are predicted with {said[RANDOM_FOLDS]}."]
    answer += [f"With {kind.lower()}, {said[kind]}." for kind in scored]
    figures = {"Predictive ability": sourced(said[RANDOM_FOLDS], "combining abilities, random folds of hybrids")}
    figures |= {kind: sourced(said[kind], counted(int(scores["hybrids"][kind]), "held-out hybrid")) for kind in scored}
    if (specific := variances.index.isin([SCA, HETEROSIS])).any():
        share = variances["share"][specific].sum() / variances["share"].drop("residual").sum()
        answer.append(f"SCA makes up {share:.0%} of the genetic variance among hybrids.")
    doubts = []
    if verdict.advice == DO_NOT_SELECT:
        answer.append("No hybrids are named as the best, since the model has shown no clear skill on this trait.")
    else:
        best = untested.head(3)
        leaders = ", ".join(f"{name} ({number(value)})" for name, value in best[["hybrid", "prediction"]].to_numpy())
        if leaders:
            answer.append(f"Of {counted(len(untested), 'untested hybrid')}, the best: {leaders}.")
            figures["Best untested hybrids"] = sourced(", ".join(best["hybrid"]), f"of {len(untested):,}")
        else:
            answer.append("Every possible hybrid has been tested.")
        for pool, lines in gca.groupby("pool"):
            if len(lines) > 1:
                among = f' in "{pool}"' if gca["pool"].nunique() > 1 else ""
                answer.append(f"The best GCA{among}: {', '.join(lines.index[:3])}.")
        for count in untested["tested_parents"].head(20).unique():
            if count < 2 and not scores["low"][KINDS[count]] >= USEFUL_R:
                known = f"for which {said[KINDS[count]]}" if KINDS[count] in scored else "which could not be scored"
                doubts.append(f"Some of the 20 best untested hybrids have {KINDS[count].lower()}, {known}.")
    return Findings(answer, doubts, figures, verdict)
