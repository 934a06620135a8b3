"""PLINK 2's pgen, through pgenlib. ALT is counted."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.genotypes.calls import ABSENT, spool
from gptools.io import text
from gptools.io.grid import Request
from gptools.io.head import Head
from gptools.io.letters import MULTIALLELIC
from gptools.io.maps import describe_markers, read_plink_table
from gptools.io.plink import sample_names
from gptools.io.store import BLOCK_BYTES

_BIM = ["CHROM", "ID", "CM", "POS", "ALT", "REF"]
_USED = {*_BIM, "FILTER", "FID", "IID"}


def companions(path: Path) -> list[Path]:
    """The files of the variants and the samples. --make-bpgen writes them as .bim and .fam."""
    choices = [".pvar", ".pvar.zst", ".pvar.gz", ".bim", ".bim.zst"], [".psam", ".fam"]
    files = [[path.with_suffix(ending) for ending in endings] for endings in choices]
    return [next(filter(Path.exists, candidates), candidates[0]) for candidates in files]


def read_pgen(head: Head, request: Request) -> Genotypes:
    """Dosages are used where the file has them."""
    path = head.path
    text.require(path)
    if request.ploidy not in (None, 2):
        raise InputError(f"{path}: a pgen file is diploid. Leave `ploidy` unset.")
    try:
        import pgenlib
    except ImportError:
        raise InputError(f"{path}: pgenlib has no build for Windows. Convert it with `plink2 --make-bed`.") from None
    pvar, psam = companions(path)
    variants, family = _table(pvar, "#CHROM"), _table(psam, "#FID", "#IID")
    if "CHROM" not in variants and variants.shape[1] in (5, 6):
        variants.columns = pd.Index(_BIM if variants.shape[1] > 5 else [name for name in _BIM if name != "CM"])
    if not {"POS", "ID", "REF", "ALT"} <= set(variants):
        raise InputError(f"{pvar} lacks one of the columns POS, ID, REF and ALT. Write it again with plink2.")
    ids = family[["FID" if "FID" in family else "IID", "IID"]] if "IID" in family else family
    samples = sample_names(ids, request)
    n_alleles = 2 + variants["ALT"].str.count(",").to_numpy()
    kept = np.flatnonzero(n_alleles == 2).astype(np.uint32)
    request.notes[MULTIALLELIC] += len(variants) - len(kept)
    if "FILTER" in variants:
        request.notes["markers that failed a FILTER, kept"] += int(
            (~variants["FILTER"].isin(["PASS", "."])).iloc[kept].sum()
        )

    def blocks(reader: pgenlib.PgenReader) -> Iterator[np.ndarray]:
        size = max(1, BLOCK_BYTES // 4 // len(samples))
        for start in range(0, len(kept), size):
            rows = kept[start : start + size]
            dosages = np.empty((len(rows), len(samples)), np.float32)
            reader.read_dosages_list(rows, dosages)  # A missing call is -9, as `ABSENT` is.
            calls = dosages.astype(np.int8)
            yield calls if np.array_equal(calls, dosages) else np.where(dosages == ABSENT, np.float32("nan"), dosages)

    offsets = np.append(0, n_alleles.cumsum()).astype(np.uintp) if len(kept) < len(variants) else None
    try:
        with pgenlib.PgenReader(os.fsencode(path), len(samples), len(variants), allele_idx_offsets=offsets) as reader:
            calls = spool(blocks(reader), len(samples))
    except RuntimeError as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise InputError(
            f"{path} cannot be read ({cause.strip()}). It, {pvar.name} or {psam.name} is cut short, or they do not "
            "belong together. Copy all three again."
        ) from None
    sites = variants.iloc[kept][[name for name in _BIM if name in variants]]
    sites = sites.assign(REF=sites["REF"].replace("0", "."), ALT=sites["ALT"].replace("0", "."))
    return Genotypes(calls, samples, request.placed(describe_markers(pvar, sites, request.notes)))


def _table(path: Path, *first_headings: str) -> pd.DataFrame:
    """Under its headings, if its last opening comment has them."""
    lines = text.head(path)
    at = next((at for at, line in enumerate(lines) if line.startswith(first_headings)), None)
    if at is None:
        return read_plink_table(path)
    with text.opened(path) as file:
        table = pd.read_csv(
            file,
            sep="\t" if "\t" in lines[at] else r"\s+",
            skiprows=at,
            usecols=lambda heading: heading.lstrip("#") in _USED,
            dtype="str",
            na_filter=False,
            quoting=csv.QUOTE_NONE,
        )
    return table.rename(columns=lambda heading: heading.lstrip("#")).set_axis(table.index + at + 2)
