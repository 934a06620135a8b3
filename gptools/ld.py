"""Linkage disequilibrium, measured as the squared correlation of dosages."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gptools._numerics.dosages import prune_linked
from gptools._util.parallel import serial_blas
from gptools.genotypes import Genotypes, genome_order
from gptools.genotypes.matrix import Positions


def standardised(g: Genotypes, markers: Positions) -> np.ndarray:
    """Scale dosages so that their products are correlations.

    Parameters
    ----------
    g, markers
        The genotypes, and the positions of some markers.

    Returns
    -------
    numpy.ndarray
        Markers x samples. Each row has mean 0 and length 1, or is all 0 if the marker is constant.
    """
    rows = g.take(markers=markers).filled().dosages()
    rows -= rows[:, :1]  # so that a constant row is exactly zero
    rows -= rows.mean(axis=1, keepdims=True)
    length = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.divide(rows, length, out=rows, where=length > 0)


@serial_blas()
def clump(g: Genotypes, ranking: Iterable[str], *, r2: float = 0.2, window: int = 5_000_000) -> pd.Series:
    """Group linked markers. The best free marker leads a clump, and takes the free ones that are linked to it.

    Parameters
    ----------
    g
        The samples in which LD is measured.
    ranking
        Marker names, best first.
    r2, window
        Linked markers have at least this r², and lie within so many base pairs on one chromosome. Markers without a
        position are compared with one another.

    Returns
    -------
    pandas.Series
        For each marker of `ranking`, the lead marker of its clump.
    """
    g = g.select(markers=ranking)
    names, pos = g.markers.index, g.markers["pos"].to_numpy(float, na_value=0)
    lead = np.full(len(names), -1)
    for members in g.markers.groupby("chrom", dropna=False).indices.values():
        members = members[np.argsort(pos[members], kind="stable")]
        unit, where = standardised(g, members), pos[members]
        starts, ends = np.searchsorted(where, where - window), np.searchsorted(where, where + window, side="right")
        for index in np.argsort(members):
            if lead[members[index]] < 0:
                near = slice(starts[index], ends[index])
                linked = members[near][np.square(unit[near] @ unit[index]) >= r2 - 1e-6]
                lead[linked[lead[linked] < 0]] = lead[members[index]] = members[index]
    return pd.Series(names[lead], names, name="lead")


def prune(g: Genotypes, *, r2: float, window: int = 50) -> np.ndarray:
    """Thin markers by LD, walking along the genome.

    Parameters
    ----------
    g
        The samples in which LD is measured.
    r2, window
        No kept marker exceeds `r2` with a kept one among the `window` markers before it.

    Returns
    -------
    numpy.ndarray
        A mask of the markers to keep.
    """
    order = genome_order(g.markers)
    chrom = pd.factorize(g.markers["chrom"])[0][order]
    keep = np.ones(len(order), bool)
    for block in g.blocks():
        span = slice(max(block.start - window, 0), block.stop)
        prune_linked(standardised(g, order[span]), chrom[span], keep[span], block.start - span.start, r2, window)
    return keep[np.argsort(order)]


@serial_blas()
def best_proxies(g: Genotypes, positions: np.ndarray, allowed: np.ndarray, *, window: int = 5_000_000) -> pd.DataFrame:
    """Find the best substitute for each of some markers.

    Parameters
    ----------
    g
        The samples in which LD is measured.
    positions
        The markers that need a proxy. None of them serves as one.
    allowed
        A mask of the markers that may serve.
    window
        The farthest distance, in base pairs. Markers without a position are compared with one another.

    Returns
    -------
    pandas.DataFrame
        By marker: the `proxy` with the highest r², and that `r2`; missing where there is none.
    """
    names, pos = g.markers.index, g.markers["pos"].to_numpy(float, na_value=0)
    wanted = np.isin(np.arange(len(names)), positions)
    best, best_r2 = np.full(len(names), -1), np.zeros(len(names))
    for members in g.markers.groupby("chrom", dropna=False).indices.values():
        own, others = members[wanted[members]], members[allowed[members] & ~wanted[members]]
        if not len(own):
            continue
        unit = standardised(g, own)
        for piece in g.pieces(others):
            r2 = np.square(unit @ standardised(g, piece).T) * (np.abs(pos[own, None] - pos[piece]) <= window)
            better = r2.max(axis=1) > best_r2[own]
            best[own[better]], best_r2[own[better]] = piece[r2.argmax(axis=1)[better]], r2.max(axis=1)[better]
    table = pd.DataFrame({"proxy": names[best[positions]], "r2": best_r2[positions].clip(max=1)}, names[positions])
    return table.where(table["r2"] > 0)


def decay_distance(g: Genotypes, *, n_anchors: int = 1000, seed: int = 1) -> int | None:
    """The distance at which mean r² has fallen halfway from that of neighbours to that of random pairs.

    Parameters
    ----------
    g
        The samples in which LD is measured.
    n_anchors, seed
        The number of random markers from which distances are measured, and their seed.

    Returns
    -------
    int or None
        Base pairs. None if too few markers share a chromosome, or LD does not decay.
    """
    order = genome_order(g.markers)
    order = order[g.markers[["chrom", "pos"]].notna().all(axis=1).to_numpy()[order]]
    if len(order) < 2:
        return None
    rng = np.random.default_rng(seed)
    chrom, pos = pd.factorize(g.markers["chrom"])[0][order], g.markers["pos"].to_numpy(float, na_value=0)[order]
    anchors = rng.choice(len(order), min(n_anchors, len(order)), replace=False)
    unit = standardised(g, order[anchors])

    def r2_with(others: np.ndarray) -> np.ndarray:
        return np.square(np.einsum("ms,ms->m", unit, standardised(g, order[others])))

    pairs = []
    for step in np.unique(np.geomspace(1, len(order), 40).astype(int)):
        others = (anchors + step) % len(order)
        linked = (chrom[others] == chrom[anchors]) & (others > anchors)
        pairs.append(pd.DataFrame({"distance": pos[others] - pos[anchors], "r2": r2_with(others)})[linked])
    table = pd.concat(pairs).sort_values("distance")
    if len(table) < 100:
        return None
    curve = table.groupby(np.arange(len(table)) * 30 // len(table)).mean()
    background, nearest = r2_with(rng.integers(len(order), size=len(anchors))).mean(), curve["r2"].iloc[0]
    fallen = curve["distance"][curve["r2"] <= (nearest + background) / 2]
    return round(fallen.iloc[0]) if nearest > background and len(fallen) else None
