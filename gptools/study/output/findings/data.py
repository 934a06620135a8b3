"""What preprocessing and the GWAS found."""

import pandas as pd

from gptools import qc
from gptools._util.errors import examples
from gptools.genotypes.merging import MIX_UP
from gptools.io.design import describes_trial
from gptools.io.layouts import WITHOUT_ID
from gptools.study.config.parameters import Gwas
from gptools.study.inputs.phenotypes import Phenotypes
from gptools.study.inputs.study import Study
from gptools.study.output.findings import Findings
from gptools.study.output.findings.hybrids import hybrid_doubts
from gptools.study.output.findings.pedigree import about_pedigree, pedigree_doubts
from gptools.study.output.findings.phrases import counted, sourced, tallied
from gptools.trials import AdjustedMeans
from gptools.validation import Dataset


def of_preprocessing(
    study: Study, data: Dataset, phenotypes: Phenotypes, samples: pd.Series, markers: pd.Series
) -> Findings:
    """`samples` and `markers` are the verdicts on everything in the files."""
    n_training, n_markers = len(data.y), len(data.genotypes.markers)
    n_test, trial = len(data.samples) - n_training, phenotypes.trial
    kind = f"has {data.samples['phenotype'].nunique()} classes" if data.has_classes else "is quantitative"
    answer = [
        f"The trait {kind}. {len(data.samples):,} samples ({n_training:,} for training, {n_test:,} for testing) and "
        f"{n_markers:,} of {len(markers):,} markers are usable."
    ]
    answer += [
        f"{name} left out: {causes}."
        for name, v in [("Samples", samples), ("Markers", markers)]
        if (causes := tallied(v))
    ]
    for name, notes in ("genotypes", study.genotypes.notes), ("phenotypes", study.records.facts["notes"]):
        if notes:
            answer.append(f"On reading the {name}: " + "; ".join(f"{note} ({n:,})" for note, n in notes.items()) + ".")
    if trial.n_plots.max() > 1:
        reliability = "" if pd.isna(trial.heritability) else f", whose heritability is {trial.heritability:.2f}"
        answer.append(f"{trial.n_plots.sum():,} plots gave {len(trial.means):,} line means{reliability}.")
    noun = "hybrids" if study.hybrids else "lines"
    answer += linking(trial) + about_pedigree(study)
    figures = {
        "Data": sourced(f"{len(data.samples):,} {noun}, {n_markers:,} markers", f"{n_test:,} {noun} in the test set")
    }
    doubts = study_doubts(study) + trait_doubts(study, data.samples, phenotypes, markers)
    return Findings(answer, doubts, figures)


def linking(trial: AdjustedMeans) -> list[str]:
    """How well the environments are linked, if there are several."""
    if len(trial.environments) < 2:
        return []
    shared = trial.environments["shared_lines"]
    sentence = f"Each of the {len(shared):,} environments shares at least {counted(shared.min(), 'line')} with others"
    if not shared.min():
        sentence = f"Of the {len(shared):,} environments, {(shared > 0).sum():,} share lines with others"
    sentence += "; the kinship links them too." if trial.linked_by_kinship else "."
    if not trial.link_error > 0:
        return [sentence]
    return [sentence, f"Errors in their effects add an SD of {trial.link_error:.2g} to the line means."]


def study_doubts(study: Study) -> list[str]:
    """The doubts about the files, whatever the trait."""
    records = study.records
    doubts = [f"A {note}." for note in study.genotypes.notes if note.startswith(MIX_UP)]
    doubts += hybrid_doubts(study) + pedigree_doubts(study)
    if study.samples.match.near_matches:
        pairs = examples(f"{one} / {other}" for one, other in study.samples.match.near_matches)
        doubts.append(f"Some IDs nearly match across the files, and were not joined: {pairs}.")
    if unknown := study.samples.test_list[1]:
        doubts.append(f"The test list names samples without genotypes: {examples(unknown)}.")
    if unnamed := records.facts["notes"].get(WITHOUT_ID):
        doubts.append(
            f"The phenotypes have {counted(unnamed, 'row')} with values but no ID, left out (rows "
            f"{examples(records.facts['rows_without_id'])}). If they are plots, write the ID on every row."
        )
    if records.groups is not None and len(alone := study.samples.split.index.difference(records.groups.index)):
        doubts.append(
            f'"{study.parameters.groups_name}" is blank for {counted(len(alone), "line")} ({examples(alone)}). '
            "They are split as if they had no relatives."
        )
    return doubts


