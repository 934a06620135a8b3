"""Where calls are kept: in a file, or packed four to a byte."""

import os
import tempfile
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gptools._numerics.dosages import unpack
from gptools.genotypes.matrix import Calls, Genotypes

ABSENT = -9  # A missing whole call. Not -1, whose meaning in a matrix is known only once all of it has been read.
MAPPED_BYTES = 1 << 26  # A few scattered rows can make a whole mapped file resident.
IN_MEMORY_BYTES = 1 << 25
SCRATCH_VARIABLE = "GPTOOLS_SCRATCH"  # `gptools run` names a folder that it clears, since kernels may be killed.


@dataclass(frozen=True)
class DiskCalls:
    """Rows in a file. It is mapped anew for each read, so that its pages do not stay resident."""

    path: Path
    shape: tuple[int, int]
    dtype: str
    offset: int = 0

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        if not out.size:
            return out
        windows = rows // max(1, MAPPED_BYTES // out[0].nbytes)
        with self.path.open("rb") as file:
            for window in np.unique(windows):
                inside = windows == window
                out[inside] = np.asarray(np.memmap(file, self.dtype, "r", self.offset, self.shape))[rows[inside]]
        return out

    def columns(self, start: int, stop: int) -> np.ndarray:
        block = np.empty((self.shape[0], min(stop, self.shape[1]) - start), self.dtype)
        with self.path.open("rb", buffering=0) as file:
            for number, row in enumerate(block):
                file.seek(self.offset + (number * self.shape[1] + start) * block.itemsize)
                file.readinto(row.data)
        return block


class _Spooled(DiskCalls):
    """Its file lasts only as long as it does, so a pickle must carry the calls themselves."""

    def __reduce__(self) -> tuple[object, ...]:
        return np.asarray, (np.fromfile(self.path, self.dtype).reshape(self.shape),)

    def __deepcopy__(self, memo: object) -> _Spooled:
        return self


@dataclass(frozen=True)
class PackedCalls:
    """Calls of 0, 1 or 2, behind rows of bytes that are coded as in PLINK's bed files."""

    rows: Calls
    n_samples: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape[0], self.n_samples

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return unpack(self.rows[rows], self.n_samples)


def as_fractional(calls: np.ndarray) -> np.ndarray:
    return np.where(calls < 0, np.float32("nan"), calls) if calls.dtype == np.int8 else calls


def can_be_packed(g: Genotypes) -> bool:
    return g.ploidy <= 2 and g.has_whole_calls


def stored_rows(g: Genotypes, block: slice) -> np.ndarray:
    """Some markers' calls as they are written to disk: four to a byte if they `can_be_packed`."""
    return pack(g.calls(block)) if can_be_packed(g) else np.ascontiguousarray(g.calls(block))


def packed_width(n_samples: int) -> int:
    return (n_samples + 3) // 4


def pack(calls: np.ndarray) -> np.ndarray:
    """The bytes that `PackedCalls` reads.

    >>> PackedCalls(pack(np.int8([[0, 1, 2, -1, 1]])), 5)[np.array([0])].clip(-1)
    array([[ 0,  1,  2, -1,  1]], dtype=int8)
    """
    codes = np.zeros((len(calls), 4 * packed_width(calls.shape[1])), np.uint8)
    codes[:, : calls.shape[1]] = (calls < 2).view(np.uint8) * np.uint8(2) + (calls == 0) - (calls < 0)
    fours = codes.view("<u4")
    return (fours * np.uint32(1 << 24 | 1 << 18 | 1 << 12 | 1 << 6) >> np.uint32(24)).astype(np.uint8)


def spool(blocks: Iterable[np.ndarray], n_columns: int) -> Calls:
    """Gather blocks of rows: in memory if they are small, else in a file that lasts as long as the result."""
    handle, name = tempfile.mkstemp(prefix="gptools-", suffix=".calls", dir=os.environ.get(SCRATCH_VARIABLE))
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
        calls = _Spooled(path, (sum(n for n, _ in layout), n_columns), dtypes.pop())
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
