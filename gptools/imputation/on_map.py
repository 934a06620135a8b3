"""Check one set of genotypes against its own map."""

import numpy as np
import pandas as pd

from gptools._util.parallel import parallel_map
from gptools.genotypes import Genotypes, genome_order
from gptools.genotypes.cohorts import calls_by_sample
from gptools.imputation.calls import evenly, marker_moments, some, well_called
from gptools.imputation.order import closest, mapped_chromosomes, windows
from gptools.ld import standardised

MOST_SAMPLES, MOST_SEARCHED = 1000, 20_000
NEIGHBOURS = 50
FEWEST_CARRIERS = 10
LINKED, CONTRAST = 0.5, 3.0
MOST_MIRRORED = 0.05


def faults_on_map(g: Genotypes) -> pd.DataFrame:
    """The misplaced markers and the mirrored ones, with their `problem`, `agreement` and `fits_near`."""
    dense = well_called(calls_by_sample(g))
    g = g.take(samples=dense[some(len(dense), MOST_SAMPLES)])
    chrom, rows = mapped_chromosomes(g.markers), genome_order(g.markers)
    counts, means, variances = marker_moments(g)
    rows = rows[((chrom >= 0) & (counts * variances >= FEWEST_CARRIERS / g.ploidy))[rows]]
    if len(rows) < 3:
        return pd.DataFrame(index=g.markers.index[:0])
    g, chrom = g.filled(g.ploidy * means).take(markers=rows), chrom[rows]

    def neighbourhood(window: tuple[slice, slice]) -> np.ndarray:
        """For each marker in the core: its largest r2 with a neighbour, how many are linked, and how many inversely."""
        core, span = window
        values, here, there = standardised(g, span), np.arange(core.start, core.stop), np.arange(span.start, span.stop)
        apart = np.abs(here[:, None] - there)
        beside = (apart > 0) & (apart <= NEIGHBOURS) & (chrom[core, None] == chrom[span])
        r = values[here - span.start] @ values.T * beside
        linked = r * r >= LINKED
        return np.array([(r * r).max(axis=1), linked.sum(axis=1), (linked & (r < 0)).sum(axis=1)])

    near, linked, inverse = np.hstack(list(parallel_map(neighbourhood, windows(slice(0, len(rows)), 256, NEIGHBOURS))))
    mirrored = _mirrored(means[rows], linked, inverse)
    table = pd.DataFrame({"problem": "mirrored", "agreement": -np.sqrt(near[mirrored])}, g.markers.index[mirrored])
    return pd.concat([table, _misplaced(g, chrom, near)])


def _mirrored(frequencies: np.ndarray, linked: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """In a cross that counts one parent's alleles, a mask of the markers that count the other's.

    Under any other coding the sign of a correlation says nothing. Counting minor alleles makes most signs positive
    too, but leaves all frequencies on one side of one half.
    """
    judged = linked >= 3
    is_cross = np.mean(np.abs(frequencies - 0.5) < 0.2) > 0.9
    by_frequency = max(np.mean(frequencies <= 0.5), np.mean(frequencies >= 0.5)) > 1 - MOST_MIRRORED
    by_parent = is_cross and not by_frequency and inverse.sum() <= 2 * MOST_MIRRORED * linked.sum()
    return judged & (inverse > 2 / 3 * linked) & by_parent


def _misplaced(g: Genotypes, chrom: np.ndarray, near: np.ndarray) -> pd.DataFrame:
    """The markers whose r2 with one distant region is high, and several times that with any neighbour, `near`.

    Population structure correlates a marker with many chromosomes, so only one may stand out.
    """
    suspects, anchors = np.flatnonzero(near < 1 / CONTRAST), np.flatnonzero(near >= 1 / CONTRAST)
    suspects = suspects[np.argsort(near[suspects], kind="stable")[:MOST_SEARCHED]]
    found = {}
    if len(suspects) and len(anchors):
        anchors = anchors[evenly(len(anchors), MOST_SEARCHED)]
        which, far = closest(g, suspects, anchors)
        strong = far >= np.maximum(LINKED, CONTRAST * near[suspects])
        known = standardised(g, anchors)
        for suspect, best in zip(suspects[strong], which[strong], strict=True):
            r2 = (known @ standardised(g, [suspect])[0]) ** 2
            if r2[chrom[anchors] != chrom[anchors[best]]].max(initial=0) < r2[best] / 2:
                found[suspect] = anchors[best]
    names, misplaced = g.markers.index, list(found)
    columns = {"problem": "misplaced", "agreement": np.sqrt(near[misplaced]), "fits_near": names[list(found.values())]}
    return pd.DataFrame(columns, names[misplaced])
