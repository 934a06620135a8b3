"""Write a table of results, as text or as a workbook."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

CREATOR = "gptools"
MOST_FORMATTED = 1000  # Rows. A longer table is not printed, and number formats would slow its writing.
WIDEST = 100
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
        Sheets({CREATOR: table}).save(path)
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


@dataclass(frozen=True)
class Sheets:
    """A workbook whose columns are wide enough to read. Numbers keep all their digits, and show about four."""

    tables: Mapping[str, pd.DataFrame]

    def save(self, path: Path) -> None:
        from openpyxl import Workbook
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell, WriteOnlyCell
        from openpyxl.utils import get_column_letter

        book = Workbook(write_only=True)
        book.properties.creator = CREATOR

        def cell(value: object, number_format: str) -> Cell | object:
            if isinstance(value, str):
                written = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
                written.data_type = "s"  # or a name that starts with = would become a formula
            elif pd.isna(value):
                return None
            elif number_format:
                written = WriteOnlyCell(sheet, value)
                written.number_format = number_format
            else:
                return value
            return written

        for title, table in self.tables.items():
            sheet, formats = book.create_sheet(title), []
            sheet.freeze_panes = "B2" if table.shape[1] > 1 else "A2"
            for number, (heading, column) in enumerate(table.head(MOST_FORMATTED).items(), 1):
                is_float = pd.api.types.is_float_dtype(column)
                width = max(len(str(value)) for value in [heading, *(["-0.00000"] if is_float else column)])
                sheet.column_dimensions[get_column_letter(number)].width = min(width + 3, WIDEST)
                formats.append(_number_format(column) if is_float and len(table) <= MOST_FORMATTED else "")
            for row in [table.columns, *table.astype(object).itertuples(index=False)]:
                sheet.append(list(map(cell, row, formats, strict=True)))
        book.save(path)


def _number_format(column: pd.Series) -> str:
    """
    >>> [_number_format(pd.Series(values)) for values in ([-12.345, 0.1], [0.1234], [5678.9], [1e-9])]
    ['0.00', '0.000', '0', '']
    """
    largest = column.abs().max()
    if pd.isna(largest) or not 0.01 <= largest < 1e6:
        return ""
    return f"{0:.{min(max(3 - int(np.floor(np.log10(largest))), 0), 3 + (largest < 0.1))}f}"
