"""Calls as the readers gather them, and the store that a study parses once."""

import json
import mmap
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gptools._numerics.dosages import transpose
from gptools._util.errors import InputError, examples
from gptools._util.files import atomic
from gptools.genotypes import Calls, Genotypes
from gptools.genotypes.calls import ABSENT, DiskCalls, PackedCalls, spool, stored_rows

BLOCK_BYTES = 1 << 23
VERSION = 1
FILES = ("genotypes.json", "markers.arrow", "calls.bin")


def compact(values: np.ndarray) -> np.ndarray:
    """Dosages with NaN for missing, as int8 if all are whole and as float32 if not."""
    called = np.where(np.isnan(values), ABSENT, values)
    whole = ((called == np.rint(called)) & (np.abs(called) < 128)).all()
    return called.astype(np.int8) if whole else values.astype(np.float32)


def row_blocks(calls: Calls) -> Iterator[np.ndarray]:
    size = max(1, BLOCK_BYTES // 4 // max(1, calls.shape[1]))
    return (calls[np.arange(start, min(start + size, calls.shape[0]))] for start in range(0, calls.shape[0], size))


def transposed(calls: Calls) -> Calls:
    if not isinstance(calls, DiskCalls):
        return transpose(np.asarray(calls))
    size = max(2048, BLOCK_BYTES // np.dtype(calls.dtype).itemsize // calls.shape[0])
    blocks = (transpose(calls.columns(start, start + size)) for start in range(0, calls.shape[1], size))
    return spool(blocks, calls.shape[0])


def store_genotypes(g: Genotypes, folder: str | os.PathLike[str]) -> None:
    """Write genotypes in a form that opens at once.

    Parameters
    ----------
    g
        Their calls, names, map, ploidy and notes are kept.
    folder
        An earlier store is replaced. A folder that holds anything else is refused.
    """
    folder = Path(folder)
    names = {path.name for path in folder.glob("*")}
    if folder.is_file() or (names and "genotypes.json" not in names):
        raise InputError(f"{folder} exists and is not a store of genotypes. Choose another folder.")
    if added := sorted(names - {name for name in FILES if (folder / name).is_file()}):
        raise InputError(f"{folder} holds {examples(added)} beside its genotypes. Move that, or choose another folder.")
    with atomic(folder) as draft:
        draft.mkdir()
        with (draft / "calls.bin").open("wb") as file:
            for block in g.map_blocks(partial(stored_rows, g)):
                file.write(block.data)
        markers = g.markers.reset_index()
        markers.to_feather(draft / "markers.arrow", compression="uncompressed", chunksize=len(markers))
        facts = {
            "version": VERSION,
            "dtype": block.dtype.name,
            "width": block.shape[1],
            "ploidy": int(g.ploidy),
            "notes": {note: int(count) for note, count in g.notes.items()},
            "samples": g.samples.tolist(),
            "file_of": dict(g.file_of),
        }
        (draft / "genotypes.json").write_text(json.dumps(facts), encoding="utf-8")


def open_genotypes(folder: str | os.PathLike[str]) -> Genotypes:
    """Open a store of genotypes.

    Parameters
    ----------
    folder
        What `store_genotypes` wrote.

    Returns
    -------
    Genotypes
        No calls are read until they are needed.
    """
    folder = Path(folder).resolve()
    try:
        facts = json.loads((folder / "genotypes.json").read_text(encoding="utf-8"))
        markers = _mapped_table(folder / "markers.arrow")
        calls = DiskCalls(folder / "calls.bin", (len(markers), facts["width"]), facts["dtype"])
        size = len(markers) * facts["width"] * np.dtype(calls.dtype).itemsize
        if facts["version"] != VERSION or calls.path.stat().st_size != size:
            raise ValueError("it is incomplete, or from another version")
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{folder} is not a usable store of genotypes ({error}). Delete it and run again.") from None
    samples = pd.Index(facts["samples"], dtype="str", name="sample")
    source: Calls = PackedCalls(calls, len(samples)) if calls.dtype == "uint8" else calls
    return Genotypes(source, samples, markers, facts["ploidy"], facts["notes"], file_of=facts.get("file_of", {}))


def _mapped_table(path: Path) -> pd.DataFrame:
    """A table that takes memory only for the parts that are read."""
    with path.open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    table = pa.ipc.open_file(pa.py_buffer(mapping)).read_pandas().set_index("marker")
    if hasattr(mmap, "MADV_DONTNEED"):  # Opening it has touched every column.
        mapping.madvise(mmap.MADV_DONTNEED)
    return table
