"""DArT's reports: DArTseq SNPs in one row or two, SilicoDArT, and DArTag's doses."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import xlogy

from gptools._util.errors import InputError
from gptools.genotypes import Calls, Genotypes, marker_table
from gptools.genotypes.alleles import other_strand
from gptools.genotypes.calls import ABSENT, as_fractional, spool
from gptools.genotypes.markers import SOME_ALT, SOME_REF
from gptools.io import text
from gptools.io.grid import Grid, Request, read_columns
from gptools.io.head import Head, Header
from gptools.io.labs.replicates import join_replicates
from gptools.io.maps import COLUMN_WORDS, chromosomes, describe_markers
from gptools.io.matrix import are_calls, holds_calls, holds_letters
from gptools.io.store import compact, row_blocks, transposed
from gptools.io.tables import is_missing, to_numbers

CLEAR_FIT = 5
_NAMES = ["alleleid", "markerid", "markername", "cloneid"]
_STATISTIC = re.compile(
    r"(allele|trimmed|clusterconsensus)sequence(ref|snp|alt)?|snpposition|oneratio(ref|snp)?|freqh(omref|omsnp|ets).*"
    r"|(avg|total)?pic(ref|snp|rep.*)|avgpic|(ratio)?avgcount(ref|snp).*|(avg|stdev)readdepth|qpmr|rep(avg|ref|snp)"
    r"|reproducibility|chrompos.*|aln(cnt|evalue).*"
)
_OTHER_HEADING = re.compile(r"snp|variant|callrate|pic|maf|rdepth|(?:chrom|strand)(?!\d+$).*")
# R and other programs replace the punctuation of 7100|F|0-9:A>G-9:A>G.
_SNP_NAME = r"^(?:\d+\|.*-|X?\d+[._]F[._].*[-._])\d+[:._][ACGT][>._][ACGT]$"
_CHANGE = r"(?P<at>\d+|-)[:._](?P<ref>[ACGT])[>._](?P<alt>[ACGT])$"
_READS_NAME = r".*\|(?:Ref|Alt|RefMatch|AltMatch|Other)(?:_\d+)?$"
_FRACTION = re.compile(r"\d[.,]\d*[1-9]")


def find_report(head: Head) -> Header | None:
    def is_header(words: set[str]) -> bool:
        named = not words.isdisjoint([*_NAMES, "snp", ""])
        return not words.isdisjoint(["alleleid", "cloneid"]) or (named and any(map(_STATISTIC.fullmatch, words)))

    if header := head.find(is_header):
        clones = header.column(["cloneid"])  # Breeders of clonal crops may head their samples so.
        alone = clones is not None and sum(map(_is_known, header.words[:50])) == 1
        return None if alone and not all(cell[:1].isdigit() for cell in header.cells(clones or 0)) else header
    for (_, above), (at, cells) in pairwise(head.glances.items()):
        if above[0] == "*" and "*" not in cells:
            return head.header_at(at)
    named = (any(re.match(_SNP_NAME, cell) for cell in cells[:3]) for cells in head.glances.values())
    return head.table if any(named) else None


def read_report(header: Header, request: Request) -> Genotypes:
    path = header.path
    if _are_snp_names(pd.Series(header.names[1:], dtype="str")):
        return _read_turned(header, request)
    _refuse_read_counts(header)
    about = _describing_columns(header, request)
    columns = sorted(set(range(len(header.names))) - set(about))
    samples = _sample_names(header, columns, request)
    if samples.empty or not about or are_calls(samples):
        raise InputError(f"{path} has DArT's markers, but no row that names the samples above their calls. Add it.")
    first = header.first_rows(columns)
    letters = holds_letters(first, 0)
    grid = read_columns(header, about, columns, letters=letters)
    known = [name for name in grid.leads if _is_known(text.word(name)) or name.startswith("column ")]
    request.note_unused(grid.leads.columns.drop(known))
    starred = any("*" in row for row in header.above)
    return _genotypes(grid, samples, request, as_delivered=starred)


def _genotypes(grid: Grid, samples: pd.Index, request: Request, *, as_delivered: bool) -> Genotypes:
    """Tell which kind of report this is, and read it so."""
    sites, words = _sites(grid, request), set(map(text.word, grid.leads.columns))
    if not isinstance(grid.meaning, set):
        g = grid.genotypes(samples, sites, request, by_sample=False)
    elif (pairs := _pairs_of_rows(grid, request)) is not None:
        grid = replace(grid, cells=_from_two_rows(grid.cells, pairs, request), meaning={0.0, 1.0, 2.0})
        g = _diploid(grid, samples, sites.iloc[pairs[:, 1]], replace(request, coding="0/1/2"))
    elif not _are_snps(sites, words) and _is_dartag(words, as_delivered=as_delivered):
        g = _from_doses_of_ref(grid, samples, sites, request)
    else:
        g = _from_one_row(grid, samples, sites, request, as_delivered=as_delivered)
    return join_replicates(grid.path, g, request.notes)


def _are_snps(markers: pd.DataFrame, words: set[str]) -> bool:
    """Whether these are SNPs in DArTseq's manner. A column SNP may also hold plain names."""
    statistics = not words.isdisjoint(["snpposition", "freqhets", "oneratioref"])
    return statistics or _are_snp_names(markers.index) or ("snp" in words and bool(markers["alt"].notna().any()))