def trait_doubts(study: Study, samples: pd.DataFrame, phenotypes: Phenotypes, markers: pd.Series) -> list[str]:
    """The doubts about one trait's data. `samples` are those that passed the filters."""
    doubts, test, trial = [], samples[samples["set"] == "test"], phenotypes.trial
    if related := int(test["unit"].isin(samples.loc[samples["set"] == "training", "unit"]).sum()):
        doubts.append(
            f"Your test list leaves {counted(related, 'test line')} with a near-duplicate line or a member of its "
            "group in training, so the test score overstates performance on new lines."
        )
    if len(samples) < len(phenotypes.samples) / 2:
        doubts.append("The filters removed more than half of the samples.")
    thinned = study.parameters.qc.keep_one_in > 1 or study.parameters.qc.max_r2 is not None
    if (markers == qc.KEPT).mean() < 0.5 and not thinned:
        doubts.append("The filters removed more than half of the markers.")
    if len(test) < 30:
        doubts.append(f"With {len(test)} test lines, every test score has a wide interval.")
    numeric = pd.api.types.is_numeric_dtype(samples["phenotype"])
    if numeric and phenotypes.unnamed_trials:
        columns = examples(phenotypes.unnamed_trials)
        doubts.append(
            f"A line's plots in one environment differ in {columns}. If that is a trial, add it to `environment`."
        )
    elif numeric and trial.n_plots.max() > 1 and not study.records.plots(str(trial.means.name))[1]:
        doubts.append("A line's rows were simply averaged. If they come from several trials, set `environment`.")
    if numeric and (columns_that_matter := _unused_trials(study, samples["phenotype"])):
        doubts.append(
            f"The trait differs widely between the levels of {examples(columns_that_matter)}, and this is taken as "
            "genetic. If those are trials, set `environment`."
        )
    if len(trial.outliers):
        doubts.append(f"The fit includes {counted(len(trial.outliers), 'outlying plot')}: see outlying_plots.tsv.")
    return doubts + trial.disconnected


def _unused_trials(study: Study, y: pd.Series) -> list[str]:
    """Columns such as year or site that the study does not use, though they explain over a quarter of the variance."""

    def adjusted_r2(name: str) -> float:
        level = study.records.table[name].groupby(level=0).first().reindex(y.index)
        residuals = (y - y.groupby(level).transform("mean")).dropna()
        degrees_of_freedom = len(residuals) - level.nunique()
        return 1 - (residuals @ residuals) / degrees_of_freedom / y.var() if 2 * degrees_of_freedom > len(y) else 0

    unused = study.records.table.columns.difference(study.parameters.design_columns)
    return [name for name in unused if describes_trial(name) and y.var() > 0 and adjusted_r2(name) > 0.25]


def of_gwas(
    settings: Gwas, gwas: pd.DataFrame, loci: pd.DataFrame, inflation: float, h2: float | None, matching: str | None
) -> Findings:
    """`matching` says how an imported result's markers were matched."""
    method = {"mlm": "The mixed model", "farmcpu": "FarmCPU"}[settings.method] + ", on the training samples,"
    source = f"The imported GWAS (samples: {settings.samples}, as declared by the user)" if settings.file else method
    top = gwas.loc[gwas["neg_log10_p"].idxmax()]
    place = "" if pd.isna(top["pos"]) else f" at {top['chrom']}:{top['pos']:,.0f}"
    answer = [
        f"{source} finds {counted(len(loci), 'significant locus', 'significant loci')}.",
        f"The strongest marker is {top['marker']}{place}, with -log10 p = {top['neg_log10_p']:.1f}.",
        *filter(None, [matching]),
    ]
    if "class" not in gwas or gwas["class"].nunique() == 1:  # The best of several tests has no such yardstick.
        answer.append(f"Genomic inflation is {inflation:.2f}.")
    origin = "imported" if settings.file else f"{method.removeprefix('The ').partition(',')[0]}, training lines"
    doubts, figures = [], {"GWAS loci": sourced(f"{len(loci):,}", origin)}
    if h2 is not None:
        answer.append(f"The markers explain {h2:.0%} of the trait's variance (h² = {h2:.2f}).")
        figures["Heritability"] = sourced(f"{h2:.2f}", "from the markers, training lines")
        if h2 > 0.99:
            doubts.append("The heritability is at its boundary of 1, so it is no reliable estimate.")
        if h2 < 0.1:
            doubts.append(f"Heritability is only {h2:.2f}, so no model can predict this trait well.")
    if inflation > 1.2:
        doubts.append(f"The GWAS p-values are inflated ({inflation:.2f}), so some of its loci may be false.")
    return Findings(answer, doubts, figures)
