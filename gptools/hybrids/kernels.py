"""The covariances of combining abilities, all made from the kinship of the parents."""

from dataclasses import dataclass

import numpy as np

from gptools.hybrids.design import MatingDesign

NEGLIGIBLE = 1e-6  # A pool with a smaller share of the lines' variance has none, as with a single tester.


@dataclass(frozen=True, eq=False)
class PoolKinship:
    """The lines' kinship as deviations from their pool's tested parents, among which its diagonal averages 1."""

    design: MatingDesign
    with_means: np.ndarray
    """Lines x pools: the kinship with the pool's mean."""
    among_means: np.ndarray
    scale: np.ndarray
    """By pool."""

    @classmethod
    def about(cls, design: MatingDesign, tested: np.ndarray) -> PoolKinship:
        """`tested` are the places of the parents that have a hybrid with a phenotype."""
        shares = np.zeros((len(design.pool), len(design.pool_names)))
        shares[tested, design.pool[tested]] = 1
        shares /= np.maximum(shares.sum(axis=0), 1)
        with_means, own = design.kinship @ shares, design.kinship.diagonal()
        among_means = shares.T @ with_means
        variance = own @ shares - among_means.diagonal()
        return cls(
            design, with_means, among_means, np.where(variance > NEGLIGIBLE * own.mean(), variance, np.inf) ** -0.5
        )

    def between(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For places that broadcast. Between pools it measures how homozygous the two lines' hybrid is."""
        left, right = self.design.pool[rows], self.design.pool[columns]
        means = self.with_means[rows, right] + self.with_means[columns, left] - self.among_means[left, right]
        return (self.design.kinship[rows, columns] - means) * self.scale[left] * self.scale[right]

    def within(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The same, but 0 between pools, in which an allele may have different effects."""
        return self.between(rows, columns) * (self.design.pool[rows] == self.design.pool[columns])


def specific_kernel(kinship: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Hybrids x hybrids: two share dominance effects as far as both of their parents are related.

    Stuber and Cockerham (1966) give it for two pools, where the second product is 0.
    """
    left, right = kinship[first], kinship[second]
    kernel = left[:, first] * right[:, second]
    crossed = left[:, second]
    kernel += crossed * crossed.T
    return kernel