def _is_dartag(words: set[str], *, as_delivered: bool) -> bool:
    """Its column MarkerID may have been renamed."""
    like = "avgcountref" in words or (as_delivered and "chrompos" in words)
    return "markerid" in words or (like and words.isdisjoint(["alleleid", "cloneid"]))


def _marker_names(leads: pd.DataFrame) -> pd.Series:
    by_cells = next((name for name in leads if _are_snp_names(leads[name])), None)
    filled = [name for name in leads if leads[name].ne("").any()]
    return leads[by_cells or text.find_column(filled, [*_NAMES, *COLUMN_WORDS["marker"]]) or leads.columns[0]]


def _is_known(word: str) -> bool:
    described = word in _NAMES or any(word in words for words in COLUMN_WORDS.values())
    return described or bool(_STATISTIC.fullmatch(word) or _OTHER_HEADING.fullmatch(word))


def _are_snp_names(names: pd.Series | pd.Index) -> bool:
    return bool(len(names) and np.mean(names[:200].str.match(_SNP_NAME)) > 0.4)


def _describing_columns(header: Header, request: Request) -> list[int]:
    """DArT adds columns of any name, and users move them. Stars stand above them, and they seldom look like calls."""
    stars = [row for row in header.above if "*" in row]
    unknown = [at for at, word in enumerate(header.words) if not _is_known(word)]
    fractional = {at for at in unknown if any(map(_FRACTION.match, header.cells(at)))}
    imputed = 4 * len(fractional) > len(unknown) + 4

    def describes(at: int) -> bool:
        marks, cells = {row[at] for row in stars if at < len(row)} - {""}, header.cells(at)
        if "*" in marks or not holds_calls(cells) or (not marks and _is_known(header.words[at])):
            return True
        if header.names[at] in request.samples and at:
            return False
        return not any(cells) or (not marks and (at == 0 or (at in fractional and not imputed)))

    about = [at for at in range(len(header.names)) if describes(at)]
    n_others = len(header.names) - len(about)
    for left, right in pairwise([] if stars else about.copy()):  # A few columns among the statistics are more of them.
        between = range(left + 1, right)
        if len(between) < min(4, n_others / 2) and request.samples.isdisjoint(header.names[at] for at in between):
            about += between
    return sorted(about)


