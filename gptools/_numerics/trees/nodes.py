"""Grown trees as flat arrays: what each node holds, and where samples end up."""

from typing import NamedTuple

import numba
import numpy as np


class Nodes(NamedTuple):
    """The nodes of one tree, or of several end to end."""

    column: np.ndarray
    """The input that the node splits on; -1 at a leaf."""
    threshold: np.ndarray
    """Values above it go right."""
    left: np.ndarray
    """The left child, counted from the tree's root. The right one follows it."""
    weight: np.ndarray
    """Of the bootstrap sample's members that reach the node."""
    value: np.ndarray
    """Nodes x outputs: their mean phenotype, or the share of each class."""


@numba.njit(cache=True, nogil=True)
def node_means(
    cut: np.ndarray, left: np.ndarray, sides: np.ndarray, weight: np.ndarray, outputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weight in each node of one tree, and its weighted means of `outputs`, which is samples x outputs."""
    weights, means = np.zeros(len(cut)), np.zeros((len(cut), outputs.shape[1]))
    for sample in range(len(weight)):
        if not weight[sample]:
            continue
        node = 0
        while cut[node] >= 0:
            node = left[node] - sides[cut[node], sample]
        weights[node] += weight[sample]
        for output in range(outputs.shape[1]):
            means[node, output] += weight[sample] * outputs[sample, output]
    for node in range(len(cut) - 1, -1, -1):
        if cut[node] >= 0:
            weights[node] = weights[left[node]] + weights[left[node] + 1]
            for output in range(outputs.shape[1]):
                means[node, output] = means[left[node], output] + means[left[node] + 1, output]
    for node in range(len(cut)):
        for output in range(outputs.shape[1]):
            means[node, output] /= weights[node]
    return weights, means


@numba.njit(cache=True, nogil=True)
def mean_of_leaves(nodes: Nodes, roots: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Samples x outputs: the mean over trees of the leaf that each sample of columns x samples reaches."""
    total = np.zeros((inputs.shape[1], nodes.value.shape[1]))
    for root in roots:
        for sample in range(inputs.shape[1]):
            node = root
            while nodes.column[node] >= 0:
                node = root + nodes.left[node] + (inputs[nodes.column[node], sample] > nodes.threshold[node])
            for output in range(total.shape[1]):
                total[sample, output] += nodes.value[node, output]
    return total / len(roots)
