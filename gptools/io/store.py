"""Calls on disk: the temporary file behind a large text file, and the store that a study parses once."""

import json
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np
import pandas as pd

from gptools.errors import InputError
from gptools.files import atomic
from gptools.genotypes import Calls, Genotypes

ABSENT = -9  # A missing whole call. Not -1, whose meaning in a matrix is known only once all of it has been read.
BLOCK_BYTES = 1 << 23
IN_MEMORY_BYTES = 1 << 25
VERSION = 1


@dataclass(frozen=True)
class DiskCalls:
    """Rows in a file without a header. It is mapped anew for each read, so that its pages do not stay resident."""

    path: Path
    shape: tuple[int, int]
    dtype: str

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        if not all(self.shape):
            return np.empty(self.shape, self.dtype)[rows]
        return np.asarray(np.memmap(self.path, self.dtype, "r", shape=self.shape)).take(rows, axis=0)

    def columns(self, start: int, stop: int) -> np.ndarray:
        block = np.empty((self.shape[0], min(stop, self.shape[1]) - start), self.dtype)
        with self.path.open("rb", buffering=0) as file:
            for number, row in enumerate(block):
                file.seek((number * self.shape[1] + start) * block.itemsize)
                file.readinto(row.data)
        return block


@dataclass(frozen=True)
class StackedCalls:
    """The markers of several files with the same samples, one after another."""

    parts: Sequence[Genotypes]

    @property
    def shape(self) -> tuple[int, int]:
        return sum(len(part.markers) for part in self.parts), len(self.parts[0])

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        starts = np.cumsum([0, *(len(part.markers) for part in self.parts)])
        homes = np.searchsorted(starts, rows, side="right") - 1
        blocks = [part.calls(rows[homes == n] - starts[n]) for n, part in enumerate(self.parts)]
        if any(block.dtype != np.int8 for block in blocks):
            blocks = list(map(as_fractional, blocks))
        return np.concatenate(blocks)[np.argsort(np.argsort(homes, kind="stable"))]


def as_fractional(calls: np.ndarray) -> np.ndarray:
    return np.where(calls < 0, np.float32("nan"), calls) if calls.dtype == np.int8 else calls


def compact(values: np.ndarray) -> np.ndarray:
    """Dosages with NaN for missing, as int8 if all are whole and as float32 if not."""
    called = np.where(np.isnan(values), ABSENT, values)
    whole = ((called == np.rint(called)) & (np.abs(called) < 128)).all()
    return called.astype(np.int8) if whole else values.astype(np.float32)


def row_blocks(calls: Calls) -> Iterator[np.ndarray]:
    size = max(1, BLOCK_BYTES // 4 // max(1, calls.shape[1]))
    return (calls[np.arange(start, min(start + size, calls.shape[0]))] for start in range(0, calls.shape[0], size))


def spool(blocks: Iterable[np.ndarray], n_columns: int) -> Calls:
    """Gather blocks of rows: in memory if they are small, else in a file that lasts as long as the result."""
    handle, name = tempfile.mkstemp(prefix="gptools-", suffix=".calls")
    path, layout = Path(name), []
    try:
        with os.fdopen(handle, "w+b") as file:
            for block in blocks:
                file.write(np.ascontiguousarray(block).data)
                layout.append((len(block), block.dtype.name))
            file.seek(0)
            dtypes = {dtype for _, dtype in layout} or {"int8"}
            if len(dtypes) > 1:
                written = (np.fromfile(file, dtype, n * n_columns).reshape(n, n_columns) for n, dtype in layout)
                widened = (np.where(block == ABSENT, np.float32("nan"), block) for block in written)
                return spool(widened, n_columns)
        calls = DiskCalls(path, (sum(n for n, _ in layout), n_columns), dtypes.pop())
        if path.stat().st_size <= IN_MEMORY_BYTES:
            return np.fromfile(path, calls.dtype).reshape(calls.shape)
        weakref.finalize(calls, _remove_own, path, os.getpid())
        name = ""
        return calls
    finally:
        if name:
            path.unlink()


def _remove_own(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker must not take the file from its parent.
        path.unlink(missing_ok=True)


def transposed(calls: Calls) -> Calls:
    if not isinstance(calls, DiskCalls):
        return _transpose(np.asarray(calls))
    size = max(2048, BLOCK_BYTES // np.dtype(calls.dtype).itemsize // calls.shape[0])
    blocks = (_transpose(calls.columns(start, start + size)) for start in range(0, calls.shape[1], size))
    return spool(blocks, calls.shape[0])


@numba.njit(cache=True, nogil=True)
def _transpose(block: np.ndarray) -> np.ndarray:
    """In tiles that fit the cache, which NumPy's copy does not use."""
    out = np.empty(block.shape[::-1], block.dtype)
    for first in range(0, len(block), 32):
        tile = block[first : first + 32]
        for column in range(len(out)):
            for row in range(len(tile)):
                out[column, np.uint64(first + row)] = tile[row, column]
    return out


def store_genotypes(g: Genotypes, folder: str | os.PathLike[str]) -> None:
    """Write the calls, marker by marker, with the names, map, ploidy and notes. An earlier store is replaced."""
    folder = Path(folder)
    if folder.exists() and not (folder / "genotypes.json").is_file() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not a store of genotypes. Choose another folder.")
    with atomic(folder) as draft:
        draft.mkdir()
        with (draft / "calls.bin").open("wb") as file:
            for block in g.map_blocks(g.calls):
                file.write(np.ascontiguousarray(block).data)
        g.markers.reset_index().to_feather(draft / "markers.arrow", compression="uncompressed")
        facts = {
            "version": VERSION,
            "dtype": block.dtype.name,
            "ploidy": int(g.ploidy),
            "notes": {note: int(count) for note, count in g.notes.items()},
            "samples": g.samples.tolist(),
        }
        (draft / "genotypes.json").write_text(json.dumps(facts), encoding="utf-8")


def open_genotypes(folder: str | os.PathLike[str]) -> Genotypes:
    """Open what `store_genotypes` wrote. No calls are read until they are needed."""
    folder = Path(folder).resolve()
    try:
        facts = json.loads((folder / "genotypes.json").read_text(encoding="utf-8"))
        markers = pd.read_feather(folder / "markers.arrow").set_index("marker")
        calls = DiskCalls(folder / "calls.bin", (len(markers), len(facts["samples"])), facts["dtype"])
        size = len(markers) * len(facts["samples"]) * np.dtype(calls.dtype).itemsize
        if facts["version"] != VERSION or calls.path.stat().st_size != size:
            raise ValueError("it is incomplete, or from another version")
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{folder} is not a usable store of genotypes ({error}). Delete it and run again.") from None
    samples = pd.Index(facts["samples"], dtype="str", name="sample")
    return Genotypes(calls, samples, markers, facts["ploidy"], facts["notes"])
