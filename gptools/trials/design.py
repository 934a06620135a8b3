"""Which plots belong together: by line, environment and block, and by the kinship of their lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gptools.genotypes import Genotypes
from gptools.kinship import kinship
from gptools.mixed.terms import indicators

MOST_RELATIVES = 4000  # A sample of this many lines tells all that a trial's few effects need from the kinship.
FAMILY_EXCESS = 0.05  # Half sibs are more than twice as much more related than strangers.
BEYOND_CHANCE = 4  # In standard errors. Markers coded by parent of origin show a family by no more than its drift.


def labels(plots: pd.DataFrame, columns: Sequence[str]) -> pd.Index:
    """Each plot's level of the factor that these columns name together, such as "2026 / Ames"."""
    parts = [plots[column].astype("str").fillna("").array for column in columns] or [pd.array([""] * len(plots), "str")]
    joined = parts[0]
    for more in parts[1:]:
        joined = joined + " / " + more
    return pd.Index(joined)


@dataclass(frozen=True, eq=False)
class Levels:
    names: pd.Index
    codes: np.ndarray
    """For each plot, the position of its level."""

    @classmethod
    def of(cls, by_plot: pd.Index) -> Levels:
        codes, names = by_plot.factorize()
        return cls(names, codes)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def design(self) -> sparse.csr_array:
        return indicators(self.codes, len(self))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    def take(self, plots: np.ndarray) -> Levels:
        return Levels.of(self.names[self.codes[plots]])

    def crossed(self, other: Levels) -> Levels:
        return Levels.of(pd.Index(self.codes * len(other) + other.codes))

    def averaging(self, weight: np.ndarray) -> sparse.csr_array:
        """Levels x plots: it gives each level's weighted mean."""
        return sparse.csr_array(self.design.T * (weight / np.bincount(self.codes, weight)[self.codes]))

    def linked_sets(self, lines: Levels) -> tuple[np.ndarray, np.ndarray]:
        """Number the sets of levels that share no lines. Returns the set of each level, and of each line."""
        meetings = self.design.T @ lines.design
        _, sets = connected_components(sparse.block_array([[None, meetings], [meetings.T, None]]), directed=False)
        return sets[: len(self)], sets[len(self) :]


@dataclass(frozen=True, eq=False)
class Design:
    lines: Levels
    environments: Levels
    blocks: dict[str, Levels]
    genotypes: Genotypes | None

    def take(self, plots: np.ndarray) -> Design:
        blocks = {name: levels.take(plots) for name, levels in self.blocks.items()}
        return Design(self.lines.take(plots), self.environments.take(plots), blocks, self.genotypes)

    @cached_property
    def cells(self) -> Levels:
        """The plots of one line in one environment."""
        return self.lines.crossed(self.environments)

    @cached_property
    def sets(self) -> tuple[np.ndarray, np.ndarray]:
        return self.environments.linked_sets(self.lines)

    @property
    def n_sets(self) -> int:
        return int(self.sets[0].max()) + 1

    @property
    def freedom_within_cells(self) -> int:
        """The degrees of freedom of replicates."""
        return len(self.lines.codes) - len(self.cells)

    @property
    def freedom_among_cells(self) -> int:
        """The degrees of freedom of the interaction of lines with environments."""
        return len(self.cells) - len(self.lines) - len(self.environments) + self.n_sets

    @property
    def freedom(self) -> int:
        return self.freedom_within_cells + self.freedom_among_cells

    @cached_property
    def genotyped(self) -> np.ndarray:
        """The positions of the lines that `kinship` covers."""
        if self.genotypes is None:
            return np.zeros(0, int)
        known = np.flatnonzero(self.lines.names.isin(self.genotypes.samples))
        return np.sort(np.random.default_rng(0).permutation(known)[:MOST_RELATIVES])

    @cached_property
    def kinship(self) -> np.ndarray:
        assert self.genotypes is not None
        return kinship(self.genotypes[self.genotypes.samples.get_indexer(self.lines.names[self.genotyped])])

    def is_randomised(self) -> bool:
        """Whether the kinship shows that lines in one block are no more related than others of their environment."""
        if len(self.genotyped) < 3:
            return False
        first_plots = np.unique(self.lines.codes, return_index=True)[1][self.genotyped]
        own = self.kinship.diagonal()

        def among_mates(levels: Levels) -> tuple[float, float]:
            members = levels.design[first_plots]
            pairs = np.square(members.sum(axis=0)).sum() - len(own)
            codes = levels.codes[first_plots]
            return (self.kinship.sum(where=codes == codes[:, None]) - own.sum()) / max(pairs, 1), pairs / 2

        usual, spread = among_mates(self.environments)[0], self.kinship.std()
        for mean, pairs in map(among_mates, self.blocks.values()):
            error = spread / np.sqrt(pairs) if pairs > 0 else np.inf
            if not mean - usual < min(FAMILY_EXCESS * own.mean() - error, BEYOND_CHANCE * error):
                return False
        return True
