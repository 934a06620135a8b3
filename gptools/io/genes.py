"""Genes from a GFF3 file, and regions as BED."""

from itertools import takewhile
from os import PathLike
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from gptools._util.errors import InputError
from gptools.io import text


def read_genes(path: str | PathLike[str]) -> pd.DataFrame:
    """Read the features of type gene.

    Parameters
    ----------
    path
        A GFF3 file, which may be compressed.

    Returns
    -------
    DataFrame
        gene (its ID), name, chrom, start and end, counted from 1 with both ends inside.
    """
    path, genes = Path(path), []
    with text.opened(path) as file:
        for number, line in enumerate(takewhile(lambda line: not line.startswith(("##FASTA", ">")), file), 1):
            if line.startswith("#") or not line.strip():
                continue
            fields = line.rstrip().split("\t")
            if len(fields) < 9 or not (fields[3].isdecimal() and fields[4].isdecimal()):
                raise InputError(f"{path}, row {number}: a GFF3 row has 9 tab-separated fields, with whole positions.")
            if text.word(fields[2]) == "gene":
                pairs = (tag.partition("=") for tag in fields[8].split(";"))
                tags = {key.strip(): unquote(value) for key, _, value in pairs}
                name = tags.get("Name", "")
                gene = tags.get("ID") or name or f"row {number}"
                genes.append((gene, name, unquote(fields[0]), *map(int, fields[3:5])))
    if not genes:
        raise InputError(f'{path} has no feature of type "gene". Give the genome\'s gene annotation, as GFF3.')
    return pd.DataFrame(genes, columns=["gene", "name", "chrom", "start", "end"])


def bed_text(regions: pd.DataFrame) -> str:
    """Regions as BED, which counts from 0 and leaves the end out; each is named after its lead marker."""
    rows = regions[["chrom", "start", "end", "lead_marker"]].itertuples(index=False)
    return "".join(f"{chrom}\t{max(start - 1, 0)}\t{end}\t{name}\n" for chrom, start, end, name in rows)
