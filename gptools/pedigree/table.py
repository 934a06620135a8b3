"""A pedigree as a table: a row for each line, with its two parents."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gptools._numerics.descent import generations
from gptools._util.errors import InputError, examples

PARENTS = ["parent1", "parent2"]
UNKNOWN = frozenset(["", "0", "0.0", "-9", "-1", "*", "na", "nan", "none", "unknown", "unk", "missing"])


def completed(pedigree: pd.DataFrame, others: Iterable[str] = ()) -> pd.DataFrame:
    """Check a pedigree, and give it a row for everyone, with parents before their offspring.

    Parameters
    ----------
    pedigree
        Indexed by sample, with the columns parent1 and parent2, or just two columns. The rows may be in any order.
    others
        Further samples. Those that it lacks become founders, as parents without a row do.

    Returns
    -------
    pandas.DataFrame
        Indexed by sample: parent1 and parent2, missing where unknown. The order of the given rows does not matter.

    Examples
    --------
    >>> completed(pd.DataFrame({"parent1": ["b"], "parent2": [None]}, ["a"])).index.tolist()
    ['b', 'a']
    """
    table = _distinct(_as_text(pedigree))
    names = table.index.append([*(pd.Index(table[side].dropna()) for side in PARENTS), pd.Index(others, dtype="str")])
    table = table.reindex(names.unique().sort_values().rename("sample"))
    parents = parent_positions(table)
    depth = generations(parents)
    if (depth < 0).any():
        loop = table.index[_loop(parents, depth < 0)]
        path = " <- ".join(f'"{name}"' for name in (loop if len(loop) <= 12 else [*loop[:6], "...", *loop[-5:]]))
        raise InputError(
            f'"{loop[0]}" is its own ancestor: {path}, where each is the offspring of the next. Correct one of these '
            "parents. A line that was selfed or reselected needs a name of its own."
        )
    childless = ~np.isin(np.arange(len(table)), parents)  # They go last, so that passes among parents can stop early.
    return table.iloc[np.lexsort([depth, childless])]


def parent_positions(table: pd.DataFrame) -> np.ndarray:
    """Lines x 2: the rows of each line's parents, or -1."""
    return np.column_stack([table.index.get_indexer(table[side]) for side in PARENTS])


def _as_text(pedigree: pd.DataFrame) -> pd.DataFrame:
    table = pedigree[PARENTS] if isinstance(pedigree, pd.DataFrame) and {*PARENTS} <= {*pedigree} else pedigree
    if not isinstance(table, pd.DataFrame) or table.shape[1] != 2 or (pedigree.shape[1] > 2 and _is_unnamed(table)):
        raise InputError(
            "A pedigree is a DataFrame indexed by sample, with the columns parent1 and parent2. "
            "`gptools.read_pedigree` reads one from a file."
        )
    names = pd.Index(_names(table.index.to_series()), name="sample")
    if names.hasnans:
        raise InputError("Some rows of the pedigree have no sample. Name them, or remove them.")
    columns = {}
    for side, (_, column) in zip(PARENTS, table.items(), strict=True):
        parent = _names(column)
        columns[side] = parent.mask(parent.str.lower().isin(UNKNOWN) & ~parent.isin(names)).array
    return pd.DataFrame(columns, names)


def _is_unnamed(table: pd.DataFrame) -> bool:
    return table.index.equals(pd.RangeIndex(len(table)))


def _names(values: pd.Series) -> pd.Series:
    """pandas turns whole numbers into floats where some are missing."""
    return (values.convert_dtypes() if pd.api.types.is_float_dtype(values) else values).astype("str")


def _distinct(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each line. Rows that only swap the two parents say the same."""
    repeated = table[table.index.duplicated(keep=False)].fillna("")
    crosses = pd.Series(list(map(frozenset, repeated.to_numpy())), repeated.index, dtype=object)
    torn = crosses.groupby(level=0, sort=False).nunique() > 1
    if torn.any():
        first, *others = torn.index[torn]
        rows = repeated.loc[first].drop_duplicates().replace("", "unknown").to_numpy()
        versions = " and ".join(f'"{one}" x "{other}"' for one, other in rows[:3])
        raise InputError(
            f'"{first}" has two pedigrees: {versions}. Keep the right one, or give the lines different names.'
            + (f" The same holds for {examples(others)}." if others else "")
        )
    return table[~table.index.duplicated()]


def _loop(parents: np.ndarray, stuck: np.ndarray) -> list[int]:
    """Each stuck line has a stuck parent, so going up must come round."""
    seen: dict[int, int] = {}
    line = int(stuck.argmax())
    while line not in seen:
        seen[line] = len(seen)
        line = next(int(parent) for parent in parents[line] if parent >= 0 and stuck[parent])
    return [*list(seen)[seen[line] :], line]
