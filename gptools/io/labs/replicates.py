"""Laboratories run some samples twice. Their calls are joined, unless they show two different lines."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.genotypes import Genotypes
from gptools.genotypes.calls import as_fractional, spool
from gptools.io.store import compact

LEAST_CONCORDANCE = 0.9
FEW_CONFLICTS = 3  # On a small panel, so many can be chance.


def join_replicates(path: Path, g: Genotypes, notes: Counter[str]) -> Genotypes:
    """One column for each name. A call stands where the copies that have it agree."""
    if g.samples.is_unique or (g.samples == "").any():
        return g
    owners, names = pd.factorize(g.samples)
    later = np.flatnonzero(g.samples.duplicated())
    first = np.flatnonzero(~g.samples.duplicated())
    compared, differing = np.zeros((2, len(names)), np.int64)

    def blocks() -> Iterator[np.ndarray]:
        for calls in g.map_blocks(lambda block: as_fractional(g.calls(block))):
            joined, conflicts = calls[:, first], np.zeros((len(calls), len(names)), bool)
            for column in later:
                owner = owners[column]
                gaps = np.abs(joined[:, owner] - calls[:, column])
                compared[owner] += np.count_nonzero(gaps >= 0)
                differing[owner] += np.count_nonzero(gaps >= 0.5)
                conflicts[:, owner] |= gaps >= 0.5
                joined[:, owner] = np.where(np.isnan(joined[:, owner]), calls[:, column], joined[:, owner])
            yield compact(np.where(conflicts, np.nan, joined))

    source = spool(blocks(), len(names))
    check_replicates(path, names, np.bincount(owners) > 1, compared, differing, notes)
    return replace(g, source=source, samples=names, source_rows=None, source_columns=None)


def check_replicates(
    path: Path, names: pd.Index, repeated: np.ndarray, compared: np.ndarray, differing: np.ndarray, notes: Counter[str]
) -> None:
    """Refuse copies that are too unlike, and count the others. Each array has an entry for each sample."""
    discordant = np.flatnonzero(differing > np.maximum(FEW_CONFLICTS, (1 - LEAST_CONCORDANCE) * compared))
    if len(discordant):
        one = discordant[0]
        raise InputError(
            f"{path} holds {examples(names[discordant])} more than once, with other calls. The copies of "
            f'"{names[one]}" agree at {1 - differing[one] / compared[one]:.1%} of {compared[one]:,} calls '
            "(concordance), so they may be different lines. Rename or remove one."
        )
    notes[f"samples that were run more than once, joined ({examples(names[repeated])})"] += int(repeated.sum())
    notes["calls on which a sample's copies disagree, taken as missing"] += int(differing.sum())
