"""What a notebook holds of its study: parameters, earlier stages' results, and a place for its own."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from html import escape
from os import PathLike
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools._util.files import set_aside
from gptools._util.numbers import number
from gptools.genotypes import Genotypes
from gptools.genotypes.imputed import ImputedCalls, observed
from gptools.kinship import kinship
from gptools.metrics import score
from gptools.models.base import GenomicModel
from gptools.prediction import Predictor
from gptools.study.config.parameters import Parameters
from gptools.study.config.stages import STAGES, StageSpec, with_needs
from gptools.study.inputs import imputed
from gptools.study.inputs.study import Study
from gptools.study.output import results
from gptools.study.output.earlier import KINSHIP, EarlierResults
from gptools.study.output.exploration import Exploration, beside_baseline, start_exploring
from gptools.study.output.findings import Findings
from gptools.study.output.pages import NOT_IN_REPORT
from gptools.validation import Dataset

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult
    from IPython.display import DisplayHandle

BATCH_VARIABLE = "GPTOOLS_BATCH"  # set by `gptools run` for its kernels
_open_stages: WeakSet[Stage] = WeakSet()


@dataclass(frozen=True, eq=False)
class Stage:
    """One notebook's work on one trait. `open_stage` makes it."""

    spec: StageSpec
    study: Study
    trait: str
    earlier: EarlierResults
    basis: results.Basis
    overrides: dict[str, Any]
    """The notebook's own, without those that it inherits."""
    answer: DisplayHandle | None
    """The place at the top of the notebook where its findings will stand."""
    outputs: dict[str, results.Output] = field(default_factory=dict)
    _imputed: list[Genotypes] = field(default_factory=list)

    @property
    def parameters(self) -> Parameters:
        return self.study.parameters

    def keep_lines(self, lines: Genotypes) -> Genotypes:
        """Hand imputed genotypes to later stages.

        Parameters
        ----------
        lines
            `study.lines`, or what `once_for_all_traits` has made of them.

        Returns
        -------
        Genotypes
            In place of `study.genotypes`, for `keep_dataset`.
        """
        self.outputs.pop(imputed.FOLDER, None)
        if observed(lines).source is not self.study.lines.source:
            raise InputError("Later stages read the study's own genotypes: impute them through `once_for_all_traits`.")
        if not isinstance(lines.source, ImputedCalls):
            return self.study.genotypes
        self.keep(imputed.FOLDER, imputed.SavedImputation(lines.source))
        self._imputed[:] = [self.study.samples_of(lines)]
        return self._imputed[0]

    def keep_dataset(self, data: Dataset, unthinned: Genotypes) -> None:
        """Hand the trait to later stages.

        Parameters
        ----------
        data
            The usable samples and markers.
        unthinned
            Imputed genotypes with every marker that passed the filters, for the GWAS.
        """
        if unthinned.source is self.study.genotypes.source:
            self.outputs.pop(imputed.FOLDER, None)
        kept = self._imputed[0] if imputed.FOLDER in self.outputs else self.study.genotypes
        if not data.genotypes.source is unthinned.source is kept.source:
            raise InputError("Later stages read the study's own genotypes: keep views of `stage.study.genotypes`.")
        thinned = np.isin(unthinned.rows, data.genotypes.rows, kind="table")
        self.keep(
            "markers", pd.DataFrame({"row": unthinned.rows, "fill": unthinned.fill, "kept_after_thinning": thinned})
        )
        self.keep("split.tsv", data.samples)
        self.keep("covariates", data.covariates)
        if len(data.genotypes.markers) >= 32 * len(data.samples):  # It then takes less room than their calls.
            self.keep(KINSHIP, kinship(data.genotypes.select(samples=data.samples.index)))
        if data.ungenotyped:
            self.keep("ungenotyped_lines.tsv", data.ungenotyped.samples)
            self.keep("ungenotyped_covariates", data.ungenotyped.covariates)
        elif self.study.pedigree and not data.has_classes:
            raise InputError("The study has a `pedigree`: give the `Dataset` `ungenotyped=phenotypes.ungenotyped`.")

    def keep(self, name: str, value: results.Output) -> None:
        """Hand something to later stages. `finish` writes it.

        Parameters
        ----------
        name
            A table is also a file for the user if its name has a suffix, as "loci.tsv" does.
        value
            A table, a text, an array (named .npy), or an object with a method `save(path)`.
        """
        self.outputs[name] = value

    def keep_model(self, folder: str, model: GenomicModel | Predictor, **about: Any) -> None:
        """Keep a model that `gptools predict` can use.

        Parameters
        ----------
        folder
            The name of its folder.
        model
            A fitted model, or a `Predictor`.
        **about
            Plain facts to save with it.
        """
        predictor = model if isinstance(model, Predictor) else Predictor(model)
        trait = about.get("trait", self.trait)
        facts = {"trait": trait, "stage": self.spec.name, "lower_is_better": trait in self.parameters.lower_is_better}
        facts["wanted_class"] = self.parameters.wanted_class.get(trait)
        facts["design"] = self._design(trait)
        self.outputs[folder] = replace(
            predictor, about={**facts, **predictor.about, **about}, imputes=self.parameters.qc.imputes
        )

    def _design(self, trait: str) -> dict[str, Any]:
        """How the trait's records were adjusted, so that the next season's can be adjusted alike."""
        p = self.parameters
        return {
            "environment": p.environment,
            "blocks": p.blocks,
            "covariates": p.covariates,
            "factors": [name for name in p.covariates if p.kinds.get(name) == "text"],
            "accepted": p.accept_values.get(trait, []),
        }

    def score(self, *predictions: pd.DataFrame) -> pd.DataFrame:
        """Score held-out predictions, and keep both them and their scores."""
        held_out = pd.concat(predictions, ignore_index=True)
        metrics = score(held_out, seed=self.parameters.seed)
        for name, table in (("held_out.tsv", held_out), ("metrics.tsv", metrics)):
            self.keep(name, table.assign(stage=self.spec.name)[["stage", *table.columns]])
        return metrics

    def finish(self, findings: Findings) -> None:
        """Write everything that was kept, all or nothing, and put the findings at the top of the notebook.

        Parameters
        ----------
        findings
            The notebook's answer, for the report.
        """
        from IPython.display import HTML, display

        if self not in _open_stages:
            raise InputError(
                "`open_stage` failed above, so these results are from the parameters before. Nothing was saved. "
                "Correct that fault, then run all cells again."
            )
        self.study.files.check_unchanged()
        place = results.batch_folder if _in_batch() else results.explore_folder
        folder = place(self.study, self.trait, self.spec.name)
        if not _in_batch() and results.has_users_files(folder):
            print(f"The folder held files that were added or edited. It is kept as {set_aside(folder)}")
        needs = self.earlier.by_stage
        results.write_result(folder, self.outputs, findings, basis=self.basis, overrides=self.overrides, needs=needs)
        if self.answer:
            self.answer.update(findings)
        if not _in_batch():
            if comparison := beside_baseline(self.study, self.trait, self.spec.name, findings):
                display(HTML(comparison))
            print(f"Saved in {folder.resolve()}")


