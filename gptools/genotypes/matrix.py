"""The genotype matrix: marker-major, possibly on disk, read in blocks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numba
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gptools._util.cached import cached
from gptools._util.errors import InputError, examples
from gptools._util.parallel import parallel_map
from gptools.genotypes.markers import marker_table, positions_in

BLOCK_CALLS = 1 << 21  # 8 MB as float32: large enough for BLAS, small enough for the cache
MIN_BLOCK_MARKERS = 1024


class Calls(Protocol):
    """Markers x samples, in memory or on disk; a NumPy array is one. It is read from several threads at once.

    Whole calls are int8, negative where missing. Fractional dosages are float32, NaN where missing.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


class KinshipPool(Protocol):
    """Samples whose kinship is made once and serves any subset of them; see `kinship.pooled`."""

    def contains(self, g: Genotypes) -> bool: ...

    def among(self, g: Genotypes) -> np.ndarray: ...

    def between(self, g: Genotypes, reference: Genotypes) -> tuple[np.ndarray, np.ndarray]: ...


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
    pool: KinshipPool | None = None
    """It holds only at these markers and fill values."""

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

    @property
    def has_whole_calls(self) -> bool:
        return self.calls(slice(1)).dtype == np.int8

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
            view = replace(
                view, samples=self.samples[samples], source_rows=self.rows, source_columns=self.columns[samples]
            )
        if markers is not None:
            fill = None if self.fill is None else self.fill[markers]
            rows = self.rows[markers]
            if not np.array_equal(rows, self.rows):
                view = replace(view, markers=self.markers.iloc[markers], source_rows=rows, fill=fill, pool=None)
        return view

    def filled(self, values: ArrayLike | None = None) -> Genotypes:
        """A view without missing calls. With no `values` it keeps the fill it has, or takes these samples' means."""
        if values is not None:
            values = values.to_numpy() if isinstance(values, pd.Series) else values
            if np.shape(values) != (len(self.markers),):
                raise InputError(f"These genotypes have {len(self.markers):,} markers, not {np.size(values):,}.")
            return self if values is self.fill else replace(self, fill=np.asarray(values, np.float32), pool=None)
        return self if self.fill is not None else self.replace(fill=self.means.astype(np.float32))

    def replace(self, **changes: Any) -> Genotypes:
        """The same, with changes that leave the means as they are. If those are known, a pass is spared."""
        view = replace(self, **changes)
        vars(view).update({name: value for name, value in vars(self).items() if name == "means"})
        return view

    def calls(self, markers: Any = slice(None)) -> np.ndarray:
        """Markers x samples as stored (see `Calls`), never filled."""
        stored = self.source[self.rows[markers]]
        return stored if self._has_every_column else _gather(stored, self.columns)

    def dosages(self, markers: Any = slice(None), *, centre: np.ndarray | None = None) -> np.ndarray:
        """Markers x samples as float32. `centre`, if given, has a value to subtract for every marker of the view."""
        calls = self.calls(markers)
        shift = np.zeros(len(calls), np.float32) if centre is None else centre[markers].astype(np.float32)
        return _decode(calls, self._fill(markers), shift)

    def to_numpy(self) -> np.ndarray:
        """Samples x markers as float32, NaN where a call is missing and not filled."""
        return self.dosages().T

    def blocks(self) -> list[slice]:
        """Slices that cut the markers into pieces of a size that suits the cache."""
        size = max(MIN_BLOCK_MARKERS, BLOCK_CALLS // max(1, self.source.shape[1]))
        return [slice(start, start + size) for start in range(0, max(1, len(self.markers)), size)]

    def pieces(self, positions: np.ndarray) -> list[np.ndarray]:
        """Some markers' positions, cut into pieces of the size of `blocks()`."""
        return [positions[block] for block in self.blocks() if block.start < len(positions)]

    def map_blocks[Result](self, function: Callable[[slice], Result]) -> Iterator[Result]:
        """Apply `function` to each of `blocks()`, on all cores, and yield the results in order."""
        return parallel_map(function, self.blocks())

    def marker_sums(self, weights: np.ndarray) -> np.ndarray:
        """For each marker, the sum over samples of its centred dosage times `weights` (samples, or samples x k)."""
        if weights.ndim > 1:
            return np.column_stack([self.marker_sums(column) for column in weights.T])
        called, absent = self._weighted_calls(weights)
        return called + absent * self._fill(slice(None)) - self.means * weights.sum()

    def sample_sums(self, effects: np.ndarray) -> np.ndarray:
        """For each sample, the sum over markers of its dosage times `effects` (markers, or markers x k)."""
        if effects.ndim > 1:
            return np.column_stack([self.sample_sums(column) for column in effects.T])
        if len(effects) != len(self.markers):
            raise InputError(f"There are {len(effects):,} effects for {len(self.markers):,} markers.")
        effects = np.ascontiguousarray(effects, float)

        def sums(block: slice) -> np.ndarray:
            return _sum_markers(self.source[self.rows[block]], self._fill(block), effects[block])

        return sum(self.map_blocks(sums), np.zeros(self.source.shape[1]))[self.columns]

    @cached
    def means(self) -> np.ndarray:
        """Each marker's mean dosage; 0 for a marker without calls."""
        total, absent = self._weighted_calls(np.ones(len(self)))
        if self.fill is None:
            return total / np.maximum(len(self) - absent, 1)
        return (total + absent * self.fill) / max(len(self), 1)

    def _weighted_calls(self, weights: np.ndarray) -> np.ndarray:
        """For each marker: the weighted sum of its calls, and the weight of its missing ones."""
        spread = np.bincount(self.columns, weights, self.source.shape[1])  # Weights of 0 cost less than a gather.
        taken, unweighted = (spread == 1).view(np.int8), np.isin(spread, (0, 1)).all()

        def sums(block: slice) -> np.ndarray:
            stored = self.source[self.rows[block]]
            whole = unweighted and stored.dtype == np.int8
            return _count_samples(stored, taken) if whole else _sum_samples(stored, spread)

        return np.hstack(list(self.map_blocks(sums)))

    def _fill(self, markers: Any) -> np.ndarray:
        if self.fill is None:
            return np.full(len(self.rows[markers]), np.nan, np.float32)
        return np.array(self.fill[markers])  # A copy is contiguous and writable, so numba compiles one version.

    @cached
    def _has_every_column(self) -> bool:
        return np.array_equal(self.columns, np.arange(self.source.shape[1]))

    @cached
    def rows(self) -> np.ndarray:
        """Where the markers are in `source`."""
        return np.arange(self.source.shape[0]) if self.source_rows is None else self.source_rows

    @cached
    def columns(self) -> np.ndarray:
        """Where the samples are in `source`."""
        columns = np.arange(self.source.shape[1]) if self.source_columns is None else self.source_columns
        return np.ascontiguousarray(columns, dtype=np.uint32)  # Unsigned indices spare numba a wraparound test.


def _positions(known: pd.Index, wanted: Iterable[str], what: str) -> np.ndarray:
    names = pd.Index(wanted).astype("str")
    positions = positions_in(known, names)
    if (positions < 0).any():
        raise InputError(f"The genotypes lack some {what}: {examples(names[positions < 0])}.")
    return positions


@numba.njit(cache=True, nogil=True)
def _gather(stored: np.ndarray, columns: np.ndarray) -> np.ndarray:
    calls = np.empty((len(stored), len(columns)), stored.dtype)
    for marker in range(len(stored)):
        row, out = stored[marker], calls[marker]
        for sample in range(len(columns)):
            out[sample] = row[columns[sample]]
    return calls


@numba.njit(cache=True, nogil=True, forceinline=True)
def _is_called(call: Any) -> bool:
    return call == call if isinstance(call, np.float32) else call >= 0


@numba.njit(cache=True, nogil=True)
def _decode(calls: np.ndarray, fill: np.ndarray, shift: np.ndarray) -> np.ndarray:
    dosages = np.empty(calls.shape, np.float32)
    for marker in range(len(calls)):
        row, out, stand_in, offset = calls[marker], dosages[marker], fill[marker], shift[marker]
        for sample in range(len(row)):
            out[sample] = (np.float32(row[sample]) if _is_called(row[sample]) else stand_in) - offset
    return dosages


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _sum_samples(calls: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.empty((2, len(calls)))
    for marker in range(len(calls)):
        row, total, absent = calls[marker], 0.0, 0.0
        for sample in range(len(row)):
            called, weight = _is_called(row[sample]), weights[sample]
            total += weight * (np.float64(row[sample]) if called else 0.0)
            absent += 0.0 if called else weight
        sums[0, marker], sums[1, marker] = total, absent
    return sums


@numba.njit(cache=True, nogil=True)
def _count_samples(calls: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """`_sum_samples` of whole calls with weights of 0 and 1, in a fraction of the time."""
    sums = np.empty((2, len(calls)))
    for marker in range(len(calls)):
        row, total, absent = calls[marker], np.int32(0), np.int32(0)
        for sample in range(len(row)):
            call = np.int8(row[sample] & -taken[sample])
            total, absent = np.int32(total + np.uint8(max(call, np.int8(0)))), np.int32(absent + (np.uint8(call) >> 7))
        sums[0, marker], sums[1, marker] = total, absent
    return sums


@numba.njit(cache=True, nogil=True)
def _sum_markers(calls: np.ndarray, fill: np.ndarray, effects: np.ndarray) -> np.ndarray:
    sums = np.zeros(calls.shape[1])
    for marker in range(len(calls)):
        row, stand_in, effect = calls[marker], fill[marker], effects[marker]
        for sample in range(len(row)):
            sums[sample] += effect * (np.float32(row[sample]) if _is_called(row[sample]) else stand_in)
    return sums