def _sample_names(header: Header, columns: list[int], request: Request) -> pd.Index:
    """The header holds them or, as in DArTag, DArT's own numbers; then they are in the last row of stars."""
    names = [header.names[at] for at in columns]
    above = [row for row in header.above if any(row) and len(row) > max(columns, default=0)]
    above = [row for row in above if "*" in row or not row[0]]
    if not all(name.isdigit() and len(name) > 2 for name in names):
        return pd.Index(names, dtype="str")
    last = [above[-1][at] for at in columns] if above else []
    wells = all(re.fullmatch(r"\d\d?|[A-P]", name) for name in last) and len(above) < 7
    if all(last) and not wells and 2 * len(set(last)) > len(last):
        if len(request.samples.intersection(names)) <= len(request.samples.intersection(last)):
            request.notes["samples named from the last row of stars, above DArT's target numbers"] += len(last)
            return pd.Index(last, dtype="str")
    elif "markerid" in header.words and request.samples.isdisjoint(names):
        request.notes["samples named by DArT's target numbers; their names were in the last row of stars"] += len(names)
    return pd.Index(names, dtype="str")


def _refuse_read_counts(header: Header) -> None:
    named = any(re.match(_READS_NAME, cell) for row in header.below[:2] for cell in row[:50])
    unknown = [at for at, word in enumerate(header.words) if at and not _is_known(word)]
    cells = [cell for row in header.first_rows(unknown) for cell in row if cell.isdigit()]
    if named or (len(unknown) > 10 and sum(int(cell[:9]) > 10 for cell in cells) > len(cells) / 4):
        raise InputError(
            f"{header.path} holds DArT's counts of reads (a counts or MADC report), not genotypes. Give the dose or "
            "SNP report of the same order, or call genotypes with the R packages updog, polyBreedR or BIGr."
        )


def _sites(grid: Grid, request: Request) -> pd.DataFrame:
    """The markers, with the alleles of their SNP and their places in the first genome that they were aligned to."""
    leads = grid.leads

    def starting(*prefixes: str) -> str | None:
        return next((name for start in prefixes for name in leads if re.match(start, text.word(name))), None)

    names = _marker_names(leads)
    if _STATISTIC.fullmatch(text.word(str(names.name))) or (names == "").all():
        raise InputError(f"{grid.path} does not name its markers. Restore the column AlleleID, CloneID or MarkerID.")
    table = leads.drop(columns=[other for other in leads if text.word(other) in COLUMN_WORDS["marker"]])
    table = table.assign(marker=names)
    chrom, pos = starting("chrom(?!pos)"), starting("chrompossnp", "chrompos(?!tag)", "chrompos")
    if chrom and pos:
        table = table.drop(columns=[chrom, pos]).assign(chrom=leads[chrom], pos=leads[pos])
        if text.word(chrom) not in COLUMN_WORDS["chrom"]:
            request.notes[f'markers placed by the column "{pos}"'] += int(chromosomes(leads[chrom]).count())
    markers = describe_markers(grid.path, table, request.notes)
    markers["pos"] = markers["pos"].mask(markers["chrom"].isna())
    change = _changes(names, leads).set_axis(markers.index)
    if strand := starting("strand"):
        minus = leads[strand].str.lower().isin(["minus", "-"]).to_numpy() & change["alt"].notna()
        request.notes["markers on the minus strand, whose alleles were turned to the plus strand"] += int(minus.sum())
        change = change.assign(
            **{side: change[side].mask(minus, other_strand(change[side])) for side in ("ref", "alt")}
        )
    known = markers["alt"].notna()
    return markers.assign(**{side: markers[side].where(known, change[side].array) for side in ("ref", "alt")})


def _changes(names: pd.Series, leads: pd.DataFrame) -> pd.DataFrame:
    """Each row's SNP, such as 9:A>G, from its name or else its column."""
    change = names.str.extract(_CHANGE)
    column = text.find_column(leads, ["snp", "variant"])
    return change.fillna(leads[column].str.extract(_CHANGE)) if column else change


