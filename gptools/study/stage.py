"""What a notebook holds of its study: parameters, earlier stages' results, and a place for its own."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.metrics import score
from gptools.models.catalogue import comparison_models
from gptools.prediction import Predictor
from gptools.study.config.parameters import Parameters
from gptools.study.config.stages import STAGES, StageSpec, with_needs
from gptools.study.inputs.study import Study
from gptools.study.output import results
from gptools.study.output.earlier import EarlierResults
from gptools.study.output.findings import Findings
from gptools.validation import Dataset

BATCH_VARIABLE = "GPTOOLS_BATCH"  # set by `gptools run` for its kernels


@dataclass(frozen=True, eq=False)
class Stage:
    spec: StageSpec
    study: Study
    trait: str
    earlier: EarlierResults
    fingerprint: str
    answer: Any
    """The place at the top of the notebook where its findings will stand."""
    outputs: dict[str, results.Output] = field(default_factory=dict)

    @property
    def parameters(self) -> Parameters:
        return self.study.parameters

    def compared_models(self, data: Dataset) -> dict[str, Any]:
        """The unfitted models that the study's parameters ask to compare."""
        p = self.parameters
        return comparison_models(
            p.compare.models,
            classes=data.has_classes,
            settings=p.model_settings,
            max_markers=p.max_markers,
            search_iterations=p.compare.search_iterations,
            search_folds=p.compare.search_folds,
            seed=p.seed,
        )

    def keep_dataset(self, data: Dataset, unthinned: Genotypes) -> None:
        """Hand the trait to later stages. `unthinned` is filled, and has every marker that passed the filters."""
        if not data.genotypes.source is unthinned.source is self.study.genotypes.source:
            raise InputError("Later stages read the study's own genotypes: keep views of `stage.study.genotypes`.")
        thinned = np.isin(unthinned.rows, data.genotypes.rows, kind="table")
        self.keep(
            "markers", pd.DataFrame({"row": unthinned.rows, "fill": unthinned.fill, "kept_after_thinning": thinned})
        )
        self.keep("split.tsv", data.samples)
        self.keep("covariates", data.covariates)

    def keep(self, name: str, value: results.Output) -> None:
        """Hand a table, a text, or an object with `save(path)` to later stages and to the user."""
        self.outputs[name] = value

    def keep_model(self, folder: str, model: Any, **about: Any) -> None:
        """Save a fitted model, or a `Predictor`, with some facts about it."""
        predictor = model if isinstance(model, Predictor) else Predictor(model)
        trait = about.get("trait", self.trait)
        facts = {"trait": trait, "stage": self.spec.name, "lower_is_better": trait in self.parameters.lower_is_better}
        self.outputs[folder] = replace(predictor, about={**facts, **predictor.about, **about})

    def score(self, *predictions: pd.DataFrame) -> pd.DataFrame:
        """Score held-out predictions, and keep both them and their scores."""
        held_out = pd.concat(predictions, ignore_index=True)
        metrics = score(held_out, seed=self.parameters.seed)
        for name, table in (("held_out.tsv", held_out), ("metrics.tsv", metrics)):
            self.keep(name, table.assign(stage=self.spec.name)[["stage", *table.columns]])
        return metrics

    def finish(self, findings: Findings) -> None:
        """Write everything that was kept, all or nothing, and put the findings at the top of the notebook."""
        place = results.batch_folder if _in_batch() else results.explore_folder
        folder = place(self.study, self.trait, self.spec.name)
        former = results.Result.read(folder)
        if results.visible_files(folder).items() - (former.written if former else {}).items():
            raise InputError(f"{folder} holds files that were added or edited. Move them, then run this cell again.")
        results.write_result(folder, self.fingerprint, self.earlier.by_stage, findings, self.outputs)
        if self.answer:
            self.answer.update(findings)
        if not _in_batch():
            print(f"Saved in {folder}")


def open_stage(
    name: str, study: str | PathLike[str], trait: object = None, overrides: Mapping[str, Any] | None = None
) -> Stage:
    """Start a notebook's work on one trait (by default the first). Outside `gptools run` it writes to explore/."""
    from IPython.display import display

    spec, opened = STAGES[name], Study.open(study, overrides)
    trait = opened.records.traits[0] if trait is None else opened.records.trait_named(trait)
    opened.records.check_trait(trait)
    if reason := opened.skip_reason(spec, trait):
        raise InputError(f'The {name} stage does not apply to "{trait}". {reason}')
    needed = [need for need in with_needs(spec.needs) if not opened.skip_reason(need, trait)]
    found = (
        results.batch_results(opened, trait) if _in_batch() else results.results_for_exploring(opened, trait, needed)
    )
    if missing := [need for need in needed if need.name not in found]:
        raise InputError(
            f'No result of {" or ".join(need.name for need in missing)} for "{trait}" matches these files and '
            f"parameters. First run {' and '.join(need.notebook for need in missing)} with the same overrides, or "
            f"`gptools run {opened.path.name} --stages {','.join(need.name for need in missing)}`."
        )
    pd.set_option("display.precision", 3, "display.max_colwidth", 120)
    answer = display(Findings(["The answer will stand here once the last cell has run."]), display_id=True)
    earlier = EarlierResults(opened, {need.name: found[need.name] for need in needed})
    return Stage(spec, opened, trait, earlier, results.fingerprint(spec, opened, trait), answer)


def _in_batch() -> bool:
    return BATCH_VARIABLE in os.environ
