"""What selection on the index would do."""

import pandas as pd

from gptools._util.numbers import number
from gptools.index import contradictions
from gptools.study.config.parameters import Parameters
from gptools.study.output.findings import Findings
from gptools.study.output.findings.phrases import sourced

LOW_HERITABILITY = 0.1
LOW_RELIABILITY = 0.4
NOTABLE = 0.05  # A response in genetic standard deviations


def goal_doubts(parameters: Parameters) -> list[str]:
    """Question each weight or desired gain that goes against `lower_is_better`."""
    what = "desired gain" if parameters.merit.desired_gains else "weight"
    goal = {trait: value for trait, value in parameters.index_goal.items() if trait not in parameters.merit.hold}
    return [
        f'"{trait}" is in `lower_is_better`, but its {what} of {goal[trait]:g} makes the index favour high values. '
        f"Did you mean {-goal[trait]:g}?"
        if goal[trait] > 0
        else f'The {what} of {goal[trait]:g} makes the index favour low values of "{trait}", but its own ranks favour '
        "high ones. Change the sign, or add it to `lower_is_better`."
        for trait in contradictions(goal, parameters.lower_is_better)
    ]


def signed(value: float) -> str:
    """
    >>> signed(1.5), signed(0)
    ('+1.5', '0')
    """
    return f"{'+' * bool(value > 0)}{number(value)}"


def of_merit(
    lines: pd.DataFrame, response: pd.DataFrame, notes: list[str], share: float, parameters: Parameters
) -> Findings:
    """`lines` are in order, best first. `notes` are the model's."""
    changes = ", ".join(f"{trait} by {signed(value)}" for trait, value in response["response"].items())
    of_selected = ", ".join(map(signed, response["selected"]))
    leaders = ", ".join(lines["sample"].head(3))
    answer = [
        f"Selecting the best {100 * share:g}% of {len(lines):,} lines on the index should change {changes}.",
        f"For the {lines['selected'].sum():,} lines that now rank best, expect {of_selected}.",
        f"The best lines are {leaders}. The index has a mean reliability of {lines['reliability'].mean():.2f}.",
    ]
    doubts = [*goal_doubts(parameters), *notes]
    if (parameters.merit.desired_gains or parameters.merit.hold) and lines["reliability"].mean() < LOW_RELIABILITY:
        doubts.append(
            "The index has a low reliability, as when a goal goes against the genetic correlations. The response may "
            "then miss the proportions that you asked for, and a held trait may move."
        )
    for trait, row in response.iterrows():
        if row["goal"] * row["response"] < 0 and abs(row["response"]) > NOTABLE * row["genetic_sd"]:
            doubts.append(
                f'The index moves "{trait}" against its weight, since it follows other traits. To prevent that, weigh '
                "it more or put it in `merit.hold`."
            )
        if row["heritability"] < LOW_HERITABILITY:
            doubts.append(f'"{trait}" has a heritability of only {row["heritability"]:.2f}, so its response is unsure.')
    return Findings(answer, doubts, {"Best on the index": sourced(leaders, f"of {len(lines):,} lines")})
