"""What marker selection and the comparison of models found."""

import pandas as pd

from gptools.selection.forward import Selection
from gptools.study.findings import Findings
from gptools.study.findings.phrases import accuracy_doubts, against_gblup, headline, scores_of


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
        f"The selection folds' own r of {selection.folds['validation_r'].mean():.3f} was optimised, and is no accuracy.",
    ]
    figures = {
        "Test accuracy": f"{headline(everything)}, GBLUP",
        "Selected markers": f"{len(selection.markers):,}, r = {chosen['value'].iloc[0]:.2f}",
    }
    return Findings(answer, accuracy_doubts(metrics, "GBLUP"), figures)
