"""Records of hybrids, which are known by their two parents."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.io import text
from gptools.io.tables import SAMPLE_WORDS, distinct_names, is_missing

_NAME_WORDS = [
    "hybrid",
    "hybridname",
    "hybridid",
    "cross",
    "crossname",
    "f1",
    *SAMPLE_WORDS,
    "entry",
    "pedigree",
    "code",
]
_PARENT_WORDS = [
    *(("parent1", "parent2"), ("p1", "p2"), ("parenta", "parentb"), ("inbred1", "inbred2"), ("line1", "line2")),
    *(("female", "male"), ("femaleparent", "maleparent"), ("mother", "father"), ("dam", "sire")),
    *(("seedparent", "pollenparent"), ("line", "tester"), ("inbred", "tester"), ("dent", "flint"), ("ss", "nss")),
]


def hybrid_names(first: pd.Series, second: pd.Series) -> pd.Series:
    """Names for hybrids that have none of their own.

    >>> hybrid_names(pd.Series(["B73", "Check"]), pd.Series(["Mo17", ""])).tolist()
    ['B73 x Mo17', 'Check']
    """
    return (first + " x " + second).where((first != "") & (second != ""), first + second)


def parent_headings(headings: Iterable[str]) -> list[str]:
    """Two headings such as female and male, or none.

    >>> parent_headings(["Yield", "Tester", "Line"])
    ['Line', 'Tester']
    """
    by_word = {text.word(heading): heading for heading in headings}
    return next(([by_word[word] for word in words] for words in _PARENT_WORDS if set(words) <= by_word.keys()), [])


def label_rows(table: pd.DataFrame, parents: Sequence[str], id_column: str | None, genotyped: Collection[str]) -> str:
    """Give every row that has a parent an ID, in the table's own column if it has one. Return the column's name."""
    first, second = _parents(table, parents, genotyped)
    made = hybrid_names(first, second)
    id_column = id_column or _name_column(table.drop(columns=list(parents)), made[(first != "") & (second != "")])
    if not id_column or id_column in parents:
        id_column = distinct_names([*table.columns, "hybrid"])[-1]
    table[id_column] = table[id_column].where(table[id_column] != "", made) if id_column in table else made
    return id_column


def join_hybrids(
    place: str, table: pd.DataFrame, parents: Sequence[str], id_column: str, genotyped: Collection[str] | None
) -> tuple[dict[str, tuple[str, str]], Counter[str]]:
    """Give all rows of two parents one ID, in either order. Return each hybrid's parents, and notes.

    A row without two parents, or with none that is genotyped, is a check and keeps its ID.
    """
    first, second = _parents(table, parents, () if genotyped is None else genotyped)
    rows = pd.DataFrame({"name": table[id_column], "first": first, "second": second})
    rows = rows[(first != "") & (second != "") & (genotyped is None or first.isin(genotyped) | second.isin(genotyped))]
    in_order = rows["first"] < rows["second"]
    rows["low"], rows["high"] = (
        rows[a].where(in_order, rows[b]) for a, b in (("first", "second"), ("second", "first"))
    )
    counts = rows.groupby(list(rows.columns)).size().sort_values(ascending=False, kind="stable")
    spellings = counts.index.to_frame(index=False)
    pairs = spellings.drop_duplicates(["name", "low", "high"])
    if len(torn := pairs[pairs["name"].duplicated(keep=False)]):
        same = torn[torn["name"] == torn["name"].iloc[0]]
        raise InputError(
            f'{place}: the hybrid "{same["name"].iloc[0]}" has different parents in different rows '
            f"({examples(hybrid_names(same['first'], same['second']))}). Correct them, or give each cross its own name."
        )
    hybrids = spellings.drop_duplicates(["low", "high"])
    joined = pairs.merge(hybrids, on=["low", "high"], suffixes=("", "_kept")).set_index("name")["name_kept"]
    table[id_column] = table[id_column].map(joined).fillna(table[id_column])
    reciprocals = len(spellings.drop_duplicates(["first", "second"])) - len(hybrids)
    notes = {
        "hybrids made in both directions, whose rows are taken as replicates": reciprocals,
        "further names of the same two parents, joined": max(0, len(pairs) - len(hybrids) - reciprocals),
    }
    named = hybrids.sort_values("name")[["name", "first", "second"]].itertuples(index=False)
    return {name: (one, other) for name, one, other in named}, Counter(notes)


def _parents(table: pd.DataFrame, parents: Sequence[str], genotyped: Collection[str]) -> list[pd.Series]:
    """Empty where a parent is unknown. A line may be called NA or 0."""
    cells = [table[name.strip()] for name in parents]
    return [names.mask((is_missing(names) | (names == "0")) & ~names.isin(genotyped), "") for names in cells]


def _name_column(table: pd.DataFrame, crosses: pd.Series) -> str | None:
    """A column that is headed like names, and has one for each cross. Plot IDs and a trial's entry numbers do not."""
    for heading in filter(None, (text.find_column(table, [word]) for word in _NAME_WORDS)):
        names = table.loc[crosses.index, heading]
        pairs = pd.DataFrame({"name": names, "cross": crosses})[names != ""].drop_duplicates()
        if max(len(pairs) - pairs[side].nunique() for side in pairs) <= len(pairs) / 10 or "hybrid" in text.word(
            heading
        ):
            return heading
    return None
