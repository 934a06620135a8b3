"""Formats that are known and not read. Each is named, with the way to convert it."""

import re
from itertools import pairwise

from gptools._util.errors import InputError
from gptools.io import text
from gptools.io.head import Head
from gptools.io.matrix import is_call

_AS_MATRIX = "a matrix with one row for each marker, one column for each sample, and names in the first row and column"
_FROM_R = "write.csv(matrix, 'calls.csv'), with the samples and the markers as its row and column names"
_TPED = "PLINK's transposed text. Convert it with `plink --tfile PREFIX --make-bed`"
_RQTL = (
    "a cross for R/qtl. In R, write the calls with write.csv(pull.geno(cross) - 1), naming the rows by the lines, and "
    "the map with write.csv(pull.map(cross, as.table = TRUE)). In a cross without heterozygotes, 1 is the other parent"
)
_GENOMESTUDIO = "raw data of an Illumina array. Export a FinalReport from GenomeStudio"
_READS = "sequence reads, not genotypes. Call variants first, and give the VCF"
_BY_ENDING = {
    ".bgen": "BGEN. Convert it with `plink2 --bgen FILE ref-first --sample FILE --make-pgen`",
    ".tped": _TPED,
    ".tfam": _TPED,
    ".lgen": "PLINK's long text. Convert it with `plink --lfile PREFIX --make-bed`",
    ".gds": "a GDS file. Convert it in R with SeqArray's seqGDS2VCF or SNPRelate's snpgdsGDS2BED",
    ".h5": "HDF5. Export it as VCF or HapMap, for example with TASSEL",
    **dict.fromkeys([".rds", ".rda", ".rdata"], f"an R object. In R, write it with {_FROM_R}"),
    **dict.fromkeys([".idat", ".gtc"], _GENOMESTUDIO),
    **dict.fromkeys([".cel", ".chp"], "raw data of an Axiom array. Export the calls from the Axiom Analysis Suite"),
    **dict.fromkeys([".bam", ".cram", ".fastq", ".fq"], _READS),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".7z", ".rar"], "an archive. Unpack it, and give the file of genotypes"),
    ".flapjack": "a Flapjack project. Export its genotypes and its map from Flapjack",
}


def by_ending(head: Head) -> InputError | None:
    return _named(head, _BY_ENDING.get(head.suffix))


def by_content(head: Head) -> InputError | None:
    rows = [cells[: text.width(cells)] for cells in head.glances.values() if any(cells)]
    if len(rows) < 2:
        return None
    first, words = " ".join(rows[0]).casefold(), {text.word(cell) for cell in head.table.names[:50]}
    body = rows[1:]

    def all_rows(pattern: str, among: list[list[str]] = rows) -> bool:
        return all(re.fullmatch(pattern, " ".join(cells[:12])) for cells in among)

    kinds = {
        _RQTL: _is_rqtl(rows),
        _TPED: all_rows(r"\w+ \S+ -?[\d.]+ \d+( [ACGT0]){4,}") or all_rows(r"\w+ \S+ 0 \d{3,}( [012]){4,}"),
        "a transposed PLINK file (.traw). Give the .bed, or write it with --recode A": {"counted", "alt"} <= words,
        "like HapMap or PLINK raw, but lacks some of the first columns, or has them in another order. Restore them, "
        f"or keep only {_AS_MATRIX}": "qccode" in words or {"pat", "mat"} <= words,
        "a control file of R/qtl2. Give the file that it names under `geno`, and that under `gmap` as the map": any(
            re.match(r'\W*crosstype"?:', line) for line in head.lines
        ),
        f"Mapmaker's raw format. Read it with R/qtl's read.cross; it is then {_RQTL}": first.startswith("data type "),
        f"JoinMap's loc format. Copy its data sheet as {_AS_MATRIX}": any(
            re.match(r"\s*popt\s*=", line) for line in head.lines
        ),
        "Genepop's format. Convert it to VCF, for example with PGDSpider": any(
            " ".join(cells).casefold() == "pop" for cells in body
        ),
        "Oxford's gen format. Convert it with `plink2 --data PREFIX ref-first --make-pgen`": all_rows(
            r"(\S+ ){2,3}\d+ [ACGT]+ [ACGT]+( [01](\.\d+)?){3,}"
        ),
        'a table with a row for each call, under headings that are not known. Head its columns "sample", "marker" and '
        '"call" (or "allele1" and "allele2")': _is_long(body),
        "EIGENSTRAT's format. Convert it to PLINK's with convertf": all_rows(r"[0129]{8,}"),
        "FImpute's format. Remove the column of chips and write 1 for 3 and 4; it is then BLUPF90's": all_rows(
            r"\S+ \d [0-5]{8,}", body
        ),
        "a file for BLUPF90 that a spreadsheet has turned into numbers, losing the calls. Give the original": any(
            len(cells) == 2 and re.fullmatch(r"\d[.,]?\d*E\+\d\d+", cells[1]) for cells in rows
        ),
    }
    return _named(head, next((kind for kind, fits in kinds.items() if fits), None))


def _is_long(rows: list[list[str]]) -> bool:
    """Two columns of names, of which one repeats, and then calls."""
    if len(rows) < 10 or any(len(cells) not in (3, 4) for cells in rows):
        return False
    first, second, calls = ([cells[at] for cells in rows] for at in range(3))
    are_names = not any(is_call(cell) for cell in first + second)
    return (
        are_names
        and len(set(first)) * len(set(second)) < 2 * len(rows) + 2
        and len(set(first)) < len(rows)
        and all(map(is_call, calls))
    )


def _is_rqtl(rows: list[list[str]]) -> bool:
    """Chromosomes stand below the markers' names, and nothing below the traits'; or the same, turned."""
    below = rows[1]
    n_traits = next((at for at, cell in enumerate(below) if cell), 0)
    chromosomes = below[n_traits:]
    in_runs = sum(a != b for a, b in pairwise(chromosomes)) < len(set(chromosomes))
    if n_traits and len(chromosomes) > 1 and all(chromosomes) and in_runs and all(rows[0]) and len(rows) > 2:
        placed = not any(rows[2][:n_traits])
        return placed or any(re.fullmatch("[ABH]{1,2}", cell) for cells in rows[2:] for cell in cells[n_traits:])
    turned = len(rows[0]) > 3 and bool(rows[0][0]) and not any(rows[0][1:3])
    return turned and not {"A", "B", "H"}.isdisjoint(rows[-1][3:])


def _named(head: Head, what: str | None) -> InputError | None:
    return InputError(f"{head.path} is {what}.") if what else None
