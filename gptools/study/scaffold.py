"""Start a study folder, and keep its notebooks up to date."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml

from gptools import io
from gptools._util.errors import InputError, examples
from gptools._util.files import atomic, refuse_existing
from gptools.study.config.notebooks import OWN_STUDY, Notebook, upgrade_advice, upgrade_copy, write_copy
from gptools.study.config.parameters import Parameters, described
from gptools.study.config.stages import STAGES, packaged
from gptools.study.inputs.design import proposed_design
from gptools.study.inputs.hybrids import parent_columns

STUDY_FILE = Path(OWN_STUDY).name
DEMO_SETTINGS = {
    "genotypes": ["data/season_array.vcf.gz", "data/season_panel.csv"],
    "phenotypes": "data/season_plots.csv",
    "pedigree": "data/season_pedigree.csv",
    "traits": ["Yield", "Rust", "Seed colour"],
    "groups": "family",
    "environment": ["year", "site"],
    "blocks": "block",
    "wanted_class": {"Rust": "resistant", "Seed colour": "amber"},
    "environments.target_columns": "water",
    "crosses.cm_per_mb": 5,
}


def init_study(
    folder: Path, genotypes: Path | None = None, phenotypes: Path | None = None, parents: list[str] | None = None
) -> Path:
    """Write a commented study file and editable notebooks; with no files given, the simulated demo too."""
    if (genotypes is None) != (phenotypes is None):
        raise InputError("Give both --genotypes and --phenotypes, or neither for the demo.")
    copies = {folder / "notebooks" / spec.notebook: spec.built_in for spec in STAGES.values()}
    if genotypes and phenotypes:
        for path in [*io.genotype_files(genotypes), phenotypes]:
            if not path.is_file():
                raise InputError(f"{path} is not a file.")
        settings: dict[str, object] = {"genotypes": _from(folder, genotypes), "phenotypes": _from(folder, phenotypes)}
        if parents := parents or parent_columns(genotypes, phenotypes):
            settings["hybrid_parents"] = parents
        settings |= proposed_design(genotypes, phenotypes, parents or ())
    else:
        settings = dict(DEMO_SETTINGS)
        copies |= {folder / "data" / path.name: path for path in packaged("data").iterdir() if path.is_file()}
    refuse_existing([folder / STUDY_FILE, *copies])
    for target, source in copies.items():
        if source.suffix == ".ipynb":
            write_copy(source, target)
        else:
            with atomic(target) as draft:
                shutil.copyfile(source, draft)
    with atomic(folder / STUDY_FILE) as draft:
        draft.write_text(study_text(settings), encoding="utf-8")
    return folder / STUDY_FILE


def upgrade_notebooks(parameters: Parameters) -> Iterator[str]:
    """Bring the project's copies of the notebooks up to this version, and yield what to tell the user."""
    outdated = False
    for spec in STAGES.values():
        path = parameters.notebooks / spec.notebook
        try:
            if path.is_file():
                was_unedited = Notebook.read(path).is_unedited
                if note := upgrade_copy(spec.built_in, path):
                    outdated |= was_unedited
                    yield note
        except (InputError, OSError) as error:  # It concerns one stage at most.
            yield f"{path.name} is left as it is: {error}"
    for spec in STAGES.values() if outdated else ():  # A project of an earlier version lacks the stages added since.
        if not (path := parameters.notebooks / spec.notebook).exists():
            write_copy(spec.built_in, path)
            yield f"{path.name} is added to the project's notebooks."


def check_notebooks(parameters: Parameters) -> None:
    """Refuse edited notebooks that cannot start."""
    faults = []
    for spec in STAGES.values():
        path = spec.notebook_path(parameters)
        if path != spec.built_in and (missing := list(Notebook.read(path).missing_imports())):
            faults.append(f"{path} imports {examples(missing)}, which gptools does not have.{upgrade_advice(path)}")
    if faults:
        raise InputError("\n".join(faults))


def study_text(settings: Mapping[str, object]) -> str:
    """A study file with these settings, and every other parameter as a comment that shows its default."""
    lines, section = ["# Paths are relative to this file. Remove a leading # to change a default.", ""], ""
    for dotted, default, meaning in described():
        parent, _, name = dotted.rpartition(".")
        if parent != section:
            lines += ["", f"{parent}:"]
            section = parent
        entry = f"{name}: {_yaml(settings[dotted])}" if dotted in settings else f"# {name}: {_yaml(default)}"
        lines.append(f"{'  ' * bool(parent) + entry:<36}  # {meaning}")
    return "\n".join(lines) + "\n"


def _yaml(value: object) -> str:
    return yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=10_000).strip()[1:-1]


def _from(folder: Path, path: Path) -> str:
    """The way to a file from the study's folder: relative if it is near, so that they can move together."""
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    return Path(os.path.relpath(path, folder) if path.is_relative_to(folder.parent) else path).as_posix()
