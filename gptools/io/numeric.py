"""Calls written as numbers: which of them mean missing, how they are coded, and the ploidy."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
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

CODINGS = ("0/1/2", "-1/0/1", "dart")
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
    """The distinct values, with fractions put at 0.25, 0.5 or 0.75 by their side of one half. NaN is `ABSENT`."""
    return set(pd.unique(np.nan_to_num((np.floor(2 * values) + np.ceil(2 * values)) / 4, nan=ABSENT)).tolist())


@dataclass(frozen=True)
class Numbers:
    """The numbers of a whole file, markers in rows."""

    path: Path
    calls: Calls
    levels: set[float]
    markers: pd.Index
    samples: pd.Index

    def share(self, test: Callable[[np.ndarray], np.ndarray]) -> float:
        return sum(int(test(block).sum()) for block in row_blocks(self.calls)) / np.prod(self.calls.shape)

    def named(self, test: Callable[[np.ndarray], np.ndarray]) -> str:
        """The first few cells that pass the test, for a message."""
        cells: list[str] = []
        start = 0
        for block in row_blocks(self.calls):
            for row, column in np.argwhere(test(block))[: 3 - len(cells)]:
                cells.append(f'{block[row, column]:g} for "{self.samples[column]}" at "{self.markers[start + row]}"')
            start += len(block)
        return ", ".join(cells)


def settle_dosages(
    numbers: Numbers, *, coding: str | None, ploidy: int | None, notes: Counter[str]
) -> tuple[Calls, int]:
    """Turn the numbers into allele counts. Also return the ploidy."""
    path, calls, values = numbers.path, numbers.calls, numbers.levels - {ABSENT}
    if coding == "dart":
        return _from_dart(numbers, ploidy, notes), 2
    beyond = {value for value in values if value >= 2.5}
    codes: set[float] = {code for code in (5, 9) if beyond == {code} and (ploidy or 2) < code}
    if coding is None and min(values, default=0) <= -0.5:
        coding = _find_coding(numbers)
    shift = (ploidy or 2) / 2 if coding == "-1/0/1" else 0
    codes |= set() if shift else values & {-1}
    counts = {value + shift for value in values - codes} or {0}
    if min(counts) <= -0.5:
        found = numbers.named(lambda block: (block + shift <= -0.5) & ~np.isin(block, [ABSENT, *codes]))
        raise InputError(f"{path} holds negative numbers that are not allele counts: {found}. Write NA for missing.")
    if shift:
        notes["markers coded -1/0/1, read as 0/1/2"] += calls.shape[0]
    if ploidy is None:
        ploidy = 2 if shift else _find_ploidy(numbers, counts)
        if ploidy == 1:
            notes["markers with values from 0 to 1 only, read with a ploidy of 1"] += calls.shape[0]
    if max(counts) >= ploidy + 0.5:
        found = numbers.named(lambda block: (block + shift >= ploidy + 0.5) & ~np.isin(block, [*codes]))
        raise InputError(f"{path} holds dosages above the ploidy of {ploidy}: {found}. Correct them, or set `ploidy`.")
    overshoots = min(counts) < 0 or max(counts) > ploidy

    def recode(block: np.ndarray) -> np.ndarray:
        missing = block == ABSENT
        for code in codes:
            coded = block == code
            missing |= coded
            notes[f"calls of {code:g}, taken as missing"] += int(np.count_nonzero(coded))
        if block.dtype == np.int8 and shift % 1 == 0:
            return np.where(missing, np.int8(ABSENT), block + np.int8(shift))
        dosages = np.where(missing, np.nan, block + shift)
        outside = (dosages < 0) | (dosages > ploidy)
        notes[f"imputed dosages a little outside 0 to {ploidy}, set to the limit"] += int(outside.sum())
        return compact(dosages.clip(0, ploidy))

    return spool(map(recode, row_blocks(calls)), calls.shape[1]) if shift or codes or overshoots else calls, ploidy


def _from_dart(numbers: Numbers, ploidy: int | None, notes: Counter[str]) -> Calls:
    if ploidy not in (None, 2) or not numbers.levels <= {ABSENT, 0, 1, 2}:
        raise InputError(f"{numbers.path} does not fit DArT's coding, which is diploid and has only 0, 1, 2 and -.")
    notes["markers in DArT's coding, where 1 is the SNP homozygote and 2 the heterozygote"] += len(numbers.markers)
    blocks = (np.where(block > 0, np.int8(3) - block, block) for block in row_blocks(numbers.calls))
    return spool(blocks, len(numbers.samples))


def _find_coding(numbers: Numbers) -> str:
    """Whether -1 is a homozygote or a missing call. Without a 2, it could also be missing among calls of 0 and 1."""
    levels = numbers.levels
    if max(levels) >= 1.5:
        # Where most of a file would be lost as missing for the sake of a few cells, those are more likely mistyped.
        if numbers.share(lambda block: block == -1) > max(0.1, 20 * numbers.share(lambda block: block >= 1.5)):
            raise InputError(
                f"{numbers.path} looks coded -1/0/1, but holds {numbers.named(lambda block: block >= 1.5)}. "
                'Correct such cells or, if -1 means missing, set `coding` to "0/1/2".'
            )
        return "0/1/2"
    if ABSENT in levels or any(level % 1 for level in levels):  # Missing calls have another code, or were imputed.
        return "-1/0/1"
    block = next(row_blocks(numbers.calls))
    low, middle, high = ((block == value).mean(axis=1) for value in (-1, 0, 1))
    inbred = 4 * middle.sum() < min(low.sum(), high.sum()) or not middle.any()
    # Outbred markers with many of one homozygote have few of the other for their heterozygotes. Missing calls don't.
    with np.errstate(invalid="ignore", divide="ignore"):
        outbred = len(block) >= 20 and np.corrcoef(low, np.nan_to_num(high / (middle + high)))[0, 1] < -0.7
    if high.any() and (inbred or outbred):
        return "-1/0/1"
    raise InputError(
        f"{numbers.path} holds -1 but no 2, so -1 may be a homozygote or a missing call. "
        'Set `coding` to "-1/0/1" if it is a homozygote, or to "0/1/2" if it is missing.'
    )


def _find_ploidy(numbers: Numbers, counts: set[float]) -> int:
    """The largest dosage, unless so few cells come near it that they may be mistyped."""
    if max(counts) < 2.5:
        return 1 if 0 < max(counts) <= 1 else 2
    top = 2 * int(np.ceil((max(counts) - 0.49) / 2))

    def high(block: np.ndarray) -> np.ndarray:
        return block >= top - 1.5

    reached = max(counts) > top - 1 and any(top - 2 < count <= top - 0.5 for count in counts)
    if top <= 10 and reached and numbers.share(high) >= (0.02 if top == 4 else 0.005):
        return top
    raise InputError(
        f"{numbers.path} holds dosages up to {max(counts):.0f}, such as {numbers.named(high)}. Correct such cells; "
        f"or, if {max(counts):.0f} means missing, write NA for it; or, if the samples are polyploid, set `ploidy`."
    )
