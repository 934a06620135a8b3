"""Where markers lie, what their alleles are, and what they are called."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.genotypes import marker_table, plain_chromosomes
from gptools.genotypes.alleles import other_strand
from gptools.genotypes.markers import SOME_ALT, SOME_REF, UNKNOWN_ALT, UNKNOWN_REF
from gptools.io import tables, text
from gptools.io.head import own_delimiter
from gptools.io.tables import is_missing, read_table, refuse_cells, to_numbers

MARKER_WORDS = [
    *("alleleid", "probesetid", "marker", "markers", "markername", "markerid", "snp", "snps", "snpid", "snpname"),
    *("rs", "rsid", "variant", "variantid", "locus", "cloneid"),
]
CHROM_WORDS = ["chrom", "chr", "chromosome", "chromosomes", "chrid", "lg", "linkagegroup", "contig", "scaffold"]
_CM_WORDS = [
    *("cm", "positioncm", "poscm", "cmposition", "cmpos", "geneticposition", "geneticpositioncm", "geneticmapcm"),
    *("mapcm", "centimorgan", "centimorgans", "geneticdistance"),
]
_MILLIONS = ["mb", "mbp", "positionmb", "posmb", *_CM_WORDS]
POS_WORDS = [
    *(
        "pos",
        "position",
        "bp",
        "ps",
        "positionbp",
        "posbp",
        "basepairlocation",
        "physicalposition",
        "mapinfo",
        "genpos",
    ),
    *_MILLIONS,
]
MAX_CM = 2000
COLUMN_WORDS = {
    "marker": [*MARKER_WORDS, "name", "id"],
    "chrom": CHROM_WORDS,
    "pos": POS_WORDS,
    "ref": ["ref", "refallele", "referenceallele", "reference"],
    "alt": ["alt", "altallele", "alternateallele", "alternativeallele", "alternate"],
    "alleles": ["alleles", "allele"],
}
ALLELE_PAIRS = [
    *(("otherallele", "effectallele"), ("otherallele", "countedallele"), ("allele0", "allele1"), ("a0", "a1")),
    *(("allelea", "alleleb"), ("allele1", "allele2"), ("a2", "a1")),
]
"""Other headings for `ref` and `alt`. A numeric matrix is taken to count the second of each pair."""
_PLINK_COLUMNS = {
    3: ["chrom", "marker", "pos"],
    4: ["chrom", "marker", "cm", "bp"],
    5: ["chrom", "marker", "pos", "alt", "ref"],
    6: ["chrom", "marker", "cm", "bp", "alt", "ref"],
}


class UnrelatedMapError(InputError):
    """A map names none of a file's markers."""


def read_map(path: Path, notes: Counter[str]) -> pd.DataFrame:
    """Read PLINK's .bim or .map, Flapjack's map, or a table with a header, as `Genotypes.markers`."""
    plink = bool({".bim", ".map"} & set(path.suffixes[-2:]))
    if path.suffix != ".bim" and (flapjack := _flapjack_map(path, notes)) is not None:
        return describe_markers(path, flapjack, notes)
    if plink and not any(map(_is_map_header, text.head(path))):
        return describe_markers(path, _without_header(path, read_plink_table(path), plink=True), notes)
    table = read_table(path)
    if not table.attrs["header"]:
        table = _without_header(path, table, plink=False)
    if text.find_column(table, ["ilmnid"]):  # Illumina's manifest ends with its control probes.
        table = table[~table.eq("[Controls]").any(axis=1).cummax()]
    codes = allele_codes(table)
    if snp := _probe_alleles(table):
        table = table.drop(columns=snp)  # Illumina's alleles, on the probe's strand, which need not be the calls'.
    if not text.find_column(table, COLUMN_WORDS["marker"]) and text.word(table.columns[0]) not in CHROM_WORDS:
        table = table.rename(columns={table.columns[0]: "marker"})
    placed = text.find_column(table, CHROM_WORDS) and text.find_column(table, POS_WORDS)
    if not (placed or codes is not None or _allele_columns(table, Counter())):
        raise InputError(
            f"{path} has the columns {examples(table.columns, most=8)}. Give a map a header with marker, chrom and pos."
        )
    markers = describe_markers(path, table, notes)
    return markers if codes is None else markers.assign(A=codes["A"].array, B=codes["B"].array)


