"""Stream a large text file of calls: a few leading fields on each line, then one cell a call.

Calls have few spellings. So one compiled loop turns the cells into codes, and each format interprets only the
distinct spellings.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gptools._numerics.codes import code_cells
from gptools._util.errors import InputError
from gptools._util.parallel import cores, parallel_map
from gptools._util.progress import progress
from gptools.io import text

CHUNK_BYTES = 1 << 22
_PADDING = b"\n" * 8  # The compiled loop reads eight bytes at a time.


@dataclass(frozen=True)
class Lines:
    """Some lines of a file."""

    path: Path
    delimiter: str
    data: bytes
    spans: np.ndarray
    """For each line: its number, and where its cells start and end in `data`."""
    leads: list[pa.Array]
    """The leading fields, by column."""
    ended: bool
    """False for a file's last line if it has no line end."""
    order: Sequence[int] = ()
    """Where the columns were in the file, if they have been picked from it."""

    def __len__(self) -> int:
        return len(self.spans)

    def where(self, keep: np.ndarray) -> Lines:
        return replace(self, spans=self.spans[keep], leads=[column.filter(keep) for column in self.leads])

    def cells(self, n: int, *, subfields: np.ndarray | None = None) -> tuple[np.ndarray, pa.Array]:
        """Lines x `n` codes, and the spelling of each code. `subfields` picks, by line, a part between colons."""
        parts = np.full(len(self), -1) if subfields is None else subfields.astype(np.int64)
        data = np.frombuffer(self.data, np.uint8)
        if len(self) and (too_short := self.spans[:, 2] - self.spans[:, 1] < n - 1).any():
            raise self._miscounted(int(too_short.argmax()), n)
        faulty, codes, offsets, letters = code_cells(data, self.spans, ord(self.delimiter), parts, n)
        if faulty >= 0:
            raise self._miscounted(faulty, n)
        found = pa.Array.from_buffers(
            pa.large_binary(), len(offsets) - 1, [None, *map(pa.py_buffer, (offsets, letters))]
        )
        spellings = pc.utf8_trim(_decoded(self.path, found), ' \t"')
        if not self.ended and len(self) and _looks_cut(spellings.take(codes[-1]).to_pylist()):
            raise InputError(f"{self.path} ends inside a call. Copy it again or, if it is whole, end its last line.")
        return codes, spellings

    def refuse(self, codes: np.ndarray, spellings: pa.Array, faulty: np.ndarray, problem: str) -> None:
        """Raise for the first cell whose spelling is `faulty`, if there is one."""
        if faulty.any():
            line, cell = np.unravel_index(faulty[codes].argmax(), codes.shape)
            column = len(self.leads) + int(cell)
            place = (
                f"{self.path}, row {self.spans[line, 0]}, column {(self.order[column] if self.order else column) + 1}"
            )
            raise InputError(f'{place}: "{spellings[codes[line, cell]].as_py()[:40]}" {problem}')

    def _miscounted(self, line: int, n: int) -> InputError:
        number, start, end = self.spans[line]
        found = len(self.data[start:end].split(None if self.delimiter == text.BLANKS else self.delimiter.encode()))
        return _wrong_length(self.path, number, f"{found:,} calls where {n:,} are expected")


def scan[Result](
    path: Path, convert: Callable[[Lines], Result], *, skip: int, delimiter: str, leads: int, order: Sequence[int] = ()
) -> Iterator[Result]:
    """Apply `convert` to the lines after the first `skip`, a few megabytes at a time and on all cores.

    `order` picks the leading fields and the calls, where a line has others too, or has them in another order.
    """
    pieces = _pieces(path, skip, delimiter, leads, order)
    with progress(label=f"Reading {path.name} (rows)") as bar:
        while batch := list(islice(pieces, min(2 * cores(), 16))):  # More would only wait for the decompressor.
            yield from parallel_map(convert, batch)
            bar.update(sum(map(len, batch)))


