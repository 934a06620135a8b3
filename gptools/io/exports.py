"""Laboratories' exports that look like a plain matrix but are not one: DArT's reports, and a row for each call."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import xlogy

from gptools._util.errors import InputError
from gptools.io import text
from gptools.io.grid import Grid, Request
from gptools.io.letters import alleles_of
from gptools.io.maps import MARKER_WORDS
from gptools.io.store import row_blocks
from gptools.io.tables import SAMPLE_WORDS

DART_STATISTICS = {
    *("cloneid", "allelesequence", "trimmedsequence", "snpposition", "oneratio", "oneratioref", "oneratiosnp"),
    *("freqhomref", "freqhomsnp", "freqhets", "pic", "picref", "picsnp", "avgpic", "avgcountref", "avgcountsnp"),
    *("avgreaddepth", "stdevreaddepth", "qpmr", "repavg", "reproducibility"),
}
_DART_SNP = r"^\d+\|.*-\d+:(?P<ref>[ACGT])>(?P<alt>[ACGT])$"
_AS_MATRIX = "with one row for each marker, one column for each sample, and names in the first row and column"


def refuse_other_layouts(path: Path, header: list[str], rows: list[list[str]]) -> None:
    """Name the layouts that cannot be read, and say how to convert each. `rows` are the first below the header."""
    rows, words = [row for row in rows if any(row)], [text.word(cell) for cell in header[:50]]
    if rows and all(text.width(row) == 2 and re.fullmatch("[01259]{8,}", row[1]) for row in rows):
        raise InputError(
            f"{path} has each sample's calls in one unbroken string, as for BLUPF90, and names no markers. "
            f"Write it as a matrix {_AS_MATRIX}."
        )
    if "qccode" in words or {"pat", "mat"} <= set(words):
        raise InputError(
            f"{path} looks like HapMap or PLINK raw, but lacks some of the first columns, or has them in another "
            f"order. Restore them, or keep only a matrix {_AS_MATRIX}."
        )
    if {"counted", "alt"} <= set(words):
        raise InputError(f"{path} is a transposed PLINK file (.traw). Give the .bed, or write it with --recode A.")
    if "markerid" in words and {"avgcountref", "chrompos"} & set(words):
        raise InputError(
            f"{path} is a DArTag report: it counts REF, and the samples' names are in its last row of stars, not in "
            "its header. Convert it to VCF, for example with dart2vcf of the R package polyBreedR."
        )

    def names_under(headings: list[str]) -> list[list[str]]:
        columns = ([row[at] for row in rows if len(row) > at] for at, word in enumerate(words) if word in headings)
        return [cells for cells in columns if not all(map(is_call, cells))]

    samples, markers = names_under([*SAMPLE_WORDS[:-2], "subjectid"]), names_under(MARKER_WORDS)
    repeats = any(len(set(cells)) < len(cells) for cells in samples + markers)
    if markers and ((samples and repeats) or words[:2] == ["snpname", "sampleid"]):
        raise InputError(
            f"{path} has one row for each sample and marker, as Illumina's FinalReport and KASP results do. "
            f"Export it as a matrix (a grid) {_AS_MATRIX}. Keep both alleles of a call, as in AG."
        )


def is_call(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d([.,]\d+)?", cell)) or alleles_of(cell) is not None


def with_dart_coding(grid: Grid, markers: pd.DataFrame, request: Request) -> tuple[pd.DataFrame, Request]:
    """If these are DArT's SNP calls, the markers with the alleles in their names and a request for that coding."""
    names, levels = markers.index, grid.meaning
    if not isinstance(levels, set) or any(level > 2 or level % 1 for level in levels):
        return markers, request
    in_pairs = len(names) > 3 and names[::2].equals(names[1::2])
    if 2 not in levels and (in_pairs or names.str.contains(r"--\d+:[ACGT]>").mean() > 0.25):
        raise InputError(
            f"{grid.path} has two rows for each marker, one for each allele, as DArT's two-row report does. "
            "Give the one-row report or a VCF. One of the two rows alone does not show the heterozygotes."
        )
    named = names[:100].str.match(_DART_SNP).all()
    headings = set(map(text.word, grid.leads.columns))
    if not named and not (2 in levels and headings & {"alleleid", *DART_STATISTICS} - {"pic"}):
        return markers, request
    if request.coding is None:
        if "freqhets" not in headings and 2 in levels and not _ones_are_homozygotes(grid):
            raise InputError(
                f"{grid.path} has DArT's markers. In DArT's reports 2 is the heterozygote, and here the calls do not "
                'show whether it is. Set `coding` to "dart" if they are as delivered, or to "0/1/2" for dosages.'
            )
        request = replace(request, coding="dart")
    if named and request.coding == "dart":
        alleles = names.str.extract(_DART_SNP)
        markers = markers.assign(ref=alleles["ref"].array, alt=alleles["alt"].array)
    return markers, request


def _ones_are_homozygotes(grid: Grid) -> bool:
    """Whether that reading is clearly likelier, under Hardy-Weinberg proportions with one inbreeding coefficient."""
    block = next(row_blocks(grid.cells))
    zeros, ones, twos = ((block == code).sum(axis=1) for code in (0, 1, 2))

    def log_likelihood(heterozygotes: np.ndarray, homozygotes: np.ndarray) -> float:
        p = (homozygotes + heterozygotes / 2) / np.maximum(zeros + ones + twos, 1)
        half = np.linspace(0.01, 1, 34)[:, None] * p * (1 - p)
        terms = xlogy(zeros, 1 - p - half) + xlogy(heterozygotes, 2 * half) + xlogy(homozygotes, p - half)
        return float(terms.sum(axis=1).max())

    return block.shape[1] >= 10 and log_likelihood(twos, ones) > log_likelihood(ones, twos) + 5
