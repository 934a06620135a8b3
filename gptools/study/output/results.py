"""What a finished stage leaves on disk, and whether it still holds."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from gptools._util.errors import InputError
from gptools._util.files import atomic, digest, sha256
from gptools.io.results import write_table
from gptools.study.config import layout
from gptools.study.config.stages import DEMO_STUDY, NOT_IN_RESULTS, OWN_STUDY, STAGES, StageSpec
from gptools.study.inputs.fingerprints import code_digest
from gptools.study.inputs.study import Study
from gptools.study.output.findings import Findings
from gptools.study.output.publish import Shelf

RECORD, TABLES, EXECUTED = ".stage.json", ".tables", ".executed.ipynb"


class Saveable(Protocol):
    def save(self, path: Path, /) -> object: ...


type Output = pd.DataFrame | str | Saveable


@dataclass(frozen=True)
class Result:
    """A folder of files for the user, with hidden ones beside them: a record, exact tables and the notebook."""

    folder: Path
    fingerprint: str
    needs: dict[str, str]
    """The identity of each earlier result that it was made from."""
    identity: str
    findings: Findings
    written: dict[str, str]
    """The hashes of the files for the user, by their path within the trait's folder."""

    @classmethod
    def read(cls, folder: Path) -> Result | None:
        # Listing the parent makes a network file system notice what another machine has just written.
        record = folder in folder.parent.glob("*") and _read_json(folder / RECORD)
        if not record:
            return None
        return cls(folder, **record | {"findings": Findings(**record["findings"])})

    def has_table(self, name: str) -> bool:
        return (self.folder / TABLES / name).is_file()

    def table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        return pd.read_parquet(self.folder / TABLES / name, columns=columns)


def _read_json(path: Path) -> Any:
    """None if it is not there. Another stage of the run may remove its stale result at any moment."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None


def visible_files(folder: Path) -> dict[str, str]:
    paths = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    return {path.as_posix(): sha256(folder / path) for path in paths if not any(part[0] == "." for part in path.parts)}


def write_result(
    folder: Path, fingerprint: str, needs: Mapping[str, Result], findings: Findings, outputs: Mapping[str, Any]
) -> None:
    """Replace `folder`. Tables are kept exactly for later stages; a name with a suffix is also a file for the user."""
    with atomic(folder) as draft:
        (draft / TABLES).mkdir(parents=True)
        for name, value in outputs.items():
            path = draft / name
            if isinstance(value, pd.DataFrame):
                value.to_parquet(draft / TABLES / path.stem)
                if path.suffix:
                    write_table(value, path)
            elif isinstance(value, str):
                path.write_text(value, encoding="utf-8", newline="\n")
            else:
                value.save(path)
        content = [(path.name, sha256(path)) for path in sorted(draft.rglob("*")) if path.is_file()]
        record = {
            "fingerprint": fingerprint,
            "needs": {name: result.identity for name, result in needs.items()},
            "identity": digest(fingerprint, content),
            "findings": asdict(findings),
            "written": visible_files(draft),
        }
        (draft / RECORD).write_text(json.dumps(record), encoding="utf-8")


def batch_folder(study: Study, trait: str, stage: str = "") -> Path:
    return study.internal / "results" / study.folder_name(trait) / stage


def trait_shelf(study: Study, trait: str) -> Shelf:
    return Shelf(study.output / study.folder_name(trait), batch_folder(study, trait) / "written.json")


def index_shelf(study: Study) -> Shelf:
    return Shelf(study.output, study.internal / "written.json")


def explore_folder(study: Study, trait: str, stage: str) -> Path:
    return study.output / layout.EXPLORE / study.folder_name(trait) / stage


def notebook_digest(path: Path) -> str:
    """A digest of what a notebook's cells say, as built in or as `init` copies it. Its outputs do not count."""
    try:
        cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(path.read_bytes())["cells"]]
    except ValueError, LookupError, TypeError:
        raise InputError(f"{path} is not a whole notebook. Restore it, or delete it to use the built-in one.") from None
    return digest([(kind, source.replace(DEMO_STUDY, OWN_STUDY)) for kind, source in cells])


def fingerprint(spec: StageSpec, study: Study, trait: str) -> str:
    """A digest of the inputs, parameters and code behind a stage's result."""
    sections = {other.section for other in STAGES.values()}
    common = study.parameters.model_dump(exclude=NOT_IN_RESULTS | sections)
    own = study.parameters.model_dump()[spec.section]
    own = {name: True if isinstance(value, Path) else value for name, value in own.items()}
    own_files = study.files.hashes(spec.input_files(study.parameters, trait))
    return digest(trait, common, own, study.files.common_hashes, own_files, code_digest())


def is_current(result: Result, spec: StageSpec, study: Study, trait: str, earlier: Mapping[str, Result]) -> bool:
    """Whether the result was made from today's inputs, parameters and code, and from these earlier results."""
    same_needs = all(name in earlier and earlier[name].identity == made for name, made in result.needs.items())
    try:
        return same_needs and result.fingerprint == fingerprint(spec, study, trait)
    except InputError:  # A file that it was made from is gone.
        return False


def batch_results(study: Study, trait: str) -> dict[str, Result]:
    """The results of `gptools run` that still hold, and whose notebooks ran to their end and are unchanged."""
    current: dict[str, Result] = {}
    for name, spec in STAGES.items():
        result = Result.read(batch_folder(study, trait, name))
        if result and is_current(result, spec, study, trait, current):
            ran = _read_json(result.folder / EXECUTED)
            if ran and ran["metadata"]["gptools"]["source"] == notebook_digest(spec.notebook_path(study.parameters)):
                current[name] = result
    return current


def results_for_exploring(study: Study, trait: str, stages: list[StageSpec]) -> dict[str, Result]:
    """For each stage, what was last explored if that still holds, and otherwise the batch run's result."""
    current: dict[str, Result] = {}
    for spec in stages:
        for folder in (explore_folder(study, trait, spec.name), batch_folder(study, trait, spec.name)):
            result = Result.read(folder)
            if result and is_current(result, spec, study, trait, current):
                current[spec.name] = result
                break
    return current
