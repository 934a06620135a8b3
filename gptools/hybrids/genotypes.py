"""The genotypes of hybrids, made from their parents' as they are read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gptools._util.cached import cached
from gptools._util.errors import InputError, examples
from gptools.genotypes import Genotypes
from gptools.genotypes.calls import ABSENT
from gptools.hybrids.pools import find_pools, usable_crosses


@dataclass(frozen=True, eq=False)
class HybridCalls:
    """The mean of two parents' calls."""

    parents: Genotypes
    places: np.ndarray
    """2 x hybrids, among the `parents` and then the `stand_ins`."""
    stand_ins: list[np.ndarray]
    """For a parent without genotypes: the places of those whose mean it is given."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.parents.markers), self.places.shape[1]

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        if self._is_whole:
            calls = self.parents.calls(rows)
            halves = np.where(calls < 0, np.int8(-self.parents.ploidy + ABSENT), calls // 2)
            return halves.take(self.places[0], axis=1) + halves.take(self.places[1], axis=1)
        halves = self.parents.dosages(rows) / 2
        means = [np.ma.masked_invalid(halves[:, pool]).mean(axis=1).filled(np.nan) for pool in self.stand_ins]
        halves = np.column_stack([halves, *means]).astype(np.float32, copy=False)
        return halves.take(self.places[0], axis=1) + halves.take(self.places[1], axis=1)

    @cached
    def _is_whole(self) -> bool:
        """Fully inbred parents give whole calls, which later steps read several times faster."""
        g = self.parents
        if self.stand_ins or not g.has_whole_calls:
            return False
        return not any((g.calls(block).clip(0) % 2).any() for block in g.blocks())


def hybrid_genotypes(g: Genotypes, parents: pd.DataFrame) -> Genotypes:
    """The expected genotypes of hybrids: the mean of their parents'.

    Parameters
    ----------
    g
        The parents. One that is not there is given the mean of its pool.
    parents
        By hybrid, its two parents. Checks are left out: rows without two different parents, or with none in `g`.

    Returns
    -------
    Genotypes
        A call is missing where either parent's is.

    Examples
    --------
    >>> g = Genotypes.from_numpy([[0, 2], [2, 2]], samples=["a", "b"])
    >>> hybrid_genotypes(g, pd.DataFrame([["a", "b"]], ["ab"])).to_numpy()
    array([[1., 2.]], dtype=float32)
    """
    crosses = usable_crosses(parents, g.samples)
    if crosses.index.has_duplicates:
        repeated = examples(crosses.index[crosses.index.duplicated()].unique())
        raise InputError(f"Some hybrids have several rows of parents: {repeated}. Give one row for each.")
    pool = find_pools(crosses)
    known = g.take(samples=g.samples.isin(pool.index))
    place, stand_ins = pd.Series(known.samples.get_indexer(pool.index), pool.index), list[np.ndarray]()
    for number, lacking in pool[place < 0].groupby(pool):
        others = np.flatnonzero(pool[known.samples] == number)
        place[lacking.index] = len(known) + len(stand_ins)
        stand_ins.append(others if len(others) else np.arange(len(known)))
    places = np.array([place[names] for _, names in crosses.items()])
    return Genotypes(HybridCalls(known, places, stand_ins), crosses.index, g.markers, g.ploidy, g.notes)
