"""The stages of a study: what each asks, needs and depends on."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import gptools
from gptools import io
from gptools.errors import InputError
from gptools.study.fingerprints import code_digest, digest
from gptools.study.inputs import Study

# These say what to run and where, or name files whose content is hashed instead.
WHERE_TO_RUN = {"output", "notebooks", "memory", "cluster"}
NOT_IN_RESULTS = WHERE_TO_RUN | {"traits", "index", "genotypes", "phenotypes", "map", "test_samples"}
DEMO_STUDY, OWN_STUDY = "../params/demo.yaml", "../study.yaml"  # What the built-in notebooks open, and their copies


@dataclass(frozen=True)
class StageSpec:
    name: str
    notebook: str
    title: str
    section: str
    """Its part of the parameters."""
    needs: tuple[str, ...] = ()
    not_for_classes: str | None = None
    """Why a class trait skips it."""

    def skip_reason(self, study: Study, trait: str) -> str | None:
        sharing = study.parameters.panel.traits
        if self.name == "panel" and trait in sharing[1:]:
            return f'This trait shares the panel of "{sharing[0]}".'
        return self.not_for_classes if study.kind(trait) != "quantitative" else None

    def notebook_path(self, study: Study) -> Path:
        own = study.parameters.notebooks / self.notebook
        return own if own.is_file() else packaged("notebooks") / self.notebook

    def input_files(self, study: Study, trait: str) -> list[Path]:
        """The files that its own section names."""
        files: list[Path] = []
        for name, value in getattr(study.parameters, self.section):
            if isinstance(value, Path):
                files += (
                    io.genotype_files(value)
                    if name == "genotypes"
                    else [value if name == "genes" else for_trait(value, trait)]
                )
        return files

    def fingerprint(self, study: Study, trait: str) -> str:
        """A digest of the inputs, parameters and code behind this stage's result."""
        sections = {spec.section for spec in STAGES.values()}
        common = study.parameters.model_dump(exclude=NOT_IN_RESULTS | sections)
        own = study.parameters.model_dump()[self.section]
        own = {name: True if isinstance(value, Path) else value for name, value in own.items()}
        return digest(
            trait, common, own, study.input_hashes, study.hashes(self.input_files(study, trait)), code_digest()
        )


STAGES = {
    spec.name: spec
    for spec in [
        StageSpec("preprocess", "01_preprocess.ipynb", "Samples and markers", "qc"),
        StageSpec("gwas", "02_gwas.ipynb", "Associations", "gwas", ("preprocess",)),
        StageSpec(
            "select",
            "03_select.ipynb",
            "Marker selection",
            "select",
            ("preprocess", "gwas"),
            "GMStool selects markers by their correlation with a number, and this trait has classes.",
        ),
        StageSpec("compare", "04_compare.ipynb", "Best model", "compare", ("preprocess",)),
        StageSpec("regions", "05_regions.ipynb", "Regions", "regions", ("preprocess", "gwas", "compare")),
        StageSpec("panel", "06_panel.ipynb", "Panel", "panel", ("preprocess", "select")),
        StageSpec("predict", "07_predict.ipynb", "New lines", "predict", ("preprocess", "compare")),
        StageSpec(
            "formulas",
            "08_formulas.ipynb",
            "More lines?",
            "formulas",
            ("preprocess",),
            "The accuracy formulas are for quantitative traits; `gptools formulas` writes their explorer.",
        ),
    ]
}


def with_needs(names: Iterable[str]) -> list[StageSpec]:
    """The named stages and all that they need, in the order of running."""
    wanted = set(names)
    for name in sorted(wanted - set(STAGES)):
        nearest = difflib.get_close_matches(name, STAGES, n=1, cutoff=0)[0]
        raise InputError(f'"{name}" is not a stage. Did you mean "{nearest}"? The stages are {", ".join(STAGES)}.')
    for spec in reversed(STAGES.values()):
        if spec.name in wanted:
            wanted.update(spec.needs)
    return [spec for spec in STAGES.values() if spec.name in wanted]


def for_trait(path: Path, trait: str) -> Path:
    return Path(str(path).replace("{trait}", trait))


def packaged(folder: str) -> Path:
    """The notebooks or the demo data: inside an installed package, or beside it in a checkout."""
    package = Path(gptools.__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