def allele_codes(table: pd.DataFrame) -> pd.DataFrame | None:
    """The alleles that a platform calls A and B (for KASP, X and Y), if the table has them.

    Illumina writes [A/G] on the strand of its probe. They are turned to the genome's plus strand if a manifest gives
    it, and else to the top strand, which reports use most.
    """
    snp, strand = _probe_alleles(table), text.find_column(table, ["refstrand", "ilmnstrand"])
    if snp:
        codes = table[snp].str.extract(r"\[(?P<A>.*)/(?P<B>.*)\]")
        bottom = table[strand].str.upper().isin(["BOT", "-"]) if strand else pd.Series(False, table.index)
        codes = codes.apply(lambda alleles: alleles.mask(bottom, other_strand(alleles)))
        return codes.mask(codes["A"].isin(["N"]), axis=0)
    for pair in ("allelea", "alleleb"), ("allelex", "alleley"), ("xallele", "yallele"):
        if all(headings := [text.find_column(table, [word]) for word in pair]):
            codes = table[headings].set_axis(["A", "B"], axis=1).apply(lambda alleles: alleles.str.upper())
            return codes.where(codes.apply(lambda alleles: alleles.str.fullmatch("[ACGT]+|[-ID]")))
    return None


def _probe_alleles(table: pd.DataFrame) -> str | None:
    """Illumina's column SNP, which holds [A/G]. In other maps a column of that heading holds the names."""
    snp = text.find_column(table, ["snp"])
    return snp if snp and table[snp].str.fullmatch(r"\[.*/.*\]").mean() > 0.5 else None


def decoded(markers: pd.DataFrame, codes: pd.DataFrame | None) -> pd.DataFrame:
    """Put the alleles of `allele_codes`, by marker, in the place of A and B, or of X and Y."""
    if codes is None:
        return markers
    codes = codes[~codes.index.duplicated()].reindex(markers.index)
    lettered = markers["alt"].eq("B").any()
    markers = markers.copy()
    for side in "ref", "alt":
        is_a, is_b = (markers[side] == code for code in (("A", "B") if lettered else ("<X>", "<Y>")))
        markers[side] = markers[side].mask(is_a, codes["A"].array).mask(is_b, codes["B"].array)
    return markers


def _flapjack_map(path: Path, notes: Counter[str]) -> pd.DataFrame | None:
    """Marker, chromosome and position. A row of two cells gives the length of a chromosome."""
    if tables.is_workbook(path) or not any(text.word(line) == "fjfilemap" for line in text.head(path)):
        return None
    with text.opened(path) as file:
        lines = {n: line for n, line in enumerate(file, 1) if line.strip() and not line.lstrip(' "').startswith("#")}
    rows = {n: text.split_line(line, own_delimiter(line)) for n, line in lines.items()}
    table = pd.DataFrame.from_dict({n: row[:3] for n, row in rows.items() if text.width(row) > 2}, "index", dtype="str")
    if table.empty:
        raise InputError(f"{path} has no rows of a marker, a chromosome and a position.")
    notes["rows of the map that give a chromosome's length, or no position"] += len(rows) - len(table)
    table = table.set_axis(["marker", "chrom", "pos"], axis=1)
    table = table.iloc[1:] if text.word(table["pos"].iloc[0]) in POS_WORDS else table
    in_cm = not to_numbers(table["pos"]).max() > MAX_CM  # Flapjack takes base pairs too.
    return table.rename(columns={"pos": "cm"}) if in_cm else table


def _is_map_header(line: str) -> bool:
    words = set(map(text.word, re.split(r"[\s,;]+", line)))
    return bool(words & set(POS_WORDS)) and not line.startswith(text.COMMENTS)


