"""Why a trait failed, kept from run to run for as long as it holds."""

from collections.abc import Collection, Mapping
from pathlib import Path

from gptools._util.errors import InputError
from gptools._util.files import digest, read_record, write_record
from gptools.study.config.notebooks import Notebook
from gptools.study.config.stages import STAGES, with_needs
from gptools.study.inputs.study import Study
from gptools.study.output import results

WHOLE_TRAIT = ""  # In place of a stage's name


def standing(study: Study, trait: str) -> dict[str, str]:
    """By stage, the causes of earlier failures that another run would meet again."""
    record = read_record(_path(study, trait)) or {}
    causes = {stage: cause for stage, (cause, basis) in record.items() if basis == _basis(study, trait, stage)}
    if record.keys() - causes.keys():  # Something has changed, but the trait's column may be as faulty as before.
        try:
            study.records.check_trait(trait)
        except InputError as error:
            return {WHOLE_TRAIT: str(error)}
    return causes


def keep(study: Study, trait: str, causes: Mapping[str, str], tried: Collection[str]) -> str:
    """Put a run's `causes` in place of those of the stages that it `tried`. Return all that stand, as text."""
    earlier = {stage: cause for stage, cause in standing(study, trait).items() if stage not in {WHOLE_TRAIT, *tried}}
    if causes := earlier | dict(causes):
        record = {stage: (cause, _basis(study, trait, stage)) for stage, cause in causes.items()}
        write_record(_path(study, trait), record)
    else:
        _path(study, trait).unlink(missing_ok=True)
    return " ".join(causes.values())


def _path(study: Study, trait: str) -> Path:
    return results.batch_folder(study, trait) / "failed.json"


def _basis(study: Study, trait: str, stage: str) -> str:
    """A digest of the files, parameters, code and notebooks that the stage ran on."""
    parts: list[object] = []
    for spec in with_needs([stage] if stage in STAGES else STAGES):
        try:
            parts += [results.basis_of(spec, study, trait), Notebook.read(spec.notebook_path(study.parameters)).method]
        except InputError as error:
            parts.append(str(error))
    return digest(parts)
