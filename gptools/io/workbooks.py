"""The sheets of an .xlsx workbook, as rows of text."""

import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

from python_calamine import CalamineWorkbook

from gptools._util.errors import InputError, examples
from gptools.io import text

type Row = tuple[int, list[str]]

MAX_CELLS = 50_000_000
MAX_UNPACKED_BYTES = 2_000_000_000


class Workbook:
    """Reads each sheet when it is first needed.

    openpyxl gives the cells, since it streams them and knows their number formats. Only calamine gives the merged
    ranges without building every cell; it allocates a sheet's whole extent, so it comes after the check of that.
    """

    def __init__(self, path: Path) -> None:
        import openpyxl

        self.path, self._rows = path, dict[str, list[Row]]()
        with self._reading():
            self._content = path.read_bytes()
            if sum(part.file_size for part in zipfile.ZipFile(BytesIO(self._content)).infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES // 10**9} GB, the limit. Save it as CSV.")
            book = openpyxl.load_workbook(BytesIO(self._content), read_only=True, data_only=True)
        self._sheets = {sheet.title: sheet for sheet in book.worksheets}
        self.visible = [name for name, sheet in self._sheets.items() if sheet.sheet_state == "visible"]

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
        return notes if len(self._sheets) > 1 else {}

    def rows(self, sheet: str) -> list[Row]:
        """The rows that are not empty, with their numbers. A cell that is merged downwards stands in each row."""
        if sheet not in self._sheets:
            raise InputError(f'{self.path} has no sheet "{sheet}". It has {examples(self._sheets, most=10)}.')
        if sheet not in self._rows:
            with self._reading():
                rows = self._cells(sheet)
                if any("" in cells for cells in rows.values()):
                    self._repeat_merged(sheet, rows)
            self._rows[sheet] = list(rows.items())
        return self._rows[sheet]

    def _cells(self, sheet: str) -> dict[int, list[str]]:
        rows, widest, seen = {}, 0, 0
        self._sheets[sheet].reset_dimensions()  # Some programs state them wrongly.
        for number, cells in enumerate(self._sheets[sheet].iter_rows(), 1):
            seen += max(len(cells), 10)
            filled = [at for at, cell in enumerate(cells, 1) if cell.value is not None]
            if filled:
                rows[number], widest = list(map(_shown, cells[: filled[-1]])), max(widest, filled[-1])
            if seen > MAX_CELLS or (filled and number * widest > MAX_CELLS):
                raise InputError(
                    f"{self.place(sheet)} reaches row {number:,} and column {max(widest, len(cells)):,}; the limit is "
                    f"{MAX_CELLS:,} cells. Delete stray cells outside the table, or save it as CSV."
                )
        return {number: cells + [""] * (widest - len(cells)) for number, cells in rows.items() if text.width(cells)}

    def _repeat_merged(self, sheet: str, rows: dict[int, list[str]]) -> None:
        book, last = CalamineWorkbook.from_filelike(BytesIO(self._content)), max(rows)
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
            raise InputError(f"{self.path} is not a readable workbook ({error}). Save it again, or as CSV.") from None


def _shown(cell: object) -> str:
    """A cell's value as text. The number 7 formatted as 000 is the ID 007."""
    value = getattr(cell, "value", None)
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        pattern = getattr(cell, "number_format", None) or ""
        return str(int(value)).zfill(len(pattern) if set(pattern) == {"0"} else 0)
    return "" if value is None else str(value)
