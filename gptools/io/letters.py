"""Calls written as alleles: AG, A/G, AAAG, the IUPAC code R, or A, H and B."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gptools._numerics.codes import look_up, tally
from gptools._util.errors import InputError
from gptools.genotypes import Calls
from gptools.genotypes.calls import spool
from gptools.io import text
from gptools.io.cells import Lines
from gptools.io.store import compact, row_blocks

MULTIALLELIC = "markers with more than two alleles, left out"
RESCALED = "calls of a lower ploidy, scaled up (a haploid call counts as homozygous)"

_HETEROZYGOTES = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC", "H": "AB"}
_UNKNOWN = frozenset("N.-?+XU")
_NO_CALLS = {
    *("0", "00", "-1", "-9", "NC", "NOCALL", "NO CALL", "FAIL", "FAILED"),
    *("OTV", "OTV_1", "NOCALL_1", "ZEROCN"),  # Axiom
    *("UNCALLABLE", "UNUSED", "MISSING", "EMPTY", "BAD", "DUPE", "OVER", "SHORT", "NTC", "UNDETERMINED"),  # KASP
}
DASH = "<->"  # The "-" of a ped file, which PLINK reads as an allele.
_KASP_ALLELES = {"-": DASH, "INS": "I", "DEL": "D", "X": "<X>", "Y": "<Y>"}


@lru_cache(maxsize=1 << 16)
def alleles_of(spelling: str) -> tuple[str, ...] | None:
    """The alleles of a call: none if any is missing, and None if this is not a call.

    >>> alleles_of("R"), alleles_of("AT/A"), alleles_of("AN"), alleles_of("hello")
    (('A', 'G'), ('AT', 'A'), (), None)
    """
    call = re.sub(r"\|(\d*[.,]\d+|NAN)$", "", spelling.upper())  # Illumina may add a score.
    if call.lower() in text.MISSING or call in _NO_CALLS:
        return ()
    if re.search("[/|: ]", call):
        alleles = tuple(re.split(" ?[/|:] ?| ", call.rstrip("/")))
        alleles = tuple(_KASP_ALLELES.get(allele, allele) for allele in alleles) if ":" in call else alleles
    else:
        alleles = tuple(_HETEROZYGOTES.get(call, call * 2 if len(call) == 1 else call))
    if not all(allele in _UNKNOWN or re.fullmatch(r"[ACGTN]+|[BDI0-4*]|<.*>", allele) for allele in alleles):
        return None
    if re.fullmatch(r"[A-Z]{2,}\.", call):  # A stray full stop, not a missing third allele.
        return None
    if "0" in alleles and not "".join(alleles).isdigit():  # PLINK's missing allele.
        return ()
    return () if _UNKNOWN.intersection(alleles) else alleles


@dataclass
class Vocabulary:
    """The distinct calls of a file, numbered. Which allele to count is known only once a marker has been read whole."""

    calls: dict[tuple[str, ...], int] = field(default_factory=lambda: {(): 0})
    zero_is_allele: bool = False
    """Whether a lone 0 is a homozygote, as beside Flapjack's 0/1. Among letters it is a missing call."""

    def encode(self, lines: Lines, codes: np.ndarray, spellings: pa.Array) -> np.ndarray:
        distinct = spellings.dictionary_encode()
        words = ["0/0" if word == "0" and self.zero_is_allele else word for word in distinct.dictionary.to_pylist()]
        calls, index = list(map(alleles_of, words)), distinct.indices.to_numpy()
        unreadable = np.array([call is None for call in calls])[index]
        lines.refuse(codes, spellings, unreadable, "is not a call such as AG, A/G or R. Correct it or write NN.")
        return look_up(compact(np.array(self.numbers(calls), float))[index][None], codes)

    def numbers(self, calls: list[tuple[str, ...] | None]) -> list[int]:
        return [self.calls.setdefault(tuple(sorted(call or ())), len(self.calls)) for call in calls]


