"""Simulated pedigrees, with genes dropped through them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gptools.genotypes import Genotypes, marker_table
from gptools.pedigree.table import PARENTS
from gptools.simulate import CHROMOSOME_BP, CHROMOSOME_MORGANS


@dataclass(frozen=True)
class Simulated:
    pedigree: pd.DataFrame
    genotypes: Genotypes
    generation: pd.Series
    """For everyone, as are the values below. The founders' is 0."""
    breeding_value: pd.Series
    phenotype: pd.Series


def simulate(
    *,
    per_generation: int = 200,
    generations: int = 4,
    n_parents: int = 30,
    family_size: int = 10,
    genotyped: float = 0.35,
    n_markers: int = 2000,
    n_chromosomes: int = 10,
    ploidy: int = 2,
    inbred: bool = False,
    h2: float = 0.4,
    qtl_genotyped: bool = False,
    seed: int = 1,
) -> Simulated:
    """Simulate generations of random crosses, and an additive trait with a QTL for every five markers.

    Parameters
    ----------
    per_generation, generations
        The lines in each generation, and the generations, with the unrelated founders'.
    n_parents, family_size
        How many lines of a generation may be parents, and the offspring of each cross.
    genotyped
        The share of the lines, drawn at random, that have genotypes.
    n_markers, n_chromosomes, ploidy
        The genome. A polyploid's chromosomes pair at random, so the ploidy is even.
    inbred
        Each line is a doubled haploid from its parents' F1.
    h2
        The heritability among the founders, whose phenotypes have a variance of 1.
    qtl_genotyped
        Whether the QTL are among the markers. Otherwise they lie between them, and only linkage within the pedigree
        tags them, since the founders' loci are independent.
    seed
        The seed.

    Returns
    -------
    Simulated
        The pedigree, the genotypes, and everyone's true breeding value and phenotype.

    Examples
    --------
    >>> simulate(per_generation=50, generations=2, genotyped=0.2, n_markers=100).genotypes
    <Genotypes: 20 samples x 100 markers, ploidy 2>
    """
    rng, total = np.random.default_rng(seed), per_generation * generations
    n_loci = n_markers + n_markers // 5
    is_marker = rng.permutation(n_loci) < n_markers
    chrom = np.arange(n_loci) * n_chromosomes // n_loci
    is_qtl = is_marker & (is_marker.cumsum() % 5 == 0) if qtl_genotyped else ~is_marker
    effects = rng.normal(size=is_qtl.sum())
    chosen = rng.permutation(total) < round(genotyped * total)
    parents, values, calls = np.full((total, 2), -1), np.empty(total), []

    shape = (per_generation, 1 if inbred else ploidy, n_loci)
    lines = (rng.integers(100, size=shape, dtype=np.int8) < rng.integers(10, 90, n_loci)).view(np.int8)
    for rows in np.arange(total).reshape(generations, -1):
        if rows[0]:
            pool = rng.choice(per_generation, min(n_parents, per_generation), replace=False)
            crosses = [rng.choice(pool, 2, replace=False) for _ in range(-(-per_generation // family_size))]
            pairs = np.repeat(crosses, family_size, axis=0)[:per_generation]
            parents[rows] = pairs + rows[0] - per_generation
            if inbred:
                lines = _gametes(lines[pairs, 0], chrom, rng)
            else:
                lines = np.hstack([_gametes(lines[side], chrom, rng) for side in pairs.T])
        dosages = lines.sum(axis=1, dtype=np.int8) * np.int8(ploidy if inbred else 1)
        values[rows] = dosages[:, is_qtl] @ effects
        calls.append(dosages[chosen[rows]][:, is_marker])
    values = (values - values[:per_generation].mean()) * np.sqrt(h2) / values[:per_generation].std()

    names = pd.Index([f"P{number + 1:06}" for number in range(total)], name="sample")
    pos = (np.arange(n_loci) - np.searchsorted(chrom, chrom) + 1) * (CHROMOSOME_BP * n_chromosomes // n_loci)
    markers = marker_table(
        [f"M{number + 1}" for number in range(n_markers)], chrom=(chrom + 1).astype(str)[is_marker], pos=pos[is_marker]
    )
    return Simulated(
        pd.DataFrame(names.to_numpy()[parents], names, PARENTS, dtype="str").mask(parents < 0),
        Genotypes(np.ascontiguousarray(np.concatenate(calls).T), names[chosen], markers, ploidy),
        pd.Series(np.arange(total) // per_generation, names),
        pd.Series(values, names),
        pd.Series(values + rng.normal(scale=np.sqrt(1 - h2), size=total), names),
    )


def _gametes(lines: np.ndarray, chrom: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From lines x copies x loci, half of the copies: each a mosaic of one pair."""
    n, copies, _ = lines.shape
    parts = []
    for whole in np.split(lines, np.flatnonzero(np.diff(chrom)) + 1, axis=2):
        paired = whole[np.arange(n)[:, None], rng.random((n, copies)).argsort(axis=1)]
        switches = np.zeros(paired[:, ::2].shape, bool)
        crossovers = rng.poisson(CHROMOSOME_MORGANS * n * copies / 2)
        switches.flat[rng.integers(switches.size, size=crossovers)] = True
        parts.append(np.where(np.logical_xor.accumulate(switches, axis=2), paired[:, ::2], paired[:, 1::2]))
    return np.concatenate(parts, axis=2)
