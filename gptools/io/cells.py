"""Stream a large text file of calls: a few leading fields on each line, then one cell a call.

Calls have few spellings. So one compiled loop turns the cells into codes, and each format interprets only the
distinct spellings.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gptools._util.errors import InputError
from gptools._util.parallel import cores, parallel_map
from gptools._util.progress import progress
from gptools.io import text

CHUNK_BYTES = 1 << 22
_PADDING = b"\n" * 8  # The compiled loop reads eight bytes at a time.
_SLOT_BITS = 16
_TAB, _NEWLINE, _SPACE, _QUOTE, _COLON = b'\t\n ":'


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
        faulty, codes, offsets, letters = _code_cells(data, self.spans, ord(self.delimiter), parts, n)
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
            place = f"{self.path}, row {self.spans[line, 0]}, column {len(self.leads) + cell + 1}"
            raise InputError(f'{place}: "{spellings[codes[line, cell]].as_py()[:40]}" {problem}')

    def _miscounted(self, line: int, n: int) -> InputError:
        number, start, end = self.spans[line]
        found = len(self.data[start:end].split(None if self.delimiter == text.BLANKS else self.delimiter.encode()))
        return _wrong_length(self.path, number, f"{found:,} calls where {n:,} are expected")


def scan[Result](
    path: Path, convert: Callable[[Lines], Result], *, skip: int, delimiter: str, leads: int
) -> Iterator[Result]:
    """Apply `convert` to the lines after the first `skip`, a few megabytes at a time and on all cores."""
    pieces = _pieces(path, skip, delimiter, leads)
    with progress(label=f"Reading {path.name} (rows)") as bar:
        while batch := list(islice(pieces, min(2 * cores(), 16))):  # More would only wait for the decompressor.
            yield from parallel_map(convert, batch)
            bar.update(sum(map(len, batch)))


def _pieces(path: Path, skip: int, delimiter: str, leads: int) -> Iterator[Lines]:
    mark = re.escape(delimiter)
    field = (
        r'[ \t]*+("[^"]*"|[^ \t]++)[ \t]' if delimiter == text.BLANKS else rf'( *"(?:[^"]|"")*" *|[^{mark}]*+){mark}'
    )
    match_leads = re.compile((field * leads).encode()).match
    is_empty = re.compile(rf'(?:[\s{mark}]|"")*+$'.encode()).match
    number = 0
    for data, stop, ended in _chunks(path):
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
            yield Lines(path, delimiter, data, np.array(spans), columns, ended)


def _chunks(path: Path) -> Iterator[tuple[bytes, int, bool]]:
    """Padded bytes with Unix line ends, where their last whole line stops, and whether the file ended that line."""
    rest = b""
    with text.opened(path, "rb") as file:
        while fresh := file.read(max(CHUNK_BYTES, len(rest))):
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


@numba.njit(cache=True, nogil=True)
def look_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`table[codes]`, for a table with one row, or with one for each row of `codes`."""
    values = np.empty(codes.shape, table.dtype)
    for line in range(len(codes)):
        meanings, row, out = table[line % len(table)], codes[line], values[line]
        for cell in range(len(row)):
            out[cell] = meanings[np.uint32(row[cell])]
    return values


@numba.njit(cache=True, nogil=True)
def tally(codes: np.ndarray, n: int) -> np.ndarray:
    """How often each of `n` codes occurs in each row."""
    counts = np.zeros((len(codes), n), np.int32)
    for line in range(len(codes)):
        row, out = codes[line], counts[line]
        for cell in range(len(row)):
            out[np.uint32(row[cell])] += 1
    return counts


@numba.njit(cache=True, nogil=True)
def _eight_bytes(data: np.ndarray, at: int) -> np.uint64:
    word = np.uint64(0)
    for byte in range(8):  # Compiles to one load.
        word |= np.uint64(data[np.uint64(at + byte)]) << np.uint64(8 * byte)
    return word


@numba.njit(cache=True, nogil=True)
def _slot(key: np.uint64) -> np.uint64:
    return (key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - _SLOT_BITS)


@numba.njit(cache=True, nogil=True)
def _next_stop(data: np.ndarray, at: int, delimiter: int, other: int) -> int:
    while True:
        byte = data[np.uint64(at)]
        if (byte == delimiter) | (byte == other) | (byte == _NEWLINE):
            return at
        at += 1


@numba.njit(cache=True, nogil=True)
def _code_cells(
    data: np.ndarray, spans: np.ndarray, delimiter: int, subfields: np.ndarray, n: int
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """Return the first line without `n` cells (or -1), the codes, and their spellings as offsets and bytes.

    A cell and the byte that ends it, if they fit in eight bytes, are the key to a cache of codes. Each cell is first
    taken to be as long as the one before, so that most cost one load and one comparison. A spelling that is long, or
    has dropped out of the cache, gets a new code.
    """
    codes = np.empty((len(spans), n), np.int32)
    offsets, letters, n_codes = np.empty(codes.size + 1, np.int64), np.empty(len(data), np.uint8), 0
    keys, cached = np.zeros(1 << _SLOT_BITS, np.uint64), np.zeros(1 << _SLOT_BITS, np.int32)
    offsets[0], step, mask, blanks = 0, 1, np.uint64(0xFF), delimiter == _SPACE
    for line in range(len(spans)):
        at, end, subfield, row = spans[line, 1], spans[line, 2], subfields[line], codes[line]
        other = _TAB if blanks else _COLON if subfield >= 0 else delimiter
        cell = 0
        while cell < n:
            while blanks and (data[np.uint64(at)] == _SPACE or data[np.uint64(at)] == _TAB):
                at += 1
            if at > end - blanks:
                return line, codes, offsets, letters
            for _ in range(subfield):
                at = _next_stop(data, at, delimiter, other)
                at += data[np.uint64(at)] == _COLON
            key = _eight_bytes(data, at) & mask
            if keys[_slot(key)] != key:
                step = _next_stop(data, at, delimiter, other) - at + 1
                mask = ~np.uint64(0) >> np.uint64(64 - 8 * min(step, 8))
                key = _eight_bytes(data, at) & mask
                if step > 8 or keys[_slot(key)] != key:
                    for byte in range(step - 1):
                        letters[offsets[n_codes] + byte] = data[at + byte]
                    offsets[n_codes + 1] = offsets[n_codes] + step - 1
                    keys[_slot(key)], cached[_slot(key)] = key if step <= 8 else np.uint64(0), n_codes
                    n_codes += 1
            row[cell] = cached[_slot(key)]
            at, cell = at + step, cell + 1
            if step > 8:
                step, mask = 1, np.uint64(0xFF)
            if subfield >= 0 and data[np.uint64(at - 1)] == _COLON:
                at = _next_stop(data, at, delimiter, delimiter) + 1
            elif subfield <= 0 and (key >> np.uint64(8 * step - 8)) == delimiter and not (blanks and step == 1):
                while cell < n:  # The common case in a loop of its own: plain cells of one length.
                    key = _eight_bytes(data, at) & mask
                    if keys[_slot(key)] != key or (key >> np.uint64(8 * step - 8)) != delimiter:
                        break
                    row[np.uint64(cell)] = cached[_slot(key)]
                    at, cell = at + step, cell + 1
        for byte in data[at:end]:
            if byte != delimiter and byte != _SPACE and byte != _TAB and byte != _QUOTE:
                return line, codes, offsets, letters
    return -1, codes, offsets[: n_codes + 1], letters[: offsets[n_codes]]