def _pieces(path: Path, skip: int, delimiter: str, leads: int, order: Sequence[int]) -> Iterator[Lines]:
    source = _picked(path, skip, delimiter, order) if order else chunks(path)
    delimiter = "\t" if order else delimiter
    mark = re.escape(delimiter)
    field = (
        r'[ \t]*+("[^"]*"|[^ \t]++)[ \t]' if delimiter == text.BLANKS else rf'( *"(?:[^"]|"")*" *|[^{mark}]*+){mark}'
    )
    match_leads = re.compile((field * leads).encode()).match
    is_empty = re.compile(rf'(?:[\s{mark}]|"")*+$'.encode()).match
    number = 0
    for data, stop, ended in source:
        start, spans, fields = 0, [], []
        while start < stop:
            end, number = data.index(b"\n", start), number + 1
            if number > skip and not is_empty(data, start, end):
                if not (found := match_leads(data, start, end)):
                    raise _wrong_length(path, number, "no calls")
                spans.append((number, found.end(), end))
                fields.append(found.groups())
            start = end + 1
        if spans:
            columns = [_decoded(path, pa.array(column, pa.large_binary())) for column in zip(*fields, strict=True)]
            columns = [pc.replace_substring(pc.utf8_trim(column, ' \t"\ufeff'), '""', '"') for column in columns]
            yield Lines(path, delimiter, data, np.array(spans), columns, ended, order)


def _picked(path: Path, skip: int, delimiter: str, order: Sequence[int]) -> Iterator[tuple[bytes, int, bool]]:
    """As `chunks`, with only these columns, and tabs between them."""
    pick, number, width = itemgetter(*order), 0, 0
    for data, stop, ended in chunks(path):
        lines = []
        for line in data[:stop].decode(errors="replace").split("\n")[:-1]:
            number += 1
            plain = delimiter != text.BLANKS and '"' not in line
            cells = [] if number <= skip else line.split(delimiter) if plain else text.split_line(line, delimiter)
            if not any(map(str.strip, cells)):
                lines.append("")
                continue
            width = width or len(cells)
            if len(cells) <= max(order) or (len(cells) != width and text.width(cells) > min(width, len(cells) - 1)):
                raise _wrong_length(
                    path, number, f"{len(cells):,} cells where {max(width, max(order) + 1):,} are expected"
                )
            lines.append("\t".join(pick(cells)))
        picked = "\n".join([*lines, ""]).encode()
        yield picked + _PADDING, len(picked), ended


def chunks(path: Path, size: int | None = None) -> Iterator[tuple[bytes, int, bool]]:
    """Padded bytes with Unix line ends, where their last whole line stops, and whether the file ended that line."""
    rest = b""
    with text.opened(path, "rb") as file:
        while fresh := file.read(max(size or CHUNK_BYTES, len(rest))):
            if b"\0" in fresh:
                raise InputError(f"{path} holds bytes that are not text. If it is damaged, copy it again.")
            if b"\r" in fresh:
                while fresh.endswith(b"\r") and (following := file.read(1)):
                    fresh += following
                fresh = fresh.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            data = b"".join((rest, fresh, _PADDING))
            stop = data.rfind(b"\n", 0, -len(_PADDING)) + 1
            rest = data[stop : -len(_PADDING)]
            yield data, stop, True
    if rest.strip():
        yield rest + b"\n" + _PADDING, len(rest) + 1, False


def _looks_cut(calls: list[str]) -> bool:
    """Whether a row's last call is empty or, unless the calls are numbers, shorter than all the others."""
    *others, last = calls
    if not last:
        return "" not in others
    others = [call for call in set(others) if call.casefold() not in text.MISSING]
    return (
        bool(others)
        and last.casefold() not in text.MISSING
        and all(len(last) < len(call) and not text.is_value(call) for call in others)
    )


def _decoded(path: Path, raw: pa.Array) -> pa.Array:
    try:
        return raw.cast(pa.large_string())
    except pa.ArrowInvalid:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 or, if it is damaged, copy it again.") from None


def _wrong_length(path: Path, number: int, what: str) -> InputError:
    return InputError(f"{path}, row {number} has {what}. Correct the row or, if the file is cut short, copy it again.")