def read_plink_table(path: Path) -> pd.DataFrame:
    """A .fam, .bim or .map as text. PLINK splits at blanks only, so a name may hold any other character."""
    lines = text.head(path)
    skip = next((number for number, line in enumerate(lines) if line.strip() and line[0] != "#"), 0)
    widths = {len(line.split()) for line in lines[skip:] if line.strip()}
    tabs = {line.strip().count("\t") + 1 for line in lines[skip:] if line.strip()}
    if len(widths) > 1 or max(widths) < 3 or (tabs != widths and min(tabs) > 2 and max(widths) != 6):
        return read_table(path, header=False)  # Saved by another program, which may have put blanks in the names.
    with text.opened(path) as file:
        table = pd.read_csv(file, sep=r"\s+", header=None, dtype="str", na_filter=False, skiprows=skip)
    table.index += skip + 1
    if (short := table.iloc[:, -1] == "").any():
        raise InputError(f"{path}, row {short.idxmax()} has too few cells. If the file is cut short, copy it again.")
    return table


def _without_header(path: Path, table: pd.DataFrame, *, plink: bool) -> pd.DataFrame:
    """Name the columns of a map. The marker comes first in Flapjack's, and second in PLINK's."""
    table = table[~table.iloc[:, 0].str.startswith("#")]
    if table.shape[1] == 4 and table.iloc[:, 0].is_unique and not table.iloc[:, 3].map(text.is_value).any():
        table = table.iloc[:, [3, 1, 2]].iloc[
            to_numbers(table.iloc[:, 0]).argsort()
        ]  # BLUPF90's: number first, name last.
        return table.set_axis(["marker", "chrom", "pos"], axis=1)
    if table.shape[1] not in (_PLINK_COLUMNS if plink else (3,)):
        raise InputError(f"{path} has {table.shape[1]} columns and no header. Add one that has marker, chrom and pos.")
    first, second = ((table.iloc[:, n].nunique(), table.iloc[:, n].str.len().mean()) for n in (0, 1))
    marker_first = table.shape[1] == 3 and first > second
    table = table.set_axis(["marker", "chrom", "pos"] if marker_first else _PLINK_COLUMNS[table.shape[1]], axis=1)
    if "cm" in table and (table["bp"] == "0").all() and to_numbers(table["cm"]).gt(0).any():
        table = table.drop(columns="bp")
    return table.assign(**{allele: table[allele].replace("0", "") for allele in {"ref", "alt"} & set(table)})


def describe_markers(path: Path, table: pd.DataFrame, notes: Counter[str]) -> pd.DataFrame:
    """Turn columns of text, under any of their usual headings, into `Genotypes.markers`. Names may still repeat."""
    name, chrom, pos = (text.find_column(table, COLUMN_WORDS[role]) for role in ("marker", "chrom", "pos"))
    return marker_table(
        table[name] if name else [""] * len(table),
        chrom=chromosomes(table[chrom]) if chrom else None,
        pos=positions(path, table[pos], notes) if pos else None,
        cm=_centimorgans(table, notes),
        **_allele_columns(table, notes),
    )


def _centimorgans(table: pd.DataFrame, notes: Counter[str]) -> pd.Series | None:
    heading = text.find_column(table, _CM_WORDS)
    if not heading or (table[heading] == "0").all():
        return None
    values = to_numbers(table[heading])
    usable = values.abs() < 1e12
    if unreadable := int((~usable & ~is_missing(table[heading])).sum()):
        notes[f'cells in the column "{heading}" that are not numbers, taken as unknown'] += unreadable
    return values.where(usable & (values != -9))


