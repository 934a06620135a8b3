"""KASP results as LGC and Intertek deliver them, as a grid or with a row for each well; and other long tables."""

import re
from dataclasses import replace
from itertools import islice, takewhile

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes, marker_table
from gptools.io import text
from gptools.io.grid import Request, read_columns
from gptools.io.head import Head, Header, own_delimiter
from gptools.io.labs import long
from gptools.io.labs.replicates import join_replicates
from gptools.io.letters import alleles_of
from gptools.io.maps import CHROM_WORDS, MARKER_WORDS, allele_codes, decoded, describe_markers
from gptools.io.matrix import samples_in_rows

CONTROLS = "wells without DNA (NTC, empty, water), left out"
MAX_PREAMBLE_LINES = 500_000
_CONTROL = r"(?i)^((ntc|blank|empty|water|h2o)([ _.-]?\d{0,3})|)$"
_CALL = re.compile(r"(?i)([ACGT]+|[XY-]|ins|del)(:([ACGT]+|[XY-]|ins|del))+")
_REPORT = re.compile(r"(?i)kbiosciences|lgc\b|(statistics|snps|scaling)\W*$")
_SAMPLE_HEADINGS = ["dnaassay", "samplenamelabid", *long.SAMPLES]


def find_long(head: Head) -> Header | None:
    header = head.find(lambda words: long.is_header(words) and "call" in words)
    header = header or _below_preamble(head) or head.find(long.is_header)
    return header if header and long.has_a_row_for_each_call(header) else None


def _below_preamble(head: Head) -> Header | None:
    """LGC's report lists its plates and assays first, which can take thousands of lines."""
    if not any(_REPORT.match(cells[0]) for cells in head.glances.values()):
        return None
    with text.opened(head.path) as file:
        lines = []
        for line in islice(file, MAX_PREAMBLE_LINES):
            lines.append(line)
            if re.search(r"(?i)\bcall\b", line):
                delimiter = own_delimiter(line)
                if long.is_header(set(map(text.word, text.split_line(line, delimiter)))):
                    rows = [text.split_line(row, delimiter) for row in [*lines, *islice(file, text.HEAD_LINES)]]
                    return Header.among(head.path, rows, len(lines) - 1, delimiter)
    return None


def read_long(header: Header, request: Request) -> Genotypes:
    calls = long.call_columns(header)

    def is_sample(rows: pa.RecordBatch, column: int) -> pa.Array:
        names, cells = rows[str(column)].dictionary_encode(), rows[str(calls[0])]
        controls = pa.array(
            [bool(name) and _is_control(name, request) for name in names.dictionary.to_pylist()], "bool"
        )
        controls = pc.or_(controls.take(names.indices), pc.equal(cells, "NTC"))
        request.notes[CONTROLS] += controls.true_count
        return pc.invert(controls)

    g = long.read_long(header, calls, request.notes, is_sample=is_sample).genotypes(request)
    return _with_alleles(g, _listed_alleles(header.above), request)


def _is_control(name: str, request: Request) -> bool:
    return bool(re.match(_CONTROL, name)) and (not name or name not in request.samples)


def _listed_alleles(rows: list[list[str]]) -> pd.DataFrame | None:
    """The alleles X and Y, from the report's table of SNPs."""
    for at, row in enumerate(rows):
        if {"snpid", "allelex", "alleley"} <= set(words := list(map(text.word, row))):
            body = takewhile(lambda cells: text.width(cells) > 1, rows[at + 1 :])
            table = pd.DataFrame([dict(zip(words, cells, strict=False)) for cells in body], dtype="str")
            return None if table.empty else allele_codes(table.set_index("snpid"))
    return None


def _with_alleles(g: Genotypes, listed: pd.DataFrame | None, request: Request) -> Genotypes:
    """X and Y become nucleotides where those are known. A and B are left, as they may stand for parents."""
    if not g.markers[["ref", "alt"]].isin(["<X>", "<Y>"]).any(axis=None):
        return g
    return replace(g, markers=decoded(g.markers, request.allele_codes if listed is None else listed))


