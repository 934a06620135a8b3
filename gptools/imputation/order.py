"""Put markers in an order in which neighbours are linked: by the map, and by their correlations where it fails."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from gptools._util.parallel import parallel_map
from gptools.genotypes import Genotypes, genome_order, plain_chromosomes
from gptools.imputation.calls import evenly, some
from gptools.ld import standardised

UNPLACED = ("0", "u", "un", "unk", "unknown", "na")
MOST_CHROMOSOMES, SHORT_SCAFFOLD = 100, 64
MOST_ANCHORS, MOST_SAMPLES = 4096, 500
MAP_WEIGHT = 0.7  # Maps misjudge recombination here and there, so the count of markers has a say too.


@dataclass(frozen=True)
class Order:
    rows: np.ndarray
    """The markers' positions in the genotypes, in this order."""
    places: np.ndarray
    """Rising coordinates, with one unit between neighbours on average."""
    chromosomes: list[slice]

    def windows(self, size: int, flank: int) -> list[tuple[slice, slice]]:
        """Cut each chromosome into cores of at most `size` markers; give each with its span, which adds the flanks."""
        return [window for chromosome in self.chromosomes for window in windows(chromosome, size, flank)]


def windows(whole: slice, size: int, flank: int) -> list[tuple[slice, slice]]:
    """Cores of equal size that cover `whole`, each with its span."""
    cuts = np.linspace(whole.start, whole.stop, 1 - (whole.start - whole.stop) // size).round().astype(int).tolist()
    return [(slice(a, b), slice(max(whole.start, a - flank), min(whole.stop, b + flank))) for a, b in pairwise(cuts)]


def mapped_chromosomes(markers: pd.DataFrame) -> np.ndarray:
    """A number for each marker's chromosome; -1 if it is unplaced, or on one of very many short scaffolds."""
    codes, names = pd.factorize(markers["chrom"].where(markers["pos"].notna()))
    sizes = np.bincount(codes[codes >= 0], minlength=len(names))
    usable = ~plain_chromosomes(pd.Series(names)).isin(UNPLACED).to_numpy()
    usable &= sizes >= (SHORT_SCAFFOLD if len(names) > MOST_CHROMOSOMES else 2)
    return np.where(np.append(usable, False)[codes], codes, -1)


def linkage_order(g: Genotypes) -> Order:
    """Order by the map, with each unplaced marker beside its best proxy. Without a map, chain correlated markers."""
    rows, chrom = genome_order(g.markers), mapped_chromosomes(g.markers)
    placed, loose = rows[chrom[rows] >= 0], rows[chrom[rows] < 0]
    if len(loose):
        g = g.take(samples=some(len(g), MOST_SAMPLES)).filled()
    if len(loose) > len(placed):
        return Order(_chained(g, rows), np.arange(len(rows), dtype=float), [slice(0, len(rows))])

    beside = np.arange(len(placed))
    if len(loose):
        anchors = evenly(len(placed), 4 * MOST_ANCHORS)
        beside = np.append(beside, anchors[closest(g, loose, placed[anchors])[0]])
    merged = np.argsort(beside, kind="stable")
    rows, stand_ins = np.append(placed, loose)[merged], placed[beside[merged]]
    unit = "cm" if "cm" in g.markers and g.markers["cm"].iloc[placed].notna().all() else "pos"
    chrom, pos = chrom[stand_ins], g.markers[unit].to_numpy(float, na_value=0)[stand_ins]
    chromosomes = [slice(a, b) for a, b in pairwise([0, *(np.flatnonzero(np.diff(chrom)) + 1).tolist(), len(rows)])]
    steps = np.ones(len(rows))
    for chromosome in chromosomes:
        if (gaps := np.diff(pos[chromosome]).clip(0)).any():
            steps[chromosome][1:] += MAP_WEIGHT * (gaps / gaps.mean() - 1)
    return Order(rows, np.cumsum(steps), chromosomes)


def closest(g: Genotypes, markers: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of `markers`, which of `anchors` is most correlated with it, and their squared correlation."""
    known = standardised(g, anchors)

    def best(piece: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        r2 = (standardised(g, piece) @ known.T) ** 2
        return r2.argmax(axis=1), r2.max(axis=1)

    which, r2 = zip(*parallel_map(best, np.array_split(markers, len(markers) // 512 + 1)), strict=True)
    return np.concatenate(which), np.concatenate(r2)


def _chained(g: Genotypes, rows: np.ndarray) -> np.ndarray:
    """Walk from marker to marker, always to the one most correlated with the last few. Others join their best proxy."""
    taken = evenly(len(rows), MOST_ANCHORS)
    anchors, others = rows[taken], np.delete(rows, taken)
    values = standardised(g, anchors)
    r2 = (values @ values.T) ** 2
    chain, pull, used = np.empty(len(anchors), int), np.zeros(len(anchors), np.float32), np.zeros(len(anchors), "f4")
    for step in range(len(chain)):
        chain[step] = last = np.argmax(pull - used)
        pull, used[last] = 0.7 * pull + r2[last], np.inf

    def linkage(order: np.ndarray) -> float:
        return sum(
            r2[order[lag:], order[:-lag]].sum() - r2[order[lag:], order[:-lag][::-1]].sum() for lag in (1, 4, 16)
        )

    if linkage(np.arange(len(chain))) > 0.5 * linkage(chain):  # Many files without a map are in the genome's order.
        return rows
    beside = np.append(np.arange(len(chain)), closest(g, others, anchors[chain])[0] if len(others) else others)
    return np.append(anchors[chain], others)[np.argsort(beside, kind="stable")]
