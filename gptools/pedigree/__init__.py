"""Relationships from a pedigree, and how the genotypes agree with it."""

from gptools.pedigree.additive import inbreeding, relationship
from gptools.pedigree.parentage import ParentCheck, check_parents
from gptools.pedigree.simulation import simulate

__all__ = ["ParentCheck", "check_parents", "inbreeding", "relationship", "simulate"]
