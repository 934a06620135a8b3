"""What regions, panels and predictions found."""

import pandas as pd

from gptools._util.errors import examples
from gptools._util.numbers import number
from gptools.genotypes.alleles import unnamed_alleles
from gptools.metrics import ALL_HELD_OUT
from gptools.models.linear.single_step import USUAL_BLEND
from gptools.models.linear.target import MultiTraitTarget
from gptools.panel.design import SUPPLY_ALLELES
from gptools.prediction import Predictor
from gptools.study.output.findings import DO_NOT_SELECT, Findings, Verdict
from gptools.study.output.findings.phrases import against_gblup, counted, headline, scores_of, sourced

STABLE = 0.5
RELIABILITY_MARGIN = 0.2


def of_regions(regions: pd.DataFrame, top: pd.DataFrame, gap: int | None, metrics: pd.DataFrame, best: str) -> Findings:
    """`gap` is None where there are no positions."""
    stable, doubts = regions[regions["recurrence"] > STABLE], []
    if gap is None:
        answer = ["Regions need positions, and these markers have none."]
    elif regions.empty:
        answer = [
            f"The top markers are scattered: too few lie within {gap / 1000:,.0f} kb of one another to form a region."
        ]
    else:
        places = ", ".join(
            f"{row.chrom}:{row.start / 1e6:.2f}-{row.end / 1e6:.2f} Mb" for row in stable.head(5).itertuples()
        )
        answer = [
            f"The top markers form {counted(len(regions), 'region')}.",
            f"Found again in over half of the resampled fits: {places or 'none'}.",
            f"Regions that also hold a GWAS locus: {(regions['gwas_loci'] != '').sum() or 'none'}.",
        ]
    if len(stable) < len(regions):
        doubts.append(f"{counted(len(regions) - len(stable), 'region')} recurred too seldom to be told from luck.")
    if len(top):
        answer.append(f"XGBoost gains most from {top['marker'].iloc[0]}.")
    reduced, whole = scores_of(metrics, best, "reduced"), scores_of(metrics, best)
    kept, everything = (scores_of(metrics, "GBLUP", name)["n_markers"].iloc[0] for name in ("reduced", "all"))
    answer.append(
        f"On the {kept / everything:.0%} of markers kept as reduced input, {best} gives {headline(reduced)} on the "
        f"test set, against {whole['value'].iloc[0]:.2f} on all."
    )
    figures = {"Stable regions": sourced(f"{len(stable)}", "XGBoost's gain, training lines")} if gap else {}
    return Findings(answer, doubts, figures)


def of_panel(table: pd.DataFrame, traits: list[str], metrics: pd.DataFrame, name: str) -> Findings:
    size = f"{len(table)} markers"
    overall = scores_of(metrics, name, size, ALL_HELD_OUT)
    top, even = (
        scores_of(metrics, rival, size, ALL_HELD_OUT)["value"].iloc[0] for rival in ("GWAS top", "Evenly spaced")
    )
    answer = [
        f"Over all held-out lines, a panel of {size} gives {headline(overall)}: {against_gblup(overall)}.",
        f"As many from the top of the GWAS give {top:.2f}, and evenly spaced ones {even:.2f}.",
        f"Markers with a backup whose r² is 0.8 or more: {(table['backup_r2'] >= 0.8).sum():,}.",
    ]
    if len(traits) > 1:
        answer.append(f"It also serves {examples(traits[1:], most=10)}; the scores here are for this trait.")
    doubts = ["The top of the GWAS makes a better panel here."] if top > overall["high"].iloc[0] else []
    if unknown := int(unnamed_alleles(table).sum()):
        doubts.append(f"The alleles of {counted(unknown, 'panel marker')} are unknown. {SUPPLY_ALLELES}")
    figure = sourced(headline(overall), f"its own model, all {overall['n'].iloc[0]:,} held-out lines")
    return Findings(answer, doubts, {f"A panel of {size}": figure})


