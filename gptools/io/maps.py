"""Where markers lie, what their alleles are, and what they are called."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.genotypes import marker_table
from gptools.io import text
from gptools.io.tables import is_missing, read_table, refuse_cells, to_numbers

MARKER_WORDS = [
    *("marker", "markers", "markername", "markerid", "snp", "snps", "snpid", "snpname"),
    *("rs", "rsid", "variant", "variantid", "locus"),
]
CHROM_WORDS = ["chrom", "chr", "chromosome", "chromosomes", "chrid", "lg", "linkagegroup", "contig", "scaffold"]
POS_WORDS = [
    *("pos", "position", "bp", "ps", "positionbp", "posbp", "basepairlocation", "physicalposition", "genpos"),
    *("cm", "positioncm"),
]
COLUMN_WORDS = {
    "marker": [*MARKER_WORDS, "name", "id"],
    "chrom": CHROM_WORDS,
    "pos": POS_WORDS,
    "ref": ["ref", "refallele", "referenceallele"],
    "alt": ["alt", "altallele", "alternateallele"],
    "alleles": ["alleles", "allele"],
}
_PLINK_COLUMNS = {
    3: ["chrom", "marker", "pos"],
    4: ["chrom", "marker", "cm", "pos"],
    5: ["chrom", "marker", "pos", "alt", "ref"],
    6: ["chrom", "marker", "cm", "pos", "alt", "ref"],
}


def read_map(path: Path, notes: Counter[str]) -> pd.DataFrame:
    """Read PLINK's .bim or .map, or a table with a header, as `Genotypes.markers`."""
    plink = {".bim", ".map"} & set(path.suffixes[-2:])
    if plink and not text.find_column(text.head(path)[0].replace(",", " ").split(), POS_WORDS):
        table = read_table(path, header=False)
        if table.shape[1] not in _PLINK_COLUMNS:
            raise InputError(f"{path} has {table.shape[1]} columns. A .map has 4 and a .bim has 6.")
        table.columns = pd.Index(_PLINK_COLUMNS[table.shape[1]])
        for allele in {"ref", "alt"} & set(table):
            table[allele] = table[allele].replace("0", "")
        return describe_markers(path, table, notes)
    table = read_table(path)
    if not text.find_column(table, COLUMN_WORDS["marker"]):
        table = table.rename(columns={table.columns[0]: "marker"})
    if not (text.find_column(table, CHROM_WORDS) and text.find_column(table, POS_WORDS)):
        raise InputError(
            f"{path} has the columns {examples(table.attrs['header'])}. A map needs marker, chrom and pos."
        )
    return describe_markers(path, table, notes)


def describe_markers(path: Path, table: pd.DataFrame, notes: Counter[str]) -> pd.DataFrame:
    """Turn columns of text, under any of their usual headings, into `Genotypes.markers`. Names may still repeat."""
    found = {role: text.find_column(table, words) for role, words in COLUMN_WORDS.items()}
    columns = {role: table[heading] for role, heading in found.items() if heading}
    names = columns.pop("marker", pd.Series("", index=table.index, dtype="str"))
    if (alleles := columns.pop("alleles", None)) is not None and "alt" not in columns:
        pair = alleles.str.upper().str.strip("[]").mask(is_missing(alleles), "").str.replace(r"[>|:,]", "/", regex=True)
        pair = pair.mask(pair.str.fullmatch("[ACGT]{2}"), pair.str[:1] + "/" + pair.str[1:])
        columns["ref"] = pair.str.replace("/.*", "", regex=True)
        columns["alt"] = pair.str.replace("^[^/]*/?", "", regex=True).str.replace("/", ",")
    for role in {"ref", "alt"} & set(columns):
        columns[role] = columns[role].mask(columns[role].isin(["", ".", "NA"]))
    if "chrom" in columns:
        columns["chrom"] = chromosomes(columns["chrom"])
    if "pos" in columns:
        columns["pos"] = positions(path, columns["pos"], notes)
    return marker_table(names, **columns)


def chromosomes(cells: pd.Series) -> pd.Series:
    """Names as they are written, but for the 1.0 that a column of numbers with gaps gets in pandas."""
    return cells.mask(is_missing(cells)).str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def positions(path: object, cells: pd.Series, notes: Counter[str]) -> pd.Series:
    """Whole base pairs. Positions with decimals are centimorgans or megabases, and are multiplied by a million."""
    separator = "[ \u00a0\u202f,.]" if cells.str.contains(r"\.\d{3}\.").any() else "[ \u00a0\u202f,]"
    grouped = cells.str.fullmatch(rf"[1-9]\d{{0,2}}({separator}\d{{3}})+")
    if grouped.any() and grouped.equals(cells.str.contains(separator)):
        cells = cells.str.replace(separator, "", regex=True)
    values = to_numbers(cells)
    faulty = ~(values.abs() < 1e12)
    if faulty.any():
        refuse_cells(path, cells, faulty & ~is_missing(cells), "is not a position. Correct it or write NA.")
    if (values % 1 > 0).any():
        notes["positions in cM or Mb (they have decimals), multiplied by a million"] += int(values.count())
        values = values * 1e6
    return values.round().where(values >= 0).astype("Int64")


def placed(markers: pd.DataFrame, table: pd.DataFrame, path: Path, notes: Counter[str]) -> pd.DataFrame:
    """Take positions from a map, and alleles too where the markers have none."""
    table = table[~table.reset_index().duplicated().to_numpy()]
    if markers.index.equals(table.index):
        listed = np.ones(len(markers), bool)
    else:
        if len(twice := table.index[table.index.duplicated()].intersection(markers.index)):
            raise InputError(f"{path} gives more than one place for {examples(twice)}. Keep one row for each marker.")
        listed = markers.index.isin(table.index)
        if not listed.any():
            raise InputError(
                f"{path} names none of the genotypes' markers: it has {examples(table.index)}, "
                f"they have {examples(markers.index)}. Give the map that belongs to them."
            )
        table = table[~table.index.duplicated()].reindex(markers.index)
    notes["markers that the map does not list"] += int((~listed).sum())
    markers = markers.copy()
    no_alleles = (markers["ref"].isna() & markers["alt"].isna()).to_numpy()
    for column, taken in {"chrom": listed, "pos": listed, "ref": no_alleles, "alt": no_alleles}.items():
        markers[column] = markers[column].mask(taken, table[column].array)
    return markers


def uniquely_named(markers: pd.DataFrame, notes: Counter[str]) -> pd.DataFrame:
    """Name a marker without a name chrom:pos. Add :ref:alt to names that repeat, and then #2, #3 if they still do."""
    table = markers.reset_index()
    names = table["marker"].mask(table["marker"].isin(["", "."]))
    if (unnamed := names.isna()).any():
        notes["markers without a name, named by their position"] += int(unnamed.sum())
        names = names.fillna(table["chrom"] + ":" + table["pos"].astype("str")).fillna("marker")
    if (repeated := names.duplicated(keep=False)).any():
        notes["markers that shared a name, renamed to keep them apart"] += int(repeated.sum())
        names = names.mask(repeated, (names + ":" + table["ref"] + ":" + table["alt"]).fillna(names))
        while (later := names.duplicated()).any():
            names = names.mask(later, names + "#" + (names.groupby(names).cumcount() + 1).astype("str"))
    return markers.set_axis(pd.Index(names, dtype="str", name="marker"))
