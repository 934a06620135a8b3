"""The additive relationship A of a pedigree, held as its factors so that no step needs all of it at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from gptools._numerics.descent import diagonals, pass_down, pass_up
from gptools._util.errors import InputError, examples
from gptools.pedigree.table import completed, parent_positions

MOST_IN_A_MATRIX = 25_000  # 5 GB
COLUMNS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class Ancestry:
    """Everyone in a pedigree, with parents before their offspring. Each array follows `samples`."""

    samples: pd.Index
    parents: np.ndarray
    """Lines x 2: positions, or -1 for an unknown parent."""
    diagonal: np.ndarray
    """Of A: 1 + (ploidy - 1) F."""
    sampling: np.ndarray
    """Each line's Mendelian sampling variance, in units of the genetic variance."""

    @classmethod
    def of(cls, table: pd.DataFrame, ploidy: int, inbred: np.ndarray | bool = False) -> Ancestry:
        """From a `completed` pedigree. A line that was selfed is never taken as `inbred`: its offspring segregate."""
        if ploidy < 1:
            raise InputError(f"The ploidy must be 1 or more, not {ploidy}.")
        parents = parent_positions(table)
        selfed = np.isin(np.arange(len(table)), parents[parents[:, 0] == parents[:, 1], 0])
        # `diagonals` makes one pass for each first parent, so that should be the one with more offspring.
        offspring = np.bincount(parents.ravel() + 1)[parents + 1]
        turned = np.where(offspring[:, :1] >= offspring[:, 1:], parents, parents[:, ::-1])
        return cls(table.index, parents, *diagonals(turned, (inbred & ~selfed) | (ploidy == 1), ploidy))

    def positions(self, samples: Iterable[str]) -> np.ndarray:
        names = pd.Index(samples).astype("str")
        found = self.samples.get_indexer(names)
        if (found < 0).any():
            raise InputError(f"The pedigree lacks some samples: {examples(names[found < 0])}.")
        return found

    def times(self, values: np.ndarray) -> np.ndarray:
        """A @ `values`, in two passes (Colleau 2002)."""
        product = np.array(values, float, order="C").reshape(len(self.samples), -1)
        pass_up(self.parents, product)
        product *= self.sampling[:, None]
        pass_down(self.parents, product)
        return product.reshape(values.shape)

    def block(self, positions: np.ndarray) -> np.ndarray:
        """The rows and columns of A for some lines."""
        lineage, places = self.lineage(positions)
        matrix = np.empty((len(places), len(places)))
        for some in column_blocks(len(places)):
            picks = np.arange(len(lineage.samples))[:, None] == places[some]
            matrix[some] = lineage.times(picks)[places].T
        return matrix

    def lineage(self, positions: np.ndarray) -> tuple[Ancestry, np.ndarray]:
        """Some lines with their ancestors, which is all that their relationships depend on; and their places there."""
        kept = self._reached(positions, upwards=True)
        places = np.append(np.cumsum(kept) - 1, -1)
        smaller = Ancestry(self.samples[kept], places[self.parents[kept]], self.diagonal[kept], self.sampling[kept])
        return smaller, places[positions]

    def descendants(self, position: int) -> np.ndarray:
        """A mask of a line and all that descend from it."""
        return self._reached(np.array([position]), upwards=False)

    def inverse(self) -> sparse.csr_array:
        """The inverse of A, built directly (Henderson 1976)."""
        n = len(self.samples)
        lines, sides = np.nonzero(self.parents >= 0)
        halves = sparse.csr_array((np.full(len(lines), 0.5), (lines, self.parents[lines, sides])), shape=(n, n))
        deviations = sparse.eye_array(n) - halves
        return sparse.csr_array(deviations.T @ sparse.diags_array(1 / self.sampling) @ deviations)

    def _reached(self, positions: np.ndarray, *, upwards: bool) -> np.ndarray:
        shares = np.zeros((len(self.samples), 1))
        shares[positions] = np.inf  # Halving a finite share would lose it within a thousand generations.
        (pass_up if upwards else pass_down)(self.parents, shares)
        return shares[:, 0] > 0


def column_blocks(n: int) -> Iterator[slice]:
    """Runs of columns, few enough that a value for each of them and each line fits in memory."""
    return (slice(start, start + COLUMNS_AT_ONCE) for start in range(0, n, COLUMNS_AT_ONCE))


def relationship(
    pedigree: pd.DataFrame, ploidy: int = 2, *, samples: Iterable[str] | None = None, inbred: bool = False
) -> pd.DataFrame:
    """The additive relationship matrix A, without double reduction (Kerr et al. 2012).

    Parameters
    ----------
    pedigree
        Indexed by sample: parent1 and parent2. Parents without a row are unrelated founders.
    ploidy
        The number of copies of each chromosome.
    samples
        The rows and columns wanted; by default everyone.
    inbred
        Whether each line was made homozygous after its cross, as doubled haploids are. Lines that the pedigree
        shows to have been selfed, such as an F1, are not.

    Returns
    -------
    pandas.DataFrame
        Samples x samples. The diagonal is 1 + (ploidy - 1) F.

    Examples
    --------
    >>> pedigree = pd.DataFrame({"parent1": ["a", "c"], "parent2": ["b", "c"]}, ["c", "d"])
    >>> relationship(pedigree).loc["d"].tolist()
    [0.5, 0.5, 1.0, 1.5]
    """
    ancestry = Ancestry.of(completed(pedigree), ploidy, inbred)
    positions = ancestry.positions(ancestry.samples if samples is None else samples)
    if len(positions) > MOST_IN_A_MATRIX:
        raise InputError(
            f"A matrix of {len(positions):,} samples is too large; the limit is {MOST_IN_A_MATRIX:,}. Choose some "
            "with `samples`. `SingleStep` and `inbreeding` need no such matrix."
        )
    names = ancestry.samples[positions]
    return pd.DataFrame(ancestry.block(positions), names, names.rename(None), copy=False)


def inbreeding(pedigree: pd.DataFrame, ploidy: int = 2) -> pd.Series:
    """The chance that two of a line's copies of a gene are identical by descent.

    Parameters
    ----------
    pedigree, ploidy
        As for `relationship`.

    Returns
    -------
    pandas.Series
        Everyone's inbreeding coefficient F.
    """
    ancestry = Ancestry.of(completed(pedigree), ploidy)
    values = (ancestry.diagonal - 1) / max(ploidy - 1, 1)
    return pd.Series(np.clip(values, 0, 1), ancestry.samples, name="inbreeding")
