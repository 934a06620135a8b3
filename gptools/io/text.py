"""Open text files, and find the delimiter and the header of the table in one."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Buffer, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

from bs4 import UnicodeDammit
from xopen import xopen

from gptools._util.errors import InputError
from gptools.io import bcf

BLANKS = " "  # As a delimiter: any run of spaces and tabs.
HEAD_LINES = 60
HEAD_CHARACTERS = 1 << 20
MAX_COMMENT_CHARACTERS = 250_000_000
MAX_LINE_BYTES = 250_000_000
MAX_LINE_CELLS = 20_000_000
COMMENTS = ("# ", "##", "#%", "#Calls:", "#fj")
MISSING = frozenset(
    ["", ".", "-", "--", "---", "?", "na", "n/a", "n.a.", "nan", "#na", "<na>", "null", "not available"]
    + [f"#{error}" for error in ("n/a", "div/0!", "value!", "num!", "ref!")]
)
_BLOCK_BYTES = 1 << 18
_CODECS = {"utf-8": "utf-8-sig", "utf-16le": "utf-16", "utf-16be": "utf-16", "windows-1252": "windows-1252"}
_NUMBER = re.compile(r"[-+]?(\d+|\d*[.,]\d+)([eE][-+]?\d+)?")
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


@contextmanager
def opened(path: Path, mode: str = "rt") -> Iterator[Any]:
    """Stream a plain or compressed text file. What goes wrong while it is read becomes an `InputError`.

    The file may be in UTF-8, UTF-16 or Windows-1252. The mode "rb" gives its text as UTF-8. A .bcf gives VCF.
    """
    require(path)
    try:
        _check_bgzf_end(path)
        with xopen(path, "rb", threads=0) as file:
            blocks = bcf.as_vcf(path) if path.suffix.lower() == ".bcf" else _as_utf8(file)
            stream = io.BufferedReader(_Blocks(_within_limits(path, blocks)))
            yield stream if mode == "rb" else io.TextIOWrapper(stream, encoding="utf-8")
    except UnicodeError:
        raise InputError(
            f'{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 (in Excel: "CSV UTF-8").'
        ) from None
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table ({error}). Look for an unclosed quotation mark.") from None
    except InputError:
        raise
    except Exception as error:  # Each decompressor has an error class of its own.
        raise InputError(f"{path} cannot be read: {error}. If it is cut short or damaged, copy it again.") from None


def _as_utf8(file: IO[bytes]) -> Iterator[bytes]:
    """The file's blocks. The first that is not plain ASCII shows the encoding."""
    while (block := file.read(_BLOCK_BYTES)) and block.isascii():
        yield block
    if not block:
        return
    for _ in range(1000):  # The block must not end inside a character.
        block += b"" if block[-1:].isascii() else file.read(2)
    encoding = UnicodeDammit(block, user_encodings=["utf-8", "windows-1252"]).original_encoding
    if encoding not in _CODECS:
        raise UnicodeError
    decoder = codecs.getincrementaldecoder(_CODECS[encoding])()
    while block:
        yield decoder.decode(block).encode()
        block = file.read(_BLOCK_BYTES)
    decoder.decode(b"", final=True)


def _within_limits(path: Path, blocks: Iterable[bytes]) -> Iterator[bytes]:
    unended = 0
    for block in filter(None, blocks):
        if b"\0" in block:
            raise InputError(f"{path} holds bytes that are not text. Save it as UTF-8, or copy it again if damaged.")
        unended = 0 if b"\n" in block or b"\r" in block else unended + len(block)
        if unended > MAX_LINE_BYTES:
            raise InputError(f"{path} has a line of over {MAX_LINE_BYTES // 10**6} MB, the limit. Use VCF or PLINK.")
        yield block


class _Blocks(io.RawIOBase):
    """Blocks of bytes as a file."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.blocks, self.rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        target, block = memoryview(buffer), self.rest or memoryview(next(self.blocks, b""))
        size = min(len(target), len(block))
        target[:size], self.rest = block[:size], block[size:]
        return size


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
    """The first lines of a file: all of its opening comments, and then 60 lines, or fewer where they are long."""
    lines: list[str] = []
    counted = size = n_long = comment_size = 0
    with opened(path) as file:
        for line in file:
            lines.append(line.rstrip("\n"))
            if len(line) > MAX_LINE_CELLS and max(map(line.count, "\t,;| ")) > MAX_LINE_CELLS:
                raise InputError(f"{path}, row {len(lines)} has over {MAX_LINE_CELLS:,} cells, the limit. Split it.")
            if line.startswith(("#", '"#')) or not line.strip():
                comment_size += max(len(line), 100)
            else:
                counted, size, n_long = counted + 1, size + len(line), n_long + (len(line) > 1000)
            if counted == HEAD_LINES or (size > HEAD_CHARACTERS and n_long > 3):
                break
            if comment_size > MAX_COMMENT_CHARACTERS:
                raise InputError(f"{path} starts with {len(lines):,} or more comments or empty lines. Remove them.")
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


def uncommented(starts: Sequence[str]) -> list[int]:
    """The positions of the lines that are no comments. The last opening line with a bare # may be a header.

    >>> uncommented(["#made today", "#by hand", "#CHROM", "1", "## note", "2"])
    [2, 3, 5]
    """
    opening = sum(1 for _ in takewhile(lambda start: start.startswith("#"), starts))
    return [at for at in range(max(0, opening - 1), len(starts)) if not starts[at].startswith(COMMENTS)]


def find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that cuts most lines into the same number of cells."""
    lines = [line[:20_000] for line in lines if line.strip()]
    lines = [lines[at] for at in uncommented([line.lstrip('"') for line in lines])]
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
    used = [at for at, row in enumerate(rows) if any(row)]
    # Where blanks separate the cells, a comment's # is a cell of its own. Elsewhere it can head the row numbers.
    starts = ["# " if rows[at][0] == "#" and (exact or not any(rows[at][1:])) else rows[at][0] for at in used]
    filled = {used[at]: sum(map(bool, rows[used[at]])) for at in uncommented(starts)}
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
