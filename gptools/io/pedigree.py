"""Pedigrees: a row for each line, with its two parents."""

import re
from collections.abc import Collection
from itertools import chain
from os import PathLike
from pathlib import Path

import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.io import text
from gptools.io.samples import match_samples
from gptools.io.tables import SAMPLE_WORDS, read_table, refuse_cells
from gptools.pedigree.table import PARENTS, UNKNOWN, completed

_LINE_WORDS = ["progeny", "progenyname", "offspring", "child", "self", *SAMPLE_WORDS]
_LINE_WORDS += ["accessionname", "individualid", "tree", "treeid", "plant", "germplasm", "designation", "geno", "entry"]
_LINE_WORDS += ["calf", "lamb", "piglet", "kid", "foal", "tag", "eartag"]
_PARENT_HEADING = re.compile(
    r"(id)?((parent|par|p)[12ab]|sire|dam|(fe)?male|mother|father|mum|mom|dad|[mp]at(ernal)?|[mp]id|seed(?=parent)"
    r"|pollen|vater|mutter|[mp][eè]re|[mp]adre|pai|m[aã]e|sir)(parent)?(accession|line|clone|tree|plant|tag)?"
    r"(id|name|no|nr|num|number|code)?"
)
# Codes for a parent that is not known, and for pollen of many
_NO_PARENT = "|".join(map(re.escape, sorted(UNKNOWN | text.MISSING))) + (
    r"|0+|-9+|[?*.-]+|(unkn?own?|not known)( (sire|dam|(fe)?male|father|mother|parent))?|founder|unbekannt|inconnue?"
    r"|desconocid[oa]|o\.?p\.?|open([ -]pollinat(ed|ion))?|wind|bulk|poly(mix|cross)|pmx|(pollen )?mix"
)
_SELFED = {"self", "selfed", "selfing"}
NAMELESS = "is no name for a line that has parents. Name it, or remove the row."
DOUBTFUL = "may be an unknown parent, or the line of that name. Rename the line, or leave unknown parents empty."


def read_pedigree(
    path: str | PathLike[str], *, samples: Collection[str] | None = None, sheet: str | None = None
) -> pd.DataFrame:
    """Read a pedigree.

    The columns are found by headings such as id, sire and dam, or line, female and male; others are left out. Without
    such headings a table has three columns: the line, then its parents. PLINK's .fam file is read too. An unknown
    parent is empty, or a code such as 0, NA, "unknown" or "OP". A selfed line has the same parent twice, or "self" as
    one of them.

    Parameters
    ----------
    path
        Delimited text or a workbook. The rows may be in any order.
    samples
        Names that are known from elsewhere, such as the genotyped ones. They decide between several columns of names.
    sheet
        The sheet of a workbook; by default the first that holds a table.

    Returns
    -------
    pandas.DataFrame
        Indexed by sample: parent1 and parent2, missing where unknown. Parents without a row of their own get one, and
        all parents come before their offspring. `attrs` has the `columns` that were used, `notes`,
        and `near_matches`: lines, and parents without a row that are spelled nearly like them.
    """
    table = read_table(path, sheet=sheet)
    if not _has_headings(table):
        table = _by_position(path, sheet)
    notes, table.attrs = table.attrs["notes"], {}
    sides = _parent_headings(table.columns)
    line = _line_column(path, table.drop(columns=sides), {*table[sides].to_numpy().ravel()}, samples)
    if len(sides) == 4 and len(alike := _naming_lines(table[sides], table[line])) == 2:
        sides = alike  # A herd book gives each parent's number and name.
    if len(sides) > 2:
        raise InputError(f"{path} has {len(sides)} columns of parents: {examples(sides, most=6)}. Keep two of them.")
    unused = table.columns.drop([line, *sides])
    if len(sides) == 1 and (others := _naming_lines(table[unused], table[line])):
        raise InputError(
            f'{path} has one column of parents, "{sides[0]}", but "{others[0]}" names lines too. If it holds the other '
            'parents, give it the heading "parent2"; if not, remove it.'
        )

    lines = table[line].mask(_is_placeholder(table[line], table[sides]))
    words = [name for name in (() if samples is None else samples) if name.isalpha() and name.lower() not in UNKNOWN]
    parents = table[sides].apply(_known_parents, lines=[*lines.dropna(), *words])  # A variety may be called Wind.
    refuse_cells(path, table[line], lines.isna() & parents.notna().any(axis=1), NAMELESS)
    listed = parents.set_axis(PARENTS[: len(sides)], axis=1).reindex(columns=PARENTS).astype("str")
    twice = _is_code(listed["parent1"]) & (listed["parent1"] == listed["parent2"])
    refuse_cells(path, table[sides[0]], twice, DOUBTFUL)
    for column in (column for column in unused if text.word(column) in ("type", "crosstype")):  # As in Breedbase
        listed.loc[table[column].str.lower().isin(_SELFED) & listed["parent2"].isna(), "parent2"] = listed["parent1"]
    selfed = listed.apply(lambda cells: cells.str.lower().isin(_SELFED) & ~cells.isin(lines))
    listed = listed.mask(selfed, listed.mask(selfed).iloc[:, ::-1].to_numpy()).set_axis(pd.Index(lines))
    listed = listed[listed.index.notna()]
    if listed.empty:
        raise InputError(f'{path} names no lines in column "{line}".')
    try:
        pedigree = completed(listed)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

    unlisted = match_samples(listed.index, pedigree.index)
    lone = listed["parent1"][(listed["parent1"] == listed["parent2"]) & ~listed["parent1"].isin(listed.index)]
    codes = table[sides].where(parents.isna()).stack().dropna()
    codes = codes[~codes.isin(["", "0", "NA"])]
    counts = {
        "rows without a line, left out": int(lines.isna().sum()),
        "repeated rows, left out": int(listed.index.duplicated().sum()),
        f"parents taken as unknown ({examples(codes.unique())})": len(codes),
        "parents without a row, taken as unrelated founders": len(unlisted.only_phenotyped),
        "of those, spelled nearly like a line with a row, and not joined to it": len(unlisted.near_matches),
        f"lines taken as selfed from a parent without a row ({examples(lone.unique())})": len(lone),
        f"columns not used ({examples(unused)})": len(unused),
    }
    pedigree.attrs = {
        "columns": [line, *sides],
        "notes": notes | {note: count for note, count in counts.items() if count},
        "near_matches": unlisted.near_matches,
    }
    return pedigree


