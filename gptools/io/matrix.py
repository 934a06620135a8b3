"""Matrices of numbers or letters, markers in rows or in columns: those of Flapjack, GAPIT, GWASpoly and vcf-to-tab."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path

import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.genotypes import Genotypes, marker_table
from gptools.genotypes.calls import ABSENT
from gptools.io import text
from gptools.io.grid import Grid, Request, read_columns
from gptools.io.head import Header
from gptools.io.letters import Vocabulary, alleles_of
from gptools.io.maps import ALLELE_PAIRS, CHROM_WORDS, COLUMN_WORDS, MARKER_WORDS, decoded, describe_markers
from gptools.io.samples import loosely
from gptools.io.tables import SAMPLE_WORDS

_ABOUT_MARKERS = {*chain(*COLUMN_WORDS.values()), "strand", "qual", "filter", "info", "maf", "af", "freq", "callrate"}
_ABOUT_WELLS = {"plate", "platename", "plateid", "well", "wellid", "batch", "status"}
_ABOUT_SAMPLES = {*SAMPLE_WORDS, *_ABOUT_WELLS, "samplenamelabid", "fid", "family", "population", "pop", "group", "sex"}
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


def is_call(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d([.,]\d+)?", cell)) or alleles_of(cell) is not None


def holds_calls(cells: list[str]) -> bool:
    """Whether most of a column's cells that are not empty are calls."""
    filled = list(filter(None, cells))
    return 2 * sum(map(is_call, filled)) >= len(filled)


def read_matrix(table: Header, request: Request) -> Genotypes:
    path, header, below = table.path, table.names, table.below
    n_leads = _count_leads(header, below)
    names = pd.Index(header[n_leads:], dtype="str")
    unnamed_rows = n_leads == 1 and are_calls([row[0] for row in below])
    if names.empty or unnamed_rows or _lacks_header(header[0], names[:500]):
        raise InputError(
            f"{path} is not a known kind of genotype file: its first row or column names no samples or markers. "
            "Give PLINK, VCF or HapMap, or a matrix with names in its first row and column."
        )
    letters = holds_letters(below, n_leads)
    spellings = set(chain.from_iterable(row[n_leads : n_leads + 500] for row in below))
    digits = _has_digits_as_alleles(spellings)
    if letters and not digits and (dosages := _columns_of_dosages(names, below, n_leads)):
        raise InputError(
            f"{path} has numbers under {examples(dosages)}, and letters under {examples(names.drop(dosages))}. Remove "
            "the columns that are not calls, or head those of alleles `ref` and `alt`."
        )
    columns = range(n_leads), range(n_leads, len(header))
    grid = read_columns(table, *columns, letters=Vocabulary(zero_is_allele=True) if digits else letters)
    flapjack = any("fjfilegenotype" in text.word("".join(row)) for row in table.above)
    g = _oriented(grid, header[0], names, request, flapjack=flapjack)
    if request.coding is None and grid.levels:
        _refuse_unclear_numbers(g, grid, flapjack=flapjack)
    # Single letters, as in A, H and B, stand for a cross's parents.
    is_arrays = {"AB", "BB"} & spellings and "H" not in spellings
    return replace(g, markers=decoded(g.markers, request.allele_codes)) if is_arrays else g


def _oriented(grid: Grid, corner: str, names: pd.Index, request: Request, *, flapjack: bool) -> Genotypes:
    path, leads, headings = grid.path, grid.leads, grid.leads.columns
    if (ref := text.find_column(headings, ["ref"])) and leads[ref].str.fullmatch("[012]").all():
        raise InputError(f'{path}: column "{ref}" holds calls, not alleles. If it is a sample, rename it.')
    if not text.find_column(headings, [*CHROM_WORDS, "alleles", "ref"]):
        heading = text.find_column(headings, [*SAMPLE_WORDS, *MARKER_WORDS]) or headings[0]
        row_names = pd.Index(leads[heading])
        corner = heading if text.word(corner) in _ABOUT_WELLS else corner
        if samples_in_rows(path, corner, row_names, names, request, usually=flapjack):
            request.note_unused(headings.drop(heading))
            return grid.genotypes(row_names, marker_table(names), request, by_sample=True)
    if not text.find_column(headings, COLUMN_WORDS["marker"]) and text.word(headings[0]) not in CHROM_WORDS:
        leads = leads.rename(columns={headings[0]: "marker"})
    return grid.genotypes(names, describe_markers(path, leads, request.notes), request, by_sample=False)


def _has_digits_as_alleles(spellings: set[str]) -> bool:
    """Flapjack writes a homozygote as one allele, so 0 and 1 stand beside 0/1, or 1 and 2 beside 1/2."""
    calls = {cell for cell in spellings if any(map(str.isdigit, cell)) and cell[0] != "-"}
    return any(
        bool(calls & {f"{a}/{b}", f"{b}/{a}"}) and calls <= {a, b, f"{a}/{b}", f"{b}/{a}"} for a, b in ("01", "12")
    )


def _refuse_unclear_numbers(g: Genotypes, grid: Grid, *, flapjack: bool) -> None:
    """Two layouts look like dosages of ALT, and may be something else."""
    if "MarkerID" in grid.leads and g.markers["alt"].notna().any():
        raise InputError(
            f"{grid.path} is headed MarkerID, like DArTag's report, whose doses are of REF. If it was cut from such a "
            'report, give the report with its column ChromPos. If its dosages are of ALT, set `coding` to "0/1/2".'
        )
    if flapjack and g.ploidy > 1 and grid.levels - {ABSENT} == {0, 1}:
        raise InputError(
            f"{grid.path} holds only 0 and 1, and in Flapjack's files a single allele is a homozygote. If that is so, "
            'write them as 0/0 and 1/1. If 1 is a heterozygote, set `coding` to "0/1/2".'
        )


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
    return 1 + len(list(takewhile(descriptive.__contains__, words[1:])))


def are_calls(names: Collection[str]) -> bool:
    """Whether what should be names are calls. Samples may be called 1, 2 and 3, but only once each."""
    calls = [name for name in names if is_call(name)]
    return len(calls) >= 0.6 * len(names) and len(set(calls)) < len(calls) - 1


def _lacks_header(corner: str, names: pd.Index) -> bool:
    """Whether the first row is one of calls. Those of a few samples, and imputed ones, need not repeat."""
    heading = text.word(corner) in {"", *_ABOUT_MARKERS, *_ABOUT_SAMPLES}
    calls = all(is_call(name) and (len(name) > 1 or name.isdigit()) for name in names)
    return are_calls(names) or (calls and not heading)


def samples_in_rows(
    path: Path, corner: str, rows: pd.Index, columns: pd.Index, request: Request, *, usually: bool = False
) -> bool:
    """Decide from the names, the surest evidence first. The shape says nothing: panels can be smaller than trials.

    `usually` says that the format has samples in rows, though some programs write it turned.
    """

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
        lambda: (usually, False),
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
