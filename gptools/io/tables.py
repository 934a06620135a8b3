"""Tables as people save them: any delimiter, title rows, footnotes, gzip or Excel."""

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
from gptools.io.workbooks import Row, Workbook

BATCH_CELLS = 30_000
MAX_ABSENT_CELLS = 1_000_000  # In one batch of rows.
MAX_COLUMNS = 100_000
NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
SAMPLE_WORDS = [
    *("iid", "sample", "samples", "sampleid", "samplename", "taxa", "taxon", "line", "lines", "lineid", "linename"),
    *(
        "strain",
        "germplasmname",
        "germplasm",
        "accession",
        "accessionname",
        "accessionid",
        "individual",
        "ind",
        "indiv",
        "animal",
        "animalid",
    ),
    *("gid", "variety", "cultivar", "clone", "hybrid", "genotype", "id", "name"),
]
_FIRST_HEADINGS = {*SAMPLE_WORDS, "entry", "geno", "trait", "marker", "snp"}


def read_table(path: str | PathLike[str], *, header: bool = True, sheet: str | None = None) -> pd.DataFrame:
    """Read a table as trimmed text, indexed by the row number in the file. An empty cell is "".

    Parameters
    ----------
    path
        Delimited text, which may be compressed, or a workbook: .xlsx, .xls or .ods.
    header
        Whether to look for a header. Without one, the columns are named "1", "2" and so on.
    sheet
        The sheet of a workbook; by default the first visible one that holds a table.

    Returns
    -------
    pandas.DataFrame
        `attrs` keeps the `delimiter`, the names in the `header` as they were written (none if the table starts with
        values), the `titles` above it, and `notes` that count what was left out.
    """
    path = Path(path)
    if not is_workbook(path):
        delimiter = text.find_delimiter(text.head(path))
        return from_rows(path, _text_rows(path, delimiter), delimiter, header=header)
    book = Workbook(path)
    sheet = sheet or book.first_table()
    table = from_rows(book.place(sheet), book.rows(sheet), header=header)
    table.attrs["notes"] |= book.notes([sheet])
    return table


