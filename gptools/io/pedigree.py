"""Pedigrees: a row for each line, with its two parents."""

import re
from collections.abc import Collection
from os import PathLike
from pathlib import Path

import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.io import text
from gptools.io.samples import loosely
from gptools.io.tables import SAMPLE_WORDS, read_table, refuse_cells
from gptools.pedigree.table import PARENTS, UNKNOWN, completed

_LINE_WORDS = ["progeny", "progenyname", "offspring", "child", "self", *SAMPLE_WORDS]
_LINE_WORDS += ["accessionname", "individualid", "tree", "treeid", "plant", "germplasm", "designation", "geno", "entry"]
_PARENT_HEADING = re.compile(
    r"(id)?((parent|par|p)[12ab]|sire|dam|(fe)?male|mother|father|mum|mom|dad|[mp]at(ernal)?|[mp]id|seed(?=parent)"
    r"|pollen|vater|mutter|[mp][eè]re|[mp]adre|pai|m[aã]e|sir)(parent)?(accession|line)?(id|name|no|code)?"
)
_NO_PARENT = UNKNOWN | text.MISSING | {"op", "open", "open pollinated", "open-pollinated"}
_NEVER_A_LINE = {"0", "0.0", "unknown"}


def read_pedigree(
    path: str | PathLike[str], *, samples: Collection[str] | None = None, sheet: str | None = None
) -> pd.DataFrame:
    """Read a pedigree.

    The columns are found by headings such as id, sire and dam, or line, female and male; others are left out. Without
    such headings a table has three columns: the line, then its parents. PLINK's .fam file is read too. An unknown
    parent is empty, 0, NA or "unknown". A selfed line has the same parent twice.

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
        all parents come before their offspring. `attrs` has the `columns` that were used, and `notes`.
    """
    table = read_table(path, sheet=sheet)
    if len(_parent_headings(table.columns)) < 2:
        table = _without_known_headings(path, sheet)
    notes, table.attrs = table.attrs["notes"], {}
    sides = _parent_headings(table.columns)
    if len(sides) > 2:
        raise InputError(f"{path} has {len(sides)} columns of parents: {examples(sides, most=6)}. Keep two of them.")
    line = _line_column(path, table.drop(columns=sides), {*table[sides].to_numpy().ravel()}, samples)

    lines = table[line]
    real = {*lines[~lines.str.lower().isin(_NEVER_A_LINE)]} - {""}  # A line may be called NA, if it has a row.
    parents = table[sides].apply(lambda cells: cells.mask(cells.str.lower().isin(_NO_PARENT) & ~cells.isin(real)))
    nameless, orphan = ~lines.isin(real), parents.isna().all(axis=1)
    refuse_cells(path, lines, nameless & ~orphan, "is no name for a line that has parents. Name it, or remove the row.")
    _refuse_doubtful_code(path, parents)
    listed = parents.set_axis(PARENTS, axis=1).set_axis(pd.Index(lines))[~nameless.to_numpy()]
    if listed.empty:
        raise InputError(f'{path} names no lines in column "{line}".')
    try:
        pedigree = completed(listed)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

    unlisted = pedigree.index.difference(listed.index)
    alike = unlisted[loosely(unlisted).isin(loosely(listed.index))]
    counts = {
        "rows without a line, left out": int(nameless.sum()),
        "repeated rows, left out": int(listed.index.duplicated().sum()),
        "parents without a row, taken as unrelated founders": len(unlisted),
        f"of those, spelled nearly like a line with a row but not joined to it ({examples(alike)})": len(alike),
        f"columns not used ({examples(table.columns.drop([line, *sides]))})": table.shape[1] - 3,
    }
    pedigree.attrs = {"columns": [line, *sides], "notes": notes | {note: n for note, n in counts.items() if n}}
    return pedigree


def _parent_headings(headings: Collection[str]) -> list[str]:
    return [heading for heading in headings if _PARENT_HEADING.fullmatch(text.word(heading))]


def _without_known_headings(path: str | PathLike[str], sheet: str | None) -> pd.DataFrame:
    """By position. The first row is a header only if it reads like one: otherwise a line would be lost."""
    table = read_table(path, header=False, sheet=sheet)
    if Path(path).suffix == ".fam" and table.shape[1] == 6:
        return table.set_axis(["family", "id", "father", "mother", "sex", "phenotype"], axis=1)
    first = table.iloc[0].tolist()
    headed = text.word(first[0]) in _LINE_WORDS or list(map(text.word, first)) == ["v1", "v2", "v3"]
    table = table.iloc[int(headed) :]
    # A fourth column could as well be a third column that follows a family or a row number, unless parents recur.
    recurring = [column for column in table.columns[1:] if table[column].isin(table["1"]).any()]
    if table.shape[1] != 3 and not (table.shape[1] > 3 and _are_parents(table, recurring)):
        raise InputError(
            f"{path}: it is not clear which columns hold the line and its two parents. The first row has "
            f'{examples(first, most=6)}. Give those three the headings "id", "parent1" and "parent2".'
        )
    return table.set_axis(["id", *PARENTS, *(f"column {number}" for number in table.columns[3:])], axis=1)


def _are_parents(table: pd.DataFrame, recurring: list[str]) -> bool:
    """Whether the second and third columns name lines of the first, and the second is not itself the lines'."""
    return recurring[:2] == ["2", "3"] and table["1"].nunique() > table["2"].nunique()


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


def _refuse_doubtful_code(path: str | PathLike[str], parents: pd.DataFrame) -> None:
    """A line named like an unknown parent would become the parent of every founder."""
    for _, cells in parents.items():
        problem = "may be an unknown parent, or the line of that name. Rename the line, or leave unknown parents empty."
        refuse_cells(path, cells, cells.str.lower().isin(_NO_PARENT), problem)
