"""Regions of importance for permuted traits: how many are found, and how often the steadiest of them recurs."""

import numpy as np
from harness import show
from real_traits import drawn_study, read
from xgboost import XGBRegressor

from gptools import regions
from gptools.models import XGBoost

TREES = XGBRegressor(n_estimators=60, max_depth=2, learning_rate=0.02, subsample=0.8, colsample_bytree=0.6)
TRAITS = {("rice", "Plant height"): 20, ("mice", "Biochem.HDL"): 10, ("maize", "EarHT"): 20}


def permuted(name: str, trait: str, permutations: int) -> dict[str, object]:
    g, table = read(name)
    training, model, recurrences = drawn_study(g, table[trait], seed=1).test.training, XGBoost(TREES), []
    gap = regions.gap_from_ld(training.genotypes)
    for seed in range(permutations):
        shuffled = training.replace(y=np.random.default_rng(seed).permutation(training.y))
        found = regions.find_regions(regions.importance(model, shuffled), max_gap=gap)
        recurrences += regions.recurrence(found, model, shuffled, max_gap=gap).tolist()
    row = {"data": name, "gap_kb": gap // 1000, "permutations": permutations, "regions": len(recurrences)}
    return row | {"highest_recurrence": max(recurrences, default=0)}


if __name__ == "__main__":
    show([permuted(*key, permutations) for key, permutations in TRAITS.items()])
