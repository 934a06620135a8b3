"""A model's arrays as an .npz file. Genotypes pass through in blocks, since they may be larger than memory."""

import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from gptools.genotypes import Calls, Genotypes
from gptools.genotypes.calls import PackedCalls, can_be_packed, packed_width, spool, stored_rows

BLOCK_BYTES = 1 << 23


def write_weights(arrays: Mapping[str, np.ndarray | Genotypes], path: Path) -> None:
    """Genotypes become markers x samples, four to a byte if they `can_be_packed`."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, value in arrays.items():
            if isinstance(value, np.ndarray):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    npy.write_array(file, value, allow_pickle=False)
            else:
                _write_calls(value, archive, f"{name}.npy")


def _write_calls(g: Genotypes, archive: zipfile.ZipFile, name: str) -> None:
    packed, rows = can_be_packed(g), partial(stored_rows, g)
    first = rows(slice(1))
    header = npy.header_data_from_array_1_0(first) | {"shape": (len(g.markers), first.shape[1])}
    with archive.open(zipfile.ZipInfo(name) if packed else name, "w", force_zip64=True) as file:  # Those shrink little.
        npy.write_array_header_1_0(file, header)
        for block in g.map_blocks(rows):
            file.write(block.data)


def read_calls(weights: np.lib.npyio.NpzFile, name: str, n_packed: int | None) -> Calls:
    """`n_packed` is the number of samples, if they are four to a byte."""
    assert weights.zip
    with weights.zip.open(f"{name}.npy") as file:
        npy.read_magic(file)
        (_, width), _, dtype = npy.read_array_header_1_0(file)
        size = max(1, BLOCK_BYTES // width // dtype.itemsize) * width * dtype.itemsize
        parts = iter(partial(file.read, size), b"")
        rows = spool((np.frombuffer(part, dtype).reshape(-1, width) for part in parts), width)
    if n_packed is not None and (rows.shape[1] != packed_width(n_packed) or dtype != np.uint8):
        raise ValueError("its genotypes do not fit their description")
    return rows if n_packed is None else PackedCalls(rows, n_packed)
