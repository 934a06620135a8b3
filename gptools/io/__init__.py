"""Files in, `Genotypes` or a DataFrame out. One module a format."""

from gptools._lazy import lazy_names

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "SampleMatch": "samples",
        "genotype_files": "formats",
        "match_gwas": "gwas",
        "match_samples": "samples",
        "open_genotypes": "store",
        "read_genotypes": "formats",
        "read_gwas": "gwas",
        "read_names": "samples",
        "read_phenotypes": "phenotypes",
        "read_records": "phenotypes",
        "read_table": "tables",
        "store_genotypes": "store",
        "trait_kind": "phenotypes",
        "write_genotypes": "formats",
    },
)
