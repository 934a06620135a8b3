"""Linkage disequilibrium, measured as the squared correlation of dosages."""

from collections.abc import Iterable
from typing import Any

import numba
import numpy as np
import pandas as pd

from gptools._util.parallel import serial_blas
from gptools.genotypes import Genotypes, genome_order


def standardised(g: Genotypes, markers: Any) -> np.ndarray:
    """Markers x samples, each row of mean 0 and length 1 (all 0 if constant), so that products are correlations."""
    rows = g.take(markers=markers).filled().dosages()
    rows -= rows[:, :1]  # so that a constant row is exactly zero
    rows -= rows.mean(axis=1, keepdims=True)
    length = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.divide(rows, length, out=rows, where=length > 0)


@serial_blas()
def clump(g: Genotypes, ranking: Iterable[str], *, r2: float = 0.2, window: int = 5_000_000) -> pd.Series:
    """For each marker of `ranking` (best first), the lead marker of its clump.

    The best free marker leads, and takes the free ones of its chromosome within `window` base pairs whose
    squared correlation with it is at least `r2`. Markers without a position are compared with one another.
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
    """A mask of markers to keep, so that none exceeds `r2` with a kept one among the `window` markers before it."""
    order = genome_order(g.markers)
    chrom = pd.factorize(g.markers["chrom"])[0][order]
    keep = np.ones(len(order), bool)
    for block in g.blocks():
        span = slice(max(block.start - window, 0), block.stop)
        _prune(standardised(g, order[span]), chrom[span], keep[span], block.start - span.start, r2, window)
    return keep[np.argsort(order)]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _prune(unit: np.ndarray, chrom: np.ndarray, keep: np.ndarray, first: int, r2: float, window: int) -> None:
    for marker in range(first, len(unit)):
        for other in range(marker - 1, max(marker - window, 0) - 1, -1):
            if keep[other] and chrom[other] == chrom[marker]:
                r = np.float32(0)
                for sample in range(unit.shape[1]):
                    r += unit[marker, sample] * unit[other, sample]
                if r * r > r2:
                    keep[marker] = False
                    break


@serial_blas()
def best_proxies(g: Genotypes, positions: np.ndarray, allowed: np.ndarray, *, window: int = 5_000_000) -> pd.DataFrame:
    """For each marker at `positions`, the other allowed one within `window` base pairs that has the highest r² with it.

    None of the markers at `positions` serves as a proxy. Markers without a position are compared with one another.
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
    """The distance, in base pairs, at which mean r² has fallen halfway from that of neighbours to its background.

    The background is that of random pairs. None if no two markers share a chromosome, or LD does not decay.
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
