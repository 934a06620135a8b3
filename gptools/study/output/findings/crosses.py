"""What the crossing plan gains, what it costs, and what it assumes."""

import pandas as pd

from gptools._util.numbers import number
from gptools.crosses import BestLines, Mating, parent_uses
from gptools.crosses.search import USUAL_RATE
from gptools.study.output.findings import DO_NOT_SELECT, Findings, Verdict
from gptools.study.output.findings.merit import signed
from gptools.study.output.findings.phrases import counted, sourced

ONE_FAMILY = 0.5, 4  # The share of the best lines, and their number, from which one family is worth a doubt


def of_crosses(
    plan: pd.DataFrame, choices: pd.DataFrame, mating: Mating, best: BestLines, verdict: Verdict | None, basis: str
) -> Findings:
    """`choices` are from `against_truncation`. `basis` says what the merit is."""
    (loss, gain, later), (plain_loss, plain_gain, plain_later) = choices.to_numpy()
    size = f"{counted(len(plan), 'cross', 'crosses')} of {len(parent_uses(plan)):,} parents"
    answer = [
        f"The plan has {size}, chosen from {len(mating.candidates):,} candidates by {basis}.",
        f"Over the average candidate, the parents gain {number(gain)} and their selected progeny {number(later)}, for "
        f"{_lost(loss)} of the diversity (the limit is {100 * mating.limit:g}%).",
        f"Plain truncation would gain {number(plain_gain)}"
        + (f" and {number(plain_later)}" if pd.notna(plain_later) else "")
        + f", and lose {_lost(plain_loss)}.",
    ]
    doubts, figures = [], {}
    if verdict and verdict.advice == DO_NOT_SELECT:
        answer.insert(0, "Do not make these crosses for this trait: the model has shown no clear skill on it.")
    else:
        first = plan.iloc[0]
        answer.insert(1, f"The most useful is {first['parent1']} \u00d7 {first['parent2']}.")
        figures["Crossing plan"] = sourced(size, f"by {basis}, losing {_lost(loss)} of the diversity")
    if figures and best.largest_family >= max(ONE_FAMILY[0] * len(best.relationship), ONE_FAMILY[1]):
        doubts.append(best.note)
    else:
        answer.append(best.note)
    if mating.rules.inbreeding_rate is None and mating.limit > USUAL_RATE:
        answer.append(f"No plan of this size was found within the usual limit of {USUAL_RATE:.0%}, so it was raised.")
    return Findings(answer, doubts, figures)


def trait_changes(plan: pd.DataFrame, traits: pd.DataFrame | None, candidates: pd.Index) -> list[str]:
    """What a plan for an index does to its `traits`, which are breeding values. Few parents can move a held one."""
    if traits is None:
        return []
    changes = traits.loc[[*plan["parent1"], *plan["parent2"]]].mean() - traits.loc[candidates].mean()
    each = ", ".join(f"{trait} by {signed(change)}" for trait, change in changes.items())
    return [f"Before any selection among their progeny, these crosses change {each}."]


def _lost(share: float) -> str:
    return f"{share:.1%}" if share > 0 else "none"