def _parent_headings(headings: Collection[str]) -> list[str]:
    return [heading for heading in headings if _PARENT_HEADING.fullmatch(text.word(heading))]


def _has_headings(table: pd.DataFrame) -> bool:
    """A first row such as F1, P1, P2 holds names, if they come again."""
    if not _parent_headings(table.columns):
        return False
    if any(text.word(heading) in _LINE_WORDS for heading in table.columns):
        return True
    return {*table.columns}.isdisjoint(chain(table.to_numpy().ravel(), *table.attrs["titles"]))


def _by_position(path: str | PathLike[str], sheet: str | None) -> pd.DataFrame:
    """The first row is a header only if it reads like one: otherwise a line would be lost."""
    table = read_table(path, header=False, sheet=sheet)
    if Path(path).suffix == ".fam" and table.shape[1] == 6:
        return table.set_axis(["family", "id", "father", "mother", "sex", "phenotype"], axis=1)
    others = table.iloc[:, 1:]
    if others.isin(["0", "NA"]).any(axis=None):  # A founder would then be written so, and a lone cell is a title.
        titles = ((others == "").all(axis=1) & ~table["1"].isin(others.to_numpy().ravel())).cummin()
        table = table[~titles]
        table.attrs["notes"] |= {"rows above the table, left out": int(titles.sum())} if titles.any() else {}
    first = table.iloc[0].tolist()
    headed = text.word(first[0]) in _LINE_WORDS or list(map(text.word, first)) == ["v1", "v2", "v3"]
    table = table.iloc[int(headed) :]
    # Under other headings, or beside further columns, the second and third must show that they hold parents.
    bare = table.shape[1] == 3 and (not headed or text.word(first[0]) == "v1")
    shown = _naming_lines(table.iloc[:, 1:3], table["1"]) == ["2", "3"]
    if not bare and not (shown and (table.shape[1] == 3 or table["1"].nunique() > table["2"].nunique())):
        raise InputError(
            f"{path}: it is not clear which columns hold the line and its two parents. The first row has "
            f'{examples(first, most=6)}. Give those three the headings "id", "parent1" and "parent2".'
        )
    return table.set_axis(["id", *PARENTS, *(f"column {number}" for number in table.columns[3:])], axis=1)


def _naming_lines(table: pd.DataFrame, lines: pd.Series) -> list[str]:
    return [column for column in table.columns if table[column].isin(lines[lines != ""]).any()]


def _is_placeholder(lines: pd.Series, parents: pd.DataFrame) -> pd.Series:
    """Rows such as 0, 0, 0. A line may still be called 0 or NA, if unknown parents are written in another way."""
    return lines.str.lower().isin(["", "unknown"]) | (_is_code(lines) & parents.eq(lines, axis=0).any(axis=1))


def _is_code(cells: pd.Series) -> pd.Series:
    return cells.str.fullmatch(f"(?:{_NO_PARENT})", case=False, na=False)


def _known_parents(cells: pd.Series, lines: list[str]) -> pd.Series:
    known = cells.mask(_is_code(cells) & ~cells.isin(lines))
    if known.dropna().str.fullmatch(r"\d+\.0").all() and not known.isin(lines).any():
        return known.str.removesuffix(".0")  # As pandas writes whole numbers in a column with gaps
    return known


def _line_column(
    path: str | PathLike[str], table: pd.DataFrame, parents: set[str], samples: Collection[str] | None
) -> str:
    """Of the columns with a heading for lines, or else of all, the one that has most of the names known elsewhere."""
    words = {column: text.word(column) for column in table.columns}
    headed = [column for word in _LINE_WORDS for column in words if words[column] == word]
    known = (parents | {*(() if samples is None else samples)}) - {"", "0"}
    matches = {column: len(known.intersection(table[column])) for column in [*headed, *table.columns]}
    if not matches or not (headed or len(matches) == 1 or any(matches.values())):
        raise InputError(f'{path} has no column that names the lines. Give it the heading "id".')
    by_heading = any(matches[column] for column in headed)
    return max(headed if by_heading else matches, key=matches.__getitem__)
