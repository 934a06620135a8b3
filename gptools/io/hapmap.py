"""HapMap, as TASSEL and GAPIT write it: eleven fields, then IUPAC or two-letter calls."""

import pandas as pd

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.io import text
from gptools.io.grid import Request, read_grid
from gptools.io.head import Head, Header
from gptools.io.maps import describe_markers
from gptools.io.matrix import holds_letters

_FIELDS = ["marker", "alleles", "chrom", "pos", "strand", "assembly", "center", "prot", "assay", "panel", "qc"]


def find_hapmap(head: Head) -> Header | None:
    for at, cells in head.glances.items():
        words = [text.word(cell) for cell in cells[:11]]
        if len(words) == 11 and words[1].startswith("allele") and (words[4] == "strand" or words[10] == "qccode"):
            return head.header_at(at)
    return None


def read_hapmap(header: Header, request: Request) -> Genotypes:
    """The second of `alleles` is counted."""
    path, samples = header.path, pd.Index(header.names[len(_FIELDS) :], dtype="str")
    if samples.empty:
        raise InputError(f"{path} names no samples after the eleven HapMap columns.")
    letters = holds_letters(header.below, len(_FIELDS))
    grid = read_grid(path, _FIELDS, len(samples), skip=header.at + 1, delimiter=header.delimiter, letters=letters)
    return grid.genotypes(samples, describe_markers(path, grid.leads, request.notes), request, by_sample=False)
