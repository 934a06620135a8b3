"""Whether lines rank alike everywhere, and what the headline hides."""

import numpy as np
import pandas as pd

from gptools._util.errors import examples
from gptools.environments import ALL, MEAN, NEW_ENVIRONMENT, NEW_LINES, SPARSE_TESTING, Environments
from gptools.study.output.findings import Findings
from gptools.study.output.findings.phrases import counted, judged, sourced

MUCH_LOWER = 0.25  # Than the r over all environments. A single one is noisier, so it is a little lower by nature.
ALIKE, PARTLY_ALIKE = 0.8, 0.5  # Robertson (1959) took an interaction to matter below a correlation of 0.8.
UNKNOWN = 0.4  # With this standard error, the interval of a correlation spans all three verdicts.
QUESTIONS = {
    NEW_LINES: "For lines without any record",
    SPARSE_TESTING: "For lines with records in other environments (sparse testing)",
    NEW_ENVIRONMENT: "For tested lines in an environment without records",
}


def of_environments(
    found: Environments, correlations: pd.DataFrame, scores: pd.DataFrame, method: str, baseline: str
) -> Findings:
    """`method` made the predictions. `baseline` is the model of line means, of whose kind the headline is."""
    answer, doubts, figures = _ranking(correlations, found.cells.shape[1]), [], {}
    means = scores[scores["environment"] == MEAN].set_index(["question", "method"])
    for question, opening in QUESTIONS.items():
        if (question, method) in means.index:
            own, others = means.loc[question, method], means.loc[question, "r"].drop(method)
            gap = "" if pd.isna(own["gain_low"]) else f" ({judged(own['gain_low'], own['gain_high'])})"
            rivals = " and ".join(f"{r:z.2f} from {name}{gap * (name == baseline)}" for name, r in others.items())
            answer.append(f"{opening}, r within an environment averages {own['r']:z.2f}, against {rivals}.")
    if scores.empty:
        answer.append("No environment has enough held-out lines for a predictive ability.")
    new = scores[scores["question"] == NEW_LINES].dropna(subset="r").set_index("environment")
    own, theirs = (new[new["method"] == name] for name in (method, baseline))
    if named := [
        f'{own.loc[name, "r"]:z.2f} for "{name}"' for name in found.targets if name != ALL and name in own.index
    ]:
        answer.append(f"New lines' means over a target are predicted with r = {', '.join(named)}.")
    each = theirs[theirs.index.isin(found.cells.columns)].sort_values("r")
    if len(each):
        span = f"r = {each['r'].min():z.2f} to {each['r'].max():z.2f}"
        figures["By environment"] = sourced(span, f"{baseline}, new lines, {counted(len(each), 'environment')}")
    if ALL in theirs.index:
        overall = theirs.loc[ALL, "r"]
        # Without an interval, only an environment with many lines can show it.
        surely = each["high"].fillna(each["r"] + 2 / np.sqrt(each["n"])) < overall - 0.1
        if len(hidden := each[surely & (each["r"] < overall - MUCH_LOWER)]):
            listed = ", ".join(f'{r:z.2f} in "{name}"' for name, r in hidden["r"].head(4).items())
            more = f", and much lower in {len(hidden) - 4:,} more" if len(hidden) > 4 else ""
            doubts.append(
                f"The headline is for the mean over environments, where {baseline} reaches r = {overall:z.2f}. "
                f"Its r is only {listed}{more}."
            )
    if len(found.left_out):
        reasons = found.left_out.groupby(found.left_out).groups.items()
        answer.append("Left out: " + "; ".join(f"{examples(names)} ({why})" for why, names in reasons) + ".")
    return Findings(answer, doubts, figures)


def _ranking(correlations: pd.DataFrame, count: int) -> list[str]:
    if correlations["genetic"].isna().all():
        return ["The records show no genetic correlation between environments: too few have a genetic variance."]
    pairs = correlations[correlations["genetic_se"] < 1]
    if pairs.empty or pairs["genetic_se"].median() > UNKNOWN * np.sqrt(count - 1):
        return [
            f"The records cannot tell whether lines rank alike in the {count:,} environments: the genetic "
            "correlations are too uncertain."
        ]
    typical = pairs["genetic"].mean()
    how = "much alike" if typical >= ALIKE else "only partly alike" if typical >= PARTLY_ALIKE else "differently"
    opening = f"Lines rank {how} in the {count:,} environments: the genetic correlation"
    pair = pairs.loc[(pairs["genetic"] + 2 * pairs["genetic_se"]).idxmin()]
    value = f"{pair['genetic']:z.2f} (SE {pair['genetic_se']:.2f})"
    between = f'"{pair["first"]}" and "{pair["second"]}"'
    if len(pairs) == 1:
        return [f"{opening} is {value}{f' between {between}, and unknown elsewhere' * (count > 2)}."]
    lowest = f", and is most clearly low between {between}, at {value}" * bool(pair["genetic"] < ALIKE)
    return [f"{opening} averages {typical:z.2f}{lowest}."]
