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


def by_marker(terms: np.ndarray, seen: np.ndarray, n_markers: int) -> np.ndarray:
    """Samples x inputs (x classes) of the markers at `seen`, added up to samples x all markers (x classes)."""
    values = np.zeros((len(terms), n_markers, *terms.shape[2:]), terms.dtype)
    values[:, seen] = terms.reshape(len(terms), len(seen), -1, *terms.shape[2:]).sum(axis=2)
    return values
