"""Which parents are crossed with which: two pools, as in a factorial or a testcross, or one, as in a diallel."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from gptools._util.errors import InputError

BETWEEN_POOLS = 0.9  # Two pools account for at least this share of the hybrids.
MANY_MATES = 6  # With fewer, even the crosses of a diallel may fall into two sides by chance.


def usable_crosses(parents: pd.DataFrame, genotyped: pd.Index) -> pd.DataFrame:
    """The rows with two different parents, of which at least one is genotyped. The others are checks.

    >>> usable_crosses(pd.DataFrame([["a", "b"], ["a", "a"], ["a", None], ["b", "c"]]), pd.Index(["a"])).values
    array([['a', 'b']], dtype=object)
    """
    if parents.ndim != 2 or parents.shape[1] != 2:
        raise InputError("The hybrids' parents must be a table of two columns, with a row for each hybrid.")
    names = parents.dropna().astype("str").rename(index=str).rename_axis("sample")
    crosses = names[(names.iloc[:, 0] != names.iloc[:, 1]) & names.isin(set(genotyped)).any(axis=1)]
    if crosses.empty:
        raise InputError("No hybrid has two parents of which at least one has genotypes. Spell their names alike.")
    return crosses


def find_pools(crosses: pd.DataFrame, count: int | None = None) -> pd.Series:
    """Each parent's pool, 0 or 1, by who is crossed with whom. All are in pool 0 unless two pools fit the crosses.

    >>> find_pools(pd.DataFrame([["a", "x"], ["b", "x"], ["b", "y"]])).to_dict()
    {'a': 0, 'b': 0, 'x': 1, 'y': 1}
    """
    names, places = np.unique(crosses.drop_duplicates().to_numpy(str), return_inverse=True)
    (first, second), n = places.T, len(names)
    links = coo_array((np.ones(len(first)), (first, second)), shape=(n, n)).tocsr()
    links += links.T
    mates = links.sum(axis=1)
    # Each parent starts on the side of its usual column, and moves away from its mates. That sorts out reciprocals.
    side = (np.bincount(second, minlength=n) - np.bincount(first, minlength=n)) / mates
    side += 1e-3 * np.random.default_rng(0).normal(size=n)
    for _ in range(100):
        side = (side - links @ side / mates) / 2
    pool = (side > 0).astype(int)
    if (pool[first] > pool[second]).sum() > (pool[first] < pool[second]).sum():
        pool = 1 - pool
    follows_columns = (pool[first] < pool[second]).mean() >= BETWEEN_POOLS
    is_dense = np.maximum(mates[first], mates[second]).mean() >= MANY_MATES
    fits = follows_columns or (is_dense and (pool[first] != pool[second]).mean() >= BETWEEN_POOLS)
    return pd.Series(pool * (fits if count is None else count == 2), pd.Index(names, dtype="str", name="parent"))
