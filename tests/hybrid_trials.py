"""Simulated hybrids, with dominance at the QTL."""

from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
import pandas as pd

from gptools import simulate


def hybrid_trial(sizes=(24, 16), n_tested=150, *, n_markers=300, h2=0.7, seed=1):
    """Two pools of these sizes, or one. `value` has every possible hybrid, and `y` the tested ones."""
    rng, n = np.random.default_rng(seed), sum(sizes)
    g = simulate.population(n_samples=n, n_markers=n_markers, n_families=max(2, n // 8), seed=seed).genotypes
    pairs = product(range(sizes[0]), range(sizes[0], n)) if len(sizes) == 2 else combinations(range(n), 2)
    first, second = np.array(list(pairs)).T
    qtl = g.to_numpy()[:, rng.choice(n_markers, 60, replace=False)] - 1
    general, specific = qtl @ rng.normal(size=60) / 2, -(qtl * rng.normal(0.5, 0.5, 60)) @ qtl.T / 2
    value = general[first] + general[second] + specific[first, second]
    names = g.samples[first] + " x " + g.samples[second]
    parents = pd.DataFrame({"female": g.samples[first], "male": g.samples[second]}, names)
    value = pd.Series(10 + (value - value.mean()) / value.std(), names)
    y = value.iloc[np.sort(rng.choice(len(value), n_tested, replace=False))]
    y = y + rng.normal(scale=np.sqrt(1 / h2 - 1), size=n_tested)
    return SimpleNamespace(g=g, possible=parents, parents=parents.loc[y.index], value=value, y=y)
