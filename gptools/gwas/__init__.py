"""Genome-wide association: the mixed model, FarmCPU, and what their results say."""

from gptools.gwas.farm import farmcpu
from gptools.gwas.mixed import mlm
from gptools.gwas.summary import find_loci, heritability, inflation, rank_markers

__all__ = ["farmcpu", "find_loci", "heritability", "inflation", "mlm", "rank_markers"]
