"""BLUPF90's marker file: an ID, and then all of the sample's calls in one string."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes, marker_table
from gptools.genotypes.calls import ABSENT, spool
from gptools.io.cells import chunks
from gptools.io.grid import Grid, Request
from gptools.io.head import Head
from gptools.io.numeric import levels_of

_ROW = re.compile(rb'[\s"]*([^\t,;"]*?)[\s,;"\']+([^\s,;"\']+)[\s,;"]*')
_CALLS = re.compile(r"\d{5,}|(\d\.\d\d){3,}\d?\.?\d?")
_MISSING = (5, 9)


def is_marker_file(head: Head) -> bool:
    """A header is allowed, though BLUPF90 has none."""
    rows = [[cell for cell in cells if cell] for cells in head.glances.values() if any(cells)]
    strings = [len(cells) == 2 and bool(_CALLS.fullmatch(cells[1].lstrip("'"))) for cells in rows]
    return 2 * sum(strings) > len(strings) or strings == [False, True]


def read_marker_file(head: Head, request: Request) -> Genotypes:
    """Fractions have two decimals, as in 0.501.12. The markers are those of the map, in its order, or numbered."""
    path, names, levels = head.path, list[str](), set[float]()

    def rows() -> Iterator[np.ndarray]:
        number, width = 0, None
        for data, stop, _ in chunks(path):
            for line in data[:stop].splitlines():
                number += 1
                if not line.strip(b' \t,;"') or line.startswith(b"#"):
                    continue
                found = _ROW.fullmatch(line)
                calls = _numbers(found[2]) if found else None
                if calls is None and width is None and not re.search(rb"\d{5}", line):
                    request.notes["rows above the calls, left out"] += 1
                    continue
                if not found or calls is None:
                    raise InputError(
                        f"{path}, row {number} is not an ID and one string of 0, 1, 2 and 5. Correct it. A spreadsheet "
                        "turns such strings into numbers and loses them; then give the original file."
                    )
                if len(calls) != (width := width or len(calls)):
                    raise InputError(
                        f"{path}, row {number} has {len(calls):,} calls, and the rows above have {width:,}. Correct it "
                        "or, if the file is cut short or was saved by a spreadsheet, give the original."
                    )
                names.append(found[1].decode())
                yield calls[None]

    def coded(calls: np.ndarray) -> np.ndarray:
        missing = np.isin(calls, [code for code in _MISSING if code > (request.ploidy or 2)])
        request.notes["calls of 5 (or 9), taken as missing"] += int(missing.sum())
        calls = np.where(missing, np.int8(ABSENT) if calls.dtype == np.int8 else np.float32("nan"), calls)
        levels.update(levels_of(pd.unique(calls.ravel())))
        return calls

    stream = map(coded, rows())
    first = next(stream)
    cells = spool((row for part in ([first], stream) for row in part), first.shape[1])
    request = replace(request, ploidy=request.ploidy or 2)
    grid = Grid(path, pd.DataFrame(), cells, levels)
    return grid.genotypes(
        pd.Index(names, dtype="str"), _markers(head, first.shape[1], request), request, by_sample=True
    )


def _numbers(calls: bytes) -> np.ndarray | None:
    if calls.isdigit():
        return np.frombuffer(calls, np.int8) - np.int8(ord("0"))
    if len(calls) % 4 or calls[1::4].strip(b".") or len(digits := calls.replace(b".", b"")) != len(calls) // 4 * 3:
        return None
    hundredths = _numbers(digits) if digits.isdigit() else None
    return None if hundredths is None else (hundredths.reshape(-1, 3) @ [100, 10, 1] / 100).astype(np.float32)


def _markers(head: Head, n: int, request: Request) -> pd.DataFrame:
    numbers = pd.Index(range(1, n + 1)).astype("str")
    if not request.map or request.map[1].index.isin(numbers).all():
        request.notes["markers without names, numbered in the order of the file"] += n
        return marker_table(numbers)
    path, table = request.map
    if len(table) != n:
        raise InputError(
            f"{head.path} has {n:,} calls for each sample, but {path} lists {len(table):,} markers. The file names no "
            "markers, so its map needs one row for each, in the same order."
        )
    request.notes["markers named by the rows of the map, in their order"] += n
    return marker_table(table.index)