def count_alleles(
    path: Path, coded: Calls, vocabulary: Vocabulary, markers: pd.DataFrame, *, ploidy: int | None, notes: Counter[str]
) -> tuple[Calls, pd.DataFrame, int]:
    """Count `alt` in each call, and return the calls, the markers that were kept and the ploidy.

    Alleles that `markers` lists are binding, and a call that holds another is missing. Where they are not listed,
    they come from the calls in alphabetical order, never from their frequencies.
    """
    calls = list(vocabulary.calls)
    if (DASH, DASH) in calls and _dash_is_missing(coded, calls):
        calls[calls.index((DASH, DASH))] = ()
        notes['files in which "- -" stands beside two alleles, and is taken as a missing call'] += 1
    longest = max(map(len, calls)) or 2
    if ploidy == 1 and all(len(set(call)) < 2 for call in calls):
        calls = [call[:1] for call in calls]
    elif longest > (ploidy or longest):
        raise InputError(f"{path} has calls of {longest} alleles, which do not fit a ploidy of {ploidy}. Set `ploidy`.")
    ploidy = ploidy or longest
    listed = markers[["ref", "alt"]].fillna("").apply(lambda column: column.str.upper().replace("N", ""))
    if "B" in (seen := set().union(*calls)) and seen <= {"A", "B"}:
        listed = listed.assign(ref="A", alt="B")
    elif seen == {"1", "2"} and not listed.isin(["", "1", "2"]).all(axis=None):  # Nothing says which allele is 1.
        listed = listed.assign(ref="1", alt="2")
    elif "0" in seen:  # VCF's calls, such as 0/1, in a matrix.
        listed = listed.assign(ref="0", alt=listed["alt"].where(listed["alt"].str.contains(","), "1"))
    if ("B" in seen and not seen <= {"A", "B"}) or ("0" in seen and not all(map(str.isdigit, seen))):
        raise InputError(f"{path} mixes the codes B, H or 0 with nucleotides. Write NN for such calls.")
    if DASH in seen:
        listed = listed.replace("-", DASH)
    totals = Counter[str]()
    gapped = listed.isin(["-", "+"]).any(axis=1).to_numpy()
    several = listed["alt"].str.contains(",").to_numpy(copy=True) & ~gapped
    pairs = listed.to_numpy(object, copy=True)

    def blocks() -> Iterator[np.ndarray]:
        stop = 0
        for codes in row_blocks(coded):
            rows, present = slice(stop, stop + len(codes)), calls
            stop = rows.stop
            if codes.dtype != np.int8:  # Very many distinct calls, as with indels: keep the block's tables small.
                flat, used = pd.factorize(codes.ravel())
                codes, present = flat.reshape(codes.shape), [calls[int(number)] for number in used]
            counts = tally(codes, len(present))
            table, pairs[rows], crowded = _dosage_table(present, counts, pairs[rows], ploidy)
            several[rows] |= crowded & ~gapped[rows]
            keep, sizes = ~several[rows] & ~gapped[rows], np.array(list(map(len, present)))
            contradicting = (counts * (np.isnan(table) & (sizes > 0)))[keep].sum(axis=1)
            notes["calls with an allele that their marker does not list, taken as missing"] += int(contradicting.sum())
            totals.update(called=int(counts[keep][:, sizes > 0].sum()), contradicting=int(contradicting.sum()))
            notes["markers with such calls"] += int(np.count_nonzero(contradicting))
            notes[RESCALED] += int(counts[keep][:, (sizes > 0) & (sizes < ploidy)].sum())
            if keep.any():
                yield look_up(compact(np.where(counts > 0, table, np.nan)[keep]), codes[keep])

    counted = spool(blocks(), coded.shape[1])
    if totals["contradicting"] > max(20, totals["called"] / 5):
        raise InputError(
            f"{path}: {totals['contradicting'] / totals['called']:.0%} of the calls hold an allele that their marker "
            "does not list. The listed alleles may be of the other strand: correct or remove their columns."
        )
    pairs[pairs == DASH] = "-"
    notes[MULTIALLELIC] += int(several.sum())
    notes['insertions and deletions whose allele "-" cannot be told from a missing call, left out'] += int(gapped.sum())
    ref, alt = (pd.array(np.where(column == "", None, column), dtype="str") for column in pairs.T)
    return counted, (markers if "0" in seen else markers.assign(ref=ref, alt=alt))[~several & ~gapped], ploidy


def _dash_is_missing(coded: Calls, calls: list[tuple[str, ...]]) -> bool:
    """Whether a dash never pairs with another allele, and some marker has two alleles besides."""
    if any(DASH in call and call != (DASH, DASH) for call in calls):
        return False
    holds = np.array([[allele in call for allele in set().union(*calls)] for call in calls], np.float32)
    for codes in row_blocks(coded):
        counts = tally(codes.astype(np.int32), len(calls))
        if ((counts @ holds > 0).sum(axis=1)[counts[:, calls.index((DASH, DASH))] > 0] > 2).any():
            return True
    return False


def _dosage_table(
    calls: list[tuple[str, ...]], counts: np.ndarray, listed: np.ndarray, ploidy: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each marker: the dosage that each call stands for, the two alleles, and whether the calls hold more."""
    alleles = pd.Index(sorted({""}.union(*calls, listed.ravel())), dtype=object)
    copies = np.zeros((len(alleles), len(calls)), np.float32)
    for number, call in enumerate(calls):
        for allele in call:
            copies[alleles.get_loc(allele), number] += 1
    unclaimed = counts.astype(np.float32) @ copies.T > 0
    pairs, markers = alleles.get_indexer(listed.ravel()).reshape(-1, 2), np.arange(len(counts))
    open_ended = (pairs == 0).any(axis=1)
    unclaimed[markers[:, None], pairs] = False
    for side in pairs.T:
        side[:] = np.where(side == 0, unclaimed.argmax(axis=1), side)  # With none left this is 0, the empty allele.
        unclaimed[markers, side] = False
    ref, alt, sizes = copies[pairs[:, 0]], copies[pairs[:, 1]], copies.sum(axis=0)
    table = np.where((ref + alt == sizes) & (sizes > 0), alt * ploidy / np.maximum(sizes, 1), np.nan)
    return table, alleles.to_numpy()[pairs], open_ended & unclaimed.any(axis=1)
