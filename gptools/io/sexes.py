"""Read each line's sex, or its pool."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.io import text
from gptools.io.plink import PEDIGREE
from gptools.io.samples import list_layouts

SEX_HEADINGS = ["sex", "gender"]
_POOL_HEADINGS = ["pool", "heteroticpool", "heteroticgroup", "group"]
_WORDS = {
    **dict.fromkeys(["f", "female", "\u2640"], "female"),
    **dict.fromkeys(["m", "male", "\u2642"], "male"),
    **dict.fromkeys(["hermaphrodite", "hermaphroditic", "monoecious", "both"], "both"),
}


def read_sexes(path: Path, known: Iterable[str]) -> pd.Series:
    """Read a column of sexes or pools.

    Parameters
    ----------
    path
        PLINK's .fam, or text or a workbook with the lines' names. Of more than two columns, one is headed sex or pool.
    known
        The names that may occur. They show which column has the names.

    Returns
    -------
    pandas.Series
        The cells, by name. Names that are not known are among them.
    """
    names = set(known)
    rows = max(list_layouts(path), key=lambda rows: sum(len(row) > 1 and not names.isdisjoint(row) for row in rows))
    table = pd.DataFrame([dict(enumerate(row)) for row in rows if sum(map(bool, row)) > 1], dtype="str").fillna("")
    if not table.isin(names).any(axis=None):
        raise InputError(f"{path} gives no sex of any of these lines. Write a column of names, and one headed sex.")
    ids = table.where(table.isin(names)).nunique()[::-1].idxmax()  # PLINK's individual IDs win a tie.
    if path.suffix.lower() == ".fam" and table.shape[1] == len(PEDIGREE):
        return table.set_index(ids)[PEDIGREE.index("SEX")].replace({"1": "male", "2": "female"})
    for row, (_, cells) in enumerate(table.head(text.HEAD_LINES).drop(columns=ids).iterrows()):
        if heading := text.find_column(cells, [*SEX_HEADINGS, *_POOL_HEADINGS]):
            return table.iloc[row + 1 :].set_index(ids)[cells.eq(heading).idxmax()]
    if table.shape[1] > 2:
        raise InputError(f"{path} has more than two columns. Head that of the sexes sex, or that of the pools pool.")
    return table[table[ids].isin(names) | (table.index > 0)].set_index(ids).iloc[:, 0]


def two_sexes(cells: pd.Series) -> tuple[list[str], list[str], str]:
    """The females and the males, or the two pools; and which is the first parent. A line may have several rows.

    >>> two_sexes(pd.Series({"a": "F", "b": "male", "c": "?", "d": "H"}))
    (['a', 'd'], ['b', 'd'], 'parent1 is the female, and parent2 the male')
    >>> two_sexes(pd.Series({"a": "Flint", "b": "dent", "c": "flint"}))
    (['b'], ['a', 'c'], 'parent1 is from "dent", and parent2 from "flint"')
    """
    codes = cells.dropna().astype("str").str.strip().str.casefold().str.removesuffix(".0")
    codes = codes[~codes.isin([*text.MISSING, "", "?", "u", "unknown", "-9"])]
    sexes = codes.map(_WORDS)
    if sexes.nunique() > 1:
        codes = sexes.mask(codes == "h", "both")  # Beside M alone, H may be the Spanish for female.
        first, second, meaning = {"female", "both"}, {"male", "both"}, "parent1 is the female, and parent2 the male"
    else:
        levels = sorted(set(codes), key=lambda code: (_WORDS.get(code) == "male", code))
        levels = ["2", "1"] if set(levels) - {"0"} == {"1", "2"} else levels  # As in PLINK
        if len(levels) != 2 or sexes.notna().all():
            found = examples(levels) if levels else "no values"
            raise InputError(f"It should hold two sexes or pools, such as F and M, but has {found}.")
        first, second, meaning = {levels[0]}, {levels[1]}, 'parent1 is from "{}", and parent2 from "{}"'.format(*levels)
    # Rows that disagree leave a line's sex unknown.
    female, male = (codes[codes.isin(first | second)].isin(side).groupby(level=0).all() for side in (first, second))
    return list(female.index[female]), list(male.index[male]), meaning
