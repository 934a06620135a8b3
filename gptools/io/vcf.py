"""VCF: the count of ALT from GT, or the dosage from DS where a record has it."""

import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gptools._numerics.codes import look_up
from gptools._util.errors import InputError
from gptools.genotypes import Genotypes, chromosome_order, genome_order
from gptools.genotypes.calls import as_fractional, spool
from gptools.io import text
from gptools.io.cells import Lines, scan
from gptools.io.letters import MULTIALLELIC, RESCALED
from gptools.io.maps import describe_markers, written_sites
from gptools.io.numeric import parse_dosages
from gptools.io.store import compact

FIELDS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
MAX_PLOIDY = 64
_BGZF_BYTES = 0xFF00


class _Block(NamedTuple):
    calls: np.ndarray
    sites: pa.Table
    ploidies: set[int]
    largest_dosage: float
    mirrored: int
    """The records whose DS counts REF, as their GT shows, less those whose DS counts ALT."""
    notes: Counter[str]


def is_vcf(lines: list[str]) -> bool:
    return any(line.startswith(("##fileformat=VCF", "\t".join(FIELDS))) for line in lines)


def read_vcf(path: Path, *, ploidy: int | None, notes: Counter[str], ds_counts_ref: bool = False) -> Genotypes:
    """Without `ploidy`, that of the longest call is taken. Shorter calls, as haploid ones, are scaled to it."""
    skip, samples = _header(path)
    blocks: list[_Block] = []

    def calls() -> Iterator[np.ndarray]:
        convert = partial(_convert, n=len(samples), ploidy=ploidy, ds_counts_ref=ds_counts_ref)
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
    if not ds_counts_ref and sum(block.mirrored for block in blocks) > 0:
        return read_vcf(path, ploidy=ploidy, notes=notes, ds_counts_ref=True)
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


def _convert(lines: Lines, *, n: int, ploidy: int | None, ds_counts_ref: bool) -> _Block:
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
    notes["markers with neither GT nor DS, left out"] = int((uncalled & ~several).sum())
    if not (keep := ~several & ~uncalled).all():
        lines, gt, ds = lines.where(keep), gt[keep], ds[keep]
    notes["markers that failed a FILTER, kept"] = sum(flag not in ("PASS", ".") for flag in lines.leads[6].to_pylist())

    dosed, largest, mirrored = ds >= 0, 0.0, 0
    calls, ploidies, scale = _count_alt(lines, gt, n, ploidy, notes)
    if dosed.any():
        codes, spellings = lines.where(dosed).cells(n, subfields=ds[dosed])
        values, unreadable = parse_dosages(spellings)
        lines.where(dosed).refuse(codes, spellings, unreadable | (values < 0), "is not a dosage. Correct the record.")
        top, largest = ploidy or max(ploidies, default=2), np.nanmax(values, initial=0)
        dosages = look_up(values.astype(np.float32)[None], codes)
        # A haploid call's DS runs from 0 to 1, though some programs write it from 0 to 2.
        if scale is not None and not (dosages * scale[dosed] > top * 1.001).any():
            dosages *= scale[dosed]
        if ds_counts_ref:
            notes["markers whose DS counts REF, as their GT shows; ALT is counted"] = int(dosed.sum())
            dosages = top - dosages.clip(max=top)
        calls = as_fractional(calls)
        mirrored, contradicted = _reconcile(dosages, calls[dosed], top)
        notes["markers read from their dosages (DS)"] = int(dosed.sum()) - contradicted
        notes["markers whose DS contradicts their GT, read from GT"] = contradicted
        calls[dosed] = dosages
        calls = calls if (values % 1 > 0).any() else compact(calls)
    sites = pa.table([lines.spans[:, 0], *lines.leads[:5]], names=["row", *FIELDS[:5]])
    return _Block(calls, sites, ploidies, largest, mirrored, notes)


