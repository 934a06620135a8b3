"""Genomic relationships (VanRaden 2008) and the population structure that they show."""

from gptools.kinship.genomic import kinship, kinship_scale, kinship_with, pooled, principal_components, top_eigenvectors

__all__ = ["kinship", "kinship_scale", "kinship_with", "pooled", "principal_components", "top_eigenvectors"]
