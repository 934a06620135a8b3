"""PLINK's bed, ped and raw files. Allele 1 is counted."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gptools._util.errors import InputError, examples
from gptools._util.files import atomic
from gptools.genotypes import Genotypes, marker_table
from gptools.genotypes.calls import DiskCalls, PackedCalls, pack, packed_width
from gptools.genotypes.markers import UNKNOWN_ALT, UNKNOWN_REF
from gptools.io import text
from gptools.io.grid import Request, read_grid
from gptools.io.head import Head, Header
from gptools.io.maps import read_map, read_plink_table, written_sites
from gptools.io.store import compact

PEDIGREE = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
_MAGIC = b"\x6c\x1b\x01"


def read_bed(head: Head, request: Request) -> Genotypes:
    """No calls are read until they are needed."""
    path = head.path
    text.require(path)
    if request.ploidy not in (None, 2):
        raise InputError(f"{path}: a PLINK bed file is diploid. Leave `ploidy` unset.")
    family = read_plink_table(path.with_suffix(".fam"))
    if family.shape[1] < 2:
        raise InputError(f"{path.with_suffix('.fam')} needs a family ID and an individual ID in each row.")
    family = family[family.iloc[:, 1] != "IID"]
    markers = read_map(path.with_suffix(".bim"), request.notes)
    with path.open("rb") as file:
        if file.read(3) != _MAGIC:
            raise InputError(f"{path} is not a PLINK 1 bed file in marker order. Make it with plink --make-bed.")
    size, expected = path.stat().st_size, len(_MAGIC) + len(markers) * packed_width(len(family))
    if size != expected:
        raise InputError(
            f"{path} has {size:,} bytes, but {len(family):,} samples and {len(markers):,} markers need {expected:,}. "
            "The .bed, .bim or .fam is cut short, or they do not belong together. Copy all three again."
        )
    rows = DiskCalls(path.resolve(), (len(markers), packed_width(len(family))), "uint8", len(_MAGIC))
    if used := len(family) % 4:  # A .fam that has lost its last rows can still give the right size.
        last_bytes = rows[np.arange(min(len(markers), 500))][:, -1]
        if len(np.unique(last_bytes >> 2 * used)) > 1:
            raise InputError(f"{path} holds more samples than its .fam lists. Copy the .bed, .bim and .fam again.")
    return Genotypes(PackedCalls(rows, len(family)), sample_names(family, request), request.placed(markers))


def sample_names(pedigree: pd.DataFrame, request: Request) -> pd.Index:
    """The individual IDs or, where those are unique only within families, FID_IID."""
    individuals = pedigree.iloc[:, 1]
    both = pedigree.iloc[:, 0] + "_" + individuals
    if individuals.is_unique or not both.is_unique:
        return pd.Index(individuals)
    request.notes["samples named FID_IID, because individual IDs repeat between families"] = len(both)
    return pd.Index(both)


def ped_map(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(".gz")).with_suffix(".map")


def read_ped(head: Head, request: Request) -> Genotypes:
    """A ped file does not say which allele is the first, so the later in the alphabet is counted."""
    path = head.path
    markers = request.map[1] if request.map else read_map(ped_map(path), request.notes)
    markers, lines = markers.drop(columns=["A", "B"], errors="ignore"), head.lines
    skip = next((number for number, line in enumerate(lines) if line.strip() and line[0] != "#"), 0)
    paired = len(lines[skip].split()) != len(PEDIGREE) + len(markers)
    grid = read_grid(path, PEDIGREE, len(markers), skip=skip, delimiter=text.BLANKS, letters=True, paired=paired)
    return grid.genotypes(sample_names(grid.leads, request), markers, replace(request, map=None), by_sample=True)


def find_raw(head: Head) -> Header | None:
    for at in (at for at, line in enumerate(head.lines) if text.word(line[:20]).startswith("fidiid")):
        for delimiter in ("\t", text.BLANKS, ",", ";", "|"):  # PLINK's IDs may hold any of the later ones.
            names = text.split_line(head.lines[at], delimiter)
            if [cell.lstrip("#").upper() for cell in names[: len(PEDIGREE)]] == PEDIGREE:
                return Header(head.path, at, delimiter, names[: text.width(names)], [], [])
    return None


def read_raw(header: Header, request: Request) -> Genotypes:
    """The output of --recode A or --export A, whose headings end in the counted allele: rs1_A or rs1_A(/G)."""
    path, headings = header.path, pd.Series(header.names[len(PEDIGREE) :], dtype="str")
    parts = headings.str.extract(r"^(?P<name>.*)_(?P<alt>[^_(]+)(?:\(/(?P<ref>.*)\))?$")
    alleles = parts[["ref", "alt"]].mask(parts[["ref", "alt"]].isin(["0", ".", UNKNOWN_REF, UNKNOWN_ALT]))
    markers = marker_table(parts["name"].fillna(headings), ref=alleles["ref"], alt=alleles["alt"])
    if (parts["alt"] == "HET").any():
        raise InputError(f"{path} has columns for dominance (_HET). Write it with --recode A, not AD.")
    if request.map:  # The other allele is whichever of the map's two is not counted.
        listed = replace(request, notes=Counter()).placed(marker_table(markers.index))
        counts_alt = (listed["alt"] == markers["alt"]) | (listed["alt"].isna() & markers["alt"].isna())
        other = listed["ref"].where(counts_alt, listed["alt"].where(listed["ref"] == markers["alt"]))
        markers["ref"] = markers["ref"].mask(markers["ref"].isna(), other.array)
    # PLINK 1.9 heads a marker rs1_0 if every sample has the same allele, and does not say which that is.
    unknown = (parts["alt"].isin(["0", "."]).to_numpy()) & markers["ref"].isna().to_numpy()
    request.notes["monomorphic markers whose allele the file does not name (_0), left out"] += int(unknown.sum())
    grid = read_grid(path, PEDIGREE, len(markers), skip=header.at + 1, delimiter=header.delimiter, letters=False)
    samples = sample_names(grid.leads, request)
    g = grid.genotypes(samples, markers, replace(request, ploidy=request.ploidy or 2), by_sample=True)
    return g.take(markers=~unknown)


def write_bed(g: Genotypes, path: Path) -> None:
    """Write .bed, .bim and .fam. Each sample is its own family. Calls of ploidy 1 are written as homozygotes."""
    sites = written_sites(g.markers, no_allele="0")
    names = pd.concat([g.samples.to_series(), sites["marker"], sites["chrom"]])
    if (spaced := names.str.contains(r"\s")).any():
        raise InputError(f"{path}: PLINK allows no blanks in names such as {examples(names[spaced])}. Write a VCF.")

    def packed(block: slice) -> bytes:
        calls = g.calls(block)
        calls = calls if calls.dtype == np.int8 else compact(calls)
        if g.ploidy > 2 or calls.dtype != np.int8:
            raise InputError(f"{path}: PLINK bed holds only whole, diploid calls. Write a .vcf.gz instead.")
        return pack(calls if g.ploidy == 2 else 2 * calls.clip(-1)).tobytes()

    with ExitStack() as stack:
        bed, bim, fam = (stack.enter_context(atomic(path.with_suffix(suffix))) for suffix in (".bed", ".bim", ".fam"))
        with bed.open("wb") as file:
            file.write(_MAGIC)
            file.writelines(g.map_blocks(packed))
        columns = ["chrom", "marker", "cm", "pos", "alt", "ref"]
        sites.to_csv(bim, sep="\t", columns=columns, header=False, index=False, lineterminator="\n")
        fam.write_text("".join(f"{name}\t{name}\t0\t0\t0\t-9\n" for name in g.samples), "utf-8", newline="\n")
