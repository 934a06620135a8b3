"""Write a table of results, as text or as a workbook."""

from pathlib import Path

import pandas as pd

CREATOR = "gptools"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(table: pd.DataFrame, path: Path, *, missing: str = "") -> None:
    """Write a table in the format that the name says. A named index is the first column.

    Parameters
    ----------
    table
        The table.
    path
        Ends in .xlsx, in .csv, or else gets tab-separated text. In a .csv, text that a spreadsheet would run as a
        formula gets an apostrophe before it. The other two hold text exactly.
    missing
        What stands for a missing value in a text file.
    """
    table = table.reset_index() if table.index.name else table
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        _write_workbook(table, path)
        return
    if suffix == ".csv":
        table = table.rename(columns=_as_text)
        for position, dtype in enumerate(table.dtypes):
            if not pd.api.types.is_numeric_dtype(dtype):
                cells = [_as_text(value) for value in table.iloc[:, position]]
                table.isetitem(position, pd.array(cells, dtype=object))
    delimiter = "," if suffix == ".csv" else "\t"
    table.to_csv(path, sep=delimiter, index=False, na_rep=missing, float_format="%.8g", lineterminator="\n")


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell, WriteOnlyCell

    book = Workbook(write_only=True)
    book.properties.creator = CREATOR
    sheet = book.create_sheet("gptools")
    sheet.freeze_panes = "B2"

    def cell(value: object) -> Cell | object:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        written = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        written.data_type = "s"  # or a name that starts with = would become a formula
        return written

    for row in [table.columns, *table.astype(object).itertuples(index=False)]:
        sheet.append([cell(value) for value in row])
    book.save(path)