def open_stage(
    name: str, study: str | PathLike[str], trait: object = None, overrides: Mapping[str, Any] | None = None
) -> Stage:
    """Start a notebook's work on one trait.

    Outside `gptools run` the stage writes to explore/, and follows what was explored in the stages before it.

    Parameters
    ----------
    name
        The stage, such as "gwas".
    study
        The study file.
    trait
        By default the study's first.
    overrides
        Parameters in place of the study file's, such as `{"qc.min_maf": 0.05}`. With `"baseline": True` the stage
        builds on the batch run, whatever was explored.

    Returns
    -------
    Stage
        The parameters, the earlier stages' results, and a place for the notebook's own.
    """
    from IPython import get_ipython
    from IPython.display import display

    if not _in_batch() and (shell := get_ipython()):
        shell.events.register("post_run_cell", _wait_after_error)
    earlier_stages = list(_open_stages)
    _open_stages.clear()  # If this fails, the notebook's `stage` is still the former one, which must not be saved.

    spec, start = STAGES[name], start_exploring(study, trait, overrides)
    if _in_batch():
        _take_batch_results(start, spec)
    else:
        start.take_needs(spec)
    opened, trait = start.study, start.trait
    opened.records.check_trait(trait)
    if reason := opened.skip_reason(spec, trait):
        raise InputError(f'The {name} stage does not apply to "{trait}". {reason}')
    start.check_complete()
    basis = results.basis_of(spec, opened, trait)

    pd.set_option("display.float_format", number, "display.max_colwidth", 120)
    display(_heading(start), raw=True, metadata={NOT_IN_REPORT: True})
    answer = display(Findings(["The answer will stand here once the last cell has run."]), display_id=True)
    stage = Stage(spec, opened, trait, EarlierResults(opened, start.found), basis, start.own, answer)
    _open_stages.update([*earlier_stages, stage])
    return stage


def _wait_after_error(result: ExecutionResult | None) -> None:
    """The kernel drops only the cells that have reached it, so after a quick error Run All would go on."""
    if result and not result.success:
        time.sleep(1)


def _take_batch_results(start: Exploration, spec: StageSpec) -> None:
    current = results.batch_results(start.study, start.trait)
    for need in with_needs(spec.needs):
        if need.name in current:
            start.found[need.name] = current[need.name]
        elif not start.study.skip_reason(need, start.trait):
            raise InputError(f"What the {need.name} stage used changed while the study was running. Run it again.")


def _heading(start: Exploration) -> dict[str, str]:
    """The trait's name, and what the notebook builds on, as text and as HTML."""
    title, notes = f"Trait: {start.trait}", start.notes()
    paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
    html = f'<div class="mathjax_ignore"><h3>{escape(title)}</h3>{paragraphs}</div>'
    return {"text/plain": "\n".join([title, *notes]), "text/html": html}


def _in_batch() -> bool:
    return BATCH_VARIABLE in os.environ
