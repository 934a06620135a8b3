"""Simulated hybrids, with dominance at the QTL."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gptools.genotypes import Genotypes
from gptools.simulate import population

N_QTL = 60


@dataclass(frozen=True)
class HybridTrial:
    g: Genotypes
    """The inbred parents."""
    possible: pd.DataFrame
    """The `female` and `male` of every possible hybrid."""
    value: pd.Series
    """Their genetic values, which have a variance of 1."""
    y: pd.Series
    """The phenotypes of those that were tested."""

    @property
    def parents(self) -> pd.DataFrame:
        return self.possible.loc[self.y.index]


def hybrid_trial(
    sizes: Sequence[int] = (24, 16), n_tested: int = 150, *, n_markers: int = 300, h2: float = 0.7, seed: int = 1
) -> HybridTrial:
    """Simulate two pools of these `sizes`, or one for a diallel, and test some of their hybrids, drawn at random."""
    rng, n = np.random.default_rng(seed), sum(sizes)
    g = population(n_samples=n, n_markers=n_markers, n_families=max(2, n // 8), seed=seed).genotypes
    first, second = np.triu_indices(n, 1)
    if len(sizes) == 2:
        first, second = (side[(first < sizes[0]) & (second >= sizes[0])] for side in (first, second))
    qtl = g.take(markers=rng.choice(n_markers, N_QTL, replace=False)).to_numpy() - 1
    general, specific = qtl @ rng.normal(size=N_QTL) / 2, -(qtl * rng.normal(0.5, 0.5, N_QTL)) @ qtl.T / 2
    value = pd.Series(
        general[first] + general[second] + specific[first, second], g.samples[first] + " x " + g.samples[second]
    )
    value = 10 + (value - value.mean()) / value.std()
    y = value.iloc[np.sort(rng.choice(len(value), n_tested, replace=False))]
    possible = pd.DataFrame({"female": g.samples[first], "male": g.samples[second]}, value.index)
    return HybridTrial(g, possible, value, y + rng.normal(scale=np.sqrt(1 / h2 - 1), size=n_tested))
