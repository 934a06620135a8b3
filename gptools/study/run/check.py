"""Say what was understood from each file of a study, and find its faults before any long work."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product

import pandas as pd

from gptools import crosses, imputation, qc
from gptools._util.errors import InputError, examples
from gptools._util.numbers import number
from gptools.genotypes import Genotypes, chromosome_order
from gptools.genotypes.cohorts import cohort_labels, low_density_cohorts
from gptools.io import text
from gptools.io.sexes import SEX_HEADINGS
from gptools.study.config.stages import STAGES, StageSpec
from gptools.study.inputs.environments import named_targets
from gptools.study.inputs.imputed import NO_FAULTS, is_large, once_for_all_traits, reason_for_mean
from gptools.study.inputs.markers import imported_gwas, listed_markers, study_genes
from gptools.study.inputs.parents import crossing_rules
from gptools.study.inputs.phenotypes import training_lines, trait_phenotypes
from gptools.study.inputs.secondary import secondary_phenotypes
from gptools.study.inputs.study import Study
from gptools.study.output.findings import Findings
from gptools.study.output.findings.data import linking, study_doubts, trait_doubts
from gptools.study.output.findings.hybrids import describe_hybrids
from gptools.study.output.findings.imputed import of_imputation
from gptools.study.output.findings.merit import goal_doubts
from gptools.study.output.findings.pedigree import about_pedigree
from gptools.study.output.findings.phrases import tallied
from gptools.study.output.results import index_shelf, trait_shelf
from gptools.study.run.estimate import time_notice
from gptools.study.run.memory import GB, Workload
from gptools.validation import check_usable


def refuse_results_as_inputs(study: Study, traits: list[str]) -> None:
    """A run replaces its results, so it would destroy one that it also reads."""
    shelves, named = [index_shelf(study), *(trait_shelf(study, trait) for trait in traits)], study.files.common_paths
    for trait, spec in product(traits, STAGES.values()):
        with suppress(InputError):  # A missing file fails its own trait.
            named += spec.input_files(study.parameters, trait)
    for path in set(filter(None, named)):
        if any(shelf.holds(path) for shelf in shelves):
            raise InputError(
                f"{path} is a result that this run would replace. Copy it out of {study.output} to use it."
            )


def check_stage_files(study: Study, trait: str, specs: Iterable[StageSpec]) -> list[str]:
    """Read the files that only some stages use, so that a fault in one does not wait for its stage."""
    p, markers, notes = study.parameters, study.genotypes.markers, []
    names = [spec.name for spec in specs if not study.skip_reason(spec, trait)]
    for name in names:
        study.files.hashes(STAGES[name].input_files(study.parameters, trait))
    if "gwas" in names and p.gwas.file:
        notes.append(imported_gwas(study, trait, markers)[1])
    if "select" in names and p.select.preset:
        notes.append(f"{len(listed_markers(p.select.preset, trait, study, markers.index))} preset markers.")
    if "compare" in names and (secondary := secondary_phenotypes(study, trait)):
        notes += [f'Secondary trait "{name}": {len(one.samples):,} samples.' for name, one in secondary.items()]
    if "regions" in names and p.regions.genes:
        notes.append(f"{len(study_genes(study)):,} genes.")
    if "environments" in names and (targets := named_targets(study.records, trait, study.genotypes.samples)):
        notes.append(f"Targets: {examples(targets, most=8)}.")
    if "hybrids" in names and study.hybrids:
        study.hybrids.check_size(trait)
    if "merit" in names:
        for name in p.index_traits:
            study.records.check_trait(name)
        notes.append(f"The selection index of {examples(p.index_traits, most=10)} is made with this trait.")
    if "panel" in names:
        listed_markers(p.panel.exclude, trait, study, markers.index)
        if len(listed_markers(p.panel.include, trait, study, markers.index)) > p.panel.size:
            raise InputError(f"`panel.include` lists more markers than the panel's {p.panel.size}.")
    if "crosses" in names and (p.crosses.model_fields_set or text.find_column(study.records.table, SEX_HEADINGS)):
        _, said, doubts = crossing_rules(p.crosses, study.genotypes.samples, trait=trait, records=study.records.table)
        notes += said + doubts
    return notes


def describe_study(study: Study, faults: list[str]) -> Iterator[str]:
    """Yield lines for the user as they become known. Traits that would fail are added to `faults`."""
    yield from _genotypes(study)
    completed, dropped, findings = _imputed(study)
    yield from (f"  {line}" for line in (*findings.answer, *(f"DOUBT. {doubt}" for doubt in findings.doubts)))
    p, records, facts = study.parameters, study.records.table, study.records.facts
    yield f"\nPhenotypes: {p.phenotypes.name}"
    yield f'  {len(records):,} rows of {records.index.nunique():,} samples, named in "{facts["sample_column"]}"'
    yield from _notes(facts["notes"])
    yield from (
        f"  {line}" for line in (describe_hybrids(study) if study.hybrids else [study.samples.match.describe()])
    )
    for name in p.covariates:
        numeric = pd.api.types.is_numeric_dtype(records[name])
        yield f'  Covariate "{name}": ' + ("a number" if numeric else f"a factor of {records[name].nunique()} levels")
    if p.trial_columns:
        yield f"  Environments are named in {examples(p.trial_columns)}"
    if descriptors := [name for name in study.records.environment_descriptors if name not in study.records.traits]:
        yield (
            f"  No traits, since they differ only between environments: {examples(descriptors, most=8)}. "
            "`environments.target_columns` can make targets of them."
        )
    used = {
        *descriptors,
        *study.records.traits,
        *p.index_traits,
        *p.compare.helping_traits,
        *p.design_columns,
        *p.columns_of_environments,
        *p.keep_rows,
        *p.drop_rows,
    }
    if unused := [name for name in study.records.columns if name not in used]:
        yield f"  Columns not used: {examples(unused, most=8)}"

    if study.pedigree:
        yield f"\nPedigree: {study.pedigree.path.name}"
        line, *parents = study.pedigree.facts["columns"]
        yield f'  Lines are named in "{line}", their parents in {examples(parents)}'
        yield from _notes(study.pedigree.facts["notes"])
        yield from (f"  {sentence}" for sentence in about_pedigree(study))
        for row in study.pedigree.check.contradicted.head(20).itertuples():
            yield f'    "{row.parent}" of "{row.sample}": {row.evidence}. Likelier: {row.likelier or "none found"}'

    split = study.samples.split
    n_test = int((split["set"] == "test").sum())
    yield f"\nSplit: {len(split) - n_test:,} for training, in {split['fold'].max()} folds; {n_test:,} for testing"
    pairs = study.samples.twins
    yield f"  {len({*pairs['sample'], *pairs['twin']}):,} samples have a near-duplicate line"
    if study.records.groups is not None:
        yield f'  {study.records.groups.nunique():,} groups in "{p.groups_name}"'
    yield from (f"  DOUBT. {doubt}" for doubt in [*study_doubts(study), *goal_doubts(p)])

    refuse_results_as_inputs(study, study.records.traits)
    yield "\nTraits"
    for trait in study.records.traits:
        try:
            yield from _trait(study, trait, completed, dropped)
        except InputError as error:
            faults.append(trait)
            yield f"  {trait}: FAULT. {error}"
    workload = Workload(study, [spec for spec in STAGES.values() if spec.is_asked(p)], study.records.traits)
    yield f"\nThe largest stage takes about {workload.most_bytes(1) / GB:,.1f} GB of memory on one core."
    if not p.cluster.wanted:
        workload.local_plan(1)  # Refuses what this machine cannot hold.
    if p.model_settings == "paper":
        yield "\n" + time_notice(study, len(study.records.traits), STAGES)


def _genotypes(study: Study) -> Iterator[str]:
    g = study.lines
    summary, chromosomes = qc.marker_summary(g), chromosome_order(g.markers["chrom"])
    yield f"Genotypes: {', '.join(study.files.genotype_hashes)}"
    yield f"  {len(g):,} samples ({examples(g.samples)})"
    yield f"  {len(g.markers):,} markers ({examples(g.markers.index)})"
    yield f"  Chromosomes: {examples(chromosomes, most=5)}" if g.has_map else "  No positions"
    cohorts = low_density_cohorts(g)
    cells = len(g) * len(g.markers)
    off_panel = sum(len(cohort.samples) * (len(g.markers) - len(cohort.markers)) for cohort in cohorts)
    missing = max(0, summary["missing"].mean() * cells - off_panel) / (cells - off_panel)
    mixed, basis = summary["heterozygosity"].mean(), ", apart from the markers that a panel lacks" * bool(cohorts)
    yield f"  Ploidy {g.ploidy}; {missing:.1%} of calls missing{basis}; {mixed:.1%} heterozygous"
    yield from _notes(g.notes)


def _notes(notes: Mapping[str, int]) -> list[str]:
    return [f"  {note}: {count:,}" for note, count in notes.items()]


def _imputed(study: Study) -> tuple[Genotypes, pd.Index, Findings]:
    """The first steps of 01_preprocess, which a run then finds done: the genotypes, and the markers to drop."""
    lines, once = study.lines, once_for_all_traits(study)
    cohorts, reason, masking = low_density_cohorts(lines), reason_for_mean(study), None
    faulty = NO_FAULTS
    if not (reason and is_large(lines)):
        faulty = once(imputation.contradicted_markers, lines, cohorts=cohort_labels(lines, cohorts))
    dropped = faulty.index[faulty["cohort"].notna()]
    if not reason:
        sound = lines.take(markers=~lines.markers.index.isin(dropped))
        panel = lines.markers.index[cohorts[0].markers] if cohorts else None
        masking = once(imputation.masking_accuracy, sound, pattern=panel)
        if masking.beats_mean or study.parameters.qc.fill == "impute":
            lines = once(imputation.impute, sound)
    return study.samples_of(lines), dropped, of_imputation(lines, cohorts, faulty, masking, reason)


def _filtered(
    study: Study, samples: pd.DataFrame, completed: Genotypes, dropped: pd.Index
) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """The steps of 01_preprocess: the samples that pass, and the verdicts on the samples and on the markers."""
    g, limits = study.genotypes, study.parameters.qc
    check_usable(samples)
    markers = qc.screen_markers(g, training_lines(samples), faulty=dropped, **limits.for_markers)["verdict"]
    verdict = qc.screen_samples(qc.kept_markers(g, markers), samples.index, **limits.for_samples)["verdict"]
    samples = samples.loc[qc.kept(verdict)]
    check_usable(samples)
    return samples, verdict, qc.thin(completed.select(samples=training_lines(samples)), markers, **limits.for_thinning)


def _check_diversity(study: Study, trait: str, g: Genotypes, training: pd.Index) -> None:
    """Whether a crossing plan can keep to the limit on diversity needs no model."""
    g = g.filled(qc.fill_values(g.select(samples=training), study.parameters.qc.fill))
    rules, *_ = crossing_rules(study.parameters.crosses, g.samples, trait=trait, records=study.records.table)
    crosses.Mating.of(crosses.coancestry(g.select(samples=rules.candidates(g.samples))), rules)


def _trait(study: Study, trait: str, completed: Genotypes, dropped: pd.Index) -> list[str]:
    phenotypes = trait_phenotypes(study, trait)
    samples, sample_verdict, marker_verdict = _filtered(study, phenotypes.samples, completed, dropped)
    y, trial = samples["phenotype"], phenotypes.trial
    if pd.api.types.is_numeric_dtype(y):
        values = f"{number(y.min())} to {number(y.max())}"
    else:
        values = ", ".join(f"{name} ({count:,})" for name, count in y.value_counts().items())
    parts = [f"{study.records.kind(trait)}, {len(y):,} samples, {values}."]
    parts.append(f"{len(qc.kept(marker_verdict)):,} markers pass the filters.")
    if phenotypes.ungenotyped:
        parts.insert(1, f"{len(phenotypes.ungenotyped.samples):,} more have no genotypes, but a pedigree.")
    if coded := study.records.facts["missing_codes"].get(trait):
        parts.append(f"{coded:,} cells are marked as missing.")
    if trial.n_plots.max() > 1:
        parts.append(f"{trial.n_plots.sum():,} plots.")
    parts += linking(trial)
    if study.parameters.crosses.inbreeding_rate is not None and not study.skip_reason(STAGES["crosses"], trait):
        _check_diversity(study, trait, qc.kept_markers(completed, marker_verdict), training_lines(samples))
    lines = [f"  {trait}: " + " ".join(parts + check_stage_files(study, trait, STAGES.values()))]
    if causes := tallied(sample_verdict.combine_first(phenotypes.verdict)):
        lines.append(f"    Samples left out: {causes}.")
    return lines + [f"    DOUBT. {doubt}" for doubt in trait_doubts(study, samples, phenotypes, marker_verdict)]