def _pairs_of_rows(grid: Grid, request: Request) -> np.ndarray | None:
    """For a two-row report, each marker's row of the reference allele and that of the SNP. They may lie apart."""
    leads, names = grid.leads, _marker_names(grid.leads)
    snp, position = text.find_column(leads, ["snp", "variant"]), text.find_column(leads, ["snpposition"])
    tags, is_ref = (
        names.str.replace(r"(\||[._]F[._]).*", "", regex=True),
        names.str.contains(r"[-._]{2}\d+[:._][ACGT][>._]"),
    )
    if is_ref.any():
        keys = tags + ":" + names.str.extract(_CHANGE).fillna("").sum(axis=1)
    elif snp and 0.25 < (is_ref := is_missing(leads[snp])).mean() < 0.75:
        keys = tags + ":" + (leads[position] if position else "")
    elif len(tags) > 3 and tags[::2].tolist() == tags[1::2].tolist() and max(grid.levels) < 2:
        keys, is_ref = tags, pd.Series(np.arange(len(tags)) % 2 == 0, tags.index)
    else:
        return None
    if not grid.levels <= {ABSENT, 0, 1}:
        raise InputError(f"{grid.path} has two rows for each marker, which must hold only 0, 1 and -. Correct others.")
    rows = pd.DataFrame({"key": keys, "is_ref": is_ref, "row": np.arange(len(keys))})
    rows["copy"] = rows.groupby(["key", "is_ref"]).cumcount()
    pairs = rows[is_ref].merge(rows[~is_ref], on=["key", "copy"])[["row_x", "row_y"]].to_numpy()
    if 4 * len(pairs) < len(rows):
        raise _one_of_two_rows(grid)
    request.notes["markers read from two rows, one for each allele"] += len(pairs)
    request.notes["rows of one allele without the other's row, left out"] += len(rows) - 2 * len(pairs)
    return pairs


def _one_of_two_rows(grid: Grid) -> InputError:
    return InputError(
        f"{grid.path} seems to hold one of the two rows that DArT's two-row report has for each marker. One alone does "
        "not show the heterozygotes. Give the whole report."
    )


