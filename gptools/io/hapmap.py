"""HapMap, as TASSEL and GAPIT write it: eleven fields, then IUPAC or two-letter calls."""

from pathlib import Path

import pandas as pd

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.io import text
from gptools.io.grid import Request, read_grid
from gptools.io.maps import describe_markers
from gptools.io.matrix import holds_letters

_FIELDS = ["marker", "alleles", "chrom", "pos", "strand", "assembly", "center", "prot", "assay", "panel", "qc"]


def is_hapmap_header(cells: list[str]) -> bool:
    words = [text.word(cell) for cell in cells[:11]]
    return len(words) == 11 and words[1].startswith("allele") and (words[4] == "strand" or words[10] == "qccode")


def read_hapmap(path: Path, rows: list[list[str]], delimiter: str, request: Request) -> Genotypes:
    """The second of `alleles` is counted. `rows` are the first of the file."""
    at = next(number for number, cells in enumerate(rows) if is_hapmap_header(cells))
    samples = pd.Index(rows[at][len(_FIELDS) : text.width(rows[at])], dtype="str")
    if samples.empty:
        raise InputError(f"{path} names no samples after the eleven HapMap columns.")
    letters = holds_letters(rows[at + 1 :], len(_FIELDS))
    grid = read_grid(path, _FIELDS, len(samples), skip=at + 1, delimiter=delimiter, letters=letters)
    return grid.genotypes(samples, describe_markers(path, grid.leads, request.notes), request, by_sample=False)
