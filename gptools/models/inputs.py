"""Dosages as the inputs of a forest or a network."""

import numpy as np

from gptools.genotypes import Genotypes


def inputs_per_marker(ploidy: int, one_hot: bool) -> int:
    return ploidy + 1 if one_hot else 1


def encode(g: Genotypes, one_hot: bool, markers: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Inputs x samples as float32: the dosages, or for each marker an indicator of every whole dosage.

    >>> encode(Genotypes.from_numpy([[0], [1.2], [2]]), one_hot=True)
    array([[1., 0., 0.],
           [0., 1., 0.],
           [0., 0., 1.]], dtype=float32)
    """
    dosages = g.dosages(markers)
    if not one_hot:
        return dosages
    wholes = np.arange(g.ploidy + 1, dtype=np.float32)[:, None]
    return (np.ceil(dosages - 0.5)[:, None] == wholes).reshape(len(dosages) * len(wholes), len(g)).astype(np.float32)
