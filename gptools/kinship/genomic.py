"""VanRaden's kinship, shared between folds, and its principal components."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from gptools._util.cached import cached
from gptools._util.parallel import cores, serial_blas, using_cores
from gptools.genotypes import Genotypes
from gptools.kinship.products import centred_products


def kinship_scale(reference: Genotypes) -> float:
    """VanRaden's divisor.

    Parameters
    ----------
    reference
        The samples that give the allele frequencies p.

    Returns
    -------
    float
        The sum of ploidy p (1 - p) over markers.
    """
    frequency = reference.means / reference.ploidy
    # The absolute value serves arrays coded otherwise than 0 to ploidy; predictions do not depend on the scale.
    return float(reference.ploidy * np.abs(frequency * (1 - frequency)).sum()) or 1.0


@dataclass(frozen=True, eq=False)
class Pool:
    """Samples whose kinship serves all their subsets: other allele frequencies only shift and scale it."""

    genotypes: Genotypes
    n_cores: int = field(default_factory=cores)
    """Those of its maker. The first fold to ask for the kinship makes it, while the others wait."""

    known: Callable[[], np.ndarray] | None = None
    """Gives the kinship, where it was made before."""

    @cached
    def kinship(self) -> np.ndarray:
        if self.known:
            return self.known()
        with using_cores(self.n_cores):
            matrix = centred_products(self.genotypes)
        matrix /= self.scale
        return matrix

    @cached
    def scale(self) -> float:
        return kinship_scale(self.genotypes)

    def contains(self, g: Genotypes) -> bool:
        return g.pool is self and bool((self.places(g) >= 0).all())

    def places(self, g: Genotypes) -> np.ndarray:
        places = np.full(g.source.shape[1], -1)
        places[self.genotypes.columns] = np.arange(len(self.genotypes))
        return places[g.columns]

    def among(self, g: Genotypes) -> np.ndarray:
        """What `kinship` gives."""
        return self.kinship if np.array_equal(g.columns, self.genotypes.columns) else self.between(g, g)[0]

    def between(self, g: Genotypes, reference: Genotypes) -> tuple[np.ndarray, np.ndarray]:
        """What `kinship_with` gives."""
        rows, columns, ratio = self.places(g), self.places(reference), self.scale / kinship_scale(reference)
        shares = np.bincount(columns, minlength=len(self.kinship)) / len(columns)
        shift = np.einsum("ij,j->i", self.kinship, shares)
        shift -= np.einsum("i,i", shift, shares) / 2
        cross, by_column = np.empty((len(rows), len(columns))), shift[columns]
        for row, out in zip(rows, cross, strict=True):
            np.multiply(self.kinship[row].take(columns) - (shift[row] + by_column), ratio, out=out)
        return cross, (self.kinship[rows, rows] - 2 * shift[rows]) * ratio


def pooled(
    g: Genotypes, samples: Iterable[str] | None = None, *, known: Callable[[], np.ndarray] | None = None
) -> Genotypes:
    """Let subsets of the samples, such as folds, share the work of one kinship.

    Parameters
    ----------
    g
        Missing calls get mean imputation, unless they are imputed already.
    samples
        The samples that the subsets are taken from; by default all.
    known
        Gives the kinship of those samples, in their order, if it need not be made again.

    Returns
    -------
    Genotypes
        A view of `g`, from which to take the subsets.
    """
    g = g.filled()
    members = g if samples is None else g.select(samples=samples)
    return g if g.pool and g.pool.contains(members) else g.replace(pool=Pool(members.replace(pool=None), known=known))


def kinship(g: Genotypes) -> np.ndarray:
    """VanRaden's first kinship matrix.

    Parameters
    ----------
    g
        These samples give the allele frequencies. Missing calls get mean imputation, unless they are imputed already.

    Returns
    -------
    numpy.ndarray
        Samples x samples. It may be shared, so do not write to it.
    """
    g = pooled(g)
    assert g.pool
    return g.pool.among(g)


def kinship_with(g: Genotypes, reference: Genotypes) -> tuple[np.ndarray, np.ndarray]:
    """The kinship of new samples with those of a reference.

    Parameters
    ----------
    g
        The new samples.
    reference
        At the same markers. It gives the allele frequencies and the imputed values.

    Returns
    -------
    numpy.ndarray, numpy.ndarray
        Samples of `g` x samples of `reference`, and each sample of `g` with itself.
    """
    reference = reference.filled()
    g, centre, scale = g.filled(reference.fill), reference.means, kinship_scale(reference)
    if reference.pool and reference.pool.contains(reference) and reference.pool.contains(g):
        return reference.pool.between(g, reference)

    def squares(block: slice) -> np.ndarray:
        centred = g.dosages(block) - centre[block, None]
        return np.einsum("ms,ms->s", centred, centred)

    cross = centred_products(reference, g)
    cross /= scale
    return cross, sum(g.map_blocks(squares), np.zeros(len(g))) / scale


@serial_blas()
def top_eigenvectors(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading part of an eigendecomposition.

    Parameters
    ----------
    matrix
        A symmetric matrix, such as a kinship.
    count
        How many to find; at most one less than its rows.

    Returns
    -------
    numpy.ndarray, numpy.ndarray
        The eigenvalues, descending, and their vectors as columns, each with its largest entry positive.
    """
    n = len(matrix)
    count = min(count, n - 1)
    if count < 1:
        return np.empty(0), np.empty((n, 0))
    if n <= max(200, 5 * count) or not matrix.any():
        values, vectors = eigh(matrix, subset_by_index=(n - count, n - 1))
    else:
        values, vectors = eigsh(matrix, count, which="LA", v0=np.random.default_rng(0).normal(size=n), tol=1e-10)
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])
    return values[::-1], (vectors * signs)[:, ::-1]


def principal_components(g: Genotypes, *, count: int = 4) -> tuple[pd.DataFrame, pd.Series]:
    """The principal components of the markers.

    Parameters
    ----------
    g
        The samples.
    count
        The number of components.

    Returns
    -------
    pandas.DataFrame, pandas.Series
        Each sample's scores, and the share of the marker variance that each component holds.
    """
    matrix = kinship(g)
    values, vectors = top_eigenvectors(matrix, count)
    values = np.maximum(values, 0)
    names = [f"PC{number + 1}" for number in range(len(values))]
    return pd.DataFrame(vectors * np.sqrt(values), g.samples, names), pd.Series(values / np.trace(matrix), names)
