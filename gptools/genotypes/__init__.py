"""The genotype matrix, its markers, its storage and its alleles."""

from gptools.genotypes.markers import (
    chromosome_order,
    genome_order,
    marker_places,
    marker_table,
    plain_chromosomes,
    positions_in,
    unique_match,
)
from gptools.genotypes.matrix import Calls, Genotypes

__all__ = [
    "Calls",
    "Genotypes",
    "chromosome_order",
    "genome_order",
    "marker_places",
    "marker_table",
    "plain_chromosomes",
    "positions_in",
    "unique_match",
]
