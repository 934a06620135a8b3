"""The genotype matrix: marker-major, possibly on disk, read in blocks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike

from gptools._numerics.dosages import count_samples, decode, sum_markers, sum_samples
from gptools._util.cached import cached
from gptools._util.errors import InputError, examples
from gptools._util.parallel import parallel_map
from gptools.genotypes.markers import marker_table, positions_in

type Positions = slice | np.ndarray | pd.Series | list[int]
"""Numbers counted from 0, or a mask."""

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
    """Counts of the `alt` allele. Selecting and imputing give views: no calls are copied until a block is read.

    Parameters
    ----------
    source
        The calls, markers x samples. Most users get them from `read_genotypes` or `from_numpy`.
    samples
        The samples' names.
    markers
        Indexed by marker: chrom, pos, ref, alt, and cm where the map has centimorgans.
    ploidy
        The largest dosage.

    Examples
    --------
    >>> g = Genotypes.from_numpy([[0, 2], [2, np.nan], [1, 0]], samples=["a", "b", "c"])
    >>> g.select(samples=["b", "c"]).filled().to_numpy()
    array([[2., 0.],
           [1., 0.]], dtype=float32)
    """

    source: Calls
    samples: pd.Index
    markers: pd.DataFrame
    ploidy: int = 2
    notes: Mapping[str, int] = field(default_factory=dict)
    """What the reader left out or reinterpreted, in words, and how often."""
    fill: np.ndarray | None = None
    """For each marker, the dosage that stands in for a missing call."""
    source_rows: np.ndarray | None = None
    source_columns: np.ndarray | None = None
    pool: KinshipPool | None = None
    """It holds only at these markers and imputed values."""
    file_of: Mapping[str, str] = field(default_factory=dict)
    """Where platforms were merged: by sample, the file whose calls stand."""

    @classmethod
    def from_numpy(
        cls,
        dosages: ArrayLike,
        *,
        samples: Iterable[str] | None = None,
        markers: pd.DataFrame | None = None,
        ploidy: int = 2,
    ) -> Genotypes:
        """Wrap an array.

        Parameters
        ----------
        dosages
            Samples x markers, with NaN where a call is missing.
        samples
            Names; by default "0", "1" and so on.
        markers
            From `marker_table`; by default numbered and without positions.
        ploidy
            The largest dosage.

        Returns
        -------
        Genotypes
            Their calls are float32.
        """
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

    def __getitem__(self, key: Positions | tuple[Positions, Positions | EllipsisType]) -> Genotypes:
        """Take samples, and optionally markers, by position, as scikit-learn's splitters do."""
        samples, markers = key if isinstance(key, tuple) else (key, ...)
        return self.take(samples=samples, markers=None if markers is ... else markers)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.to_numpy(), dtype=dtype)

    def select(self, *, samples: Iterable[str] | None = None, markers: Iterable[str] | None = None) -> Genotypes:
        """Take samples and markers by name.

        Parameters
        ----------
        samples, markers
            Names, in the order wanted; None for all.

        Returns
        -------
        Genotypes
            A view.
        """
        return self.take(
            samples=None if samples is None else _positions(self.samples, samples, "samples"),
            markers=None if markers is None else _positions(self.markers.index, markers, "markers"),
        )

    def take(self, *, samples: Positions | None = None, markers: Positions | None = None) -> Genotypes:
        """Take samples and markers by position.

        Parameters
        ----------
        samples, markers
            Positions, a mask or a slice; None for all.

        Returns
        -------
        Genotypes
            A view.
        """
        view = self
        if samples is not None:
            columns = self.columns[samples]
            view = replace(view, samples=self.samples[samples], source_rows=self.rows, source_columns=columns)
        if markers is not None:
            fill = None if self.fill is None else self.fill[markers]
            rows = self.rows[markers]
            if not np.array_equal(rows, self.rows):
                view = replace(view, markers=self.markers.iloc[markers], source_rows=rows, fill=fill, pool=None)
        return view

    def filled(self, values: ArrayLike | None = None) -> Genotypes:
        """Impute the missing calls.

        Parameters
        ----------
        values
            For each marker, the dosage to impute. By default those already chosen, or else these samples' means.

        Returns
        -------
        Genotypes
            A view without missing calls.
        """
        if values is not None:
            values = values.to_numpy() if isinstance(values, pd.Series) else values
            if np.shape(values) != (len(self.markers),):
                raise InputError(f"These genotypes have {len(self.markers):,} markers, not {np.size(values):,}.")
            return self if values is self.fill else replace(self, fill=np.asarray(values, np.float32), pool=None)
        return self if self.fill is not None else self.replace(fill=self.means.astype(np.float32))

    def replace(self, **changes: Any) -> Genotypes:
        """Change some fields. Means that are already known are kept, which spares a pass.

        Parameters
        ----------
        **changes
            Fields whose new values leave the markers' means as they are.

        Returns
        -------
        Genotypes
            A view.
        """
        view = replace(self, **changes)
        vars(view).update({name: value for name, value in vars(self).items() if name == "means"})
        return view

    def calls(self, markers: Positions = slice(None)) -> np.ndarray:
        """Read calls as they are stored, never imputed.

        Parameters
        ----------
        markers
            Positions, a mask or a slice.

        Returns
        -------
        numpy.ndarray
            Markers x samples; see `Calls`.
        """
        stored = self.source[self.rows[markers]]
        return stored if self._has_every_column else stored.take(self.columns, axis=1)

    def dosages(self, markers: Positions = slice(None), *, centre: np.ndarray | None = None) -> np.ndarray:
        """Read the dosages of some markers.

        Parameters
        ----------
        markers
            Positions, a mask or a slice.
        centre
            A value to subtract, for every marker of the view.

        Returns
        -------
        numpy.ndarray
            Markers x samples as float32, NaN where a call is missing and not imputed.
        """
        calls = self.calls(markers)
        shift = np.zeros(len(calls), np.float32) if centre is None else centre[markers].astype(np.float32)
        return decode(calls, self._fill(markers), shift)

    def to_numpy(self) -> np.ndarray:
        """Read all dosages.

        Returns
        -------
        numpy.ndarray
            Samples x markers as float32, NaN where a call is missing and not imputed.
        """
        return self.dosages().T

    def blocks(self) -> list[slice]:
        """Cut the markers into blocks of a size that suits the cache.

        Returns
        -------
        list of slice
            In the markers' order.
        """
        size = max(MIN_BLOCK_MARKERS, BLOCK_CALLS // max(1, self.source.shape[1]))
        return [slice(start, start + size) for start in range(0, max(1, len(self.markers)), size)]

    def pieces(self, positions: np.ndarray) -> list[np.ndarray]:
        """Cut some of the markers into pieces of the size of `blocks()`.

        Parameters
        ----------
        positions
            The markers' positions.

        Returns
        -------
        list of numpy.ndarray
            The positions, in the same order.
        """
        return [positions[block] for block in self.blocks() if block.start < len(positions)]

    def map_blocks[Result](self, function: Callable[[slice], Result]) -> Iterator[Result]:
        """Work through the markers on all cores, without holding them all in memory.

        Parameters
        ----------
        function
            It is called with each of `blocks()`.

        Returns
        -------
        Iterator
            The results, in order.
        """
        return parallel_map(function, self.blocks())

    def marker_sums(self, weights: np.ndarray) -> np.ndarray:
        """Multiply the centred dosages by a value for each sample.

        Parameters
        ----------
        weights
            Samples, or samples x k.

        Returns
        -------
        numpy.ndarray
            Markers (x k): the sums over samples.
        """
        if weights.ndim > 1:
            return np.column_stack([self.marker_sums(column) for column in weights.T])
        called, absent = self._weighted_calls(weights)
        return called + absent * self._fill(slice(None)) - self.means * weights.sum()

    def sample_sums(self, effects: np.ndarray) -> np.ndarray:
        """Multiply the dosages by a value for each marker.

        Parameters
        ----------
        effects
            Markers, or markers x k.

        Returns
        -------
        numpy.ndarray
            Samples (x k): the sums over markers.
        """
        if effects.ndim > 1:
            return np.column_stack([self.sample_sums(column) for column in effects.T])
        if len(effects) != len(self.markers):
            raise InputError(f"There are {len(effects):,} effects for {len(self.markers):,} markers.")
        effects = np.ascontiguousarray(effects, float)

        def sums(block: slice) -> np.ndarray:
            return sum_markers(self.source[self.rows[block]], self._fill(block), effects[block])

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
            return count_samples(stored, taken) if whole else sum_samples(stored, spread)

        return np.hstack(list(self.map_blocks(sums)))

    def _fill(self, markers: Positions) -> np.ndarray:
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
        return np.ascontiguousarray(columns, dtype=np.intp)


def _positions(known: pd.Index, wanted: Iterable[str], what: str) -> np.ndarray:
    names = pd.Index(wanted).astype("str")
    positions = positions_in(known, names)
    if (positions < 0).any():
        raise InputError(f"The genotypes lack some {what}: {examples(names[positions < 0])}.")
    return positions
