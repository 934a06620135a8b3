"""Turn the cells of lines of text into codes for their spellings, and codes into values."""

import numba
import numpy as np

_SLOT_BITS = 16
_TAB, _NEWLINE, _SPACE, _QUOTE, _COLON = b'\t\n ":'
NO_ROW, CONFLICT = 0, -1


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
def place_calls(
    cells: np.ndarray, markers: np.ndarray, samples: np.ndarray, codes: np.ndarray, repeats: np.ndarray
) -> None:
    """Write each code plus one into its cell. The code 0 is a missing call, which any other replaces.

    `repeats` counts, by sample: the calls given again, those of them that could be compared, and those that differ.
    """
    for row in range(len(codes)):
        sample, new = samples[row], codes[row] + 1
        old = cells[markers[row], sample]
        repeats[0, sample] += old != NO_ROW
        if old == NO_ROW or old == 1:
            cells[markers[row], sample] = new
        elif new != 1 and old != CONFLICT:
            repeats[1, sample] += 1
            if new != old:
                repeats[2, sample] += 1
                cells[markers[row], sample] = CONFLICT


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
def code_cells(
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
