"""Tables as people save them: any delimiter, title rows, footnotes, gzip or Excel."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gptools._util.errors import InputError
from gptools.io import text

Row = tuple[int, list[str]]

BATCH_CELLS = 30_000
NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"


def read_table(path: str | PathLike[str], *, header: bool = True) -> pd.DataFrame:
    """Read a table as trimmed text, indexed by the row number in the file. An empty cell is "".

    Of a workbook, the first sheet that holds a table is read. `attrs` keeps the `delimiter`, the names in the `header`
    as they were written, and the `titles` above it.
    """
    path = Path(path)
    delimiter = None if is_workbook(path) else text.find_delimiter(text.head(path))
    rows = workbook_rows(path) if delimiter is None else _text_rows(path, delimiter)
    first = list(islice(rows, text.HEAD_LINES))
    top = [[cell.strip() for cell in cells] for _, cells in first]
    if not top:
        raise InputError(f"{path} is empty.")
    at = text.find_header(top, exact=delimiter == text.BLANKS) if header else -1
    names = complete_header(top[at], top[at + 1 :]) if header else [str(n + 1) for n in range(text.width(top[0]))]
    body = chain(first[at + 1 :], rows)
    size, exact = max(500, BATCH_CELLS // max(1, len(names))), delimiter == text.BLANKS
    parts = [_columns(path, chain([row], islice(body, size)), len(names), exact=exact) for row in body]
    if not parts:
        raise InputError(f"{path} has no rows below its header.")
    table = pa.concat_tables(parts).to_pandas().set_index("row").set_axis(distinct_names(names), axis=1)
    unnamed = [column for column, name in zip(table, names, strict=True) if not name and (table[column] == "").all()]
    aside = _footnotes(table) | (table.eq(names).all(axis=1) if header else False)
    table = (table[~aside] if aside.any() else table).drop(columns=unnamed)
    titles = [cells[: text.width(cells)] for cells in top[: max(at, 0)]]
    table.attrs = {"delimiter": delimiter, "header": [name for name in names if name], "titles": titles}
    return table


def _footnotes(table: pd.DataFrame) -> np.ndarray:
    """The rows of one cell, below all fuller ones, that read like remarks."""
    fuller = np.flatnonzero(np.count_nonzero([table[column] != "" for column in table], axis=0) > 1)
    remarks, first = np.zeros(len(table), bool), fuller.max(initial=-1) + 1
    if table.shape[1] > 1:
        remarks[first:] = table.iloc[first:, 0].str.contains(r"^#|: |(?: \S+){3}")
    return remarks


def complete_header(header: list[str], below: list[list[str]]) -> list[str]:
    """Add the first, empty cell of a header where R has left it out."""
    below = [row for row in below if text.width(row) > 1]
    one_short = bool(below) and all(len(row) == len(header) + 1 for row in below) and any(row[-1] for row in below)
    return [""] * one_short + header


def distinct_names(names: Iterable[str]) -> list[str]:
    """Name the columns that have no heading, and number those that share one."""
    seen: Counter[str] = Counter()
    distinct = []
    for number, name in enumerate(names, 1):
        name = " ".join(name.split("\n")) or f"column {number}"
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def is_workbook(path: Path) -> bool:
    if path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f"{path}: this kind of workbook cannot be read. Save it as .xlsx or as CSV.")
    return path.suffix.lower() in (".xlsx", ".xlsm")


def workbook_rows(path: Path) -> Iterator[Row]:
    """The rows that are not empty, with their numbers, of the first visible sheet with several rows and columns."""
    import openpyxl

    text.require(path)
    fallback: list[Row] = []
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs state them wrongly.
                rows = [(n, list(map(_shown, cells))) for n, cells in enumerate(sheet.iter_rows(), 1)]
                rows = [row for row in rows if text.width(row[1]) and sheet.sheet_state == "visible"]
                if sum(text.width(cells) > 1 for _, cells in rows) > 1:
                    break
                fallback = fallback or rows
            else:
                rows = fallback
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise.
        raise InputError(f"{path} is not a readable workbook ({error}). Save it again, or as CSV.") from None
    widest = max((len(cells) for _, cells in rows), default=0)
    return ((number, cells + [""] * (widest - len(cells))) for number, cells in rows)


def _shown(cell: object) -> str:
    """A cell's value as text. The number 7 formatted as 000 is the ID 007."""
    value, pattern = getattr(cell, "value", None), getattr(cell, "number_format", None) or ""
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value)).zfill(len(pattern) if set(pattern) == {"0"} else 0)
    return "" if value is None else str(value)


def _text_rows(path: Path, delimiter: str) -> Iterator[Row]:
    last_line = ""

    def remembered(lines: Iterable[str]) -> Iterator[str]:
        nonlocal last_line
        for last_line in lines:  # noqa: UP028
            yield last_line

    with text.opened(path) as file:
        reader, number, before, width = text.split(remembered(file), delimiter), 1, 0, 0
        for cells in reader:
            end = reader.line_num
            if end > number and any(_holds_rows(cell, delimiter, len(cells)) for cell in cells):
                raise InputError(f"{path}, row {number}: a quotation mark is not closed. Remove it or close it.")
            if cells and (cells[0].strip() or any(map(str.strip, cells))):
                before, width = width, len(cells)
                yield number, cells
            number = end + 1
    if 1 < width < before and not last_line.endswith("\n") and not last_line.startswith("#"):
        raise InputError(f"{path} ends in the middle of row {number - 1}. If it was cut short, copy it again.")


def _holds_rows(cell: str, delimiter: str, n: int) -> bool:
    """Whether a cell of several lines is more likely the work of a stray quotation mark than a remark."""
    return "\n" in cell and (cell.count(delimiter) >= max(1, n - 1) or cell.count("\n") > 20)


def _columns(path: Path, rows: Iterable[Row], n: int, *, exact: bool) -> pa.Table:
    numbers, flat = [], []
    for number, cells in rows:
        if len(cells) != n:
            if cells[0].startswith("#"):
                continue
            if exact or text.width(cells) > n:
                advice = "Write NA for a missing value, and quote" if exact else "Name every column, and quote"
                raise InputError(
                    f"{path}, row {number} has {text.width(cells)} cells where {n} are expected. "
                    f"{advice} text that holds the delimiter."
                )
            cells = (cells + [""] * n)[:n]
        numbers.append(number)
        flat += cells
    trimmed = pc.utf8_trim_whitespace(pa.array(flat, pa.large_string()))
    columns = {str(at): trimmed.take(np.arange(at, len(flat), n)) for at in range(n)}
    return pa.table(columns | {"row": pa.array(numbers, pa.int64())})


def is_missing(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin(text.MISSING)


def to_numbers(cells: pd.Series) -> pd.Series:
    """Cells as float64, with a point or a comma before the decimals; NaN where they are not numbers."""
    plain = cells.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    values = pa.array(plain.where(plain.str.fullmatch(NUMBER))).cast(pa.float64())
    return pd.Series(values.to_numpy(zero_copy_only=False), index=cells.index, name=cells.name)


def refuse_cells(path: object, cells: pd.Series, faulty: pd.Series, problem: str) -> None:
    """Raise for the first faulty cell of a column, if there is one."""
    if faulty.any():
        row, cell = next(iter(cells[faulty].items()))
        others = f" The column has {faulty.sum() - 1:,} more like it." if faulty.sum() > 1 else ""
        raise InputError(f'{path}, row {row}: "{cell}" in column "{cells.name}" {problem}{others}')
