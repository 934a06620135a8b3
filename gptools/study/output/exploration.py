"""Outside `gptools run`, a notebook follows what was explored in the notebooks before it."""

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from html import escape
from os import PathLike
from typing import Any

import pandas as pd

from gptools._util.errors import InputError
from gptools._util.files import plain
from gptools.study.config.stages import STAGES, WHERE_TO_RUN, StageSpec, with_needs
from gptools.study.inputs.study import Study
from gptools.study.output import results
from gptools.study.output.findings import Findings
from gptools.study.output.results import Result

BASELINE = "baseline"  # In `overrides`: build on the batch run, whatever was explored.


@dataclass
class Exploration:
    """The earlier results that a notebook builds on, and the study with the overrides that they bring."""

    study: Study
    trait: str
    own: dict[str, Any]
    """The notebook's own overrides, which win over those that it inherits."""
    follows: bool
    found: dict[str, Result] = field(default_factory=dict)
    explored: list[str] = field(default_factory=list)
    """The stages whose results come from exploring."""
    passed_over: dict[str, list[str]] = field(default_factory=dict)
    """Why an explored result no longer holds, by stage."""
    missing: dict[str, list[str]] = field(default_factory=dict)
    """The same for the stages that have no result to use."""

    def take(self, spec: StageSpec) -> None:
        """Add a stage's result: the explored one if it still holds, and otherwise the batch run's."""
        if self.follows and (result := Result.read(results.explore_folder(self.study, self.trait, spec.name))):
            study = self._inheriting(result, spec)
            # Its visible files are the user's to edit.
            if not (faults := self._faults(result, spec, study, results.TABLES)):
                self.study, self.found[spec.name] = study, result
                self.explored.append(spec.name)
                return
            self.passed_over[spec.name] = faults
        faults = self.passed_over.get(spec.name, ["it has not been run"])
        if result := Result.read(results.batch_folder(self.study, self.trait, spec.name)):
            faults = self._faults(result, spec, self.study)
        if result and not faults:
            self.found[spec.name] = result
        else:
            self.missing[spec.name] = faults

    def take_needs(self, spec: StageSpec) -> None:
        for need in with_needs(spec.needs):
            if not self.study.skip_reason(need, self.trait):
                self.take(need)

    def check_complete(self) -> None:
        """Refuse to go on without an earlier result. The message has the cause, and the command that makes it."""
        if not self.missing:
            return
        overrides, path = self.study.overrides, self.study.path.parent.resolve() / self.study.path.name
        in_batch = not self.explored and not overrides
        command = ["gptools", "run" if in_batch else "explore", str(path), f"--trait={self.trait}"]
        command += [f"--stages={','.join(self.missing)}"]
        command += [f"--set={name}={json.dumps(value, ensure_ascii=False)}" for name, value in overrides.items()]
        causes = [f"  {name}: {'; '.join(faults[:5])}." for name, faults in self.missing.items()]
        lines = [f'An earlier stage has no result for "{self.trait}" that fits this notebook.', *causes, *self.notes()]
        then = "" if self.follows or in_batch else f', then take "{BASELINE}" out of `overrides`'
        raise InputError("\n".join([*lines, f"To make it, run this in a terminal{then}:", f"  {shlex.join(command)}"]))

    def notes(self) -> list[str]:
        """What the top of the notebook says about the results that it builds on."""
        notes = [f"Overrides: {_listed(self.own)}."] if self.own else []
        if self.explored:
            inherited = {name: value for name, value in self.study.overrides.items() if name not in self.own}
            notes += [
                f"This notebook follows what you explored in {', '.join(self.explored)}"
                + (f", and inherits {_listed(inherited)}." if inherited else "."),
                f'To go back to the baseline, set overrides = {{"{BASELINE}": True}}. To do so in every notebook, '
                f"move or delete {results.explore_folder(self.study, self.trait).resolve()}.",
            ]
        return notes + [
            f"What you explored in {name} is not used: {'; '.join(faults[:5])}."
            for name, faults in self.passed_over.items()
        ]

    def _inheriting(self, result: Result, spec: StageSpec) -> Study:
        others = {other.section for other in STAGES.values()} - {spec.section} | WHERE_TO_RUN
        brought = {name: value for name, value in result.overrides.items() if name.split(".")[0] not in others}
        overrides = brought | self.study.overrides
        with suppress(InputError):  # They no longer suit the study file.
            return self.study if overrides == self.study.overrides else Study.open(self.study.path, overrides)
        return self.study

    def _faults(self, result: Result, spec: StageSpec, study: Study, within: str = "") -> list[str]:
        changes = results.differences(result, spec, study, self.trait, self.found)
        return changes or ([] if result.is_whole(study, within) else ["its files are damaged"])


def _listed(overrides: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value!r}" for name, value in overrides.items())


def start_exploring(path: str | PathLike[str], trait: object, overrides: Mapping[str, Any] | None) -> Exploration:
    """Open the study for one trait, by default the first."""
    follows = True
    if isinstance(overrides, Mapping):
        overrides = dict(overrides)
        follows = not overrides.pop(BASELINE, False)
    study = Study.open(path, overrides)
    own = json.loads(json.dumps(dict(results.dotted(study.overrides)), default=plain))
    study = Study(study.path, study.parameters, own)
    study.files.hashes(study.files.common_paths)  # Before they are read, so that any edit from now on is noticed.
    name = study.records.traits[0] if trait is None else study.records.trait_named(trait)
    return Exploration(study, name, own, follows)


def beside_baseline(study: Study, trait: str, stage: str, findings: Findings) -> str | None:
    """HTML with a stage's findings beside those of the batch run, if that has a result that still holds."""
    place = {name: value for name, value in study.overrides.items() if name in WHERE_TO_RUN}
    try:
        batch = Exploration(Study.open(study.path, place), trait, place, follows=False)
        batch.take_needs(STAGES[stage])
        batch.take(STAGES[stage])
    except InputError:  # Only the overrides make the study whole.
        return None
    if not (baseline := batch.found.get(stage)):
        return None
    both = {"Explored": findings, "Baseline (gptools run)": baseline.findings}
    table = pd.DataFrame({name: one.figures | {"Answer": " ".join(one.answer)} for name, one in both.items()})
    cell = '<{0} style="text-align:left;vertical-align:top">{1}</{0}>'
    rows = [
        cell.format("th", escape(label)) + "".join(cell.format(tag, escape(text)) for text in texts)
        for tag, (label, *texts) in [("th", ("", *both)), *(("td", row) for row in table.fillna("").itertuples())]
    ]
    return f'<table class="mathjax_ignore"><tr>{"</tr><tr>".join(rows)}</tr></table>'
