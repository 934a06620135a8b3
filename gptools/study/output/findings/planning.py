"""What more lines should give, and how far the formulas agree."""

from collections.abc import Mapping

import pandas as pd

from gptools import formulas, planning
from gptools.planning import Estimates, Forecast
from gptools.study.output.findings import Findings
from gptools.study.output.findings.phrases import headline


def without_curve(lines: int) -> Findings:
    """For a training set of a size that planning does not take."""
    span = f"{planning.FEWEST_LINES} to {planning.MOST_LINES:,}"
    return Findings([f"There is no forecast: it takes {span} training lines, and this trait has {lines:,}."])


def of_planning(curve: pd.DataFrame, estimates: Estimates, forecast: Forecast, phenotyped: int) -> Findings:
    """`curve` was measured on the study's own held-out lines. `phenotyped` counts the training and the test lines."""
    last = curve.iloc[-1]
    score = headline(curve.tail(1).rename(columns={"r": "value"}).set_axis(["r"]))
    today = f"Over all held-out lines, GBLUP gives {score}, from about {last['n']:,.0f} training lines in each fit."
    if not _predicts(forecast):
        return Findings([today, "That is not clearly better than chance, so the gain from more lines is not known."])

    def gain(r: float) -> float:
        return round(r, 2) - round(last["r"], 2)  # So that the printed figures add up

    more = f"With {forecast.n:,} lines of the same kind"
    if gain(forecast.r) < 0.005:
        return Findings([today, f"{more}, GBLUP should gain less than 0.01."])
    span = "" if pd.isna(forecast.low) else f" ({forecast.low:.2f} to {forecast.high:.2f})"
    answer = [today, f"{more}, GBLUP should gain about {gain(forecast.r):.2f}, to r = {forecast.r:.2f}{span}."]
    in_hand = gain(planning.forecast(curve, estimates, factor=phenotyped / estimates.n).r)
    if in_hand > 0.005:
        part = "all" if in_hand >= gain(forecast.r) else f"{in_hand:.2f}"
        answer.append(f"Learning from all {phenotyped:,} lines that have a phenotype today gives {part} of that gain.")
    return Findings([*answer, "Other models may start higher or lower; their gain was not measured."])


def explorer_note(inputs: Mapping[str, float], estimates: Estimates, forecast: Forecast) -> str:
    """Where the sliders start, by `planning.matching_inputs`, and where the formulas part from the forecast."""
    if "ne" not in inputs:
        return (
            f"No Me fits the measured r, so the sliders start from the kinship's Me of {estimates.me:,.0f}. "
            "Do not plan this trait from these answers."
        )
    h2, me = inputs["h2"], inputs["me"]
    note = [
        f"The sliders start where Daetwyler's formula meets GBLUP's measured r at {inputs['n']:,.0f} lines: "
        f"Me = {me:,.0f}, where the kinship alone suggests {estimates.me:,.0f}.",
        "No Ne lets Goddard 2009 reach that r."
        if inputs["ne"] == planning.HIGHEST_NE
        else "Ne is set so that Goddard 2009 meets it too, and is no estimate of the population's size.",
    ]
    if round(h2, 2) > round(estimates.h2, 2):
        note.append(f"As in the forecast, h² is raised from {estimates.h2:.2f} to {h2:.2f} to suit the measured r.")
    if not _predicts(forecast):
        return " ".join([*note, "That r is not clearly above zero, so do not plan this trait from these answers."])
    needed = formulas.lines_needed(formulas.daetwyler, forecast.r, h2=h2, me=me, scale="phenotype")
    note.append(f"For r = {forecast.r:.2f}, the forecast needs {forecast.n:,} lines and Daetwyler {needed:,.0f}.")
    if needed < 0.95 * forecast.n:
        note.append("The formulas assume unrelated lines, and relatives add less, so plan by the forecast.")
    note.append(
        "The others cannot agree at the same Me. Rabier's counts less noise, and asks for too few lines. Goddard 2011 "
        "asks for too many, as it counts a loss from few markers that the measured r includes already."
    )
    return " ".join(note)


def _predicts(forecast: Forecast) -> bool:
    return forecast.r > 0 and not forecast.low <= 0  # With few groups, `low` is NaN.
