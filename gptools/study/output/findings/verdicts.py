"""The rule that turns a model's score over all held-out lines into advice. docs/reports.md states it."""

import pandas as pd

from gptools._util.errors import examples
from gptools.metrics import ALL_HELD_OUT, FEWEST_GROUPS
from gptools.study.output.findings import DO_NOT_SELECT, SELECT, WITH_CARE, Verdict
from gptools.study.output.findings.phrases import headline, scores_of

USEFUL_R = 0.3
R_WITHOUT_INTERVAL = 0.2  # Where no interval tells r from zero, it must reach this.
CLASS_MARGIN = 0.05  # A share must be this far above guessing, where no interval of the accuracy shows a gain.
NO_INTERVAL = "The score has no interval, so it is not known how far it would hold in other lines."


def verdict_on_numbers(metrics: pd.DataFrame, model: str) -> Verdict:
    """Judge a quantitative trait by the `model`'s r, overall and within groups."""
    scores, doubts = scores_of(metrics, model, split=ALL_HELD_OUT), _split_doubts(metrics, model)
    r, low = scores.loc["r", ["value", "low"]]
    within = scores["value"].get("r_within_groups", r)
    if not (r >= R_WITHOUT_INTERVAL if pd.isna(low) else low > 0):
        reason = "The predictive ability cannot be told from zero, so the order of the lines may be chance."
        return Verdict(DO_NOT_SELECT, reason, doubts)
    if within < r - 0.1:
        doubts.append(
            "Part of the predictive ability is differences between families or clusters. For choosing within one, "
            f"expect r = {within:.2f}."
        )
    if pd.isna(low):
        return Verdict(WITH_CARE, NO_INTERVAL, doubts)
    if low < USEFUL_R:
        reason = f"The predictions beat chance, but r may be as low as {low:.2f}. Keep many lines, and test them."
        return Verdict(WITH_CARE, reason, doubts)
    if within < USEFUL_R or scores["low"].get("r_within_groups", low) <= 0:
        reason = "The predictions tell families or clusters apart, but are weak or unsure within one."
        return Verdict(WITH_CARE, reason, doubts)
    return Verdict(SELECT, "The predictions rank held-out lines clearly better than chance.", doubts)


def verdict_on_classes(metrics: pd.DataFrame, held_out: pd.DataFrame, model: str, wanted: str | None) -> Verdict:
    """Judge a class trait against naming its commonest class, and by the classes that the `model` misses."""
    scores, doubts = scores_of(metrics, model, split=ALL_HELD_OUT), _split_doubts(metrics, model)
    rows = held_out[(held_out["model"] == model) & held_out["split"].isin(["cv", "test"])]
    classes = (rows["observed"] == rows["predicted"]).groupby(rows["observed"].to_numpy()).agg(["sum", "size"])
    commonest, baseline = classes["size"].idxmax(), classes["size"].max() / len(rows)
    guessing = f'always naming the commonest class ("{commonest}", {baseline:.0%} of the lines)'
    missed = classes[classes["sum"] < classes["size"] / 2]
    if len(missed):
        counts = ", ".join(f'{found:,} of {size:,} "{name}"' for name, found, size in missed.itertuples())
        doubts.append(f"The model misses most held-out lines of a class. It finds {counts}.")
    accuracy, low = scores.loc["accuracy", ["value", "low"]]
    if not (accuracy > baseline + CLASS_MARGIN if pd.isna(low) else low > baseline):
        # A model may find a rare class at the cost of as many errors in the common one.
        lead = scores.loc["balanced_accuracy", ["value", "low"]] - 1 / len(classes)
        reason = f"The model is not clearly better than {guessing}."
        if lead["value"] > CLASS_MARGIN and lead["low"] > 0:
            return Verdict(WITH_CARE, f"{reason} It does tell the classes apart, so go by the probabilities.", doubts)
        return Verdict(DO_NOT_SELECT, reason, doubts)
    reason = f"The model beats {guessing}."
    if wanted in classes.index:
        (found, size), named = classes.loc[wanted], (rows["predicted"] == wanted).sum()
        reason += f' It finds {found:,} of {size:,} "{wanted}" lines, and gives {named - found:,} others that class.'
    if pd.isna(low):
        return Verdict(WITH_CARE, f"{reason} {NO_INTERVAL}", doubts)
    if lost := [name for name in missed.index if wanted in (None, name)]:
        return Verdict(WITH_CARE, f"{reason} But it misses most lines of {examples(lost)}.", doubts)
    return Verdict(SELECT, reason, doubts)


def _split_doubts(metrics: pd.DataFrame, model: str) -> list[str]:
    """What too few groups, or relatives across the split, do to the score."""
    first, doubts = scores_of(metrics, model, split=ALL_HELD_OUT).iloc[0], []
    if pd.notna(first["value"]) and pd.isna(first["low"]):
        doubts.append(
            f"The lines fall into fewer than {FEWEST_GROUPS} groups, or a few groups hold most of them. That allows no "
            "interval, and the score of another group may be very different."
        )
    if len(unrelated := scores_of(metrics, model, split="test_unrelated")):
        doubts.append(f"Test lines with no near-duplicate or group member in training score {headline(unrelated)}.")
    return doubts
