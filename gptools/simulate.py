"""Simulated breeding populations, with linkage, families and known QTL."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gptools.genotypes import Genotypes, marker_table

CHROMOSOME_BP = 30_000_000
CHROMOSOME_MORGANS = 1.5
ANCESTRAL_HAPLOTYPES = 8
ANCESTRAL_GENERATIONS = 20


@dataclass(frozen=True)
class Population:
    genotypes: Genotypes
    family: pd.Series


@dataclass(frozen=True)
class Trait:
    phenotype: pd.Series
    genetic_value: pd.Series
    effects: pd.Series
    """Of one copy of the alt allele, for each QTL."""

    def as_classes(self, names: Sequence[str], shares: Sequence[float]) -> pd.Series:
        """Cut the phenotype, as a liability, into classes.

        Parameters
        ----------
        names, shares
            The classes from low to high, and their shares of the samples.

        Returns
        -------
        pandas.Series
            Each sample's class.
        """
        return pd.qcut(self.phenotype, np.cumsum([0, *shares]) / sum(shares), labels=names).astype("str")


def population(
    *,
    n_samples: int = 300,
    n_markers: int = 2000,
    n_families: int = 15,
    n_chromosomes: int = 5,
    inbred: bool = True,
    ploidy: int = 2,
    missing: float = 0.0,
    seed: int = 1,
) -> Population:
    """Simulate families from a ring of parents in which neighbours are crossed.

    The parents are mosaics of a few ancestral haplotypes, which gives linkage disequilibrium across families.

    Parameters
    ----------
    n_samples, n_markers, n_families, n_chromosomes, ploidy
        The population's sizes.
    inbred
        Doubled haploids, or else full sibs.
    missing
        The share of calls that are missing.
    seed
        The seed.

    Returns
    -------
    Population
        The genotypes, and each sample's family.

    Examples
    --------
    >>> population(n_samples=20, n_markers=50).genotypes
    <Genotypes: 20 samples x 50 markers, ploidy 2>
    """
    rng = np.random.default_rng(seed)
    chrom = np.arange(n_markers) * n_chromosomes // n_markers
    pos = np.concatenate([np.sort(rng.choice(CHROMOSOME_BP, size, replace=False)) + 1 for size in np.bincount(chrom)])
    morgans = np.where(np.diff(chrom, prepend=-1), np.inf, np.diff(pos, prepend=0) * CHROMOSOME_MORGANS / CHROMOSOME_BP)

    def mosaic(haplotypes: np.ndarray, generations: int = 1) -> np.ndarray:
        segment = np.cumsum(rng.random(n_markers) < -np.expm1(-2 * generations * morgans))
        return haplotypes[rng.integers(len(haplotypes), size=segment[-1] + 1)[segment], np.arange(n_markers)]

    ancestors = (rng.random((ANCESTRAL_HAPLOTYPES, n_markers)) < rng.uniform(0.15, 0.85, n_markers)).astype(np.int8)
    parents = np.array(
        [[mosaic(ancestors, ANCESTRAL_GENERATIONS) for _ in range(ploidy)] for _ in range(max(n_families, 2))]
    )
    family = np.arange(n_samples) * n_families // n_samples
    calls = np.empty((n_markers, n_samples), np.int8)
    for sample, number in enumerate(family):
        pair = parents[[number, (number + 1) % len(parents)]]
        line = ploidy * mosaic(pair[:, 0]) if inbred else sum(mosaic(pair[copy % 2]) for copy in range(ploidy))
        calls[:, sample] = np.where(rng.random(n_markers) < missing, -1, line) if missing else line

    ref = rng.integers(4, size=n_markers)
    bases = np.array(list("ACGT"))
    markers = marker_table(
        [f"S{c + 1}_{p}" for c, p in zip(chrom, pos, strict=True)],
        chrom=(chrom + 1).astype(str),
        pos=pos,
        ref=bases[ref],
        alt=bases[(ref + rng.integers(1, 4, size=n_markers)) % 4],
    )
    samples = pd.Index([f"L{number + 1:04}" for number in range(n_samples)], name="sample")
    families = pd.Series([f"F{number + 1:02}" for number in family], samples, name="family")
    return Population(Genotypes(calls, samples, markers, ploidy), families)


def gametes(parents: np.ndarray, gaps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One meiosis in each parent: chromosomes pair at random, and cross over without interference.

    Parameters
    ----------
    parents
        Parents x ploidy x markers: their alleles, with the markers in the genome's order.
    gaps
        The Morgans from each marker to the next; infinite at the end of a chromosome.
    rng
        The source of chance.

    Returns
    -------
    numpy.ndarray
        Parents x half the ploidy x markers.
    """
    n, ploidy, n_markers = parents.shape
    before = np.roll(gaps, 1)
    if ploidy > 2:
        chromosome = np.cumsum(np.isinf(before)) - 1
        pairing = rng.random((n, ploidy, chromosome[-1] + 1)).argsort(axis=1).astype(np.int8)
        parents = np.take_along_axis(parents, pairing[..., chromosome], axis=1)
    switches = rng.random((n, ploidy // 2, n_markers), np.float32) < -np.expm1(-2 * before) / 2
    return np.where(np.logical_xor.accumulate(switches, axis=2), parents[:, ::2], parents[:, 1::2])


def progeny(pairs: np.ndarray, gaps: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    """One descendant of each pair of parents, each from an F1 plant of its own.

    Parameters
    ----------
    pairs
        Pairs x 2 x ploidy x markers: the parents' alleles.
    gaps, rng
        As for `gametes`.
    kind
        "dh", "ril" or "outbred".

    Returns
    -------
    numpy.ndarray
        Pairs x ploidy x markers.
    """
    plants = np.hstack([gametes(pairs[:, side], gaps, rng) for side in (0, 1)])
    if kind == "dh":
        return np.tile(gametes(plants, gaps, rng), (1, 2, 1))
    while kind == "ril" and (mixed := (plants != plants[:, :1]).any(axis=(1, 2))).any():
        plants[mixed] = np.hstack([gametes(plants[mixed], gaps, rng) for _ in range(2)])
    return plants


def trait(g: Genotypes, *, h2: float = 0.6, n_qtl: int = 50, epistasis: float = 0.0, seed: int = 1) -> Trait:
    """Simulate a trait of variance 1, with a few large effects and many small ones.

    Parameters
    ----------
    g, n_qtl
        The genotypes, and how many of their markers are QTL.
    h2
        The heritability.
    epistasis
        The share of the genetic variance that comes from products of pairs of QTL.
    seed
        The seed.

    Returns
    -------
    Trait
        The phenotypes, the genetic values and the QTL's effects.
    """
    rng = np.random.default_rng(seed)
    varying = np.flatnonzero(np.abs(g.means / g.ploidy - 0.5) < 0.45)
    qtl = g.take(markers=np.sort(rng.choice(varying, min(n_qtl, len(varying)), replace=False))).filled()
    centred = qtl.dosages(centre=qtl.means).astype(float)
    effects = rng.laplace(size=len(centred))
    effects *= np.sqrt(h2 * (1 - epistasis)) / (effects @ centred).std()
    value = effects @ centred
    if epistasis:
        pairs = rng.laplace(size=len(centred)) @ (centred * centred[rng.permutation(len(centred))])
        value += (pairs - pairs.mean()) * np.sqrt(h2 * epistasis) / pairs.std()
    phenotype = value + rng.normal(scale=np.sqrt(1 - h2), size=len(value))
    return Trait(pd.Series(phenotype, g.samples), pd.Series(value, g.samples), pd.Series(effects, qtl.markers.index))
