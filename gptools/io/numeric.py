"""Calls written as numbers: which of them mean missing, how they are coded, and the ploidy."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gptools._util.errors import InputError
from gptools.genotypes import Calls
from gptools.genotypes.calls import ABSENT, spool
from gptools.io import text
from gptools.io.store import compact, row_blocks
from gptools.io.tables import NUMBER

CODINGS = ("0/1/2", "-1/0/1")
_MISSING = pa.array(sorted(text.MISSING | {"n", "nn", "./.", "-9", "-9.0", "-99", "-999", "-999.0", "-9999"}))


def parse_dosages(spellings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where there is none; and which spellings are neither a number nor a missing call."""
    missing = pc.is_in(pc.ascii_lower(spellings), _MISSING)
    plain = pc.if_else(missing, None, spellings)
    try:
        numbers = plain.cast(pa.float64())
    except pa.ArrowInvalid:
        plain = pc.replace_substring(plain, ",", ".")
        numbers = pc.if_else(pc.match_substring_regex(plain, f"^{NUMBER}$"), plain, None).cast(pa.float64())
    values = numbers.to_numpy(zero_copy_only=False)
    values = np.where(np.isin(values, (-9, -99, -999)) | np.isinf(values), np.nan, values)
    return values, ~np.isfinite(numbers.to_numpy(zero_copy_only=False)) & ~missing.to_numpy(zero_copy_only=False)


def levels_of(values: np.ndarray) -> set[float]:
    """The distinct values, with those between two whole numbers put halfway; NaN is given as `ABSENT`."""
    return set(pd.unique(np.nan_to_num((np.floor(values) + np.ceil(values)) / 2, nan=ABSENT)).tolist())


def settle_dosages(
    path: Path, calls: Calls, levels: set[float], *, coding: str | None, ploidy: int | None, notes: Counter[str]
) -> tuple[Calls, int]:
    """Turn the numbers of a whole file, markers in rows, into allele counts. Also return the ploidy."""
    values = levels - {ABSENT}
    codes: set[float] = {code for code in (5, 9) if values - {-1, 0, 0.5, 1, 1.5, 2} == {code} and (ploidy or 2) < code}
    if coding is None and min(values, default=0) < 0:
        coding = _find_coding(path, calls, levels)
    shift = (ploidy or 2) / 2 if coding == "-1/0/1" else 0
    codes |= set() if shift else values & {-1}
    counts = {value + shift for value in values - codes} or {0}
    if min(counts) < 0:
        raise InputError(f"{path} holds negative numbers that are not allele counts. Give counts, with NA for missing.")
    if shift:
        notes["markers coded -1/0/1, read as 0/1/2"] += calls.shape[0]
    if ploidy is None:
        ploidy = 2 if shift else _find_ploidy(path, counts)
        if ploidy == 1:
            notes["markers with values from 0 to 1 only, read with a ploidy of 1"] += calls.shape[0]
    if max(counts) > ploidy:
        raise InputError(f"{path} holds dosages above the ploidy of {ploidy}. Set `ploidy`, or correct `coding`.")

    def recode(block: np.ndarray) -> np.ndarray:
        missing = block == ABSENT
        for code in codes:
            missing |= (coded := block == code)
            notes[f"calls of {code:g}, taken as missing"] += int(np.count_nonzero(coded))
        if block.dtype == np.int8 and shift % 1 == 0:
            return np.where(missing, np.int8(ABSENT), block + np.int8(shift))
        return compact(np.where(missing, np.nan, block + shift))

    return spool(map(recode, row_blocks(calls)), calls.shape[1]) if shift or codes else calls, ploidy


def _find_coding(path: Path, calls: Calls, levels: set[float]) -> str:
    """Whether -1 is a homozygote or a missing call. Without a 2, it could also be missing among calls of 0 and 1."""
    if max(levels) > 1:
        return "0/1/2"
    if levels & {ABSENT, -0.5}:  # Missing calls have another code, or dosages lie between -1 and 0.
        return "-1/0/1"
    block = next(row_blocks(calls))
    low, middle, high = ((block == value).mean(axis=1) for value in (-1, 0, 1))
    inbred = 4 * middle.sum() < min(low.sum(), high.sum()) or not middle.any()
    # Outbred markers with many of one homozygote have few of the other for their heterozygotes. Missing calls don't.
    with np.errstate(invalid="ignore", divide="ignore"):
        outbred = len(block) >= 20 and np.corrcoef(low, np.nan_to_num(high / (middle + high)))[0, 1] < -0.7
    if high.any() and (inbred or outbred):
        return "-1/0/1"
    raise InputError(
        f"{path} holds -1 but no 2, so -1 may be a homozygote or a missing call. "
        'Set `coding` to "-1/0/1" if it is a homozygote, or to "0/1/2" if it is missing.'
    )


def _find_ploidy(path: Path, counts: set[float]) -> int:
    top = int(np.ceil(max(counts)))
    if top <= 2:
        return top or 2
    if top in (4, 6, 8, 10) and {top - 1, top - 1.5} & counts:
        return top
    raise InputError(f"{path} holds dosages up to {top}. Set `ploidy`; or, if {top} means missing, write NA for it.")
