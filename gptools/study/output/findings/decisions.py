"""What regions, panels and predictions found."""

import pandas as pd

from gptools._util.errors import examples
from gptools.metrics import ALL_HELD_OUT
from gptools.panel.design import SUPPLY_ALLELES
from gptools.study.output.findings import Findings
from gptools.study.output.findings.phrases import against_gblup, counted, headline, scores_of

STABLE = 0.5


def of_regions(regions: pd.DataFrame, top: pd.DataFrame, gap: int | None, metrics: pd.DataFrame, best: str) -> Findings:
    """`gap` is None where there are no positions."""
    stable, doubts = regions[regions["recurrence"] > STABLE], []
    if gap is None:
        answer = ["Regions need positions, and these markers have none."]
    elif regions.empty:
        answer = [f"The top markers are scattered: no run of them lies within {gap / 1000:,.0f} kb of one another."]
    else:
        places = ", ".join(
            f"{row.chrom}:{row.start / 1e6:.2f}-{row.end / 1e6:.2f} Mb" for row in stable.head(5).itertuples()
        )
        answer = [
            f"The top markers form {counted(len(regions), 'region')}.",
            f"Found again in over half of the resampled fits: {places or 'none'}.",
            f"At a GWAS locus: {(regions['gwas_loci'] != '').sum()}.",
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
    return Findings(answer, doubts, {"Stable regions": f"{len(stable)}"} if gap else {})


def of_panel(table: pd.DataFrame, traits: list[str], metrics: pd.DataFrame, name: str) -> Findings:
    size = f"{len(table)} markers"
    overall = scores_of(metrics, name, size, ALL_HELD_OUT)
    top, even = (
        scores_of(metrics, rival, size, ALL_HELD_OUT)["value"].iloc[0] for rival in ("GWAS top", "Evenly spaced")
    )
    answer = [
        f"Over all held-out lines, a panel of {size} gives {headline(overall)}: {against_gblup(overall)}.",
        f"As many from the top of the GWAS give {top:.2f}, and evenly spaced ones {even:.2f}.",
        f"{(table['backup_r2'] >= 0.8).sum():,} of its markers have a backup with an r² of 0.8 or more.",
    ]
    if len(traits) > 1:
        answer.append(f"It also serves {examples(traits[1:], most=10)}; the scores here are for this trait.")
    doubts = ["The top of the GWAS makes a better panel here."] if top > overall["high"].iloc[0] else []
    if unknown := int(table[["ref", "alt"]].isna().any(axis=1).sum()):
        doubts.append(f"The alleles of {counted(unknown, 'panel marker')} are unknown. {SUPPLY_ALLELES}")
    return Findings(answer, doubts, {"Panel": f"{size}, {headline(overall).partition(' (')[0]}"})


def of_predictions(new: pd.DataFrame, parents: pd.DataFrame | None, model: str, audit: str | None) -> Findings:
    """`new` and `parents` are in order, best first. `audit` describes a further file, if one was scored."""
    scored, doubts, figures = new.dropna(subset="prediction"), [], {}
    if scored.empty:
        answer = ["No genotyped line awaits a prediction; the saved model can score other files."]
    elif "rank" in new:
        best, end = scored.head(3), "highest" if scored["prediction"].is_monotonic_decreasing else "lowest"
        leaders = ", ".join(f"{row.sample} ({row.prediction:.4g})" for row in best.itertuples())
        answer = [
            f"{model} predicts {counted(len(scored), 'line')} without a phenotype. The {end} are {leaders}.",
            f"A new phenotype should fall within about ±{((scored['high'] - scored['low']) / 2).median():.3g} of its "
            "prediction nine times in ten.",
            f"The breeding values' mean reliability is {scored['reliability'].mean():.2f}.",
        ]
        figures["Best new lines"] = ", ".join(best["sample"])
    else:
        counts = ", ".join(f"{name} ({count:,})" for name, count in scored["prediction"].value_counts().items())
        answer = [f"{model} classes {counted(len(scored), 'line')} without a phenotype: {counts}."]
        surest = [
            f"{name}: {', '.join(lines.nlargest(3, f'probability_{name}')['sample'])}"
            for name, lines in scored.groupby("prediction")
        ]
        figures["Best new lines"] = "; ".join(surest[:4])
        answer.append(f"The surest of each class are {'; '.join(surest)}.")
    if parents is not None:
        answer.append(f"As parents, {', '.join(parents['sample'].head(3))} have the best breeding values of all lines.")
    if far := int(scored["far_from_training"].sum()):
        doubts.append(f"The predictive ability may not hold for {counted(far, 'new line')} far from the training set.")
    if len(scored) < len(new):
        doubts.append(f"{counted(len(new) - len(scored), 'new line')} had too few calls to be predicted.")
    return Findings([*answer, *filter(None, [audit])], doubts, figures)
