"""What marker selection and the comparison of models found."""

import pandas as pd

from gptools.selection.forward import Selection
from gptools.study.output.findings import Findings
from gptools.study.output.findings.phrases import accuracy_doubts, against_gblup, headline, scores_of


def of_selection(selection: Selection, marker_set: str, metrics: pd.DataFrame) -> Findings:
    chosen, everything = scores_of(metrics, "GBLUP", marker_set), scores_of(metrics, "GBLUP")
    selected = metrics["marker_set"].isin([marker_set, *selection.folds["method"]])
    validation = metrics[selected & (metrics["split"] == "validation") & (metrics["metric"] == "r")]
    best = validation.sort_values("value", ascending=False).iloc[0]
    answer = [
        f"Forward selection kept {len(selection.markers):,} of {everything['n_markers'].iloc[0]:,} markers.",
        f"On the test set, ridge regression on them gives {headline(chosen)}: {against_gblup(chosen)}.",
        f"The final model that validated best, {best['model']} on the {best['marker_set']} markers, gives "
        f"{headline(scores_of(metrics, best['model'], best['marker_set']))}.",
        f"The selection folds' own r of {selection.folds['validation_r'].mean():.3f} was optimised: it is no accuracy.",
    ]
    figures = {
        "Test accuracy": f"{headline(everything)}, GBLUP",
        "Selected markers": f"{len(selection.markers):,}, r = {chosen['value'].iloc[0]:.2f}",
    }
    return Findings(answer, accuracy_doubts(metrics, "GBLUP"), figures)


def of_comparison(metrics: pd.DataFrame, best: str, leader: str) -> Findings:
    """`best` is the recommended model; `leader` is the best of all, which may be one that cannot be saved."""
    validated, tested = scores_of(metrics, best, split="cv"), scores_of(metrics, best)
    answer = [f"{best} is recommended by cross-validation, and gives {headline(tested)} on the test set."]
    if best == "GBLUP":
        answer.append(f"Its cross-validated score is {headline(validated)}.")
    else:
        answer.append(f"That is {against_gblup(tested)}.")
        answer.append(
            f"In cross-validation, which flatters its own winner a little, it has {against_gblup(validated)}."
        )
    if leader != best:
        answer.append(f"Your own {leader} did better still, but only gptools' models can be saved without pickle.")
    overall = metrics[(metrics["split"] == "cv") & (metrics["metric"] == "r") & (metrics["marker_set"] == "all")]
    if len(ahead := overall["model"][overall["value"] > scores_of(metrics, leader, split="cv")["value"].iloc[0]]):
        answer.append(f"Ahead overall, but passed over as worse than GBLUP within groups: {', '.join(ahead)}.")
    doubts = accuracy_doubts(metrics, best)
    if tested.loc[f"{tested.index[0]}_minus_gblup", "high"] < 0:
        doubts.append(f"On the test set GBLUP did clearly better than {best}, so the choice between them is unsure.")
    return Findings(answer, doubts, {"Test accuracy": f"{headline(tested)}, {best}"})
