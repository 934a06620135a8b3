"""Which crosses to make: their progeny's spread, optimal contributions, and the plan."""

from gptools.crosses.contributions import frontier, optimal_contributions, shortlist, truncation
from gptools.crosses.diversity import BestLines, best_lines, coancestry
from gptools.crosses.linkage import GeneticMap, genetic_map
from gptools.crosses.plan import (
    against_truncation,
    assumptions,
    close_crosses,
    cross_table,
    midparent,
    parent_uses,
    plan_crosses,
    top_crosses,
)
from gptools.crosses.progeny import ld_coupling, progeny_sd, usual_progeny
from gptools.crosses.rules import ImpossiblePlan, Rules
from gptools.crosses.search import Mating, best_crosses

__all__ = [
    "BestLines",
    "GeneticMap",
    "ImpossiblePlan",
    "Mating",
    "Rules",
    "against_truncation",
    "assumptions",
    "best_crosses",
    "best_lines",
    "close_crosses",
    "coancestry",
    "cross_table",
    "frontier",
    "genetic_map",
    "ld_coupling",
    "midparent",
    "optimal_contributions",
    "parent_uses",
    "plan_crosses",
    "progeny_sd",
    "shortlist",
    "top_crosses",
    "truncation",
    "usual_progeny",
]
