"""Matrices of numbers or letters, markers in rows or in columns: those of GMStool, GAPIT, GWASpoly and vcf-to-tab."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import chain, takewhile
from pathlib import Path

import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.genotypes import Genotypes, marker_table
from gptools.io import text
from gptools.io.grid import Request, read_grid
from gptools.io.letters import alleles_of
from gptools.io.maps import CHROM_WORDS, COLUMN_WORDS, MARKER_WORDS, describe_markers
from gptools.io.samples import SAMPLE_WORDS, loosely
from gptools.io.tables import complete_header, distinct_names

_ABOUT_MARKERS = {*chain(*COLUMN_WORDS.values()), "strand", "qual", "filter", "info", "maf", "af", "freq", "callrate"}
_ABOUT_SAMPLES = {*SAMPLE_WORDS, "fid", "family", "population", "pop", "group", "sex"}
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
    at = text.find_header(rows, exact=delimiter == text.BLANKS)
    header = complete_header(rows[at], rows[at + 1 :])
    header = header[: text.width(header)] or [""]
    descriptive = _ABOUT_MARKERS if text.word(header[0]) in MARKER_WORDS else _ABOUT_MARKERS | _ABOUT_SAMPLES
    more = list(takewhile(lambda cell: text.word(cell) in descriptive, header[1:]))
    headings, names = distinct_names(header[: 1 + len(more)]), pd.Index(header[1 + len(more) :], dtype="str")
    first_column = [row[0] for row in rows[at + 1 :] if any(row)]
    unnamed_rows = not more and _are_calls(first_column)
    if names.empty or _are_calls(names[:500]) or unnamed_rows:
        raise InputError(
            f"{path} is not a known kind of genotype file: its first row or column names no samples or markers. "
            "Give PLINK, VCF or HapMap, or a matrix with names in its first row and column."
        )
    if (names == "").any():
        raise InputError(f"{path}, row {at + 1}: column {header.index('', 1) + 1} has no name. Name it or remove it.")
    letters = holds_letters(rows[at + 1 :], len(headings))
    grid = read_grid(path, headings, len(names), skip=at + 1, delimiter=delimiter, letters=letters)
    leads = grid.leads
    if (ref := text.find_column(headings, ["ref"])) and leads[ref].str.fullmatch("[012]").all():
        raise InputError(f'{path}: column "{ref}" holds calls, not alleles. If it is a sample, rename it.')
    if not text.find_column(headings, [*CHROM_WORDS, "alleles", "ref"]):
        row_names = pd.Index(leads[text.find_column(headings, [*SAMPLE_WORDS, *MARKER_WORDS]) or headings[0]])
        if _samples_in_rows(path, header[0], row_names, names, request):
            return grid.genotypes(row_names, marker_table(names), request, by_sample=True)
    if not text.find_column(headings, COLUMN_WORDS["marker"]) and text.word(headings[0]) not in CHROM_WORDS:
        leads = leads.rename(columns={headings[0]: "marker"})
    return grid.genotypes(names, describe_markers(path, leads, request.notes), request, by_sample=False)


def _are_calls(names: Collection[str]) -> bool:
    """Whether what should be names are calls. Samples may be called 1, 2 and 3, but only once each."""
    calls = all(re.fullmatch(r"-?\d([.,]\d+)?", name) or alleles_of(name) is not None for name in names)
    return calls and len(set(names)) < len(names) - 1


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
            text.word(corner) in set(SAMPLE_WORDS) - {"id", "name", "genotype"},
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
