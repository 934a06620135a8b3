"""The study's one split into training and test samples, and its one assignment of folds."""

from collections.abc import Iterable
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gptools._numerics.dosages import compare_pairs, discordance
from gptools._numerics.folds import draw_folds, draw_held_out
from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map, serial_blas
from gptools.genotypes import Genotypes
from gptools.kinship.products import tiles

SCREENING_MARKERS = 2048
FEWEST_SHARED_CALLS = 20


@serial_blas()
def near_identical(g: Genotypes, *, identity: float = 0.99) -> pd.DataFrame:
    """Find near-duplicate lines.

    Parameters
    ----------
    g
        The samples to compare.
    identity
        A pair agrees at over this share of the markers called in both. It must also differ ten times less than the
        typical pair does: where nearly all variants are rare, any two lines agree well.

    Returns
    -------
    pandas.DataFrame
        A row for each pair: its lines as `sample` and `twin`, and their `identity`.
    """
    some = np.rint(g.dosages(np.unique(np.linspace(0, len(g.markers) - 1, SCREENING_MARKERS).astype(int))))

    def screened(rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        return discordance(some[:, rows], some[:, columns], g.ploidy)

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
    suspects = g[involved]
    places = places.reshape(2, -1)
    counts = suspects.map_blocks(lambda block: compare_pairs(np.ascontiguousarray(suspects.dosages(block).T), *places))
    both, unlike = sum(counts, np.zeros((2, len(first)), int))
    confirmed = (both >= FEWEST_SHARED_CALLS) & ((unlike < limit * both) | (unlike == 0))
    pairs = {"sample": g.samples[first], "twin": g.samples[second], "identity": 1 - unlike / np.maximum(both, 1)}
    return pd.DataFrame(pairs)[confirmed].reset_index(drop=True)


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
    """Draw the test set and the folds. A split group is a group with its members' near-duplicates, and stays whole.

    Parameters
    ----------
    samples
        Their names.
    groups
        By sample, labels such as families.
    twins
        Near-duplicate lines, from `near_identical`.
    test_samples, test_share
        A list, which is followed as it is, or else the share to draw.
    folds, seed
        The number of folds, at most that of the training split groups, and the seed of both draws.

    Returns
    -------
    pandas.DataFrame
        By sample: its `set` (training or test), its `fold` (0 for the test set), and as `unit` its split group, which
        is named after its first sample.
    """
    samples = samples.sort_values()  # so that the order of the rows in a file changes nothing
    split_group = split_groups(samples, groups, twins)
    if test_samples is None:
        test = draw_held_out(len(samples), test_share, groups=split_group, seed=[seed, 0])
    else:
        test = samples.isin(list(test_samples))
    available = len(set(split_group[~test]))
    if available < 2:
        raise InputError(
            f"Only {available} independent group(s) remain for training, and folds need at least 2. "
            "Choose finer `groups`, or a smaller test set."
        )
    fold = np.zeros(len(samples), int)
    fold[~test] = draw_folds((~test).sum(), min(folds, available), groups=split_group[~test], seed=[seed, 1])
    return pd.DataFrame({"set": np.where(test, "test", "training"), "fold": fold, "unit": split_group}, samples)


def merge_small_folds(fold: pd.Series, *, fewest: int = 5) -> pd.Series:
    """Join each fold that is too small to score to the next smallest, as a trait with few records needs.

    Parameters
    ----------
    fold
        By sample. Fold 0 is left alone.
    fewest
        The fewest samples in a fold.

    Returns
    -------
    pandas.Series
        The new folds. At least two remain.

    Examples
    --------
    >>> merge_small_folds(pd.Series([0, 1, 2, 2, 3, 3, 3]), fewest=2).tolist()
    [0, 2, 2, 2, 3, 3, 3]
    """
    while True:
        sizes = fold[fold > 0].value_counts().sort_index().sort_values(kind="stable")
        if len(sizes) <= 2 or sizes.min() >= fewest:
            return fold
        fold = fold.replace(sizes.index[0], sizes.index[1])


def kinship_clusters(scores: pd.DataFrame, shares: pd.Series) -> pd.Series:
    """Cluster the samples by Ward's method.

    Parameters
    ----------
    scores, shares
        From `kinship.principal_components`.

    Returns
    -------
    pandas.Series
        Each sample's cluster. There is one more cluster than components that hold over 3% of the variance.
    """
    from scipy.cluster.hierarchy import fcluster, ward

    count = max(1, int((shares > 0.03).sum()))
    numbers = fcluster(ward(scores.iloc[:, :count]), count + 1, "maxclust")
    return "cluster " + pd.Series(numbers, scores.index, name="cluster").astype("str")


def split_groups(samples: pd.Index, groups: pd.Series | None, twins: pd.DataFrame | None) -> np.ndarray:
    """Each sample's split group, named after its first sample. The arguments are those of `draw_split`."""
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
