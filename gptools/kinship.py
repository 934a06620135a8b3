"""Genomic relationships (VanRaden 2008) and the population structure that they show."""

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from gptools.genotypes import Genotypes
from gptools.parallel import serial_blas


def kinship_scale(reference: Genotypes) -> float:
    """VanRaden's divisor: the sum of ploidy p (1 - p) over markers."""
    frequency = reference.means / reference.ploidy
    # The absolute value serves arrays coded otherwise than 0 to ploidy; predictions do not depend on the scale.
    return float(reference.ploidy * np.abs(frequency * (1 - frequency)).sum()) or 1.0


def kinship(g: Genotypes) -> np.ndarray:
    """VanRaden's first kinship matrix, with the allele frequencies of these samples."""
    g = g.filled()
    centre = g.means

    def product(block: slice) -> np.ndarray:
        centred = g.dosages(block, centre=centre)
        return centred.T @ centred

    total = np.zeros((len(g), len(g)))
    for part in g.map_blocks(product):
        total += part
    total /= kinship_scale(g)
    return total


def kinship_with(g: Genotypes, reference: Genotypes) -> tuple[np.ndarray, np.ndarray]:
    """The kinship of `g` (rows) with `reference` (columns), and of each sample of `g` with itself.

    Both hold the same markers. Allele frequencies and fill values are those of `reference`.
    """
    reference = reference.filled()
    g, centre = g.filled(reference.fill), reference.means

    def product(block: slice) -> tuple[np.ndarray, np.ndarray]:
        centred = g.dosages(block, centre=centre).astype(np.float64)  # So that a line alone scores as in a batch.
        return centred.T @ reference.dosages(block, centre=centre), np.einsum("ms,ms->s", centred, centred)

    cross, own = np.zeros((len(g), len(reference))), np.zeros(len(g))
    for cross_part, own_part in reference.map_blocks(product):
        cross += cross_part
        own += own_part
    scale = kinship_scale(reference)
    return cross / scale, own / scale


@serial_blas()
def top_eigenvectors(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues, descending, and their vectors as columns, each with its largest entry positive."""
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
    """Each sample's scores, and the share of the marker variance that each component holds."""
    matrix = kinship(g)
    values, vectors = top_eigenvectors(matrix, count)
    values = np.maximum(values, 0)
    names = [f"PC{number + 1}" for number in range(len(values))]
    return pd.DataFrame(vectors * np.sqrt(values), g.samples, names), pd.Series(values / np.trace(matrix), names)
