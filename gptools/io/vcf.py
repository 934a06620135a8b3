"""VCF: the count of ALT from GT, or the dosage from DS where a record has it."""

import gzip
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes, chromosome_order
from gptools.genotypes.calls import spool
from gptools.io import text
from gptools.io.cells import Lines, look_up, scan
from gptools.io.letters import MULTIALLELIC, RESCALED
from gptools.io.maps import describe_markers
from gptools.io.numeric import parse_dosages
from gptools.io.store import as_fractional, compact

FIELDS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
MAX_PLOIDY = 64


class _Block(NamedTuple):
    calls: np.ndarray
    sites: pa.Table
    ploidies: set[int]
    largest_dosage: float
    notes: Counter[str]


def read_vcf(path: Path, *, ploidy: int | None, notes: Counter[str]) -> Genotypes:
    """Without `ploidy`, that of the longest call is taken. Shorter calls in GT, as haploid ones, are scaled to it."""
    skip, samples = _header(path)
    blocks: list[_Block] = []

    def calls() -> Iterator[np.ndarray]:
        convert = partial(_convert, n=len(samples), ploidy=ploidy)
        for block in scan(path, convert, skip=skip, delimiter="\t", leads=len(FIELDS)):
            blocks.append(block._replace(calls=np.empty(0)))
            yield block.calls

    source = spool(calls(), len(samples))
    if not blocks:
        raise InputError(f"{path} has a header but no variants.")
    ploidies = set().union(*(block.ploidies for block in blocks))
    if ploidy is None and len(ploidies) > 1:
        return read_vcf(path, ploidy=max(ploidies), notes=notes)
    ploidy = ploidy or max(ploidies, default=2)
    if (largest := max(block.largest_dosage for block in blocks)) > ploidy * 1.001:
        raise InputError(f"{path} has a DS of {largest:g}, too high for a ploidy of {ploidy}. Set `ploidy`.")
    for block in blocks:
        notes.update(block.notes)
    sites = pa.concat_tables(block.sites for block in blocks).to_pandas().set_index("row")
    return Genotypes(source, samples, describe_markers(path, sites, notes), ploidy)


def _header(path: Path) -> tuple[int, pd.Index]:
    with text.opened(path) as file:
        lines = ((n, line) for n, line in enumerate(file, 1) if line.strip() and not line.lstrip('"').startswith("##"))
        number, line = next(lines, (0, ""))
    names = text.split_line(line, "\t")
    if [name.upper() for name in names[: len(FIELDS)]] != FIELDS or text.width(names) == len(FIELDS):
        raise InputError(
            f"{path} has no line that runs from #CHROM to FORMAT and the samples, separated by tabs. "
            "Give a VCF with genotypes."
        )
    return number, pd.Index(names[len(FIELDS) : text.width(names)], dtype="str")


def _convert(lines: Lines, *, n: int, ploidy: int | None) -> _Block:
    notes: Counter[str] = Counter()
    layouts = lines.leads[8].dictionary_encode()
    keys = [layout.split(":") for layout in layouts.dictionary.to_pylist()]
    gt, ds = (
        np.array([fields.index(key) if key in fields else -1 for fields in keys])[layouts.indices.to_numpy()]
        for key in ("GT", "DS")
    )
    several = pc.match_substring(lines.leads[4], ",").to_numpy(zero_copy_only=False)
    uncalled = (gt < 0) & (ds < 0)
    if uncalled.any():
        lines.where(uncalled).cells(n)  # A damaged line is no record without calls.
    notes[MULTIALLELIC] = int(several.sum())
    notes["records with neither GT nor DS, left out"] = int((uncalled & ~several).sum())
    if not (keep := ~several & ~uncalled).all():
        lines, gt, ds = lines.where(keep), gt[keep], ds[keep]
    notes["records that failed a FILTER, kept"] = sum(flag not in ("PASS", ".") for flag in lines.leads[6].to_pylist())

    dosed, dosages, largest = ds >= 0, np.empty((0, n), np.int8), 0.0
    complete = False
    if dosed.any():
        notes["records read from their dosages (DS)"] = int(dosed.sum())
        codes, spellings = lines.where(dosed).cells(n, subfields=ds[dosed])
        values, unreadable = parse_dosages(spellings)
        lines.where(dosed).refuse(codes, spellings, unreadable | (values < 0), "is not a dosage. Correct the record.")
        dosages, largest = look_up(compact(values)[None], codes), np.nanmax(values, initial=0)
        complete = bool(dosed.all()) and not np.isnan(values).any()
    # With a DS for every call, GT only has to show the ploidy.
    first = np.arange(len(lines)) == 0
    if complete and (ploidies := _count_alt(lines.where(first), gt[first], n, ploidy, Counter())[1]):
        calls = dosages
    else:
        calls, ploidies = _count_alt(lines, gt, n, ploidy, notes)
        if dosed.any():  # Where DS is missing, GT stands.
            calls, dosages = as_fractional(calls), as_fractional(dosages)
            calls[dosed] = np.where(np.isnan(dosages), calls[dosed], dosages)
            calls = compact(calls)
    sites = pa.table([lines.spans[:, 0], *lines.leads[:5]], names=["row", *FIELDS[:5]])
    return _Block(calls, sites, ploidies, largest, notes)


