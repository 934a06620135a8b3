"""A model's arrays as an .npz file. Genotypes pass through in blocks, since they may be larger than memory."""

import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from gptools._numerics.dosages import PAGE
from gptools.genotypes import Calls, Genotypes
from gptools.genotypes.calls import PackedCalls, can_be_packed, packed_width, spool, stored_rows
from gptools.genotypes.imputed import ImputedCalls, compacted, is_imputed, observed, recovered_shares

BLOCK_BYTES = 1 << 23


def write_weights(arrays: Mapping[str, np.ndarray | Genotypes], path: Path) -> None:
    """Genotypes become markers x samples, four to a byte if they `can_be_packed`. What was imputed is kept apart."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, value in arrays.items():
            if isinstance(value, np.ndarray):
                _write_array(value, archive, name)
            else:
                _write_calls(observed(value), archive, f"{name}.npy")
                if is_imputed(value):
                    _write_imputed(compacted(observed(value), value, recovered_shares(value)).source, archive, name)


def _write_array(value: np.ndarray, archive: zipfile.ZipFile, name: str) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        npy.write_array(file, value, allow_pickle=False)


def _write_imputed(calls: Calls, archive: zipfile.ZipFile, name: str) -> None:
    assert isinstance(calls, ImputedCalls)
    for part in "spans", "recovered", "ploidy":
        _write_array(np.asarray(getattr(calls, part)), archive, f"{name}_{part}")
    with archive.open(f"{name}_pages.npy", "w", force_zip64=True) as file:
        npy.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": calls.pages.shape})
        n_pages, size = calls.pages.shape[0], BLOCK_BYTES // PAGE
        for start in range(0, n_pages, size):
            file.write(calls.pages[np.arange(start, min(start + size, n_pages))].data)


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
    calls = _read_rows(weights, name, n_packed)
    if f"{name}_pages" not in weights:
        return calls
    spans, recovered, ploidy = (weights[f"{name}_{part}"] for part in ("spans", "recovered", "ploidy"))
    pages = _read_rows(weights, f"{name}_pages", None) if spans.any() else np.empty((0, PAGE), np.uint8)
    if (len(spans), len(recovered)) != calls.shape or pages.shape[1] != PAGE:
        raise ValueError("its imputed dosages do not fit its genotypes")
    return ImputedCalls(calls, pages, spans, recovered, int(ploidy))


def _read_rows(weights: np.lib.npyio.NpzFile, name: str, n_packed: int | None) -> Calls:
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
