"""Simulated populations of any size as PLINK files, written without holding them in memory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import gptools
from gptools import io, simulate
from gptools.genotypes import marker_table

CHROMOSOMES, CHROMOSOME_BP, SEGMENTS = 20, 50_000_000, 100  # A segment is about a centimorgan.
ANCESTORS, FAMILY_SIZE = 32, 10


@dataclass(frozen=True)
class _Mosaics:
    """Calls that are made when they are read, from the ancestor of each line's two copies of each segment."""

    alleles: np.ndarray
    origins: np.ndarray
    missing: float

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.alleles), self.origins.shape[2]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        segments, parts = rows * len(self.origins) // len(self.alleles), []
        for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(segments)) + 1):
            alleles = self.alleles[rows[part]]
            parts.append(sum(alleles[:, origin] for origin in self.origins[segments[part[0]]]))
        calls, rng = np.concatenate(parts), np.random.default_rng(rows[0])
        calls.flat[rng.integers(calls.size, size=int(self.missing * calls.size))] = -1
        return calls


def _population(n: int, m: int, inbred: bool, missing: float) -> gptools.Genotypes:
    """Full sibs or doubled haploids, from parents that are mosaics of a few ancestors."""
    rng, n_segments = np.random.default_rng(1), CHROMOSOMES * SEGMENTS

    def mosaic(choices: int, count: int, rate: float) -> np.ndarray:
        breaks = rng.random((n_segments, count)) < rate
        breaks[::SEGMENTS] = True
        drawn = rng.integers(choices, size=breaks.shape, dtype=np.uint8)
        latest = np.maximum.accumulate(breaks * np.arange(n_segments, dtype=np.int16)[:, None])
        return np.take_along_axis(drawn, latest, axis=0)

    haplotypes = mosaic(ANCESTORS, 400, 0.3)
    pairs = rng.integers(200, size=(2, n // FAMILY_SIZE + 1)).repeat(FAMILY_SIZE, axis=1)[:, :n]
    copies = [np.take_along_axis(haplotypes, 2 * parent + mosaic(2, n, 0.02), axis=1) for parent in pairs]
    alleles = rng.random((m, ANCESTORS), np.float32) < rng.uniform(0.1, 0.9, (m, 1))
    origins = np.stack([copies[0], copies[0 if inbred else 1]], axis=1)
    chrom, pos = np.divmod(np.arange(m) * (CHROMOSOMES * CHROMOSOME_BP // m), CHROMOSOME_BP)
    chrom, pos = pd.Series(chrom + 1).astype("str"), pd.Series(pos + 1)
    markers = marker_table("S" + chrom + "_" + pos.astype("str"), chrom=chrom, pos=pos, ref=["A"] * m, alt=["G"] * m)
    samples = pd.Index([f"L{number + 1:05}" for number in range(n)], name="sample")
    return gptools.Genotypes(_Mosaics(alleles.view(np.int8), origins, missing), samples, markers)


def files(folder: Path, n: int, m: int, *, inbred: bool = False, missing: float = 0.0, unphenotyped: int = 0) -> Path:
    """The stem of a .bed, .bim, .fam and a .tsv with the trait "y". They are written once."""
    stem = folder / f"simulated_{n}x{m}{'_inbred' * inbred}{f'_missing{round(missing * 100)}' * bool(missing)}"
    if not stem.with_suffix(".tsv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        io.write_genotypes(_population(n, m, inbred, missing), stem.with_suffix(".bed"))
        y = simulate.trait(gptools.read_genotypes(stem), h2=0.6, n_qtl=50).phenotype
        y.iloc[: n - unphenotyped].rename("y").to_csv(stem.with_suffix(".tsv"), sep="\t")
    return stem
