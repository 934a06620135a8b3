"""Read a list of crosses."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from gptools._util.errors import InputError
from gptools.io import text
from gptools.io.tables import read_table

_FIRST = ["parent1", "p1", "female", "femaleparent", "mother", "dam", "seedparent", "parenta", "line1", "id1", "v1"]
_SECOND = ["parent2", "p2", "male", "maleparent", "father", "sire", "pollenparent", "parentb", "line2", "id2", "v2"]
_BETWEEN = r"\s+[xX]\s+|\s*[\u00d7/*]\s*"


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
    names, table = set(known), read_table(path, header=False)
    for row, cells in table.head(text.HEAD_LINES).iterrows():
        headings = [text.find_column(cells, words) for words in (_FIRST, _SECOND)]
        if all(headings) and not names.issuperset(headings):
            return _filled(path, table.loc[row:, [cells.eq(heading).idxmax() for heading in headings]].iloc[1:])
    counts = table.isin(names).sum()
    if (counts > 0).sum() > 2 and counts.nlargest(3).iloc[1:].nunique() == 1:
        raise InputError(f"{path} has names in more than two columns. Head the parents' parent1 and parent2.")
    if (counts > 0).sum() >= 2:
        pairs = table.loc[:, counts.index.isin(counts.nlargest(2).index)]
    elif counts.any() and table.shape[1] == 2:
        pairs = table
    else:
        written = (cells.str.split(_BETWEEN, n=1, expand=True, regex=True).fillna("") for _, cells in table.items())
        pairs = max(written, key=lambda split: split.isin(names).sum().sum() * (split.shape[1] == 2))
    if pairs.shape[1] != 2 or not pairs.isin(names).any(axis=None):
        raise InputError(f"{path} lists no cross of these lines. Write one on each row, with a column for each parent.")
    is_heading = not pairs.iloc[0].isin(names).any() and (
        pairs.iloc[0, 1] == "" or all(text.word(cell).startswith(("parent", "line")) for cell in pairs.iloc[0])
    )
    return _filled(path, pairs.iloc[int(is_heading) :])


def _filled(path: Path, pairs: pd.DataFrame) -> list[tuple[str, str]]:
    if (half := pairs.eq("").sum(axis=1) == 1).any():
        raise InputError(f"{path}, row {half.idxmax()} names only one parent. Add the other, or remove the row.")
    return [(one, other) for one, other in pairs.to_numpy() if one]
