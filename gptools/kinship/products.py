"""The sums over markers of two samples' centred dosages: the work behind every kinship.

Diploid calls are mostly whole, so their products can be counted on bits, several times faster than BLAS multiplies.
What an imputed or fractional dosage adds beyond its nearest whole one is then put right, one dosage at a time.
"""

from itertools import pairwise

import numpy as np

from gptools._numerics.bit_products import add_counts, add_fractions, bit_planes, half_fractions
from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map
from gptools.genotypes import Genotypes

TILE_SAMPLES = 2048
BLOCKS_PER_TASK = 8
MOST_FRACTIONAL = 0.1  # Beyond this share of the dosages, putting them right takes longer than BLAS would.


def centred_products(reference: Genotypes, g: Genotypes | None = None) -> np.ndarray:
    """Samples of `g` (by default the reference's own) x samples of `reference`, about the latter's means.

    Both are imputed, and hold the same markers.
    """
    own = g is None
    g = reference if g is None else g
    if len(g.markers) != len(reference.markers):
        raise InputError(f"These genotypes have {len(g.markers):,} markers, not {len(reference.markers):,}.")
    if not len(g) or not len(reference):
        return np.zeros((len(g), len(reference)))
    counted = _mostly_whole(reference) and (own or _mostly_whole(g))
    blocks = max(reference.blocks(), g.blocks(), key=len)
    tasks = [
        (rows, columns, blocks[first : first + BLOCKS_PER_TASK])
        for rows in tiles(len(g))
        for columns in tiles(len(reference))
        if not own or columns.start <= rows.start
        for first in range(0, len(blocks), BLOCKS_PER_TASK)
    ]
    centre = reference.means

    def part(task: tuple[slice, slice, list[slice]]) -> np.ndarray:
        """For a tile with itself, a matrix that gives the products once its transpose is added."""
        rows, columns, some = task
        left, right = g[rows], None if own and rows == columns else reference[columns]
        if counted:
            return _counted(left, right, some)
        return _multiplied(left, right, some, centre, np.float32 if own else np.float64)

    total = np.zeros((len(g), len(reference)))
    for (rows, columns, _), products in zip(tasks, parallel_map(part, tasks), strict=True):
        total[rows, columns] += products
    if own:
        for rows in tiles(len(g)):
            total[: rows.start, rows] = total[rows, : rows.start].T
            total[rows, rows] += total[rows, rows].T
        return _recentre(total)
    if counted:  # The counts are about a dosage of 1. About the reference's means, each row adds up to 0.
        total -= total.mean(axis=1, keepdims=True)
        from_reference = reference.sample_sums(centre - 1)
        total -= from_reference - from_reference.mean()
    return total


def _recentre(products: np.ndarray) -> np.ndarray:
    """Turn some samples' products about any dosages into those about their own means, in place."""
    means = products.mean(axis=0)
    means -= means.mean() / 2
    for rows in tiles(len(products)):
        products[rows] -= means[rows, None] + means
    return products


def tiles(n: int) -> list[slice]:
    """Even runs of samples, so few in each that their products with all others take little memory."""
    edges = np.linspace(0, n, 1 + max(1, -(-n // TILE_SAMPLES))).astype(int)
    return [slice(*pair) for pair in pairwise(edges.tolist())]


def _mostly_whole(g: Genotypes) -> bool:
    some = g.dosages(slice(None, None, 1 + len(g.markers) // 256))
    return bool(np.count_nonzero((some != 0) & (some != 1) & (some != 2)) <= MOST_FRACTIONAL * some.size)


def _multiplied(
    left: Genotypes, right: Genotypes | None, blocks: list[slice], centre: np.ndarray, dtype: type
) -> np.ndarray:
    total = np.zeros((len(left), len(right or left)))
    for block in blocks:
        sides = [np.subtract(g.dosages(block), centre[block, None], dtype=dtype) for g in (left, right) if g]
        total += sides[0].T @ sides[-1]
    return total if right else total / 2


def _counted(left: Genotypes, right: Genotypes | None, blocks: list[slice]) -> np.ndarray:
    """Products about a dosage of 1. No `right` means `left` with itself."""
    total, planes = np.zeros((len(left), len(right or left))), []
    mirrored = np.zeros(total.shape[::-1]) if right else total
    for block in blocks:
        dosages = [g.dosages(block) for g in (left, right) if g]
        wholes, fractions = zip(*map(bit_planes, dosages), strict=True)
        planes.append(wholes)
        for side, out in zip(range(len(dosages)), (total, mirrored), strict=False):
            if fractions[side].any():
                add_fractions(dosages[side], fractions[side], half_fractions(dosages[-1 - side]), out)
    joined = [np.concatenate(side, axis=1) for side in zip(*planes, strict=True)]
    add_counts(joined[0], joined[-1], not right, total)
    return total + mirrored.T if right else total
