"""Matrices of numbers or letters, markers in rows or in columns: those of GMStool, GAPIT, GWASpoly and vcf-to-tab."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path

import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.genotypes import Genotypes, marker_table
from gptools.io import text
from gptools.io.exports import DART_STATISTICS, is_call, refuse_other_layouts, with_dart_coding
from gptools.io.grid import Request, read_grid
from gptools.io.letters import alleles_of
from gptools.io.maps import ALLELE_PAIRS, CHROM_WORDS, COLUMN_WORDS, MARKER_WORDS, describe_markers
from gptools.io.samples import loosely
from gptools.io.tables import SAMPLE_WORDS, complete_header, distinct_names

_ABOUT_MARKERS = {*chain(*COLUMN_WORDS.values()), "strand", "qual", "filter", "info", "maf", "af", "freq", "callrate"}
_ABOUT_SAMPLES = {*SAMPLE_WORDS, "samplenamelabid", "fid", "family", "population", "pop", "group", "sex"}
_SURE_MARKER = (
    r"(?i).*(snp|marker)|(rs|ss|loc|locus)_?\d|ax[-.]\d|[wtr]pt[-.]|bopa|solcap|pz[abe][-.]?\d|bs\d{8}|iw[ab]\d"
    r"|(chr|gm|scaffold|contig)\w*[_:.-]\d+|s?\d{1,2}[a-z]?[_:]\d{4,}"
)
_LIKELY_MARKER = r"(?i)(m|mk|mrk|qtl|var)[_.]?\d+$"
_LIKELY_SAMPLE = r"(?i)(line|ind|indiv|sample|acc|plant|geno|clone|ril|dh|taxon|pi|g|l|s)[ _.-]?\d+$"


def holds_letters(rows: list[list[str]], n_leads: int) -> bool:
    """Whether more of the calls in the first rows are letters than numbers."""
    cells = Counter(chain.from_iterable(row[n_leads : n_leads + 500] for row in rows))
    numbers = sum(
        n for cell, n in cells.items() if text.is_value(cell) and cell.casefold() not in {*text.MISSING, "-1", "-9"}
    )
    letters = sum(n for cell, n in cells.items() if not text.is_value(cell) and alleles_of(cell))
    return letters > numbers


def read_matrix(path: Path, rows: list[list[str]], delimiter: str, request: Request) -> Genotypes:
    """`rows` are the first of the file."""
    rows = [[] if row[:1] == ["*"] or "".join(row[:1]).startswith(("#%", "#Calls")) else row for row in rows]
    at = text.find_header(rows, exact=delimiter == text.BLANKS)
    header = complete_header(rows[at], rows[at + 1 :])
    header = header[: text.width(header)] or [""]
    refuse_other_layouts(path, header, rows[at + 1 :])
    n_leads = _count_leads(header, rows[at + 1 :])
    headings, names = distinct_names(header[:n_leads]), pd.Index(header[n_leads:], dtype="str")
    unnamed_rows = n_leads == 1 and _are_calls([row[0] for row in rows[at + 1 :] if any(row)])
    if names.empty or unnamed_rows or _lacks_header(header[0], names[:500]):
        raise InputError(
            f"{path} is not a known kind of genotype file: its first row or column names no samples or markers. "
            "Give PLINK, VCF or HapMap, or a matrix with names in its first row and column."
        )
    if (names == "").any():
        raise InputError(f"{path}, row {at + 1}: column {header.index('', 1) + 1} has no name. Name it or remove it.")
    letters = holds_letters(rows[at + 1 :], len(headings))
    if letters and (dosages := _columns_of_dosages(names, rows[at + 1 :], n_leads)):
        raise InputError(
            f"{path} has numbers under {examples(dosages)}, and letters under {examples(names.drop(dosages))}. Remove "
            "the columns that are not calls, or head those of alleles `ref` and `alt`."
        )
    grid = read_grid(path, headings, len(names), skip=at + 1, delimiter=delimiter, letters=letters)
    leads = grid.leads
    if (ref := text.find_column(headings, ["ref"])) and leads[ref].str.fullmatch("[012]").all():
        raise InputError(f'{path}: column "{ref}" holds calls, not alleles. If it is a sample, rename it.')
    if not text.find_column(headings, [*CHROM_WORDS, "alleles", "ref", "alleleid", "probesetid", "cloneid"]):
        row_names = pd.Index(leads[text.find_column(headings, [*SAMPLE_WORDS, *MARKER_WORDS]) or headings[0]])
        if _samples_in_rows(path, header[0], row_names, names, request):
            return grid.genotypes(row_names, marker_table(names), request, by_sample=True)
    if not text.find_column(headings, COLUMN_WORDS["marker"]) and text.word(headings[0]) not in CHROM_WORDS:
        leads = leads.rename(columns={headings[0]: "marker"})
    if text.word(header[0]) == "probesetid":  # Axiom names each sample after its file, and writes -1 for no call.
        request = replace(request, coding=request.coding or "0/1/2")
        if not names.isin(request.samples).any():
            request.notes["samples named without their file's ending .CEL"] += int(names.str.endswith(".CEL").sum())
            names = names.str.removesuffix(".CEL")
    markers, request = with_dart_coding(grid, describe_markers(path, leads, request.notes), request)
    return grid.genotypes(names, markers, request, by_sample=False)


def _columns_of_dosages(names: pd.Index, rows: list[list[str]], n_leads: int) -> list[str]:
    """Those that hold only 0, 1 and 2, and not only the 0 that is a missing call among letters."""
    columns = zip(*(row[n_leads : n_leads + 500] for row in rows if len(row) > n_leads), strict=False)
    found = [(name, set(cells)) for name, cells in zip(names, columns, strict=False)]
    return [name for name, cells in found if cells <= {"0", "1", "2", "NA", ""} and cells & {"1", "2"}]


def _count_leads(header: list[str], below: list[list[str]]) -> int:
    """How many columns describe the rows, before the first column of calls."""
    words = [text.word(cell) for cell in header[:100]]
    descriptive = _ABOUT_MARKERS if words[0] in MARKER_WORDS else _ABOUT_MARKERS | _ABOUT_SAMPLES
    # A1 and A2 may also be samples named after their wells, so such columns must hold single nucleotides.
    cells = {word: {row[at] for row in below if len(row) > at} for at, word in enumerate(words)}
    for pair in ALLELE_PAIRS:
        if all(cells.get(word, {""}) <= set("ACGT") for word in pair) and not ("a1" in pair and "a3" in words):
            descriptive = descriptive | set(pair)
    known = 1
    if words[0] in ("alleleid", "cloneid"):  # DArT puts columns of any name among its statistics.
        known += max((at for at, word in enumerate(words) if word in DART_STATISTICS), default=0)
    return known + len(list(takewhile(descriptive.__contains__, words[known:])))


def _are_calls(names: Collection[str]) -> bool:
    """Whether what should be names are calls. Samples may be called 1, 2 and 3, but only once each."""
    calls = [name for name in names if is_call(name)]
    return len(calls) >= 0.6 * len(names) and len(set(calls)) < len(calls) - 1


def _lacks_header(corner: str, names: pd.Index) -> bool:
    """Whether the first row is one of calls. Those of a few samples, and imputed ones, need not repeat."""
    heading = text.word(corner) in {"", *_ABOUT_MARKERS, *_ABOUT_SAMPLES}
    calls = all(is_call(name) and (len(name) > 1 or name.isdigit()) for name in names)
    return _are_calls(names) or (calls and not heading)


def _samples_in_rows(path: Path, corner: str, rows: pd.Index, columns: pd.Index, request: Request) -> bool:
    """Decide from the names, the surest evidence first. The shape says nothing: panels can be smaller than trials."""

    def among(known: Collection[str]) -> tuple[int, int]:
        if not len(known):
            return 0, 0
        keys = loosely(list(known))
        return int(loosely(rows[:50_000]).isin(keys).sum()), int(loosely(columns[:50_000]).isin(keys).sum())

    def like(pattern: str) -> tuple[bool, bool]:
        return rows[:1000].str.match(pattern).mean() > 0.5, columns[:1000].str.match(pattern).mean() > 0.5

    mapped = request.map[1].index if request.map else request.markers
    # Each pair is the evidence for samples in rows, and against. TASSEL's <Marker> heads the names to its right.
    evidence = [
        lambda: (columns.isin(mapped).sum(), rows.isin(mapped).sum()),
        lambda: (corner.casefold() == "<marker>", False),
        # Plain numbers among the candidates may be trait values that happen to equal numbered markers.
        lambda: among([name for name in request.samples if not text.is_value(name)]),
        lambda: like(_SURE_MARKER)[::-1],
        lambda: (
            text.word(corner) in {*SAMPLE_WORDS, "samplenamelabid"} - {"id", "name", "genotype"},
            text.word(corner) in MARKER_WORDS,
        ),
        lambda: among(request.samples),
        lambda: like(_LIKELY_MARKER)[::-1],
        lambda: like(_LIKELY_SAMPLE),
    ]
    for weigh in evidence:
        in_rows, in_columns = weigh()
        if max(in_rows, in_columns) > 3 * min(in_rows, in_columns):
            return bool(in_rows > in_columns)
    raise InputError(
        f"{path}: are the rows ({examples(rows)}) samples or markers? "
        'Write "sample" or "marker" in the first cell of the header, or give a map.'
    )