def _allele_columns(table: pd.DataFrame, notes: Counter[str]) -> dict[str, pd.Series]:
    ref, alt, both = (text.find_column(table, COLUMN_WORDS[role]) for role in ("ref", "alt", "alleles"))
    pairs = ([text.find_column(table, [word]) for word in pair] for pair in ALLELE_PAIRS)
    if not alt and (pair := next(filter(all, pairs), None)):
        ref, alt = pair
        notes[f'markers whose counted allele is taken to be that in the column "{alt}"'] += len(table)
    columns = {role: table[heading] for role, heading in (("ref", ref), ("alt", alt)) if heading}
    if both and not alt:
        cells = table[both].str.upper().str.strip("[]").mask(is_missing(table[both]), "")
        cells = cells.str.replace(r"[>|:,]", "/", regex=True).str.replace(r"^([ACGT])([ACGT])$", r"\1/\2", regex=True)
        columns["ref"] = cells.str.replace("/.*", "", regex=True)
        columns["alt"] = cells.str.replace("^[^/]*/?", "", regex=True).str.replace("/", ",")
    unknown = ["", ".", "NA", UNKNOWN_REF, UNKNOWN_ALT]
    return {role: cells.mask(cells.isin(unknown)) for role, cells in columns.items()}


def chromosomes(cells: pd.Series) -> pd.Series:
    """Names as they are written, but for the 1.0 that a column of numbers with gaps gets in pandas."""
    return cells.mask(is_missing(cells)).str.replace(r"^(\d+)(\.0+|(\.0+)?E\+00)$", r"\1", regex=True)


def positions(path: object, cells: pd.Series, notes: Counter[str]) -> pd.Series:
    """Whole base pairs. Centimorgans and megabases, known by their heading or decimals, are multiplied by a million."""
    millions = text.word(str(cells.name)) in _MILLIONS
    points = text.word(str(cells.name)).endswith("bp") or cells.str.contains(r"\.\d{3}\.").any()
    separator = "[ \u00a0\u202f,.]" if points else "[ \u00a0\u202f,]"
    grouped = cells.str.fullmatch(rf"[1-9]\d{{0,2}}({separator}\d{{3}})+")
    if not millions and grouped.any() and grouped.equals(cells.str.contains(separator)):
        cells = cells.str.replace(separator, "", regex=True)
    values = to_numbers(cells)
    faulty = ~(values.abs() < 1e12)
    if faulty.any():
        refuse_cells(path, cells, faulty & ~is_missing(cells), "is not a position. Correct it or write NA.")
    if millions or (values % 1 > 0).any():
        notes["positions in cM or Mb, multiplied by a million"] += int(values.count())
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
            raise UnrelatedMapError(
                f"{path} names none of the genotypes' markers: it has {examples(table.index)}, "
                f"they have {examples(markers.index)}. Give the map that belongs to them."
            )
        table = table[~table.index.duplicated()].reindex(markers.index)
    notes["markers that the map does not list"] += int((~listed).sum())
    markers = markers.copy()
    no_alleles = (markers["ref"].isna() & markers["alt"].isna()).to_numpy()
    listed = listed & table["chrom"].notna().any()  # A map may give alleles alone.
    if "cm" in table:
        markers["cm"] = table["cm"].array
    elif "cm" in markers:  # The file's own centimorgans hold only on the chromosomes that it gave.
        moved = plain_chromosomes(markers["chrom"]).array != plain_chromosomes(table["chrom"]).array
        markers["cm"] = markers["cm"].mask(listed & moved)
    for column, taken in {"chrom": listed, "pos": listed, "ref": no_alleles, "alt": no_alleles}.items():
        markers[column] = markers[column].mask(taken, table[column].array)
    return markers


def written_sites(markers: pd.DataFrame, *, no_allele: str) -> pd.DataFrame:
    """Markers without gaps, for a writer. Unknown alleles are written so that they are read as unknown again."""
    sites = markers.reset_index().replace({"ref": {SOME_REF: np.nan}, "alt": {SOME_ALT: np.nan}})
    sites["cm"] = sites["cm"].fillna(0) if "cm" in sites else 0
    sites["alt"] = sites["alt"].mask(sites["alt"].isna() & sites["ref"].isna(), UNKNOWN_ALT)
    return sites.fillna({"chrom": "0", "pos": 0, "ref": UNKNOWN_REF, "alt": no_allele})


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
