"""Write a table of results, as tab-separated text or as a workbook."""

from pathlib import Path

import pandas as pd

CREATOR = "gptools"


def write_table(table: pd.DataFrame, path: Path, *, missing: str = "") -> None:
    """Write .xlsx, .csv or else tab-separated text. A named index is the first column."""
    table = table.reset_index() if table.index.name else table
    if path.suffix.lower() == ".xlsx":
        _write_workbook(table, path)
    else:
        delimiter = "," if path.suffix.lower() == ".csv" else "\t"
        table.to_csv(path, sep=delimiter, index=False, na_rep=missing, float_format="%.8g", lineterminator="\n")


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