def from_rows(place: object, rows: Iterable[Row], delimiter: str | None = None, *, header: bool = True) -> pd.DataFrame:
    """The table in some rows, as `read_table` returns it. Messages start with `place`."""
    rows, exact = iter(rows), delimiter == text.BLANKS
    first = _first_rows(place, rows)
    top = [[cell.strip() for cell in cells] for _, cells in first]
    at = text.find_header(top, exact=exact)
    names = complete_header(top[at], top[at + 1 :])
    header = header and not _holds_values(names, top[at + 1 :])
    if not header:
        at = next((at for at, cells in enumerate(top) if not cells[0].startswith(text.COMMENTS)), 0) - 1
        widths = [text.width(cells) for cells in top[at + 1 :] if cells[0] != "#"] or [1]
        names = [str(n + 1) for n in range(widths[0] if exact else max(widths))]
    body = chain(first[at + 1 :], rows)
    size = max(500, BATCH_CELLS // max(1, len(names)))
    parts = [_columns(place, chain([row], islice(body, size)), len(names), exact=exact) for row in body]
    if not sum(map(len, parts)):
        raise InputError(f"{place} has no rows below its header.")
    cells = pa.concat_tables(parts)
    unnamed = [str(n) for n, name in enumerate(names) if not name and not pc.any(pc.not_equal(cells[n], "")).as_py()]
    table = cells.to_pandas().set_index("row")
    footnotes, repeats = _footnotes(table), _repeats_of(names, table) if header else []
    headings = dict(zip(table.columns, distinct_names(names), strict=True))
    table = table.drop(index=[*footnotes, *repeats], columns=unnamed)
    table.columns = pd.Index([headings[column] for column in table.columns])
    titles = [cells[: text.width(cells)] for cells in top[: max(at, 0)]]
    notes = {
        "rows above the header, left out": len(titles),
        "footnotes, left out": len(footnotes),
        "repeats of the header, left out": len(repeats),
    }
    table.attrs = {
        "delimiter": delimiter,
        "header": [name for name in names if name and header],
        "titles": [cells for cells in titles if not cells[0].startswith(text.COMMENTS)],
        "notes": {note: count for note, count in notes.items() if count},
    }
    return table


def _first_rows(place: object, rows: Iterator[Row]) -> list[Row]:
    """The opening comments, and enough rows to find the header among."""
    first, counted = [], 0
    for number, cells in rows:
        if len(cells) > MAX_COLUMNS:
            raise InputError(
                f"{place}, row {number} has {len(cells):,} columns; the limit for a table is {MAX_COLUMNS:,}. "
                "Remove those that are not needed."
            )
        first.append((number, cells))
        counted += not cells[0].startswith("#")
        if counted == text.HEAD_LINES:
            break
    if not first:
        raise InputError(f"{place} is empty.")
    return first


def _holds_values(names: list[str], below: list[list[str]]) -> bool:
    """Whether a supposed header is the first row of data: each of its cells is like those below it."""
    if _FIRST_HEADINGS.intersection(map(text.word, names[:20])):
        return False
    below = [row for row in below if row != names and len(row) == len(names)]
    numbers, recurs = [], False
    for name, *cells in islice(zip(names, *below, strict=True), 50):
        cells = [cell for cell in cells if cell.casefold() not in text.MISSING]
        if not name or not cells:
            continue
        if 2 * sum(map(text.is_value, cells)) <= len(cells):
            recurs |= name in cells
        elif text.is_value(name):
            numbers.append(name)
        else:
            return False
    values = to_numbers(pd.Series(numbers, dtype="str"))
    years = len(values) > 0 and values.isin(range(1950, 2100)).all() and values.is_unique
    wavelengths = len(values) >= 10 and values.is_unique and (values.diff().dropna() > 0).mean() in (0, 1)
    return not (years or wavelengths or names[0] == "") and (recurs or bool(numbers))


def _footnotes(table: pd.DataFrame) -> list[int]:
    """The rows of one cell, below all fuller ones, that read like remarks."""
    remarks = table.iloc[-text.HEAD_LINES :, 0].str.contains(r"^#|^```|: |(?: \S+){3}")
    if table.shape[1] == 1 or not remarks.any():
        return []
    filled = (table.iloc[-text.HEAD_LINES :, 1:].to_numpy() != "").any(axis=1)
    last = remarks.iloc[np.flatnonzero(filled).max(initial=-1) + 1 :]
    return last.index[last].tolist()


def _repeats_of(names: list[str], table: pd.DataFrame) -> list[int]:
    alike = table[table.iloc[:, -1] == names[-1]] if (table.iloc[:, 0] == names[0]).any() else table.iloc[:0, :0]
    return [number for number, *cells in alike.itertuples(name=None) if cells == names]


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
    """By the file's first bytes, since many programs write text with the ending .xls."""
    if path.suffix.lower() not in (".xlsx", ".xlsm", ".xls", ".ods"):
        return False
    text.require(path)
    with path.open("rb") as file:
        start = file.read(4)
    return start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def workbook_rows(path: Path) -> Iterator[Row]:
    """The rows that are not empty, with their numbers, of the first visible sheet with several rows and columns."""
    book = Workbook(path)
    return iter(book.rows(book.first_table()))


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


def _columns(path: object, rows: Iterable[Row], n: int, *, exact: bool) -> pa.Table:
    numbers, flat, absent = [], [], 0
    for number, cells in rows:
        if len(cells) != n:
            if cells[0].startswith(text.COMMENTS) or cells[0] == "#" or (cells[0].startswith("#") and len(cells) == 1):
                continue
            if exact or text.width(cells) > n:
                advice = "Write NA for a missing value, and quote" if exact else "Name every column, and quote"
                raise InputError(
                    f"{path}, row {number} has {text.width(cells)} cells where {n} are expected. "
                    f"{advice} text that holds the delimiter."
                )
            absent += n - len(cells)
            if absent > MAX_ABSENT_CELLS:
                raise InputError(
                    f"{path} has {n:,} columns, but rows such as {number} are far shorter. Check its header."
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
