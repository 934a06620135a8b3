"""Impute missing calls from linked markers and related samples, and measure how well that works."""

from gptools.imputation.contradictions import contradicted_markers
from gptools.imputation.masking import Masking, masking_accuracy
from gptools.imputation.method import Imputation, impute, impute_with_accuracy

__all__ = ["Imputation", "Masking", "contradicted_markers", "impute", "impute_with_accuracy", "masking_accuracy"]
