"""Open text files, and find the delimiter and the header of the table in one."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from xopen import xopen

from gptools._util.errors import InputError

BLANKS = " "  # As a delimiter: any run of spaces and tabs.
HEAD_LINES = 60
HEAD_CHARACTERS = 1 << 20
MISSING = frozenset(
    ["", ".", "-", "--", "?", "na", "n/a", "n.a.", "nan", "#na", "<na>", "null", "not available"]
    + [f"#{error}" for error in ("n/a", "div/0!", "value!", "num!", "ref!")]
)
_NUMBER = re.compile(r"[-+]?(\d+|\d*[.,]\d+)([eE][-+]?\d+)?")
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


@contextmanager
def opened(path: Path, mode: str = "rt") -> Iterator[Any]:
    """Open a plain or compressed file. What goes wrong while it is read becomes an `InputError`."""
    require(path)
    try:
        _check_bgzf_end(path)
        with xopen(path, mode, threads=0, encoding="utf-8-sig") as file:  # type: ignore[call-overload]
            yield file
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as UTF-8 (in Excel: "CSV UTF-8").') from None
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table ({error}). Look for an unclosed quotation mark.") from None
    except InputError:
        raise
    except Exception as error:  # Each decompressor has an error class of its own.
        raise InputError(f"{path} cannot be read: {error}. If it is cut short or damaged, copy it again.") from None


def require(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}. Check the path.")


def _check_bgzf_end(path: Path) -> None:
    """A bgzip file cut between two blocks is still valid gzip; only its empty last block shows that it is whole."""
    with path.open("rb") as file:
        start = file.read(16)
        if start[:4] == _BGZF_END[:4] and start[12:] == _BGZF_END[12:16]:
            file.seek(max(0, path.stat().st_size - len(_BGZF_END)))
            if file.read() != _BGZF_END:
                raise EOFError("bgzip's end-of-file block is missing")


def head(path: Path) -> list[str]:
    """The first lines of a file: fewer where they are long."""
    lines, size = [], 0
    with opened(path) as file:
        for line in islice(file, HEAD_LINES):
            lines.append(line.rstrip("\n"))
            size += len(line)
            if size > HEAD_CHARACTERS and sum(len(line) > 1000 for line in lines) > 3:
                break
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty.")
    return lines


def split(lines: Iterable[str], delimiter: str) -> Any:
    """A `csv.reader` over the lines."""
    if delimiter == BLANKS:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def split_line(line: str, delimiter: str) -> list[str]:
    """The cells of a line, trimmed."""
    try:
        return list(map(str.strip, next(split([line], delimiter), [])))
    except csv.Error:  # A cell of more than 128 kB: this is not the line's delimiter.
        return [line]


def find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that cuts most lines into the same number of cells."""
    lines = [line[:20_000] for line in lines if line.strip() and not line.startswith(("# ", "##"))]
    only_decimal_commas = not any(re.search(r"\D,|,\D|,\d+,", line) for line in lines)
    agreeing = {}
    for delimiter in "\t;|" if only_decimal_commas else "\t;,|":
        widths = Counter(len(split_line(line, delimiter)) for line in lines if delimiter in line)
        del widths[1]
        if widths.total() >= max(1, len(lines) / 2) and (delimiter != "|" or widths.total() == len(lines)):
            whole = all(len(line) < 20_000 for line in lines)
            agreeing[delimiter] = max(widths.values()) if whole else widths.total()
    return max(agreeing, key=lambda delimiter: agreeing[delimiter], default=BLANKS)


def width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a code for a missing one, and so is unlikely to be a heading."""
    return cell.casefold() in MISSING or bool(_NUMBER.fullmatch(cell))


def find_header(rows: Sequence[Sequence[str]], *, exact: bool = False) -> int:
    """The position of the header among the first rows, below any titles and comments.

    A header may lack one name, that of the row names. `exact` says that it cannot be wider than the rows below it.
    """
    filled = {at: sum(map(bool, row)) for at, row in enumerate(rows) if any(row)}
    filled = {at: n for at, n in filled.items() if not rows[at][0].startswith(("# ", "##")) and rows[at][0] != "#"}
    if not filled:
        return 0
    counts = Counter(reversed(filled.values()))
    usual = counts.most_common(1)[0][0]
    if usual == 1 and not exact:  # Mostly names without values.
        usual = max(counts)
    candidates = [at for at, n in filled.items() if n >= usual - 1 and not (exact and n > usual)]
    # Above a narrow table, a title can be as wide as a header that lacks a name. Then a fuller row of words follows.
    fullest = max(candidates, key=lambda at: filled[at])
    cells = [cell for cell in rows[fullest][:200] if cell]
    numbers_later = any(_NUMBER.fullmatch(cell) for later in candidates[-3:] for cell in rows[later][:200])
    names_ids = bool(cells) and word(cells[0]) in ("id", "line", "sample", "name", "taxa", "genotype", "marker")
    return fullest if names_ids or (numbers_later and not any(map(is_value, cells))) else candidates[0]


def word(heading: str) -> str:
    """A heading without case or punctuation, for comparison with known ones.

    >>> word("#CHROM"), word("P.value")
    ('chrom', 'pvalue')
    """
    return re.sub(r"[\W_]", "", heading.casefold())


def find_column(headings: Iterable[str], words: Iterable[str]) -> str | None:
    """The heading that is the earliest of `words`."""
    by_word = {word(heading): heading for heading in reversed(list(headings))}
    return next((by_word[wanted] for wanted in words if wanted in by_word), None)