def of_predictions(
    new: pd.DataFrame, parents: pd.DataFrame | None, predictor: Predictor, verdict: Verdict | None, audit: str | None
) -> Findings:
    """`new` and `parents` are in order, best first. `audit` describes a further file, if one was scored."""
    scored, doubts, figures = new.dropna(subset="prediction"), list[str](), {}
    model = predictor.about["name"]
    lines = f"{counted(len(scored), 'line')} without a phenotype"
    if scored.empty:
        answer = ["No genotyped line awaits a prediction; the saved model can score other files."]
    elif "low" in scored:
        answer = [
            f"{model} predicts {lines}.",
            f"A new phenotype should fall within about ±{number(((scored['high'] - scored['low']) / 2).median())} of "
            "its prediction nine times in ten.",
            f"The breeding values' mean reliability is {scored['reliability'].mean():.2f}.",
        ]
    else:
        counts = ", ".join(f"{name} ({count:,})" for name, count in scored["prediction"].value_counts().items())
        answer = [f"{model} classes {lines}: {counts}."]
    if verdict and verdict.advice == DO_NOT_SELECT:
        answer.append("No lines are named as the best, since the model has shown no clear skill on this trait.")
    elif "rank" not in scored:
        answer.append("To rank the lines, name the class that you want in the study's `wanted_class`.")
    else:
        if len(scored):
            leaders, figures["Best new lines"], doubts = _best_new_lines(scored, predictor)
            answer.insert(1, leaders)
        if parents is not None:
            names = ", ".join(parents["sample"].head(3))
            answer.append(f"As parents, {names} have the best breeding values of all lines.")
    if predictor.single_step and parents is not None and len(others := parents[~parents["genotyped"]]):
        answer.append(
            f"The pedigree gives a breeding value to {counted(len(others), 'line')} without genotypes, with a mean "
            f"reliability of {others['reliability'].mean():.2f}."
        )
    if predictor.single_step and (blend := predictor.single_step.blend_) > USUAL_BLEND:
        answer.append(f"In SingleStep, {blend:.0%} of the genetic variance follows the pedigree and not the markers.")
    if "called" in scored and len(sparse := scored[scored["called"] < 0.5]):
        how = "imputed" if predictor.imputes else "given the model's own values"
        trust = f"; their mean reliability is {sparse['reliability'].mean():.2f}" if "reliability" in sparse else ""
        answer.append(f"Over half of the markers were {how} in {counted(len(sparse), 'new line')}{trust}.")
    if far := int(scored["far_from_training"].sum()):
        doubts.append(f"The predictive ability may not hold for {counted(far, 'new line')} far from the training set.")
    if len(scored) < len(new):
        doubts.append(f"{counted(len(new) - len(scored), 'new line')} had too few calls to be predicted.")
    return Findings([*answer, *filter(None, [audit])], doubts, figures)


def _best_new_lines(scored: pd.DataFrame, predictor: Predictor) -> tuple[str, str, list[str]]:
    """A sentence, a figure for the first screen, and doubts on whether even the best are good."""
    best, wanted, doubts = scored.head(3), predictor.about.get("wanted_class"), []
    sign, end = (-1, "lowest") if predictor.about.get("lower_is_better") else (1, "highest")
    end, column = (f'likeliest to be "{wanted}"', f"probability_{wanted}") if wanted else (end, "prediction")
    if wanted and not (scored["prediction"] == wanted).any():
        doubts.append(f'No new line is predicted to be "{wanted}", not even the first in rank.')
    if "breeding_value" in scored and (sign * scored["breeding_value"]).max() < 0:
        doubts.append("No new line has a better breeding value than the average training line.")
    leaders = ", ".join(f"{name} ({number(value)})" for name, value in best[["sample", column]].to_numpy())
    figure = sourced(", ".join(best["sample"]), f"{predictor.about['name']}, the {end} of {len(scored):,}")
    return f"The {end}: {leaders}.", figure, doubts


def reliability_doubts(new: pd.DataFrame, predictor: Predictor, metrics: pd.DataFrame) -> list[str]:
    """A reliability is the model's own belief. Held-out lines measure it, as r² over the heritability."""
    if not predictor.additive or isinstance(predictor.model, MultiTraitTarget) or not new["reliability"].count():
        return []
    name, model = ("SingleStep", predictor.single_step) if predictor.single_step else ("GBLUP", predictor.additive)
    genetic = predictor.genetic_sd**2
    h2, stated = genetic / (genetic + model.residual_variance_), new["reliability"].mean()
    r = scores_of(metrics, name, split=ALL_HELD_OUT).loc["r", ["value", "high"]].clip(lower=0)
    if not stated > r.max() ** 2 / h2 + RELIABILITY_MARGIN:
        return []
    return [
        f"The new lines' reliabilities average {stated:.2f}, but {name}'s score on held-out lines implies about "
        f"{r['value'] ** 2 / h2:.2f}. Use them to compare lines, and do not trust their level."
    ]
