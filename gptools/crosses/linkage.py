"""Where markers lie in Morgans, from whatever the map gives."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools.genotypes import plain_chromosomes

UNPLACED = ("0", "u", "un", "unk", "unknown", "unplaced", "unanchored", "unmapped")
MOST_PLACES, FINEST_STEP = 50_000, 0.001  # More markers than this are moved to a grid of this many Morgans.
USUAL_CM = (50, 400)  # The length of a chromosome, in nearly all species


@dataclass(frozen=True, eq=False)
class GeneticMap:
    order: np.ndarray
    """The markers' row positions along the genome."""
    gaps: np.ndarray
    """In that order, the Morgans to the next marker; infinite where that is not linked."""
    note: str
    """What was known, and what was assumed."""


def genetic_map(markers: pd.DataFrame, cm_per_mb: float = 1) -> GeneticMap:
    """Place markers in Morgans.

    A marker without centimorgans is placed by its base pairs between those that have them. One without a chromosome
    or a position, or on chromosome 0 or Un, is linked to no other.

    Parameters
    ----------
    markers
        `Genotypes.markers`.
    cm_per_mb
        For chromosomes that have base pairs and no centimorgans.

    Returns
    -------
    GeneticMap
    """
    if not 0 < cm_per_mb < np.inf:
        raise InputError(f"`cm_per_mb` must be above 0, not {cm_per_mb}.")
    given, mb = markers.reindex(columns=["cm", "pos"]).to_numpy(float, na_value=np.nan).T / [[1], [1e6]]
    codes, names = pd.factorize(markers["chrom"])
    codes = np.where(np.append(plain_chromosomes(pd.Series(names)).isin(UNPLACED), True)[codes], -1, codes)
    chromosomes = [rows for code, rows in pd.Series(codes).groupby(codes).indices.items() if code >= 0]
    in_morgans = _in_morgans(given, mb, chromosomes)
    cm, n_mapped, converted = np.full(len(markers), np.nan), 0, []
    for rows in chromosomes:
        if np.nan_to_num(given[rows]).any():
            cm[rows] = _completed(given[rows] * (100 if in_morgans else 1), mb[rows])
            n_mapped += np.isfinite(cm[rows]).sum()
        elif np.nan_to_num(mb[rows]).any():
            cm[rows] = mb[rows] * cm_per_mb
            converted.append(np.nanmax(cm[rows]) - np.nanmin(cm[rows]))
    morgans = cm / 100 if len(cm) <= MOST_PLACES else np.rint(cm / 100 / FINEST_STEP) * FINEST_STEP
    order = np.lexsort((morgans, codes))
    gaps = np.diff(morgans[order], append=np.nan)
    gaps[np.isnan(gaps) | (np.diff(codes[order], append=-1) != 0)] = np.inf
    return GeneticMap(order, gaps, _note(int(n_mapped), converted, cm, cm_per_mb, in_morgans))


def _in_morgans(given: np.ndarray, mb: np.ndarray, chromosomes: list[np.ndarray]) -> bool:
    """PLINK allows Morgans in the same column. No chromosome of so many base pairs has so few centimorgans."""
    if np.isnan(given).all():
        return False
    longest, longest_mb = (
        max((np.ptp(np.nan_to_num(values[rows])) for rows in chromosomes), default=0) for values in (given, mb)
    )
    return bool(0 < longest < min(6, 0.15 * longest_mb) and longest_mb > 15)


def _completed(cm: np.ndarray, mb: np.ndarray) -> np.ndarray:
    """Interpolate one chromosome's centimorgans. PLINK writes 0 for unknown, so a 0 beyond the start is one."""
    placed = mb > 0
    known = placed & np.isfinite(cm) & (cm != 0)
    if not known.any():
        return cm
    start = placed & (cm == 0) & (mb < mb[known].min())
    anchors = np.flatnonzero(known | start)
    anchors = anchors[np.argsort(mb[anchors], kind="stable")]
    return np.where(placed & ~known & ~start, np.interp(mb, mb[anchors], cm[anchors]), cm)


def _note(n_mapped: int, converted: list[float], cm: np.ndarray, cm_per_mb: float, in_morgans: bool) -> str:
    n_unplaced = int(np.isnan(cm).sum())
    if n_unplaced == len(cm):
        return (
            "The markers have no map, so they were taken to be unlinked. With many markers the real SDs are then "
            "larger, often several times: give a map if there is one."
        )
    sentences = []
    if n_mapped:
        sentences.append(
            "Linkage comes from the map's genetic positions, which are so small that they were read as Morgans."
            if in_morgans
            else "Linkage comes from the map's centimorgans."
        )
    if converted:
        lacking = f"{len(converted):,} of the chromosomes have" if n_mapped else "The map has"
        sentences.append(f"{lacking} no centimorgans, so {cm_per_mb:g} cM per Mb was assumed.")
        if not n_mapped and not USUAL_CM[0] <= max(converted) <= USUAL_CM[1]:
            sentences.append(
                f"The longest chromosome then has {max(converted):,.4g} cM, where most species have 100 to 200: "
                "set `cm_per_mb` for yours."
            )
    if n_unplaced:
        sentences.append(f"Markers without a place, taken to be unlinked: {n_unplaced:,}.")
    return " ".join(sentences)
