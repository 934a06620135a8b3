"""What marker selection and the comparison of models found."""

import pandas as pd

from gptools._util.numbers import number
from gptools.metrics import ALL_HELD_OUT
from gptools.mixed.additive import FOLLOWS_KINSHIP, across_families, fit_gblup, fit_ridge, kinship_explained
from gptools.mixed.families import family_ratio
from gptools.selection.forward import Selection
from gptools.study.output.findings import Findings
from gptools.study.output.findings.phrases import against_gblup, counted, headline, scores_of, sourced
from gptools.study.output.findings.verdicts import verdict_on_classes, verdict_on_numbers
from gptools.validation import RECOMMENDED, Dataset


def of_selection(selection: Selection, marker_set: str, metrics: pd.DataFrame, data: Dataset) -> Findings:
    chosen = scores_of(metrics, "GBLUP", marker_set)
    selected = metrics["marker_set"].isin([marker_set, *selection.folds["method"]])
    validation = metrics[selected & (metrics["split"] == "validation") & (metrics["metric"] == "r")]
    best = validation.sort_values("value", ascending=False).iloc[0]
    answer = [
        f"Forward selection kept {len(selection.markers):,} of {len(data.genotypes.markers):,} markers.",
        f"On the test set, ridge regression on them gives {headline(chosen)}: {against_gblup(chosen)}.",
        f"The final model that validated best, {best['model']} on the {best['marker_set']} markers, gives "
        f"{headline(scores_of(metrics, best['model'], best['marker_set']))}.",
        f"The selection folds reached r = {selection.folds['validation_r'].mean():.3f}. This score was optimised, so "
        "it overstates performance on new lines.",
    ]
    figures = _headline_figures(metrics, "GBLUP", "GBLUP") | {
        "Selected markers": sourced(f"{len(selection.markers):,}", "forward selection, training lines")
    }
    # GBLUP stands in until a model is recommended, so its verdict stays out of this notebook's own words.
    return Findings(answer, _model_doubts(data), figures, verdict_on_numbers(metrics, "GBLUP"))


def of_comparison(
    metrics: pd.DataFrame,
    held_out: pd.DataFrame,
    best: str,
    unsavable: dict[str, str],
    data: Dataset,
    wanted: str | None,
) -> Findings:
    """`best` is the recommended model; `unsavable` says why others could not be; `wanted` is the wanted class."""
    overall, validated = scores_of(metrics, RECOMMENDED, split=ALL_HELD_OUT), scores_of(metrics, best, split="cv")
    tested = scores_of(metrics, best)
    answer = [
        f"{best} is recommended.",
        f"Over all {overall['n'].iloc[0]:,} held-out lines, each predicted by the model that was recommended without "
        f"its fold, the score is {headline(overall)}.",
        f"The {tested['n'].iloc[0]:,} test lines alone give {headline(tested)}.",
    ]
    gains = metrics[(metrics["split"] == "cv") & metrics["metric"].str.endswith("_minus_gblup")]
    gains = gains[gains["marker_set"] == "all"].set_index("model").drop(RECOMMENDED)
    ahead = gains[gains["value"] > gains.loc[best, "value"]].sort_values("value", ascending=False)
    if best != "GBLUP":
        answer.append(f"In cross-validation, which flatters its winner a little, it has {against_gblup(validated)}.")
    for name, gain in ahead.head(3).iterrows():
        if name in unsavable:
            reason = f"it cannot be saved. {unsavable[name].rstrip('.')}"
        elif not gain["low"] > 0:
            reason = "its gain over GBLUP cannot be told from noise"
        else:
            reason = "it is worse than GBLUP within groups"
        answer.append(f"{name} scored higher in cross-validation ({gain['value']:+.3f} against GBLUP), but {reason}.")
    answer += [
        f"{name} cannot be saved, so it is never recommended." for name in unsavable if name not in ahead.index[:3]
    ]
    if data.has_classes:
        verdict = verdict_on_classes(metrics, held_out, RECOMMENDED, wanted)
    else:
        verdict = verdict_on_numbers(metrics, RECOMMENDED)
    answer.append(f"{verdict.advice}. {verdict.reason}")
    doubts = verdict.doubts + _model_doubts(data)
    if tested.loc[f"{tested.index[0]}_minus_gblup", "high"] < 0:
        doubts.append(f"On the test set GBLUP did clearly better than {best}, so the choice between them is unsure.")
    return Findings(answer, doubts, _headline_figures(metrics, RECOMMENDED, f"recommended model ({best})"), verdict)


def _headline_figures(metrics: pd.DataFrame, scored: str, name: str) -> dict[str, str]:
    overall = scores_of(metrics, scored, split=ALL_HELD_OUT)
    label = "Predictive ability" if overall.index[0] == "r" else "Correctly classified"
    source = f"{name}, all {overall['n'].iloc[0]:,} held-out lines"
    figures = {label: sourced(headline(overall).removeprefix("accuracy "), source)}
    if "r_within_groups" in overall.index:
        figures["Within families or clusters"] = sourced(headline(overall.loc[["r_within_groups"]]), source)
    return figures


def _model_doubts(data: Dataset) -> list[str]:
    """What the covariates and the variances do to the scores and the breeding values."""
    if data.has_classes:
        return []
    doubts, additive = [], across_families(data.everyone)
    if additive is not data.everyone:
        doubts.append(
            "The family or subpopulation is a covariate, so predictions, intervals and scores leave out its effect. "
            "Breeding values keep the differences between families."
        )
    if (share := kinship_explained(additive)) >= FOLLOWS_KINSHIP:
        doubts.append(
            f"The covariates follow the lines' relationships: they explain {share:.0%} of the markers' variance. What "
            "they explain is taken as not inherited, and is left out of predictions and breeding values. If one of "
            "them is the family, name it in `groups`."
        )
    if unseen := sum(int((holdout.unseen_level > 0).sum()) for holdout in [*data.folds, data.test]):
        doubts.append(
            f"{counted(unseen, 'held-out line')} had a level of a covariate that the training lines lacked. They were "
            "compared only with others of that level."
        )
    fit = fit_ridge(additive)
    if ratio := family_ratio(additive):
        spread = (ratio * fit_gblup(additive).genetic_variance) ** 0.5
        doubts.append(
            f"The groups differ by more than their markers explain (a standard deviation of {number(spread)}), as "
            "when each family grew in its own part of the field. That is left out of predictions and breeding values."
        )
    if fit.at_floor:
        doubts.append(
            "The markers seem to explain more than the plots' error leaves room for, so the residual variance was held "
            "at that error. The heritability and the reliabilities are upper limits."
        )
    elif fit.residual_variance < 0.01 * additive.y.var():
        doubts.append(
            "The estimate of the residual variance is at its boundary of zero, so the heritability and the "
            "reliabilities are too high, and the predictions are not shrunk. If these are line means, give the plots."
        )
    return doubts
