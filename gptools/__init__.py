"""Genomic prediction for breeders and quantitative geneticists."""

import importlib
from typing import TYPE_CHECKING

from gptools._util import parallel
from gptools._util.errors import InputError

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gptools.crosses import plan_crosses
    from gptools.genotypes import Genotypes
    from gptools.imputation import impute
    from gptools.io import read_genotypes, read_gwas, read_pedigree, read_phenotypes
    from gptools.panel import design_panel
    from gptools.prediction import Predictor, predict
    from gptools.validation import cross_validate

__all__ = [
    "Genotypes",
    "InputError",
    "Predictor",
    "cross_validate",
    "design_panel",
    "impute",
    "parallel",
    "plan_crosses",
    "predict",
    "read_genotypes",
    "read_gwas",
    "read_pedigree",
    "read_phenotypes",
]

# As in SciPy and scikit-learn, a topic is imported when it is first used: between them they load seconds of libraries.
_TOPICS = (
    "crosses",
    "environments",
    "explain",
    "explorer",
    "formulas",
    "genotypes",
    "gwas",
    "hybrids",
    "index",
    "imputation",
    "io",
    "kinship",
    "ld",
    "metrics",
    "mixed",
    "models",
    "panel",
    "pedigree",
    "planning",
    "plots",
    "prediction",
    "qc",
    "regions",
    "selection",
    "simulate",
    "split",
    "study",
    "training",
    "trials",
    "validation",
)
_TOPIC_OF = {
    "Genotypes": "genotypes",
    "Predictor": "prediction",
    "cross_validate": "validation",
    "design_panel": "panel",
    "plan_crosses": "crosses",
    "impute": "imputation",
    "predict": "prediction",
    "read_genotypes": "io",
    "read_gwas": "io",
    "read_pedigree": "io",
    "read_phenotypes": "io",
}


def __getattr__(name: str) -> object:
    if name in _TOPICS:
        return importlib.import_module(f"gptools.{name}")
    if name in _TOPIC_OF:
        return globals().setdefault(name, getattr(importlib.import_module(f"gptools.{_TOPIC_OF[name]}"), name))
    raise AttributeError(f"module 'gptools' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_TOPICS])
