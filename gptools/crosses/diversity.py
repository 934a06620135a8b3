"""Coancestry among candidates, and how related the best of them are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from gptools._util.errors import InputError
from gptools.crosses.zygosity import zygosity
from gptools.genotypes import Genotypes
from gptools.kinship.products import centred_products, tiles

# Relationships a little under those expected of a parent and its offspring (0.5), and of half sibs (0.25)
FIRST_DEGREE, HALF_SIBS = 0.375, 0.17


def coancestry(g: Genotypes) -> pd.DataFrame:
    """How alike two lines' alleles are, from 0 for the average pair of these lines to 1 for identical inbreds.

    It is identity by state, rescaled. A pair's value is the inbreeding of their F1. For contributions c that add up to
    1, c' coancestry c is the share of the lines' diversity (their expected heterozygosity) that is lost.

    Parameters
    ----------
    g
        The candidates.

    Returns
    -------
    pandas.DataFrame
        Samples x samples.

    Examples
    --------
    >>> coancestry(Genotypes.from_numpy([[0, 0], [2, 2]])).to_numpy()
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    g = g.filled()
    diversity, from_half = g.means @ (g.ploidy - g.means), g.means - g.ploidy / 2
    matrix = centred_products(g)
    if len(g) < 2 or not matrix.diagonal().max() > 1e-6:
        raise InputError("Crosses need at least two candidates that differ at the markers.")
    common = g.sample_sums(from_half) - g.means @ from_half
    # An imputed line only looks like the average one. Without this, it would seem to keep diversity.
    unseen = zygosity(g).uncertain * g.ploidy**2
    matrix[np.diag_indices(len(g))] += unseen
    mean = unseen.sum() / len(g) ** 2
    for rows in tiles(len(g)):
        matrix[rows] += common[rows, None] + common - mean
    matrix /= diversity - mean
    np.minimum(matrix, 1, out=matrix)  # Rounding can pass it.
    return pd.DataFrame(matrix, g.samples, g.samples, copy=False)


def relationships(coancestry: np.ndarray, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    """Of some candidates with others, by default all: 0 for the median pair, and 0.5 for full sibs at any ploidy."""
    step, columns = 1 + len(coancestry) // 500, np.arange(len(coancestry)) if columns is None else columns
    some = coancestry[::step, ::step]
    unrelated = np.median(some[np.triu_indices(len(some), 1)])
    scale = np.sqrt(np.maximum(coancestry.diagonal() - unrelated, 1e-9))
    return (coancestry[np.ix_(rows, columns)] - unrelated) / scale[rows, None] / scale[columns]


@dataclass(frozen=True, eq=False)
class BestLines:
    relationship: pd.DataFrame
    """Among the best lines, with relatives side by side: 0 for the median pair of candidates, 0.5 for full sibs."""
    largest_family: int
    """The most of them that are of one family, by any of the evidence."""
    note: str


def best_lines(
    merit: pd.Series,
    coancestry: pd.DataFrame,
    *,
    count: int = 20,
    parents: pd.DataFrame | None = None,
    groups: pd.Series | None = None,
) -> BestLines:
    """Find out whether the best lines are one family.

    Parameters
    ----------
    merit
        By candidate; higher is better.
    coancestry
        Of all candidates.
    count
        How many are the best; at most half of the candidates.
    parents
        A pedigree, if there is one: by sample, parent1 and parent2.
    groups
        Each sample's family, if that is known.

    Returns
    -------
    BestLines
    """
    matrix, names = coancestry.to_numpy(), coancestry.index
    top = np.argsort(-merit[names].to_numpy(), kind="stable")[: max(2, min(count, len(names) // 2))]
    with_all = relationships(matrix, top)
    tree = hierarchy.linkage(squareform(np.maximum(1 - with_all[:, top], 0), checks=False), "average")
    close = (with_all >= FIRST_DEGREE) & (top[:, None] != np.arange(len(names)))
    hub = int(np.argmax(close.sum(axis=0) + (with_all * close).sum(axis=0) / (2 * len(top))))
    # The surest evidence comes first, and wins a tie.
    found: dict[str, int] = {}
    if parents is not None:
        known = parents.reindex(names[top])[["parent1", "parent2"]].stack().dropna().groupby(level=0).unique().explode()
        found |= {f'are offspring of "{name}"': size for name, size in known.value_counts().head(1).items()}
    if groups is not None:
        sizes = groups.reindex(names[top]).value_counts().head(1)
        found |= {f'are of the family "{name}"': size for name, size in sizes.items()}
    found[f'are, by their markers, as close to "{names[hub]}" as its offspring or full sibs'] = int(close[:, hub].sum())
    clusters = hierarchy.fcluster(tree, 1 - HALF_SIBS, "distance")
    found["are, by their markers, on average as related as half sibs or more"] = int(np.bincount(clusters).max())
    largest = max(found.values())
    said = next(what for what, size in found.items() if size >= 0.8 * largest)
    loss, by_chance = matrix[np.ix_(top, top)].mean(), matrix.diagonal().mean() * (1 / len(top) - 1 / len(names))
    note = (
        f"Of the best {len(top)} lines, {found[said]} {said}."
        if found[said] > 1
        else f"The best {len(top)} lines are not closely related."
    )
    note += f" The {len(top)} together lack {max(loss, 0):.0%} of the candidates' diversity; as many taken at random "
    note += f"would lack {by_chance:.0%}."
    order = hierarchy.leaves_list(tree)
    labels = names[top[order]]
    return BestLines(pd.DataFrame(with_all[np.ix_(order, top[order])], labels, labels), int(found[said]), note)
