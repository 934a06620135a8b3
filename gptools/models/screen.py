"""Cap the number of markers that a costly model sees, using its training samples alone."""

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools.genotypes import genome_order
from gptools.mixed.additive import adjusted
from gptools.training import Training

ASSOCIATED_SHARE = 0.2


def screen_markers(training: Training, count: int | None, *, classes: bool = False) -> np.ndarray:
    """Choose the markers for a costly model.

    A fifth are those most correlated with the trait, so that large loci are kept. The rest are spread evenly over the
    other markers that vary, in genome order: the most correlated alone would crowd into a few regions and lose a
    polygenic trait.

    Parameters
    ----------
    training
        Samples that judge the model, also those that only stop it early, must not be among them.
    count
        How many to choose; None for all.
    classes
        Whether the trait has classes. They take turns, each being set against all others.

    Returns
    -------
    numpy.ndarray
        Ascending positions; of all markers, if there are no more than `count`.
    """
    g = training.genotypes
    if count is not None and count < 1:
        raise InputError(f"max_markers must be at least 1, or None for all markers, not {count}.")
    if count is None or count >= len(g.markers):
        return np.arange(len(g.markers))
    ranked, varies = _strongest(_association(training, classes), count)
    if varies.sum() <= count:
        return np.sort(ranked)
    associated, order = ranked[: int(np.ceil(ASSOCIATED_SHARE * count))], genome_order(g.markers)
    varies[associated] = False
    others, room = order[varies[order]], count - len(associated)
    spread = others[(2 * np.arange(room) + 1) * len(others) // max(1, 2 * room)]
    return np.sort(np.concatenate([associated, spread]))


def _strongest(strength: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first `count` of each class's best, then its second, and so on; and a mask of the markers that vary."""
    return pd.unique(np.argsort(-strength, axis=0, kind="stable")[:count].ravel())[:count], strength[:, 0] >= 0


def _association(training: Training, classes: bool) -> np.ndarray:
    """Markers x targets: the weighted sum of squares that each marker explains; -1 for a constant marker."""
    g, weight = training.genotypes, training.weight
    targets = (training.y[:, None] == np.unique(training.y)) if classes else adjusted(training).y[:, None]
    contrasts = weight[:, None] * (targets - np.average(targets, axis=0, weights=weight))

    probes, centre = np.column_stack([weight, contrasts]).astype(np.float32), g.means

    def explained(block: slice) -> np.ndarray:
        centred = g.dosages(block, centre=centre)
        products = (centred @ probes).astype(float)
        squares = np.square(centred, out=centred) @ probes[:, :1] - np.square(products[:, :1]) / weight.sum()
        shared = np.square(products[:, 1:])
        return np.divide(shared, squares, out=np.full_like(shared, -1), where=squares > 1e-9)

    return np.concatenate(list(g.map_blocks(explained)))
