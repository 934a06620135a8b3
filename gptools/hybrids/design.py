"""A mating design: the parents, their pools and their kinship. No phenotype takes part."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gptools._util.cached import cached
from gptools._util.errors import InputError, examples
from gptools.genotypes import Genotypes
from gptools.hybrids.genotypes import hybrid_genotypes
from gptools.hybrids.pools import find_pools, usable_crosses
from gptools.kinship import genomic
from gptools.training import BySample, Training

MOST_TESTERS = 7  # A pool of so few, beside a larger one, holds testers.
MOST_CANDIDATES = 10_000_000
ONE_POOL = "both"


@dataclass(frozen=True, eq=False)
class MatingDesign:
    """The hybrids that were made, and all lines that could be parents."""

    crosses: pd.DataFrame
    """By hybrid: `parent1` and `parent2`. Of two pools, `parent1` is from the first."""
    lines: pd.DataFrame
    """By line: its `pool` as a number, whether it is `genotyped`, and whether it is `crossed` in any hybrid."""
    pool_names: list[str]
    kinship: np.ndarray
    """Among the `lines`. One without genotypes is an unrelated member of its pool."""
    genotypes: Genotypes
    """Of the hybrids."""

    @classmethod
    def of(
        cls,
        g: Genotypes,
        parents: pd.DataFrame,
        *,
        pools: int | None = None,
        relationship: Callable[[Genotypes], np.ndarray] = genomic.kinship,
    ) -> MatingDesign:
        """Read the design from the hybrids' parents.

        Parameters
        ----------
        g
            The parents, and any other lines that could be. Such a line joins the pool that it is nearest to, unless
            that is a pool of testers.
        parents
            By hybrid, its two parents, in either order. The columns name the pools. Checks are left out: rows without
            two different parents, or with none in `g`.
        pools
            1 for a diallel, or 2. By default, 2 if nine hybrids in ten are between two sets of parents.
        relationship
            Gives the kinship among some lines.

        Returns
        -------
        MatingDesign
        """
        if pools not in (None, 1, 2):
            raise InputError(f"The parents form 1 pool or 2, not {pools}.")
        crosses = usable_crosses(parents, g.samples)
        pool = find_pools(crosses, pools)
        names = g.samples.append(pool.index.difference(g.samples)).rename("parent")
        lines = pd.DataFrame(
            {"pool": pool, "genotyped": names.isin(g.samples), "crossed": names.isin(pool.index)}, names
        )
        matrix = _with_ungenotyped(relationship(g), lines)
        lines["pool"] = lines["pool"].fillna(_nearest_pool(matrix, lines)).astype(int)
        pairs = crosses.to_numpy()
        turned = pool[pairs[:, 0]].to_numpy() > pool[pairs[:, 1]].to_numpy()
        ordered = pd.DataFrame(np.where(turned[:, None], pairs[:, ::-1], pairs), crosses.index, ["parent1", "parent2"])
        titles = [str(name) for name in crosses] if pool.any() else [ONE_POOL]
        return cls(ordered, lines, titles, matrix, hybrid_genotypes(g, crosses))

    @cached
    def pool(self) -> np.ndarray:
        return self.lines["pool"].to_numpy()

    @cached
    def is_tester(self) -> np.ndarray:
        """For each line, whether it is one of a few that a larger pool is crossed with."""
        return self.lines["pool"].isin(_tester_pools(self.lines)).to_numpy()

    def candidates(self) -> np.ndarray:
        """The places among the `lines` of the parents of every possible hybrid, as 2 rows."""
        check_candidates(count_candidates(np.bincount(self.pool)))
        if not self.pool.any():
            return np.array(np.triu_indices(len(self.pool), 1))
        sides = np.meshgrid(np.flatnonzero(self.pool == 0), np.flatnonzero(self.pool == 1), indexing="ij")
        return np.reshape(sides, (2, -1))

    def places(self, parents: pd.DataFrame) -> np.ndarray:
        """The places among the `lines` of two columns of names, as 2 rows."""
        names = parents.astype("str").to_numpy().T
        places = self.lines.index.get_indexer(pd.Index(names.ravel())).reshape(2, -1)
        if (places < 0).any():
            raise InputError(
                f"These parents have no genotypes and no hybrids: {examples(pd.unique(names[places < 0]))}."
            )
        return places

    def training(self, y: BySample, **adjustments: BySample | None) -> Training:
        """The hybrids with a phenotype. The arguments are those of `Training.of`."""
        return Training.of(self.genotypes, y, **adjustments).numeric()


def count_candidates(sizes: np.ndarray) -> int:
    """The hybrids that pools of these sizes allow, with reciprocals as one.

    >>> count_candidates(np.array([4])), count_candidates(np.array([4, 3]))
    (6, 12)
    """
    return int(sizes.prod() if len(sizes) == 2 else sizes[0] * (sizes[0] - 1) // 2)


def check_candidates(count: int) -> None:
    if count > MOST_CANDIDATES:
        raise InputError(
            f"These lines allow {count:,} hybrids, and at most {MOST_CANDIDATES:,} can be ranked. Leave the lines "
            "that you would not cross out of the genotypes."
        )


def _tester_pools(lines: pd.DataFrame) -> pd.Index:
    sizes = lines.loc[lines["crossed"], "pool"].value_counts()
    return sizes.index[(sizes <= MOST_TESTERS) & (sizes.max() > MOST_TESTERS)]


def _with_ungenotyped(matrix: np.ndarray, lines: pd.DataFrame) -> np.ndarray:
    """Add the lines without genotypes: each is its pool's mean, plus a deviation as large as the others' are."""
    n, pool = len(matrix), lines["pool"].to_numpy()
    if n == len(lines):
        return matrix
    shares, spread = np.zeros((len(lines) - n, n)), np.zeros(len(lines) - n)
    for number in np.unique(pool[n:]):
        members = np.flatnonzero(pool[:n] == number)
        members = members if len(members) > 1 else np.arange(n)
        among = matrix[np.ix_(members, members)]
        shares[np.ix_(pool[n:] == number, members)] = 1 / len(members)
        spread[pool[n:] == number] = among.diagonal().mean() - among.mean() or 1
    cross = shares @ matrix
    return np.block([[matrix, cross.T], [cross, cross @ shares.T + np.diag(spread)]])


def _nearest_pool(matrix: np.ndarray, lines: pd.DataFrame) -> pd.Series:
    """The pool whose mean is nearest to each line."""
    pools = lines["pool"].where(lines["genotyped"])
    open_pools = pools.where(~pools.isin(_tester_pools(lines)))
    members = pd.get_dummies(open_pools if open_pools.count() else pools, dtype=float)
    shares = (members / members.sum()).to_numpy()
    products = matrix @ shares
    return pd.Series(members.columns[((shares * products).sum(axis=0) - 2 * products).argmin(axis=1)], lines.index)
