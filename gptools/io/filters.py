"""Keep or drop a table's rows by the values in some of its columns."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.io.layouts import Cells, named

type RowFilter = Mapping[str, object]
"""By column, a value or a list of values."""


def filter_rows(cells: Cells, keep: RowFilter | None, drop: RowFilter | None) -> None:
    """Leave the rows that match every column of `keep` and no column of `drop`, and count the others in the notes."""
    kept = pd.Series(True, cells.table.index)
    for setting, rules, wanted in ("keep_rows", keep, True), ("drop_rows", drop, False):
        for name, given in (rules or {}).items():
            column = named(f"`{setting}`: {cells.place}", cells.table.columns, name, cells.hint)
            values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            passes = matching(f"`{setting}`: {cells.place}", cells.table[column], values) == wanted
            cells.notes[f'rows left out by `{setting}`, for their "{column}"'] = int((kept & ~passes).sum())
            kept &= passes
    if kept.all():
        return
    if not kept.any():
        raise InputError(f"{cells.place}: `keep_rows` and `drop_rows` leave no row. A row must pass all their columns.")
    cells.table = cells.table[kept]


def matching(place: str, column: pd.Series, values: Iterable[object]) -> pd.Series:
    """Which cells hold one of the values, in any case. A value that none holds is refused."""

    def plain(cell: object) -> str:
        """Tables that passed through R or pandas spell a year as 2026.0."""
        return re.sub(r"^(-?\d+)[.,]0+$", r"\1", str(cell).strip().casefold())

    spelled = {cell: plain(cell) for cell in column.unique()}
    present = {text: cell for cell, text in spelled.items()}
    wanted = {plain(value): value for value in values}
    for text in sorted(wanted.keys() - present.keys()):
        nearest = present[get_close_matches(text, present, n=1, cutoff=0)[0]]
        raise InputError(
            f'{place} has no "{wanted[text]}" in the column "{column.name}". Did you mean "{nearest}"? '
            f"Give plain values; the column has {examples(sorted(present.values()), most=8)}."
        )
    return column.map(spelled).isin(wanted)
