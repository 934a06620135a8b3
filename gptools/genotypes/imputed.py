"""Imputed genotypes, kept as the observed calls and one byte for each missing one.

Fractional dosages would take four bytes for every call, and would forget which of them were observed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gptools._numerics.dosages import PAGE, gather_imputed, scatter_imputed
from gptools._util.cached import cached
from gptools.genotypes.calls import spool
from gptools.genotypes.matrix import Calls, Genotypes

MOST_KEPT = 20_000_000  # So few dosages stay in memory, since every fold reads them again.


@dataclass(frozen=True, eq=False)
class ImputedCalls:
    observed: Calls
    pages: Calls
    """Rows of `PAGE` bytes. A marker's imputed dosages follow one another, from the start of a page."""
    spans: np.ndarray
    """For each marker, its first page and its number of pages. Without pages, its missing calls stay missing."""
    recovered: np.ndarray
    """For each sample, the expected share of its dosages' variance that is known: 1 if all were called."""
    ploidy: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.observed.shape

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return self._whole[rows] if self.shape[0] * self.shape[1] <= MOST_KEPT else self._decoded(rows)

    @cached
    def _whole(self) -> np.ndarray:
        return self._decoded(np.arange(self.shape[0]))

    def _decoded(self, rows: np.ndarray) -> np.ndarray:
        first, count = self.spans[rows].T.astype(np.int64, order="C")
        starts = np.cumsum(count) - count
        pages = self.pages[np.arange(count.sum()) + np.repeat(first - starts, count)]
        return scatter_imputed(self.observed[rows], pages.ravel(), count, self.ploidy)


@dataclass(frozen=True)
class _View:
    g: Genotypes

    @property
    def shape(self) -> tuple[int, int]:
        return self.g.shape[::-1]

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return self.g.calls(rows)


def with_imputed(g: Genotypes, blocks: Iterable[tuple[np.ndarray, np.ndarray]], recovered: np.ndarray) -> Genotypes:
    """Give the missing calls of `g` their imputed dosages, to within 1/480 of the ploidy.

    Parameters
    ----------
    g
        The observed calls, which stay as they are.
    blocks
        In any order, the positions of some markers and their dosages, markers x samples.
    recovered
        As in `ImputedCalls`. It is not read here, so it may be filled in as the blocks are made.

    Returns
    -------
    Genotypes
        With fractional dosages. `observed` gives `g` back.
    """
    spans = np.zeros((len(g.markers), 2), np.uint32)

    def paged() -> Iterator[np.ndarray]:
        first = 0
        yield np.empty((0, PAGE), np.uint8)
        for positions, dosages in blocks:
            pages, count = gather_imputed(g.calls(positions), np.ascontiguousarray(dosages, np.float32), g.ploidy)
            spans[positions] = np.column_stack([first + np.cumsum(count) - count, count])
            first += len(pages)
            yield pages

    calls = g.source if g.source_rows is None and g.source_columns is None else _View(g)
    source = ImputedCalls(calls, spool(paged(), PAGE), spans, recovered, g.ploidy)
    return Genotypes(source, g.samples, g.markers, g.ploidy, g.notes)


def compacted(calls: Genotypes, dosages: Genotypes, recovered: np.ndarray) -> Genotypes:
    """`with_imputed`, from genotypes that hold the imputed dosages of the same samples and markers."""
    positions = np.arange(len(calls.markers))
    return with_imputed(calls, ((positions[block], dosages.calls(block)) for block in calls.blocks()), recovered)


def is_imputed(g: Genotypes) -> bool:
    return isinstance(g.source, ImputedCalls)


def observed(g: Genotypes) -> Genotypes:
    """The same samples and markers as they were called, with nothing imputed."""
    source = g.source.observed if isinstance(g.source, ImputedCalls) else g.source
    return replace(g, source=source, fill=None, pool=None)


def recovered_shares(g: Genotypes) -> np.ndarray:
    """For each sample, the expected share of its dosages' variance that is known; 1 for genotypes as they were read."""
    return g.source.recovered[g.columns] if isinstance(g.source, ImputedCalls) else np.ones(len(g))
