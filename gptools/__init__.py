"""Genomic prediction for breeders and quantitative geneticists."""

from gptools._lazy import lazy_names

__version__ = "0.1.0"

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "Genotypes": "genotypes",
        "InputError": "errors",
        "Predictor": "prediction",
        "cross_validate": "validation",
        "design_panel": "panel",
        "predict": "prediction",
        "read_genotypes": "io",
        "read_gwas": "io",
        "read_phenotypes": "io",
    },
)
