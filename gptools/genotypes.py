"""The genotype matrix: marker-major, possibly on disk, read in blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numba
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gptools._lazy import cached
from gptools.errors import InputError, examples
from gptools.parallel import parallel_map

Result = TypeVar("Result")

BLOCK_CALLS = 1 << 21  # 8 MB as float32: large enough for BLAS, small enough for the cache
MIN_BLOCK_MARKERS = 1024


class Calls(Protocol):
    """Markers x samples, in memory or on disk; a NumPy array is one. It is read from several threads at once.

    Whole calls are int8, negative where missing. Fractional dosages are float32, NaN where missing.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


def marker_table(
    names: Iterable[str], *, chrom: Any = None, pos: Any = None, ref: Any = None, alt: Any = None
) -> pd.DataFrame:
    """Build `Genotypes.markers`. What is not known is missing."""
    index = pd.Index(names, dtype="str", name="marker")
    columns = {"chrom": (chrom, "str"), "pos": (pos, "Int64"), "ref": (ref, "str"), "alt": (alt, "str")}
    return pd.DataFrame(
        {
            name: pd.Series(None if values is None else pd.array(values, dtype=dtype), index=index, dtype=dtype)
            for name, (values, dtype) in columns.items()
        }
    )


@dataclass(frozen=True, eq=False, repr=False)
class Genotypes:
    """Counts of the `alt` allele. Selecting and filling give views: no calls are copied until a block is read.

    >>> g = Genotypes.from_numpy([[0, 2], [2, np.nan], [1, 0]], samples=["a", "b", "c"])
    >>> g.select(samples=["b", "c"]).filled().to_numpy()
    array([[2., 0.],
           [1., 0.]], dtype=float32)
    """

    source: Calls
    samples: pd.Index
    markers: pd.DataFrame
    """Indexed by marker: chrom, pos, ref, alt."""
    ploidy: int = 2
    notes: Mapping[str, int] = field(default_factory=dict)
    """What the reader left out or reinterpreted, in words, and how often."""
    fill: np.ndarray | None = None
    """For each marker, the dosage that stands in for a missing call."""
    source_rows: np.ndarray | None = None
    source_columns: np.ndarray | None = None

    @classmethod
    def from_numpy(
        cls,
        dosages: ArrayLike,
        *,
        samples: Iterable[str] | None = None,
        markers: pd.DataFrame | None = None,
        ploidy: int = 2,
    ) -> Genotypes:
        """Wrap a samples x markers array with NaN where a call is missing."""
        source = np.ascontiguousarray(np.asarray(dosages, dtype=np.float32).T)
        n_markers, n_samples = source.shape
        names = pd.Index(range(n_samples) if samples is None else samples, name="sample").astype("str")
        if markers is None:
            markers = marker_table(pd.RangeIndex(n_markers).astype("str"))
        return cls(source, names, markers, ploidy)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.samples), len(self.markers)

    @property
    def has_map(self) -> bool:
        return bool((self.markers["chrom"].notna() & self.markers["pos"].notna()).any())

    def __len__(self) -> int:
        return len(self.samples)

    def __repr__(self) -> str:
        return f"<Genotypes: {self.shape[0]:,} samples x {self.shape[1]:,} markers, ploidy {self.ploidy}>"

    def __getitem__(self, key: Any) -> Genotypes:
        """Take samples, and optionally markers, by position, as scikit-learn's splitters do."""
        samples, markers = key if isinstance(key, tuple) else (key, ...)
        return self.take(samples=samples, markers=None if markers is ... else markers)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.to_numpy(), dtype=dtype)

    def select(self, *, samples: Iterable[str] | None = None, markers: Iterable[str] | None = None) -> Genotypes:
        """The named samples and markers, in the order given."""
        return self.take(
            samples=None if samples is None else _positions(self.samples, samples, "samples"),
            markers=None if markers is None else _positions(self.markers.index, markers, "markers"),
        )

    def take(self, *, samples: Any = None, markers: Any = None) -> Genotypes:
        """Samples and markers by position, mask or slice."""
        view = self
        if samples is not None:
            view = replace(view, samples=self.samples[samples], source_columns=self._columns[samples])
        if markers is not None:
            fill = None if self.fill is None else self.fill[markers]
            view = replace(view, markers=self.markers.iloc[markers], source_rows=self._rows[markers], fill=fill)
        return view

    def filled(self, values: ArrayLike | None = None) -> Genotypes:
        """A view without missing calls. With no `values` it keeps the fill it has, or takes these samples' means."""
        if values is not None:
            return replace(self, fill=np.asarray(values, dtype=np.float32))
        if self.fill is not None:
            return self
        view = self.filled(self.means)
        view.__dict__["means"] = self.means  # Filling with the means leaves them as they are: spare a pass.
        return view

    def calls(self, markers: Any = slice(None)) -> np.ndarray:
        """Markers x samples as stored (see `Calls`), never filled."""
        return np.take(self.source[self._rows[markers]], self._columns, axis=1)

    def dosages(self, markers: Any = slice(None), *, centre: np.ndarray | None = None) -> np.ndarray:
        """Markers x samples as float32. `centre`, if given, has a value to subtract for every marker of the view."""
        rows = self._rows[markers]
        fill = np.full(len(rows), np.nan, np.float32) if self.fill is None else self.fill[markers]
        shift = np.zeros(len(rows), np.float32) if centre is None else centre[markers].astype(np.float32)
        stored = self.source[rows]
        return _decode(stored, self._columns, stored.dtype.kind == "i", fill, shift)

    def to_numpy(self) -> np.ndarray:
        """Samples x markers as float32, NaN where a call is missing and not filled."""
        return self.dosages().T

    def blocks(self) -> list[slice]:
        """Slices that cut the markers into pieces of a size that suits the cache."""
        size = max(MIN_BLOCK_MARKERS, BLOCK_CALLS // max(1, len(self.samples)))
        return [slice(start, start + size) for start in range(0, max(1, len(self.markers)), size)]

    def pieces(self, positions: np.ndarray) -> list[np.ndarray]:
        """Some markers' positions, cut into pieces of the size of `blocks()`."""
        return [positions[block] for block in self.blocks() if block.start < len(positions)]

    def map_blocks(self, function: Callable[[slice], Result]) -> Iterator[Result]:
        """Apply `function` to each of `blocks()`, on all cores, and yield the results in order."""
        return parallel_map(function, self.blocks())

    @cached
    def means(self) -> np.ndarray:
        """Each marker's mean dosage; 0 for a marker without calls."""
        return np.concatenate(list(self.map_blocks(lambda block: _row_means(self.dosages(block)))))

    @cached
    def _rows(self) -> np.ndarray:
        return np.arange(self.source.shape[0]) if self.source_rows is None else self.source_rows

    @cached
    def _columns(self) -> np.ndarray:
        columns = np.arange(self.source.shape[1]) if self.source_columns is None else self.source_columns
        return np.ascontiguousarray(columns, dtype=np.uint32)  # Unsigned indices spare numba a wraparound test.


def chromosome_order(names: Iterable[str]) -> list[str]:
    """Distinct chromosome names in natural order.

    >>> chromosome_order(["chr10", "chrX", "chr2", "chr2"])
    ['chr2', 'chr10', 'chrX']
    """
    distinct = pd.Series(names, dtype="str").dropna().drop_duplicates()
    padded = distinct.str.casefold().str.replace(r"\d+", lambda digits: digits[0].zfill(12), regex=True)
    return distinct.iloc[np.argsort(padded.to_numpy(), kind="stable")].tolist()


def genome_order(markers: pd.DataFrame) -> np.ndarray:
    """Positions that sort a table by `chrom` and `pos`. Unplaced markers come last, in the order they had."""
    names = chromosome_order(markers["chrom"])
    chrom = pd.Index(names, dtype="str").get_indexer(markers["chrom"])
    return np.lexsort((markers["pos"].to_numpy(float, na_value=np.inf), np.where(chrom < 0, len(names), chrom)))


def marker_places(table: pd.DataFrame) -> pd.Index:
    """chrom:pos, the same for chr1, Chr01, Gm01 and 1. Unplaced markers have none."""
    pos = table["pos"].astype("Int64")
    chrom = plain_chromosomes(table["chrom"])
    return pd.Index(chrom.mask(chrom == "0") + ":" + pos.where(pos.fillna(0) > 0).astype("str"))


def unique_match(available: pd.Index, wanted: pd.Index) -> np.ndarray:
    """For each wanted key its position in `available`; -1 if it is missing, absent, or there more than once."""
    single = np.flatnonzero(available.notna() & ~available.duplicated(keep=False))
    return np.append(single, -1)[available[single].get_indexer(wanted)]


def plain_chromosomes(names: pd.Series) -> pd.Series:
    """
    >>> plain_chromosomes(pd.Series(["Chr01", "Gm12", "1A"])).tolist()
    ['1', '12', '1a']
    """
    return (
        names.astype("str").str.lower().str.replace(r"^(chromosome|chrom|chr|ch|gm|lg)?[_ .]?0*(\w)", r"\2", regex=True)
    )


def _positions(known: pd.Index, wanted: Iterable[str], what: str) -> np.ndarray:
    names = pd.Index(wanted).astype("str")
    positions = known.get_indexer(names)
    if (positions < 0).any():
        raise InputError(f"The genotypes lack some {what}: {examples(names[positions < 0])}.")
    return positions


@numba.njit(cache=True, nogil=True)
def _decode(stored: np.ndarray, columns: np.ndarray, whole: bool, fill: np.ndarray, shift: np.ndarray) -> np.ndarray:
    dosages = np.empty((len(stored), len(columns)), np.float32)
    gathered = np.empty(len(columns), stored.dtype)
    lowest = np.float32(0 if whole else -np.inf)
    for marker in range(len(stored)):
        row, out, stand_in, offset = stored[marker], dosages[marker], fill[marker], shift[marker]
        for sample in range(len(columns)):  # Apart from the arithmetic, so that the latter vectorises.
            gathered[sample] = row[columns[sample]]
        for sample in range(len(columns)):
            value = np.float32(gathered[sample])
            out[sample] = (value if value >= lowest else stand_in) - offset
    return dosages


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _row_means(dosages: np.ndarray) -> np.ndarray:
    means = np.empty(len(dosages))
    for marker in range(len(dosages)):
        row, total, called = dosages[marker], 0.0, 0
        for sample in range(len(row)):
            present = not np.isnan(row[sample])
            total += row[sample] if present else 0.0
            called += present
        means[marker] = total / max(called, 1)
    return means
