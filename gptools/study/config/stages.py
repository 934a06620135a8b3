"""The stages of a study: what each asks, needs and depends on."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gptools import io
from gptools._util.errors import InputError
from gptools.study.config.notebooks import Notebook
from gptools.study.config.parameters import Parameters

# These say what to run and where, or name files whose content is hashed instead.
WHERE_TO_RUN = {"output", "notebooks", "memory", "cluster"}
NOT_IN_RESULTS = WHERE_TO_RUN | {"traits", "index", "genotypes", "phenotypes", "map", "pedigree", "test_samples"}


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
    not_for_hybrids: str | None = None
    """Why a study of hybrids skips it."""
    asked_by: str | None = None
    """The parameter without which a study leaves it out, and does not speak of it."""

    def is_asked(self, parameters: Parameters) -> bool:
        return not self.asked_by or bool(getattr(parameters, self.asked_by))

    @property
    def built_in(self) -> Path:
        return packaged("notebooks") / self.notebook

    def notebook_path(self, parameters: Parameters) -> Path:
        """The notebook to run: the project's own if its method was edited, and else the built-in one."""
        own = parameters.notebooks / self.notebook
        return own if own.is_file() and not Notebook.read(own).has_built_in_method else self.built_in

    def input_files(self, parameters: Parameters, trait: str) -> list[Path]:
        """The files that its own section names."""
        files: list[Path] = []
        for name, value in getattr(parameters, self.section):
            if isinstance(value, Path):
                files += (
                    io.genotype_files(value)
                    if name == "genotypes"
                    else [value if name == "genes" else for_trait(value, trait)]
                )
        return files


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
        StageSpec(
            "predict",
            "07_predict.ipynb",
            "New lines",
            "predict",
            ("preprocess", "compare"),
            not_for_hybrids="The hybrids stage ranks the untested hybrids and their parents.",
        ),
        StageSpec(
            "merit",
            "12_merit.ipynb",
            "Selection index",
            "merit",
            ("preprocess",),
            not_for_hybrids="The index of hybrids is in the table across traits.",
            asked_by="index_traits",
        ),
        StageSpec(
            "formulas",
            "08_formulas.ipynb",
            "More lines?",
            "formulas",
            ("preprocess",),
            "The accuracy formulas are for quantitative traits; `gptools formulas` writes their explorer.",
            "The accuracy formulas are for training lines that do not share parents as hybrids do.",
        ),
        StageSpec(
            "environments",
            "09_environments.ipynb",
            "Environments",
            "environments",
            ("preprocess",),
            "Genetic correlations between environments are for quantitative traits.",
        ),
        StageSpec(
            "hybrids",
            "11_hybrids.ipynb",
            "Hybrids",
            "hybrids",
            ("preprocess",),
            "Combining abilities are for quantitative traits.",
            asked_by="hybrid_parents",
        ),
        StageSpec(
            "crosses",
            "10_crosses.ipynb",
            "Crosses",
            "crosses",
            ("preprocess", "predict", "merit"),
            "Crosses are planned from breeding values and marker effects, which a trait with classes does not have.",
            "The hybrids stage ranks the crosses of these parents.",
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
    """The file with the trait's name or, if only that exists, with the name that `gptools export` gives it."""
    own, exported = (Path(str(path).replace("{trait}", name)) for name in (trait, exported_name(trait)))
    return exported if exported.is_file() and not own.is_file() else own


def exported_name(trait: str) -> str:
    """A name that PLINK, GEMMA and a shell all take."""
    return re.sub(r"\W+", "_", trait).strip("_")


def packaged(folder: str) -> Path:
    """The notebooks or the demo data: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parents[2]
    return package / folder if (package / folder).is_dir() else package.parent / folder
