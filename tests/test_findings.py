"""What the findings say about made-up results."""

from types import SimpleNamespace

import made_up
import pandas as pd
import pytest
from made_up import scores
from numpy import nan

from gptools import Predictor
from gptools.models import GBLUP
from gptools.study.output.findings import DO_NOT_SELECT, SELECT, WITH_CARE, Verdict, models
from gptools.study.output.findings.decisions import of_predictions, reliability_doubts
from gptools.study.output.findings.phrases import against_gblup, scores_of
from gptools.study.output.findings.verdicts import verdict_on_classes, verdict_on_numbers
from gptools.study.output.report import Summary

GOOD, USELESS = Verdict(SELECT, ""), Verdict(DO_NOT_SELECT, "")


@pytest.mark.parametrize(
    ("r", "within", "advice"),
    [
        ((0.6, 0.5, 0.7), (0.5, 0.4, 0.6), SELECT),
        ((0.6, 0.5, 0.7), None, SELECT),
        ((0.8, 0.7, 0.9), (0.15, 0.05, 0.25), WITH_CARE),
        ((0.8, 0.7, 0.9), (0.35, -0.05, 0.75), WITH_CARE),
        ((0.3, 0.1, 0.5), (0.3, 0.1, 0.5), WITH_CARE),
        ((0.8, nan, nan), (0.7, nan, nan), WITH_CARE),
        ((0.1, nan, nan), None, DO_NOT_SELECT),
        ((0.3, -0.01, 0.6), None, DO_NOT_SELECT),
        ((nan, nan, nan), None, DO_NOT_SELECT),
    ],
)
def test_the_verdict_on_numbers(r, within, advice):
    metrics = scores(r=r, **({"r_within_groups": within} if within else {}))
    assert verdict_on_numbers(metrics, "Recommended").advice == advice


def judged(found, accuracy, balanced, wanted=None):
    """The verdict on 220 white and 80 red lines, of which so many of each were found."""
    predicted = ["white"] * found[0] + ["red"] * (220 - found[0] + found[1]) + ["white"] * (80 - found[1])
    held_out = pd.DataFrame({"observed": ["white"] * 220 + ["red"] * 80, "predicted": predicted})
    metrics = scores(accuracy=accuracy, balanced_accuracy=balanced)
    return verdict_on_classes(metrics, held_out.assign(model="Recommended", split="cv"), "Recommended", wanted)


def test_a_noise_class_trait_is_set_against_its_named_baseline():
    verdict = judged((220, 0), (0.73, 0.67, 0.79), (0.5, 0.5, 0.5))
    assert verdict.advice == DO_NOT_SELECT
    assert '"white", 73% of the lines' in verdict.reason


def test_a_missed_class_is_flagged_and_matters_unless_another_is_wanted():
    results = (220, 30), (0.83, 0.79, 0.87), (0.69, 0.6, 0.78)
    assert [judged(*results, wanted).advice for wanted in (None, "red", "white")] == [WITH_CARE, WITH_CARE, SELECT]
    assert judged(*results).doubts == ['The model misses most held-out lines of a class. It finds 30 of 80 "red".']
    assert 'finds 220 of 220 "white" lines, and gives 50 others that class' in judged(*results, "white").reason


def test_finding_a_rare_class_is_skill_and_no_interval_is_no_certainty():
    assert judged((160, 65), (0.75, 0.7, 0.8), (0.77, 0.7, 0.84)).advice == WITH_CARE
    assert judged((215, 75), (0.97, nan, nan), (0.96, nan, nan)).advice == WITH_CARE
    assert judged((215, 10), (0.75, nan, nan), (0.55, nan, nan)).advice == DO_NOT_SELECT


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        (0.0003, 0.215, "borderline"),
        (-0.2, -0.0003, "borderline"),
        (0, 0.215, "within noise"),
        (0.02, 0.215, "a real gain"),
        (-0.2, -0.02, "a real loss"),
        (nan, nan, "from noise"),
    ],
)
def test_an_interval_that_touches_zero_is_no_real_difference(low, high, words):
    metrics = scores(split="test", r=(0.6, 0.5, 0.7), r_minus_gblup=(0.1, low, high))
    assert against_gblup(scores_of(metrics, "Recommended")).endswith(words)


