"""Axiom's calls, as the Analysis Power Tools write them and as the Analysis Suite exports them."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.genotypes.calls import ABSENT, spool
from gptools.io import text
from gptools.io.grid import Grid, Request, read_columns
from gptools.io.head import Head, Header
from gptools.io.labs import long
from gptools.io.labs.replicates import join_replicates
from gptools.io.maps import COLUMN_WORDS, allele_codes, decoded, describe_markers
from gptools.io.matrix import holds_calls, holds_letters
from gptools.io.store import row_blocks

_FILE_ENDING = re.compile(r"(?i)(\.AxiomGT1\.chp|\.CEL|_call_code)(_call_code| (forward strand base )?call.*)?$")
_ANNOTATION = {
    *("affysnpid", "dbsnprsid", "chrid", "start", "stop", "chromosomestart", "chromosomestop", "strand", "flank"),
    *("allelea", "alleleb", "conversiontype", "bestprobeset", "bestandrecommended", "cr", "fld", "homro", "hetso"),
    *("naa", "nab", "nbb", "nnc", "nclus", "nminorallele", "hemizygous", "minorallelefrequency"),
    *(word for words in COLUMN_WORDS.values() for word in words),
}
_COUNTS_OF_B = {"AA": 0, "AB": 1, "BB": 2, "A": 0, "B": 2}
_USUAL_CODES = {-2: "OTV", -1: "NoCall", 0: "AA", 1: "AB", 2: "BB"}


def find_calls(head: Head) -> Header | None:
    """Not a matrix that was turned so that the probe sets are its columns, nor one with a row for each call."""
    header = head.find(_is_header)
    return None if header and all(name.startswith("AX-") for name in header.names[1:4]) else header


def _is_header(words: set[str]) -> bool:
    files = sum(word.endswith(("cel", "celcallcode")) for word in words)
    return 2 * files > max(4, len(words)) or ("probesetid" in words and words.isdisjoint(long.SAMPLES[:-1]))


def read_calls(header: Header, request: Request) -> Genotypes:
    """B is counted. Its nucleotide comes from the columns Allele A and Allele B, of the file or of the map."""
    path, names = header.path, header.names
    columns = [at for at, name in enumerate(names) if _FILE_ENDING.search(name)] or [
        at for at, word in enumerate(header.words) if word and word not in _ANNOTATION and holds_calls(header.cells(at))
    ]
    about = sorted(set(range(len(names))) - set(columns))
    first = header.first_rows(columns)
    letters = holds_letters(first, 0)
    numbers = [float(cell) for row in first for cell in row if re.fullmatch(r"\d+\.\d+", cell)]
    if not (columns and about) or not any(header.cells(header.column(["probesetid"]) or about[0])):
        raise InputError(f"{path} has no calls of named probe sets. Give AxiomGT1.calls.txt, or an export of calls.")
    if (numbers and max(numbers) <= 1 and len(set(numbers)) > 2) or max(numbers, default=0) > 10:
        raise InputError(f"{path} holds Axiom's confidences or intensities, not calls. Give AxiomGT1.calls.txt.")
    grid = read_columns(header, about, columns, letters=letters)
    request.note_unused(name for name in grid.leads if text.word(name) not in _ANNOTATION)
    start = text.find_column(grid.leads, ["start", "chromosomestart"])
    leads = grid.leads.assign(genpos=grid.leads[start]) if start else grid.leads
    leads = leads if text.find_column(leads, COLUMN_WORDS["marker"]) else leads.assign(marker=leads.iloc[:, 0])
    markers = describe_markers(path, leads, request.notes)
    samples = pd.Index([names[at] for at in columns], dtype="str")
    if not samples.isin(request.samples).any():
        short = pd.Index([_FILE_ENDING.sub("", name) for name in samples], dtype="str")
        request.notes["samples named without their file's ending .CEL"] += int((short != samples).sum())
        samples = short
    if not letters:
        grid, request = _counts_of_b(grid, header, request)
    g = join_replicates(path, grid.genotypes(samples, markers, request, by_sample=False), request.notes)
    own = allele_codes(leads)
    codes = request.allele_codes if own is None else own.set_axis(markers.index)
    counted = g.markers.assign(ref="A", alt="B") if not letters and codes is not None else g.markers
    return replace(g, markers=decoded(counted, codes))


def _counts_of_b(grid: Grid, header: Header, request: Request) -> tuple[Grid, Request]:
    """The file's comments may list codes for other calls than AA, AB and BB, as in #%call-code-3=OTV:-2:2."""
    listed = (re.match(r"#%call-code-\d+=(\w+):(-?\d+):", "".join(row[:1])) for row in header.above)
    codes = {int(found[2]): found[1] for found in listed if found} or _USUAL_CODES
    if request.coding not in (None, "0/1/2") or not grid.levels <= {ABSENT, *codes}:  # Recoded, as for a polyploid.
        return grid, replace(request, coding=request.coding or "0/1/2")

    def blocks() -> Iterator[np.ndarray]:
        for block in row_blocks(grid.cells):
            counts = np.full_like(block, ABSENT)
            for code in grid.levels.intersection(codes):
                cells, call = block == code, codes[int(code)]
                counts[cells] = _COUNTS_OF_B.get(call, ABSENT)
                if call not in _COUNTS_OF_B:
                    request.notes[f"calls of {code:g} ({call}), taken as missing"] += int(cells.sum())
            yield counts

    recoded = replace(grid, cells=spool(blocks(), grid.cells.shape[1]), meaning={0.0, 1.0, 2.0})
    return recoded, replace(request, coding="0/1/2")
