"""The sheets of a workbook, as rows of text."""

import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from gptools._util.errors import InputError, examples
from gptools.io import text

type Row = tuple[int, list[str]]

MAX_CELLS = 50_000_000
MAX_UNPACKED_BYTES = 2_000_000_000


class Workbook:
    """Reads each sheet when it is first needed.

    openpyxl gives the cells, since it streams them and knows their number formats. Only calamine gives the merged
    ranges without building every cell; it allocates a sheet's whole extent, so it comes after the check of that.
    The cells of .xls and .ods come from calamine too.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._rows = path, dict[str, list[Row]]()
        self._uncomputed = dict[str, list[str]]()
        with self._reading():
            self._content = path.read_bytes()
            parts = zipfile.ZipFile(BytesIO(self._content)).infolist() if self._content.startswith(b"PK") else []
            if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES // 10**9} GB, the limit. Save it as CSV.")
            self._is_xlsx = any(part.filename == "[Content_Types].xml" for part in parts)
            if self._is_xlsx:
                self._sheets = self._xlsx_sheets(values=True)
                self.visible = [name for name, sheet in self._sheets.items() if sheet.sheet_state == "visible"]
            else:
                self._sheets = {sheet.name: sheet for sheet in self._calamine.sheets_metadata}
                self.visible = [
                    name for name, sheet in self._sheets.items() if sheet.visible == SheetVisibleEnum.Visible
                ]

    def _xlsx_sheets(self, *, values: bool) -> dict[str, Any]:
        import openpyxl

        book = openpyxl.load_workbook(BytesIO(self._content), read_only=True, data_only=values)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
        return {sheet.title: sheet for sheet in book.worksheets}

    @cached_property
    def _calamine(self) -> CalamineWorkbook:
        return CalamineWorkbook.from_filelike(BytesIO(self._content))

    def first_rows(self, n: int) -> list[list[str]]:
        """The start of the first visible sheet, without reading the rest."""
        if not (self._is_xlsx and self.visible):
            return [cells for name in self.visible[:1] for _, cells in self.rows(name)[:n]]
        with self._reading():
            return [list(map(_shown, cells)) for cells in islice(self._sheets[self.visible[0]].iter_rows(), n)]

    def place(self, sheet: str) -> str:
        """How a message names a sheet."""
        return f'{self.path}, sheet "{sheet}"' if len(self._sheets) > 1 else str(self.path)

    def tables(self) -> Iterator[str]:
        """The visible sheets with several rows and columns."""
        return (name for name in self.visible if sum(text.width(cells) > 1 for _, cells in self.rows(name)) > 1)

    def first_table(self) -> str:
        """The first of `tables`; failing that, the first visible sheet that is not empty."""
        if name := next(self.tables(), None) or next(filter(self.rows, self.visible), None):
            return name
        raise InputError(f"{self.path} is empty.")

    def notes(self, read: Collection[str]) -> dict[str, int]:
        """Name the sheets that were read and those that were not, where there is a choice."""
        others = [name for name in self._sheets if name not in read]
        notes = {f'rows in the sheet "{name}", which was read': len(self.rows(name)) for name in read}
        if others:
            notes[f"sheets that were not read ({examples(others, most=10)})"] = len(others)
        notes = notes if len(self._sheets) > 1 else {}
        if cells := [cell for name in read for cell in self._uncomputed.get(name, ())]:
            advice = "open the workbook in Excel and save it to compute them"
            notes[f"formulas without a saved value ({examples(cells)}), taken as empty; {advice}"] = len(cells)
        return notes

    def rows(self, sheet: str) -> list[Row]:
        """The rows that are not empty, with their numbers. A cell that is merged downwards stands in each row."""
        if sheet not in self._sheets:
            raise InputError(f'{self.path} has no sheet "{sheet}". It has {examples(self._sheets, most=10)}.')
        if sheet not in self._rows:
            with self._reading():
                rows = self._cells(sheet) if self._is_xlsx else self._other_cells(sheet)
                if any("" in cells for cells in rows.values()):
                    self._repeat_merged(sheet, rows)
            self._rows[sheet] = list(rows.items())
        return self._rows[sheet]

    def _cells(self, sheet: str) -> dict[int, list[str]]:
        rows, widest, seen = {}, 0, 0
        valueless = set()
        for number, cells in enumerate(self._sheets[sheet].iter_rows(), 1):
            seen += max(len(cells), 10)
            filled = [at for at, cell in enumerate(cells, 1) if cell.value is not None]
            if len(filled) < len(cells):  # A formula that gave "" has the type "str".
                valueless |= {
                    cell.coordinate
                    for cell in cells
                    if cell.value is None and cell.data_type == "n" and hasattr(cell, "row")
                }
            if filled:
                rows[number], widest = list(map(_shown, cells[: filled[-1]])), max(widest, filled[-1])
            if seen > MAX_CELLS or (filled and number * widest > MAX_CELLS):
                raise InputError(
                    f"{self.place(sheet)} reaches row {number:,} and column {max(widest, len(cells)):,}; the limit is "
                    f"{MAX_CELLS:,} cells. Delete stray cells outside the table, or save it as CSV."
                )
        if valueless and self._has_formulas:
            written = (cell for cells in self._xlsx_sheets(values=False)[sheet].iter_rows() for cell in cells)
            self._uncomputed[sheet] = [
                c.coordinate for c in written if c.data_type == "f" and c.coordinate in valueless
            ]
        return {number: cells + [""] * (widest - len(cells)) for number, cells in rows.items() if text.width(cells)}

    @cached_property
    def _has_formulas(self) -> bool:
        archive = zipfile.ZipFile(BytesIO(self._content))
        sheets = (name for name in archive.namelist() if "worksheets/" in name)
        return any(re.search(rb"[<:]f[ >]", archive.read(name)) for name in sheets)

    def _other_cells(self, sheet: str) -> dict[int, list[str]]:
        values = self._calamine.get_sheet_by_name(sheet).to_python(skip_empty_area=False)
        rows = {number: list(map(_text, cells)) for number, cells in enumerate(values, 1)}
        return {number: cells for number, cells in rows.items() if text.width(cells)}

    def _repeat_merged(self, sheet: str, rows: dict[int, list[str]]) -> None:
        book, last = self._calamine, max(rows)
        for (top, left), (bottom, _) in book.get_sheet_by_name(sheet, load_merged_cells=True).merged_cell_ranges or ():
            if left < len(rows.get(top + 1, ())):
                for number in rows.keys() & range(top + 2, min(bottom + 1, last) + 1):
                    rows[number][left] = rows[top + 1][left]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except InputError:
            raise
        except Exception as error:  # The libraries pass on whatever their ZIP and XML parsers raise.
            advice = "Save it again, with no password, or as CSV."
            raise InputError(f"{self.path} is not a readable workbook ({error}). {advice}") from None


def _shown(cell: object) -> str:
    """A cell's value as text. The number 7 formatted as 000 is the ID 007."""
    value = getattr(cell, "value", None)
    pattern = (getattr(cell, "number_format", None) or "") if isinstance(value, int | float) and value % 1 == 0 else ""
    return _text(value, len(pattern) if set(pattern) == {"0"} else 0)


def _text(value: object, digits: int = 0) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value)).zfill(digits)
    return "" if value is None else str(value)
