"""Files in, `Genotypes` or a DataFrame out. One module a format."""

from gptools.io.columns import trait_kind
from gptools.io.formats import genotype_files, read_genotypes, write_genotypes
from gptools.io.gwas import match_gwas, read_gwas
from gptools.io.pedigree import read_pedigree
from gptools.io.phenotypes import read_phenotypes, read_records
from gptools.io.samples import SampleMatch, match_samples, read_names
from gptools.io.store import open_genotypes, store_genotypes
from gptools.io.tables import read_table

__all__ = [
    "SampleMatch",
    "genotype_files",
    "match_gwas",
    "match_samples",
    "open_genotypes",
    "read_genotypes",
    "read_gwas",
    "read_names",
    "read_pedigree",
    "read_phenotypes",
    "read_records",
    "read_table",
    "store_genotypes",
    "trait_kind",
    "write_genotypes",
]
