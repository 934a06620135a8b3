"""Hybrids, predicted from their parents' genotypes: general and specific combining ability."""

from gptools.hybrids.design import MatingDesign
from gptools.hybrids.genotypes import hybrid_genotypes
from gptools.hybrids.model import CombiningAbility, ranked_hybrids
from gptools.hybrids.validation import (
    by_tested_parents,
    hold_out_hybrids,
    hold_out_parents,
    predict_held_out,
    score_by_tested_parents,
)

__all__ = [
    "CombiningAbility",
    "MatingDesign",
    "by_tested_parents",
    "hold_out_hybrids",
    "hold_out_parents",
    "hybrid_genotypes",
    "predict_held_out",
    "ranked_hybrids",
    "score_by_tested_parents",
]
