"""The one table of genotype formats: how each is recognised, and the function that reads it."""

import csv
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.io import blupf90, hapmap, matrix, pgen, plink, tables, unread, vcf
from gptools.io.grid import Request
from gptools.io.head import Head
from gptools.io.labs import axiom, dart, illumina, kasp
from gptools.io.workbooks import Workbook


class Format(NamedTuple):
    name: str
    recognise: Callable[[Head], Any]
    """It returns what `read` starts from, such as the header that it found; True for the head itself."""
    read: Callable[[Any, Request], Genotypes]


def read_file(path: Path, request: Request) -> Genotypes:
    """Read by the first row of `FORMATS` that recognises the file."""
    kind, start = _recognised(Head(path))
    return kind.read(start, request)


def has_several_names(path: Path) -> bool:
    """Whether a file may offer several names for a sample, of which the reader takes those that it was told of."""
    head, choosing = (
        Head(path),
        (_read_workbook, illumina.read_long, dart.read_report, axiom.read_calls, kasp.read_long),
    )
    last = max(at for at, kind in enumerate(FORMATS) if kind.read in choosing)  # The later ones take longer to tell.
    return next((kind.read in choosing for kind in FORMATS[: last + 1] if kind.recognise(head)), False)


def _recognised(head: Head) -> tuple[Format, Any]:
    return next((kind, head if found is True else found) for kind in FORMATS if (found := kind.recognise(head)))


def _ending(*suffixes: str) -> Callable[[Head], bool]:
    return lambda head: head.suffix in suffixes


def _refuse(fault: InputError, request: Request) -> NoReturn:
    raise fault


def _read_vcf(head: Head, request: Request) -> Genotypes:
    g = vcf.read_vcf(head.path, ploidy=request.ploidy, notes=request.notes)
    return replace(g, markers=request.placed(g.markers))


def _read_workbook(head: Head, request: Request) -> Genotypes:
    """Read a sheet through a text copy in which each row keeps its number. A laboratory's sheet goes before others."""
    book = Workbook(head.path)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "sheet.tsv"

        def write(sheet: str) -> Path:
            rows = dict(book.rows(sheet))
            with copy.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, delimiter="\t").writerows(rows.get(n + 1, []) for n in range(max(rows, default=0)))
            return copy

        sheet = book.first_table()
        try:
            if len(book.visible) > 1:
                known = (name for name in book.tables() if _recognised(Head(write(name)))[0] not in FORMATS[-2:])
                sheet = next(known, sheet)
            request.notes.update(book.notes([sheet]))
            return read_file(write(sheet), request)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), book.place(sheet))) from None


FORMATS = [
    Format("PLINK bed", _ending(".bed"), plink.read_bed),
    Format("PLINK ped", _ending(".ped"), plink.read_ped),
    Format("PLINK 2 pgen", _ending(".pgen"), pgen.read_pgen),
    Format("known by its ending, and not read", unread.by_ending, _refuse),
    Format("workbook", lambda head: tables.is_workbook(head.path), _read_workbook),
    Format("VCF or BCF", lambda head: head.suffix in (".vcf", ".bcf") or vcf.is_vcf(head.lines), _read_vcf),
    Format("PLINK raw", plink.find_raw, plink.read_raw),
    Format("HapMap", hapmap.find_hapmap, hapmap.read_hapmap),
    Format("Illumina FinalReport", illumina.find_long, illumina.read_long),
    Format("Illumina matrix", illumina.find_matrix, illumina.read_matrix),
    Format("DArT", dart.find_report, dart.read_report),
    Format("Axiom", axiom.find_calls, axiom.read_calls),
    Format("KASP, or another table with a row for each call", kasp.find_long, kasp.read_long),
    Format("KASP grid", kasp.find_grid, kasp.read_grid),
    Format("BLUPF90", blupf90.is_marker_file, blupf90.read_marker_file),
    Format("known by its content, and not read", unread.by_content, _refuse),
    Format("matrix, as Flapjack's and vcf-to-tab's", lambda head: head.table, matrix.read_matrix),
]
