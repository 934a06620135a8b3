"""Read a list of crosses."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from gptools._util.errors import InputError
from gptools.io import text
from gptools.io.samples import list_layouts

MOST_COLUMNS = 100
_FIRST = ["parent1", "p1", "female", "femaleparent", "mother", "dam", "seedparent", "parenta", "line1", "id1", "v1"]
_SECOND = ["parent2", "p2", "male", "maleparent", "father", "sire", "pollenparent", "parentb", "line2", "id2", "v2"]
_BETWEEN = r"\s+[xX]\s+|\s*\u00d7\s*", r"\s*/\s*"


def read_pairs(path: Path, known: Iterable[str]) -> list[tuple[str, str]]:
    """Read pairs of samples: from two columns, or from one with cells such as "A x B" or "A/B".

    Parameters
    ----------
    path
        Text or a workbook. Without headings such as parent1 and parent2, the columns with most known names are taken.
    known
        The names that may occur. Others are returned too, for the caller to report.

    Returns
    -------
    list of tuple
        In the file's order.
    """
    names, layouts = set(known), list_layouts(path)
    if not any(sum(cell in names for cell in row) > 1 for rows in layouts[:3] for row in rows):
        layouts[3:3] = [
            [[part for cell in row for part in re.split(between, cell, maxsplit=1)] for row in rows]
            for rows in layouts[:3]
            for between in _BETWEEN
        ]
    rows = max(layouts, key=lambda rows: sum(min(2, sum(cell in names for cell in row)) for row in rows))
    table = pd.DataFrame([dict(enumerate(row[:MOST_COLUMNS])) for row in rows if any(row)], dtype="str").fillna("")
    pairs = _headed(table, names)
    if pairs is None:
        counts = table.isin(names).sum().sort_values(ascending=False, kind="stable")
        if len(counts) < 2 or not counts.any():
            raise InputError(f"{path} lists no cross of these lines. Write one a row, with a column for each parent.")
        if len(counts) > 2 and counts.iloc[1] == counts.iloc[2]:
            raise InputError(f"{path} has more than two columns. Head those of the parents parent1 and parent2.")
        pairs = table[sorted(counts.index[:2])]
    found: list[tuple[str, str]] = []
    for one, other in pairs.to_numpy():
        if not names & {one, other} and (one.startswith("#") or (not found and _is_heading(one, other))):
            continue
        if bool(one) != bool(other):
            raise InputError(f'{path}: the row of "{one or other}" names only one parent. Add the other, or remove it.')
        found += [(one, other)] * bool(one)
    return found


def _headed(table: pd.DataFrame, names: set[str]) -> pd.DataFrame | None:
    """The two columns below the parents' usual headings."""
    for row, cells in table.head(text.HEAD_LINES).iterrows():
        headings = [text.find_column(cells, words) for words in (_FIRST, _SECOND)]
        if all(headings) and not names.issuperset(headings):
            return table.loc[row:, [cells.eq(heading).idxmax() for heading in headings]].iloc[1:]
    return None


def _is_heading(one: str, other: str) -> bool:
    return not other or all(
        re.fullmatch(r"(parent|line|id|name|sample)[12ab]?", text.word(cell)) for cell in (one, other)
    )
