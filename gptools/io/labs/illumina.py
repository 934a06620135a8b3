"""Illumina's FinalReport, long or as a matrix, and GenomeStudio's full data table."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.io import text
from gptools.io.grid import Request, read_columns
from gptools.io.head import Head, Header
from gptools.io.labs import long
from gptools.io.labs.replicates import join_replicates
from gptools.io.maps import CHROM_WORDS, POS_WORDS, allele_codes, decoded, describe_markers
from gptools.io.matrix import holds_letters
from gptools.io.tables import to_numbers

STRANDS = ("plus", "forward", "top", "design")  # The nearest to the reference genome's first.
NO_CALL_SCORE = 0.15  # GenomeStudio's default threshold.
_ALLELES = pa.array(list("ACGTID"))
_CALL_SUFFIXES = (r"(?i)\.gtype$", r"(?i)\.top[ ._]?alleles$")


def find_long(head: Head) -> Header | None:
    return head.find(lambda words: any({f"allele1{kind}", f"allele2{kind}"} <= words for kind in ("ab", *STRANDS)))


def read_long(header: Header, request: Request) -> Genotypes:
    """B is counted where the report has the codes A and B. Its other columns, or the SNP map, say what they are."""
    pairs = {kind: [header.column([f"allele{side}{kind}"]) for side in "12"] for kind in ("ab", *STRANDS)}
    sets = {kind: [at for at in pair if at is not None] for kind, pair in pairs.items() if None not in pair}
    sets = {kind: pair for kind, pair in sets.items() if set(header.cells(pair[0])) - {"", "-"}} or sets
    kind, *others = sets
    nucleotides = sets[others[0]] if kind == "ab" and others else []
    score = header.column(["gcscore"])
    seen, notes = _Seen(sets[kind], nucleotides, score), request.notes
    probes = [at for word in ("snp", "ilmnstrand") if (at := header.column([word])) is not None]
    extra = [*nucleotides, *([] if score is None else [score])]
    calls = long.read_long(header, sets[kind], notes, extra=extra, about_markers=probes, observe=seen.observe)
    _check_whole(header, calls, notes)
    notes[f"calls with a GC score under {NO_CALL_SCORE}, kept as the laboratory called them"] += seen.n_doubtful
    g, leads = calls.genotypes(request), calls.grid.leads
    if nucleotides or kind != "ab":
        strand = others[0] if nucleotides else kind
        notes[f"markers whose alleles are those of Illumina's {strand} strand"] += len(g.markers)
    if kind != "ab":
        return g
    codes = seen.alleles(len(leads)) if nucleotides else allele_codes(leads)
    codes = request.allele_codes if codes is None else codes.set_axis(leads.iloc[:, 0])
    return replace(g, markers=decoded(g.markers, codes))


@dataclass
class _Seen:
    """What the rows show beside their calls: the nucleotides that A and B stand for, and low scores."""

    calls: list[int]
    nucleotides: list[int]
    score: int | None
    n_doubtful: int = 0
    found: np.ndarray = field(default_factory=lambda: np.full((0, 2), -1, np.int8))

    def observe(self, rows: pa.RecordBatch, markers: np.ndarray) -> None:
        self.found = np.pad(self.found, [(0, max(0, markers.max() + 1 - len(self.found))), (0, 0)], constant_values=-1)
        for code, nucleotide in zip(self.calls, self.nucleotides, strict=False):
            sides = pc.index_in(rows[str(code)], pa.array(["A", "B"])).fill_null(-1).to_numpy()
            alleles = pc.index_in(rows[str(nucleotide)], _ALLELES).fill_null(-1).to_numpy()
            known = (sides >= 0) & (alleles >= 0)
            self.found[markers[known], sides[known]] = alleles[known]
        if self.score is not None:
            scores = rows[str(self.score)].dictionary_encode()
            low = (to_numbers(scores.dictionary.to_pandas()) < NO_CALL_SCORE).to_numpy()[scores.indices.to_numpy()]
            self.n_doubtful += pc.is_in(rows[str(self.calls[0])].filter(low), pa.array(list("ABCGTID"))).true_count

    def alleles(self, n_markers: int) -> pd.DataFrame:
        spelled = np.array([*_ALLELES.to_pylist(), None])[self.found[:n_markers]]
        return pd.DataFrame(spelled, columns=["A", "B"], dtype="str")


def _check_whole(header: Header, calls: long.LongCalls, notes: Counter[str]) -> None:
    """A report has every pair, so one that lacks some only at its end was cut short between two rows."""
    for counts, what in zip(calls.has_row, ("marker", "sample"), strict=True):
        if len(counts) > 2 and counts[-1] < counts[:-1].min() == counts.max():
            raise InputError(
                f"{header.path} has {counts[-1]:,} rows for its last {what}, and {counts[0]:,} for each other. If it "
                f"is cut short, copy it again; otherwise remove that {what}'s rows."
            )
    _compare_with_header(header, len(calls.has_row[0]), len(calls.has_row[1]), notes)


def _compare_with_header(header: Header, n_markers: int, n_samples: int, notes: Counter[str]) -> None:
    for row in header.above:
        if stated := re.fullmatch(r"Num\W*(SNPs|Samples)\W+(\d+)\W*", " ".join(row)):
            what, found = ("markers", n_markers) if stated[1] == "SNPs" else ("samples", n_samples)
            notes[f"{what} that the report's header counts, but the file lacks"] += max(0, int(stated[2]) - found)


def find_matrix(head: Head) -> Header | None:
    for at, following in pairwise(head.glances):
        if head.glances[at][0].casefold() == "[data]":
            return head.header_at(following)
        if re.fullmatch(r"[A-Z-]{2}\|\d[.,]\d+", head.glances[following][-1]) and not any(head.glances[at][:1]):
            return head.header_at(at)
    return head.find(lambda words: "name" in words and any(word.endswith(("gtype", "topalleles")) for word in words))


def read_matrix(header: Header, request: Request) -> Genotypes:
    """The full data table has several columns for each sample, of which NAME.GType holds the call."""
    if long.is_header(set(header.words)):
        return long.read_long(header, long.call_columns(header), request.notes).genotypes(request)
    suffix = next((end for end in _CALL_SUFFIXES if any(re.search(end, name) for name in header.names)), "")
    described = [header.column(words) for words in (["snpname", "name"], CHROM_WORDS, POS_WORDS)]
    about = [described[0] or 0, *(at for at in described[1:] if at is not None)]
    columns = [at for at, name in enumerate(header.names) if at not in about and re.search(suffix, name)]
    first = header.first_rows(columns)
    if not holds_letters(first, 0) and any(text.is_value(cell) and cell != "--" for row in first for cell in row):
        raise InputError(f"{header.path} holds numbers, not calls. Export the report with genotypes, such as AB or AG.")
    grid = read_columns(header, about, columns, letters=True)
    samples = pd.Index([re.sub(suffix, "", header.names[at]) for at in columns], dtype="str")
    markers = describe_markers(header.path, grid.leads.rename(columns={grid.leads.columns[0]: "marker"}), request.notes)
    _compare_with_header(header, len(markers), len(samples), request.notes)
    g = join_replicates(header.path, grid.genotypes(samples, markers, request, by_sample=False), request.notes)
    return replace(g, markers=decoded(g.markers, request.allele_codes))
