"""The study's one split into training and test samples, and its one assignment of folds."""

from collections.abc import Iterable
from itertools import combinations_with_replacement

import numba
import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gptools._numerics.folds import draw_folds, draw_held_out
from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map, serial_blas
from gptools.genotypes import Genotypes
from gptools.kinship.products import tiles

SCREENING_MARKERS = 2048
FEWEST_SHARED_CALLS = 20


@serial_blas()
def near_identical(g: Genotypes, *, identity: float = 0.99) -> pd.DataFrame:
    """Pairs of samples that agree at over `identity` of the markers called in both: sample, twin, identity.

    Where nearly all variants are rare, any two lines agree that well. So twins must also differ ten times less
    than the typical pair does.
    """
    some = np.rint(g.dosages(np.unique(np.linspace(0, len(g.markers) - 1, SCREENING_MARKERS).astype(int))))
    levels = [(some == level).T for level in range(g.ploidy + 1)]

    def screened(rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        """The share of their common calls at which two samples differ, and the number of those calls."""
        left, right = ([level[part].astype(np.float32) for level in levels] for part in (rows, columns))
        shared = sum(left[1:], left[0]) @ sum(right[1:], right[0]).T
        return (shared - sum(one @ other.T for one, other in zip(left, right, strict=True))) / np.maximum(
            shared, 1
        ), shared

    few = slice(None, None, 1 + len(g) // 500)
    limit = min(1 - identity, 0.1 * float(np.median(screened(few, few)[0])))

    def candidates(tile: tuple[slice, slice]) -> np.ndarray:
        """Generous by four standard errors; these pairs are then compared at every marker."""
        differing, shared = screened(*tile)
        close = (shared > 0) & (differing <= limit + 4 * np.sqrt(np.float32(limit) / np.maximum(shared, 1)))
        pairs = np.argwhere(close) + np.array([part.start for part in tile])
        return pairs[pairs[:, 0] < pairs[:, 1]]

    close = np.concatenate(list(parallel_map(candidates, combinations_with_replacement(tiles(len(g)), 2))))
    first, second = np.ascontiguousarray(np.unique(close, axis=0).T)
    involved, places = np.unique([first, second], return_inverse=True)
    suspects, places = g[involved], places.reshape(2, -1)
    counts = suspects.map_blocks(lambda block: _compare(np.ascontiguousarray(suspects.dosages(block).T), *places))
    both, unlike = sum(counts, np.zeros((2, len(first)), int))
    twins = (both >= FEWEST_SHARED_CALLS) & ((unlike < limit * both) | (unlike == 0))
    pairs = {"sample": g.samples[first], "twin": g.samples[second], "identity": 1 - unlike / np.maximum(both, 1)}
    return pd.DataFrame(pairs)[twins].reset_index(drop=True)


def draw_split(
    samples: pd.Index,
    *,
    groups: pd.Series | None = None,
    twins: pd.DataFrame | None = None,
    test_samples: Iterable[str] | None = None,
    test_share: float = 0.2,
    folds: int = 5,
    seed: int = 1,
) -> pd.DataFrame:
    """For each sample: its set (training or test), its fold (0 for the test set), and its unit.

    A unit is a group together with the twins of its members, named after its first sample. Units stay whole,
    except that a list of `test_samples` is followed as it is. There are no more folds than training units.
    """
    samples = samples.sort_values()  # so that the order of the rows in a file changes nothing
    unit = _units(samples, groups, twins)
    if test_samples is None:
        test = draw_held_out(len(samples), test_share, groups=unit, seed=[seed, 0])
    else:
        test = samples.isin(list(test_samples))
    available = len(set(unit[~test]))
    if available < 2:
        raise InputError(
            f"Only {available} independent group(s) remain for training, and folds need at least 2. "
            "Choose finer `groups`, or a smaller test set."
        )
    fold = np.zeros(len(samples), int)
    fold[~test] = draw_folds((~test).sum(), min(folds, available), groups=unit[~test], seed=[seed, 1])
    return pd.DataFrame({"set": np.where(test, "test", "training"), "fold": fold, "unit": unit}, samples)


def merge_small_folds(fold: pd.Series, *, fewest: int = 5) -> pd.Series:
    """A sparse trait's folds, with each that is too small to score joined to the next smallest. Fold 0 is left alone.

    >>> merge_small_folds(pd.Series([0, 1, 2, 2, 3, 3, 3]), fewest=2).tolist()
    [0, 2, 2, 2, 3, 3, 3]
    """
    while (
        len(sizes := fold[fold > 0].value_counts().sort_index().sort_values(kind="stable")) > 2 and sizes.min() < fewest
    ):
        fold = fold.replace(sizes.index[0], sizes.index[1])
    return fold


def kinship_clusters(scores: pd.DataFrame, shares: pd.Series) -> pd.Series:
    """Ward's clusters of principal components: one more than the components that hold over 3% of the variance."""
    from scipy.cluster.hierarchy import fcluster, ward

    count = max(1, int((shares > 0.03).sum()))
    numbers = fcluster(ward(scores.iloc[:, :count]), count + 1, "maxclust")
    return "cluster " + pd.Series(numbers, scores.index, name="cluster").astype("str")


def _units(samples: pd.Index, groups: pd.Series | None, twins: pd.DataFrame | None) -> np.ndarray:
    links = [np.empty((2, 0), int)]
    if groups is not None:
        members = pd.Series(np.arange(len(samples)), samples)[groups.reindex(samples).notna()]
        links.append(np.array([members, members.groupby(groups).transform("first")]))
    if twins is not None:
        pairs = np.array([samples.get_indexer(twins["sample"]), samples.get_indexer(twins["twin"])])
        links.append(pairs[:, (pairs >= 0).all(axis=0)])
    ends = np.concatenate(links, axis=1).astype(int)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(samples), len(samples)))
    component = connected_components(graph, directed=False)[1]
    return samples.to_series().groupby(component).transform("first").to_numpy()


@numba.njit(cache=True, nogil=True)
def _compare(dosages: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of rows, how many markers both have, and at how many they differ."""
    counts = np.zeros((2, len(first)), np.int64)
    for pair in range(len(first)):
        one, other, both, unlike = dosages[first[pair]], dosages[second[pair]], 0, 0
        for marker in range(len(one)):
            gap = abs(one[marker] - other[marker])
            both += gap >= 0
            unlike += gap >= 0.5
        counts[0, pair], counts[1, pair] = both, unlike
    return counts
