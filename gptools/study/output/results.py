"""What a finished stage leaves on disk, and whether it still holds."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from gptools._util.errors import InputError
from gptools._util.files import atomic, digest, read_record, sha256, write_record
from gptools.io.results import write_table
from gptools.study.config import layout
from gptools.study.config.notebooks import Notebook
from gptools.study.config.stages import NOT_IN_RESULTS, STAGES, StageSpec
from gptools.study.inputs.fingerprints import code_digest, folder_hashes
from gptools.study.inputs.study import Study
from gptools.study.output.findings import Findings, Verdict
from gptools.study.output.publish import Shelf

RECORD, TABLES, EXECUTED, RAN = ".stage.json", ".tables", ".executed.ipynb", ".ran.json"


class Saveable(Protocol):
    def save(self, path: Path, /) -> object: ...


type Output = pd.DataFrame | np.ndarray | str | Saveable
type Basis = dict[str, str]
"""All that a result is made from: the text of each parameter, and the hash of each file and of the code."""


@dataclass(frozen=True)
class Result:
    """A folder of files for the user, with hidden ones beside them: a record, exact tables and the notebook."""

    folder: Path
    basis: Basis
    overrides: dict[str, Any]
    """Those that its own notebook was given."""
    needs: dict[str, str]
    """The identity of each earlier result that it was made from."""
    findings: Findings
    files: dict[str, str]
    """The hash of each file, by its path within the folder."""

    @classmethod
    def read(cls, folder: Path) -> Result | None:
        """None if there is no result, or its record is damaged."""
        # Listing the parent makes a network file system notice what another machine has just written.
        record = folder in folder.parent.glob("*") and read_record(folder / RECORD)
        try:
            return _RESULT.validate_python(record | {"folder": folder}) if record else None
        except ValidationError:
            return None

    @property
    def identity(self) -> str:
        return digest(self.basis, self.files)

    @property
    def written(self) -> dict[str, str]:
        """The hashes of the files for the user."""
        return _visible(self.files)

    def is_whole(self, study: Study, within: str = "") -> bool:
        """Whether its files, or those in one subfolder, are as they were written."""
        found = folder_hashes(self.folder, study.files.hash_notes)
        return all(found.get(name) == value for name, value in self.files.items() if name.startswith(within))

    def has_table(self, name: str) -> bool:
        return f"{TABLES}/{name}" in self.files

    def table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        return pd.read_parquet(self.folder / TABLES / name, columns=columns)


_RESULT = TypeAdapter(Result)


def latest_verdict(results: Mapping[str, Result]) -> Verdict | None:
    """Of results in the order of running."""
    return next(filter(None, (result.findings.verdict for result in reversed([*results.values()]))), None)


def _visible(hashes: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in hashes.items() if "/." not in f"/{name}"}


def has_users_files(folder: Path) -> bool:
    """Whether a result's folder holds anything that was added or edited, or that no record accounts for."""
    record = read_record(folder / RECORD) or {}
    known = record.get("files") or record.get("written")  # The second is its name in 0.1.0.
    return bool(_visible(folder_hashes(folder)).items() - (known if isinstance(known, dict) else {}).items())


def write_result(
    folder: Path,
    outputs: Mapping[str, Output],
    findings: Findings,
    *,
    basis: Basis,
    overrides: Mapping[str, Any],
    needs: Mapping[str, Result],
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
            elif isinstance(value, np.ndarray):
                np.save(path, value)
            elif isinstance(value, str):
                path.write_text(value, encoding="utf-8", newline="\n")
            else:
                value.save(path)
        record = {
            "basis": basis,
            "overrides": overrides,
            "needs": {name: result.identity for name, result in needs.items()},
            "findings": asdict(findings),
            "files": folder_hashes(draft),
        }
        write_record(draft / RECORD, record)


def record_run(result: Result, executed: Path, method: str) -> None:
    """Keep the notebook that made a result, once it has run to its end. `method` is the digest of its cells."""
    with atomic(result.folder / EXECUTED) as draft:
        draft.write_bytes(executed.read_bytes())
    write_record(result.folder / RAN, {"method": method, "executed": sha256(executed)})


def batch_folder(study: Study, trait: str, stage: str = "") -> Path:
    return study.internal / layout.RESULTS / study.folder_name(trait) / stage


def trait_shelf(study: Study, trait: str) -> Shelf:
    return folder_shelf(study, study.folder_name(trait))


def folder_shelf(study: Study, folder: str) -> Shelf:
    return Shelf(study.output / folder, study.internal / layout.RESULTS / folder / layout.LEDGER)


def index_shelf(study: Study) -> Shelf:
    return Shelf(study.output, study.internal / layout.LEDGER)


def explore_folder(study: Study, trait: str, stage: str = "") -> Path:
    return study.output / layout.EXPLORE / study.folder_name(trait) / stage


def dotted(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Settings with their sections spelled out, as in `qc.min_maf`."""
    sections = {spec.section for spec in STAGES.values()} | {"cluster"}
    for name, value in values.items():
        if name in sections and isinstance(value, Mapping):
            yield from ((f"{name}.{inner}", setting) for inner, setting in value.items())
        else:
            yield name, value


def basis_of(spec: StageSpec, study: Study, trait: str) -> Basis:
    """The inputs, parameters and code behind a stage's result."""
    others = {other.section for other in STAGES.values()} - {spec.section}
    settings = dotted(study.parameters.model_dump(exclude=NOT_IN_RESULTS | others))
    p, index = study.parameters, {}
    if "merit" in (spec.name, *spec.needs) and trait == study.index_home:
        index = {"the selection index": repr([p.index, p.merit])}
    files = study.files.hashes([*study.files.common_paths, *spec.input_files(study.parameters, trait)])
    return (
        {f"`{name}`": _text(value) for name, value in settings}
        | {f"the file {name}": value for name, value in files.items()}
        | index
        | {"the trait": trait, "gptools or a library": code_digest()}
    )


def _text(value: object) -> str:
    if isinstance(value, Path):
        return "a file"  # Its content counts, not its place.
    return repr(dict(sorted(value.items())) if isinstance(value, dict) else value)


def differences(result: Result, spec: StageSpec, study: Study, trait: str, earlier: Mapping[str, Result]) -> list[str]:
    """Why a result is not what today's inputs, parameters and code, and these earlier results, would give."""
    try:
        was, now = result.basis, basis_of(spec, study, trait)
    except InputError:
        return ["a file that it was made from is gone"]
    changes = [
        f"{name} was {was[name]} and is now {now[name]}"
        if name.startswith("`") and name in was and name in now
        else f"{name} has changed"
        for name in was | now
        if was.get(name) != now.get(name)
    ]
    return changes or [
        f"it was made from another result of {name}"
        for name, identity in result.needs.items()
        if name not in earlier or earlier[name].identity != identity
    ]


def batch_results(study: Study, trait: str) -> dict[str, Result]:
    """The results of `gptools run` that are whole and still hold, and whose notebooks ran to their end."""
    current: dict[str, Result] = {}
    for name, spec in STAGES.items():
        result = Result.read(batch_folder(study, trait, name))
        if result and not differences(result, spec, study, trait, current) and result.is_whole(study):
            ran = read_record(result.folder / RAN) or {}
            method = Notebook.read(spec.notebook_path(study.parameters)).method
            executed = folder_hashes(result.folder, study.files.hash_notes).get(EXECUTED)
            if ran == {"method": method, "executed": executed}:
                current[name] = result
    return current