def find_grid(head: Head) -> Header | None:
    """The header is a line of names above the first call such as A:G."""
    if header := head.find(lambda words: "dnaassay" in words):
        return header
    glances = head.glances
    first = next((at for at, cells in glances.items() if any(map(_CALL.fullmatch, cells))), None)
    if first is None:
        return None
    columns = [at for at, cell in enumerate(glances[first]) if _CALL.fullmatch(cell)]
    span = slice(columns[0], columns[-1] + 1)
    named = [at for at, cells in glances.items() if at < first and not all(map(_is_no_call, cells[span] or [""]))]
    if not named:
        return None
    headed = [at for at in named if not set(map(text.word, glances[at])).isdisjoint([*_SAMPLE_HEADINGS, *MARKER_WORDS])]
    header = head.header_at(
        next((at for at in headed[::-1] if len(glances[at]) >= span.stop and all(glances[at][span])), named[-1])
    )
    columns = _call_columns(header)
    cells = [cell for column in columns[:200] for cell in header.cells(column) if not _is_no_call(cell)]
    if 2 * sum(":" in cell for cell in cells) <= len(cells) or (len(columns) == 1 and len(header.names) > 2):
        return None
    if header.at < named[-1] and all(glances[named[-1]][span]) and ":" not in "".join(glances[named[-1]][span]):
        raise InputError(
            f"{head.path}, row {named[-1] + 1} stands between the header and the calls such as A:G, and is unlike "
            "them. Remove it. Give positions and alleles in a map."
        )
    return header


def _is_no_call(cell: str) -> bool:
    return alleles_of(cell) == () and not any(map(str.isdigit, cell))


def _call_columns(header: Header) -> list[int]:
    """Those whose first cells are calls. The others name the plate, the well or the like."""

    def is_of_calls(at: int) -> bool:
        cells = [cell for cell in header.cells(at) if not _is_no_call(cell)]
        calls = [cell for cell in cells if len(cell) > 1 and not text.is_value(cell) and alleles_of(cell)]
        return any(map(_CALL.fullmatch, cells)) or (at > 0 and 2 * len(calls) >= len(cells))

    described = {*_SAMPLE_HEADINGS, *MARKER_WORDS, "alleles", "allele", "comment", "comments", "notes", "remarks"}
    return [at for at, word in enumerate(header.words) if word not in described and is_of_calls(at)]


def read_grid(header: Header, request: Request) -> Genotypes:
    path, columns = header.path, _call_columns(header)
    about = sorted(set(range(len(header.names))) - set(columns))
    if not (columns and about):
        raise InputError(f"{path} needs a column of names, and columns of calls such as A:G.")
    grid = read_columns(header, about, columns, letters=True)
    leads, names = grid.leads, pd.Index([header.names[at] for at in columns], dtype="str")
    likely = text.find_column(leads, [*_SAMPLE_HEADINGS, *MARKER_WORDS]) or leads.columns[0]
    heading = max(leads, key=lambda name: (_count_known(leads[name], request), name == likely))
    row_names = pd.Index(leads[heading])
    by_sample = text.word(heading) in ("dnaassay", "subjectid") or (
        not text.find_column(leads, CHROM_WORDS) and samples_in_rows(path, heading, row_names, names, request)
    )
    if by_sample:
        request.note_unused(leads.columns.drop(heading))
        g = grid.genotypes(row_names, marker_table(names), request, by_sample=True)
    else:
        leads = leads if text.find_column(leads, MARKER_WORDS) else leads.rename(columns={heading: "marker"})
        g = grid.genotypes(names, describe_markers(path, leads, request.notes), request, by_sample=False)
    controls = g.samples.map(lambda name: _is_control(name, request)).to_numpy(bool)
    request.notes[CONTROLS] += int((controls & (g.samples != "")).sum())
    request.notes["rows without a sample, left out"] += int((g.samples == "").sum())
    if controls.all():
        raise InputError(f'{path} names no samples in the column "{heading}". Fill it in, or remove it.')
    return _with_alleles(join_replicates(path, g.take(samples=~controls), request.notes), None, request)


def _count_known(names: pd.Series, request: Request) -> int:
    return sum(not text.is_value(name) for name in request.samples.intersection(names))
