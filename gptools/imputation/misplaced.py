"""Find markers that are not linked to their neighbours on the map, but to markers somewhere else."""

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


def misplaced_markers(g: Genotypes) -> pd.DataFrame:
    """The markers whose r2 with one distant region is high, and several times that with any neighbour.

    Population structure correlates a marker with many chromosomes, so only one may stand out. The table has
    `agreement`, the largest correlation with a neighbour, and `fits_near`.
    """
    dense = well_called(calls_by_sample(g))
    g = g.take(samples=dense[some(len(dense), MOST_SAMPLES)])
    chrom, rows = mapped_chromosomes(g.markers), genome_order(g.markers)
    counts, means, variances = marker_moments(g)
    rows = rows[((chrom >= 0) & (counts * variances >= FEWEST_CARRIERS / g.ploidy))[rows]]
    if len(rows) < 3:
        return pd.DataFrame({"agreement": [], "fits_near": []}, g.markers.index[:0])
    g, chrom = g.filled(g.ploidy * means).take(markers=rows), chrom[rows]

    def neighbourhood(core: slice, span: slice) -> np.ndarray:
        """The r2 of each marker in the core with each neighbour."""
        values, here, there = standardised(g, span), np.arange(core.start, core.stop), np.arange(span.start, span.stop)
        apart = np.abs(here[:, None] - there)
        beside = (apart > 0) & (apart <= NEIGHBOURS) & (chrom[core, None] == chrom[span])
        return (values[here - span.start] @ values.T) ** 2 * beside

    every = windows(slice(0, len(rows)), 256, NEIGHBOURS)
    near = np.concatenate(list(parallel_map(lambda window: neighbourhood(*window).max(axis=1), every)))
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
    return pd.DataFrame(
        {"agreement": np.sqrt(near[misplaced]), "fits_near": names[list(found.values())]}, names[misplaced]
    )