@numba.njit(cache=True, nogil=True)
def _reconcile(dosages: np.ndarray, calls: np.ndarray, ploidy: int) -> tuple[int, int]:
    """Put GT in the place of a DS that is missing, and of a whole record whose DS contradicts it.

    Return `_Block.mirrored`, and the number of such records.
    """
    mirrored = contradicted = 0
    for record in range(len(calls)):
        ds, gt, compared, far, far_if_mirrored = dosages[record], calls[record], 0, 0, 0
        for sample in range(len(ds)):  # A comparison with NaN is false.
            compared += ds[sample] + gt[sample] >= 0
            far += abs(ds[sample] - gt[sample]) >= ploidy / 2
            far_if_mirrored += abs(ploidy - ds[sample] - gt[sample]) >= ploidy / 2
        mirrored += np.sign(far - far_if_mirrored)
        contradicts = far > far_if_mirrored or far > compared / 10
        contradicted += contradicts
        for sample in range(len(ds)):
            if contradicts or np.isnan(ds[sample]):
                ds[sample] = gt[sample]
    return mirrored, contradicted


def _count_alt(
    lines: Lines, gt: np.ndarray, n: int, ploidy: int | None, notes: Counter[str]
) -> tuple[np.ndarray, set[int], np.ndarray | None]:
    """The calls in subfield `gt` of each line, their ploidies and, if any were scaled up, the factor for each."""
    codes, spellings = lines.cells(n, subfields=np.where(gt < 0, 99, gt))  # A subfield past the last is empty.
    distinct = spellings.dictionary_encode()
    meanings = np.array([_genotype(call) for call in distinct.dictionary.to_pylist()]).reshape(-1, 2)
    alts, copies = meanings[distinct.indices.to_numpy()].T
    lines.refuse(codes, spellings, copies < 0, "is not a genotype of REF and one ALT. Correct the record.")
    if (gt >= 0).all():
        empty = pc.equal(spellings, "").to_numpy(zero_copy_only=False)
        lines.refuse(codes, spellings, empty, "is empty. Write ./. or, if the file is cut short, copy it again.")
    called, scale = ~np.isnan(alts), None
    if ploidy:
        lines.refuse(codes, spellings, called & (copies > ploidy), f"does not fit a ploidy of {ploidy}. Set `ploidy`.")
        if (shorter := called & (copies < ploidy)).any():
            notes[RESCALED] = int(shorter[codes].sum())
            scale = look_up(np.where(shorter, ploidy / copies, 1).astype(np.float32)[None], codes)
        alts = alts * ploidy / copies
    if (partly := ~called & pc.match_substring_regex(spellings, r"\d").to_numpy(zero_copy_only=False)).any():
        notes["half-missing calls, taken as missing"] = int(partly[codes].sum())
    return look_up(compact(alts)[None], codes), {int(count) for count in np.unique(copies[called])}, scale


@lru_cache(maxsize=4096)
def _genotype(call: str) -> tuple[float, int]:
    """The count of ALT, NaN if any allele is missing; and the number of alleles, -1 if this is no genotype."""
    if call and not re.fullmatch(rf"[/|]?[01.]([/|][01.]){{0,{MAX_PLOIDY - 1}}}", call):
        return np.nan, -1
    return (np.nan, 1) if "." in call or not call else (call.count("1"), call.count("1") + call.count("0"))


def write_vcf(g: Genotypes, path: Path, *, compress: bool) -> None:
    """Write VCF 4.2. Fractional dosages go into DS, beside the nearest whole call in GT.

    A compressed file is sorted by position and is bgzip, so that tabix can index it.
    """
    whole = g.has_whole_calls
    if compress:
        g = g.take(markers=genome_order(written_sites(g.markers, no_allele=".")))
    sites = written_sites(g.markers, no_allele=".")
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
        return encode(b"".join(lead.encode() + row + b"\n" for lead, row in zip(leads.iloc[block], rows, strict=True)))

    encode = _bgzip if compress else bytes
    with path.open("wb") as file:
        file.write(encode("\n".join([*header, ""]).encode()))
        file.writelines(g.map_blocks(records))
        if compress:
            file.write(_bgzf_block(b""))  # An empty block marks the end.


def _bgzip(data: bytes) -> bytes:
    return b"".join(_bgzf_block(data[start : start + _BGZF_BYTES]) for start in range(0, len(data), _BGZF_BYTES))


def _bgzf_block(data: bytes) -> bytes:
    """A gzip member whose header states its size (SAM specification, section 4.1)."""
    packed = zlib.compress(data, 4, wbits=-15)
    header = bytes.fromhex("1f8b08040000000000ff060042430200") + struct.pack("<H", len(packed) + 25)
    return header + packed + struct.pack("<II", zlib.crc32(data), len(data))