def _from_two_rows(cells: Calls, pairs: np.ndarray, request: Request) -> Calls:
    def blocks() -> Iterator[np.ndarray]:
        size = max(1, 1_000_000 // cells.shape[1])
        for start in range(0, len(pairs), size):
            ref, snp = (cells[rows] for rows in pairs[start : start + size].T)
            neither = (ref == 0) & (snp == 0)
            request.notes["calls with neither allele present, taken as missing"] += int(neither.sum())
            yield np.where(neither | (ref < 0) | (snp < 0), np.int8(ABSENT), 1 + snp - ref)

    return spool(blocks(), cells.shape[1])


def _diploid(grid: Grid, samples: pd.Index, markers: pd.DataFrame, request: Request) -> Genotypes:
    """DArTseq tells only which alleles are present. In a polyploid, a heterozygote may have any dosage."""
    if request.ploidy not in (None, 2):
        raise InputError(f"{grid.path}: DArTseq's calls are diploid, as they give no doses. Leave `ploidy` unset.")
    return grid.genotypes(samples, markers, replace(request, ploidy=2), by_sample=False)


def _from_doses_of_ref(grid: Grid, samples: pd.Index, markers: pd.DataFrame, request: Request) -> Genotypes:
    ploidy = request.ploidy or (2 if max(grid.levels) <= 2 else None)
    g = grid.genotypes(samples, markers, replace(request, ploidy=ploidy), by_sample=False)
    request.notes[f"markers of DArTag, which gives doses of REF; ALT is counted, as {g.ploidy} - dose"] += len(markers)
    blocks = (compact(g.ploidy - as_fractional(block)) for block in row_blocks(g.source))
    unnamed = g.markers[["ref", "alt"]].isna().all(axis=1)
    markers = g.markers.assign(
        ref=g.markers["ref"].mask(unnamed, SOME_REF), alt=g.markers["alt"].mask(unnamed, SOME_ALT)
    )
    return replace(g, source=spool(blocks, len(g)), markers=markers)


def _read_turned(header: Header, request: Request) -> Genotypes:
    """A report that was turned so that each sample is a row."""
    columns = list(range(1, len(header.names)))
    grid = read_columns(header, [0], columns, letters=holds_letters(header.below, 1))
    samples = pd.Index(grid.leads.iloc[:, 0])
    leads = pd.DataFrame({"AlleleID": header.names[1:]}, dtype="str")
    grid = replace(grid, leads=leads, cells=transposed(grid.cells))
    return _genotypes(grid, samples, request, as_delivered=False)


def _from_one_row(
    grid: Grid, samples: pd.Index, markers: pd.DataFrame, request: Request, *, as_delivered: bool
) -> Genotypes:
    """SNPs, where 2 is the heterozygote; SilicoDArT's presence and absence; or calls that the user has recoded."""
    levels, words = grid.levels - {ABSENT}, set(map(text.word, grid.leads.columns))
    if levels <= {0, 1} and not _are_snps(markers, words):
        g = grid.genotypes(samples, markers, replace(request, ploidy=1, coding=None), by_sample=False)
        if (ploidy := request.ploidy or 1) == 1:
            return g
        request.notes[f"markers of presence and absence, read as dosages of {ploidy} and 0"] += len(markers)
        blocks = (np.where(block > 0, np.int8(ploidy), block) for block in row_blocks(g.source))
        return replace(g, source=spool(blocks, len(g)), ploidy=ploidy)
    if request.coding is None and levels <= {0, 1, 2}:
        fit = _fit_of_darts_coding(grid, as_delivered=as_delivered)
        through_r = _are_snp_names(markers.index) and "|" not in markers.index[0]  # There they are often recoded.
        if through_r and fit < -CLEAR_FIT:
            request.notes["markers of DArT whose calls fit dosages, and are read as such"] += len(markers)
        elif fit <= CLEAR_FIT:
            raise InputError(
                f"{grid.path} has DArT's markers. In DArT's reports 2 is the heterozygote, and here the calls do not "
                'show that it is. Set `coding` to "dart" if they are as delivered, or to "0/1/2" for dosages.'
            )
        request = replace(request, coding="dart" if fit > 0 else "0/1/2")
    if request.coding == "dart":
        return _diploid(grid, samples, markers, request)
    if words.isdisjoint([*COLUMN_WORDS["alt"], *COLUMN_WORDS["alleles"]]):
        markers = markers.assign(**marker_table(markers.index)[["ref", "alt"]])  # Recoded: either may be counted.
    return grid.genotypes(samples, markers, request, by_sample=False)


def _fit_of_darts_coding(grid: Grid, *, as_delivered: bool) -> float:
    """The log likelihood ratio of DArT's coding to dosages, under Hardy-Weinberg proportions with inbreeding.

    It is infinite where the report's own share of heterozygotes, or its rows of stars, decide.
    """
    block = next(row_blocks(grid.cells))
    zeros, ones, twos = ((block == code).sum(axis=1) for code in (0, 1, 2))
    called = np.maximum(zeros + ones + twos, 1)
    if column := text.find_column(grid.leads, ["freqhets"]):
        stated = to_numbers(grid.leads[column]).to_numpy()[: len(block)] * called
        if 2 not in grid.levels and np.nansum(stated) > max(50, 0.1 * called.sum()):
            raise _one_of_two_rows(grid)
        return -np.inf if 4 * np.nansum(np.abs(ones - stated)) < np.nansum(np.abs(twos - stated)) else np.inf
    if 2 not in grid.levels or as_delivered:
        return np.inf

    def log_likelihood(heterozygotes: np.ndarray, homozygotes: np.ndarray) -> float:
        p = (homozygotes + heterozygotes / 2) / called
        half = np.linspace(0.01, 1, 34)[:, None] * p * (1 - p)
        terms = xlogy(zeros, 1 - p - half) + xlogy(heterozygotes, 2 * half) + xlogy(homozygotes, p - half)
        return float(terms.sum(axis=1).max())

    return log_likelihood(twos, ones) - log_likelihood(ones, twos) if block.shape[1] >= 10 else 0
