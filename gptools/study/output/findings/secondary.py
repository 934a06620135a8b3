"""What a target's secondary traits add, and which question its score answers."""

import pandas as pd

from gptools._util.errors import examples
from gptools.metrics import ALL_HELD_OUT
from gptools.models import MultiTrait
from gptools.study.output.findings import Findings
from gptools.study.output.findings.phrases import against_gblup, counted, headline, scores_of
from gptools.validation import Dataset


def with_secondary_findings(
    findings: Findings, data: Dataset, joint: MultiTrait | None, metrics: pd.DataFrame, best: str
) -> Findings:
    """`joint` is the model of all traits, with the target first. `best` is the recommended model."""
    if not (secondary := data.secondary) or not joint:
        return findings
    pairs = joint.correlations_.query("first == @secondary.target").set_index("second")
    answer, doubts = [], list(joint.notes_)
    for name, pair in pairs.dropna(subset="genetic").iterrows():
        answer.append(f'The genetic correlation with "{name}" is {pair["genetic"]:.2f} (SE {pair["genetic_se"]:.2f}).')
        if pair["at_boundary"]:
            doubts.append(f'A correlation with "{name}" is at its boundary of 1 in size, so its error is only a guide.')
        if name in secondary.known and abs(pair["residual"]) > 2 * pair["residual_se"]:
            doubts.append(
                f'"{name}" shares a residual correlation of {pair["residual"]:.2f} with the trait. If both were '
                "measured on the same plots, the score of MultiTrait includes their shared error, and may not hold in "
                "other plots."
            )
    if "MultiTrait" in metrics["model"].array:
        scores = scores_of(metrics, "MultiTrait", split=ALL_HELD_OUT)
        question = (
            f"candidates that have their own record of {examples(secondary.known)}, as the held-out lines did"
            if secondary.known
            else "new lines that have only genotypes, since the held-out lines' other traits were held out with them"
        )
        answer.append(f"MultiTrait gives {headline(scores)}: {against_gblup(scores)}. That is for {question}.")
        if secondary.known and best == "MultiTrait":
            doubts.insert(0, f"The score is for {question}. Lines without one are predicted less well.")
    lines = {line for one in secondary.traits.values() for line in one.genotypes.samples}
    if others := len(lines.difference(data.samples.index)):
        answer.append(f"It also learns from {counted(others, 'line')} with only a secondary trait.")
    return Findings(findings.answer + answer, findings.doubts + doubts, findings.figures, findings.verdict)