def test_selection_and_the_comparison_give_one_figure_for_families(monkeypatch):
    monkeypatch.setattr(models, "_model_doubts", lambda _: ["A doubt of both."])
    r, gap = (0.74, 0.6, 0.85), (0, 0, 0)
    metrics = pd.concat(
        [
            scores("GBLUP", r=(0.7, 0.6, 0.8), r_within_groups=(0.46, 0.3, 0.6)),
            scores(r=r, r_within_groups=(0.59, 0.4, 0.7)),
            scores(split="cv", r=r, r_minus_gblup=gap),
            *(scores("GBLUP", split, r=r, r_minus_gblup=gap) for split in ("cv", "test")),
            *(scores("GBLUP", split, "rrb", r=r, r_minus_gblup=gap) for split in ("validation", "test")),
        ]
    )
    data = SimpleNamespace(has_classes=False, genotypes=SimpleNamespace(markers=range(900)))
    selection = SimpleNamespace(markers=range(9), folds=pd.DataFrame({"method": ["rrb"], "validation_r": 0.9}))
    selected = models.of_selection(selection, "rrb", metrics, data)
    compared = models.of_comparison(metrics, pd.DataFrame(), "GBLUP", {}, data, None)
    current = {"select": SimpleNamespace(findings=selected), "compare": SimpleNamespace(findings=compared)}
    summary = Summary.of("Yield", current, "")
    said = f"{summary} {selected._repr_html_()} {compared._repr_html_()}"
    assert ("expect r = 0.59" in said, "0.46" in said, len(summary.doubts)) == (True, False, 2)
    source = "recommended model (GBLUP), all 300 held-out lines"
    assert summary.figures["Predictive ability"] == f"r = 0.74 (0.60 to 0.85) · {source}"
    assert "expect r = 0.46" in Summary.of("Yield", {"select": current["select"]}, "").doubts[0]


def predicted(new, verdict, parents=None, **about):
    return of_predictions(new, parents, Predictor(GBLUP(), {"name": "GBLUP", **about}), verdict, None)


def test_best_lines_are_named_in_plain_numbers_and_only_with_skill():
    new = made_up.lines(names=["Ash"]).assign(prediction=12_768.4)
    assert "The highest: Ash (12,768)" in repr(predicted(new, GOOD))
    assert "±1,500" in repr(predicted(new, GOOD))
    useless = predicted(new, USELESS, parents=new)
    assert ("Ash" in repr(useless), useless.figures) == (False, {})
    assert "No genotyped line awaits" in repr(predicted(new[:0], GOOD))


def test_a_class_trait_has_best_lines_only_with_a_wanted_class():
    new = pd.DataFrame({"sample": ["Ash", "Elm"], "prediction": "ill", "probability_well": [0.4, 0.1]})
    new["far_from_training"] = False
    unranked = predicted(new, GOOD)
    assert ("Ash" in repr(unranked), "wanted_class" in repr(unranked), unranked.figures) == (False, True, {})
    found = predicted(new.assign(rank=[1, 2]), GOOD, wanted_class="well")
    assert 'likeliest to be "well": Ash (0.4), Elm (0.1)' in repr(found)
    assert found.doubts == ['No new line is predicted to be "well", not even the first in rank.']


def test_new_lines_below_the_average_are_not_passed_off_as_good():
    new = made_up.lines(names=["Ash"]).assign(breeding_value=-3.0, far_from_training=False)
    assert "No new line has a better breeding value" in predicted(new, GOOD).doubts[0]
    assert not predicted(new, GOOD, lower_is_better=True).doubts


@pytest.mark.parametrize(("r", "doubted"), [(0.14, True), (0.6, False)])
def test_reliabilities_far_above_the_measured_score_are_doubted(r, doubted):
    keys = {"model": "GBLUP", "marker_set": "all", "split": "all", "metric": "r"}
    metrics = pd.DataFrame([keys | {"value": r, "high": r + 0.04}])
    additive = SimpleNamespace(residual_variance_=1.0)
    predictor = SimpleNamespace(genetic_sd=1.0, additive=additive, model=additive, single_step=None)
    assert bool(reliability_doubts(pd.DataFrame({"reliability": [0.88]}), predictor, metrics)) == doubted