def _count_alt(
    lines: Lines, gt: np.ndarray, n: int, ploidy: int | None, notes: Counter[str]
) -> tuple[np.ndarray, set[int]]:
    """The calls in subfield `gt` of each line, and their ploidies."""
    codes, spellings = lines.cells(n, subfields=np.where(gt < 0, 99, gt))  # A subfield past the last is empty.
    distinct = spellings.dictionary_encode()
    meanings = np.array([_genotype(call) for call in distinct.dictionary.to_pylist()]).reshape(-1, 2)
    alts, copies = meanings[distinct.indices.to_numpy()].T
    lines.refuse(codes, spellings, copies < 0, "is not a genotype of REF and one ALT. Correct the record.")
    if (gt >= 0).all():
        empty = pc.equal(spellings, "").to_numpy(zero_copy_only=False)
        lines.refuse(codes, spellings, empty, "is empty. Write ./. or, if the file is cut short, copy it again.")
    called = ~np.isnan(alts)
    if ploidy:
        lines.refuse(codes, spellings, called & (copies > ploidy), f"does not fit a ploidy of {ploidy}. Set `ploidy`.")
        if (shorter := called & (copies < ploidy)).any():
            notes[RESCALED] = int(shorter[codes].sum())
        alts = alts * ploidy / copies
    if (partly := ~called & pc.match_substring_regex(spellings, r"\d").to_numpy(zero_copy_only=False)).any():
        notes["half-missing calls, taken as missing"] = int(partly[codes].sum())
    return look_up(compact(alts)[None], codes), {int(count) for count in np.unique(copies[called])}


@lru_cache(maxsize=4096)
def _genotype(call: str) -> tuple[float, int]:
    """The count of ALT, NaN if any allele is missing; and the number of alleles, -1 if this is no genotype."""
    if call and not re.fullmatch(rf"[/|]?[01.]([/|][01.]){{0,{MAX_PLOIDY - 1}}}", call):
        return np.nan, -1
    return (np.nan, 1) if "." in call or not call else (call.count("1"), call.count("1") + call.count("0"))


def write_vcf(g: Genotypes, path: Path, *, compress: bool) -> None:
    """Write VCF 4.2. Fractional dosages go into DS, beside the nearest whole call in GT."""
    whole = g.has_whole_calls
    sites = g.markers.reset_index().fillna({"chrom": "0", "pos": 0, "ref": "N", "alt": "."})
    sites.loc[g.markers["ref"].isna().to_numpy() & (sites["alt"] == "."), "alt"] = "<ALT>"
    leads = sites["chrom"].str.cat(sites[["pos", "marker", "ref", "alt"]].astype("str"), sep="\t")
    leads += "\t.\t.\t.\t" + ("GT" if whole else "GT:DS")
    header = [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={name}>" for name in chromosome_order(sites["chrom"])),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        *([] if whole else ['##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage of ALT">']),
        "\t".join([*FIELDS, *g.samples]),
    ]
    genotypes = ["/".join("0" * (g.ploidy - alts) + "1" * alts) for alts in range(g.ploidy + 1)]
    spellings = np.array([f"\t{call}" for call in [*genotypes, "/".join("." * g.ploidy)]], "S")

    def records(block: slice) -> bytes:
        dosages = as_fractional(g.calls(block))
        cells = spellings[np.nan_to_num(np.rint(dosages.clip(0, g.ploidy)), nan=-1).astype(np.int8)]
        if whole:
            rows = [row.tobytes() for row in cells]
        else:
            codes, values = pd.factorize(dosages.ravel())
            digits = np.array([*(f":{value!s}" for value in values), ":."], "S")[codes.reshape(dosages.shape)]
            rows = [b"".join(row.tolist()) for row in cells + digits]
        return b"".join(lead.encode() + row + b"\n" for lead, row in zip(leads.iloc[block], rows, strict=True))

    # With no name or time in the gzip header, the same genotypes give the same bytes.
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 4, raw, mtime=0) if compress else nullcontext(raw) as file:
        file.write("\n".join([*header, ""]).encode())
        file.writelines(g.map_blocks(records))
