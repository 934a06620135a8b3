"""Stream a table with one row for each sample and marker. Only a byte for each call is kept."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gptools._numerics.codes import CONFLICT, NO_ROW, look_up, place_calls
from gptools._util.errors import InputError, examples
from gptools._util.progress import progress
from gptools.genotypes import Genotypes
from gptools.genotypes.calls import spool
from gptools.io import text
from gptools.io.cells import chunks
from gptools.io.grid import Grid, Request
from gptools.io.head import Header
from gptools.io.labs.replicates import check_replicates, join_replicates
from gptools.io.letters import Vocabulary, alleles_of
from gptools.io.maps import CHROM_WORDS, POS_WORDS, describe_markers
from gptools.io.matrix import holds_letters, is_call
from gptools.io.numeric import levels_of, parse_dosages
from gptools.io.store import compact, row_blocks
from gptools.io.tables import SAMPLE_WORDS, distinct_names

SAMPLES = ["sampleid", "subjectid", "samplename", *SAMPLE_WORDS[:-2], "dnaid", "facilitysamplename", "customerid", "id"]
MARKERS = [
    *("snpname", "snpid", "markername", "markerid", "marker", "assayid", "assayname", "assay", "probesetid"),
    *("facilitymarkername", "snp", "rsid", "variant", "variantid", "locus"),
]
CALLS = ["call", "snpcall", "genotypecall", "callcode", "gtype", "gt", "genotype", "dosage", "dose", "result", "value"]
CHUNK_BYTES = 1 << 23
MAX_SPARSE_CELLS = 1 << 28
MAX_CELLS_A_ROW = 50  # A larger matrix with fewer of its cells filled comes from misread names.


@dataclass
class _Names:
    """The distinct names in a column, numbered, and the other cells of the first row that has each."""

    column: int
    about: Sequence[int]
    first_rows: list[pa.Table] = field(default_factory=list)
    known: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))

    def numbers(self, rows: pa.RecordBatch) -> np.ndarray:
        coded = rows[str(self.column)].dictionary_encode()
        codes = coded.indices.to_numpy()
        numbers = pc.index_in(coded.dictionary, self.known).fill_null(-1).to_numpy().copy()
        if (new := numbers < 0).any():
            numbers[new] = len(self.known) + np.arange(new.sum())
            self.known = pa.concat_arrays([self.known, coded.dictionary.filter(new)])
            firsts = np.unique(codes, return_index=True)[1][new]
            self.first_rows.append(pa.table(rows.select(list(map(str, [self.column, *self.about]))).take(firsts)))
        return numbers[codes]

    def table(self, header: Header) -> pd.DataFrame:
        headings = distinct_names(header.names[at] for at in [self.column, *self.about])
        return pa.concat_tables(self.first_rows).to_pandas().set_axis(headings, axis=1)


@dataclass(frozen=True)
class LongCalls:
    """A long table as a grid with the markers in rows."""

    grid: Grid
    samples: pd.DataFrame
    """Their names, by each column that may hold them."""
    has_row: tuple[np.ndarray, np.ndarray]
    """The number of cells that had a row, by marker and by sample."""

    def genotypes(self, request: Request) -> Genotypes:
        path, leads = self.grid.path, self.grid.leads
        placing = [text.find_column(leads.columns[1:], words) for words in (CHROM_WORDS, POS_WORDS)]
        sites = leads[list(filter(None, placing))].assign(marker=leads.iloc[:, 0])
        markers = describe_markers(path, sites, request.notes)
        g = self.grid.genotypes(self._names(request), markers, request, by_sample=False)
        return join_replicates(path, g, request.notes)

    def _names(self, request: Request) -> pd.Index:
        """The column that best matches the known samples. Plain numbers count less, as they match plots too."""

        def fit(heading: str) -> tuple[int, int]:
            names = set(self.samples[heading]) & request.samples
            return sum(not text.is_value(name) for name in names), len(names)

        best, first = max(self.samples.columns, key=fit), self.samples.iloc[:, 0]
        if self.samples.shape[1] > 1:
            request.notes[f'samples named by the column "{best}"'] += len(first)
        return pd.Index(self.samples[best].mask(self.samples[best] == "", first), dtype="str")


def is_header(words: set[str]) -> bool:
    return not (words.isdisjoint(SAMPLES) or words.isdisjoint(MARKERS))


def has_a_row_for_each_call(header: Header) -> bool:
    """Whether a column is headed as the calls, or names repeat, as they do not in a matrix."""
    if len(header.names) > 50:
        return False
    if any(word in CALLS for at, word in enumerate(header.words) if at != header.column(SAMPLES)):
        return True
    names = [header.cells(at) for words in (SAMPLES, MARKERS) if (at := header.column(words)) is not None]
    are_names = not any(all(map(is_call, cells)) for cells in names)
    return (
        are_names and header.column(SAMPLES[:-1]) is not None and any(len(set(cells)) < len(cells) for cells in names)
    )


def call_columns(header: Header) -> list[int]:
    """The column of calls, or the two of their alleles."""
    pair = [at for side in "12" if (at := header.column([f"allele{side}"])) is not None]
    single = header.column(word for word in CALLS if header.column([word]) != header.column(SAMPLES))
    if single is None and len(pair) < 2:
        raise InputError(
            f"{header.path} has a row for each sample and marker, but none of its columns "
            f'({examples(header.names, most=8)}) is known to hold the calls. Head that column "call".'
        )
    return pair if single is None else [single]


def read_long(
    header: Header,
    calls: Sequence[int],
    notes: Counter[str],
    *,
    extra: Sequence[int] = (),
    about_markers: Sequence[int] = (),
    is_sample: Callable[[pa.RecordBatch, int], pa.Array] | None = None,
    observe: Callable[[pa.RecordBatch, np.ndarray], None] | None = None,
) -> LongCalls:
    """`observe` sees each batch of rows, with the `extra` columns, and the number of each row's marker."""
    path, marker = header.path, header.column(MARKERS)
    named = [at for word in SAMPLES if (at := header.column([word])) not in (None, *calls) and at is not None]
    named = sorted(dict.fromkeys(named), key=lambda at: not any(header.cells(at)))
    if marker is None or not named:
        raise InputError(
            f"{path} has a row for each call, but no column that names the {'markers' if named else 'samples'}. "
            f'Add one headed "{"SNP Name" if named else "Sample ID"}".'
        )
    placing = [at for words in (CHROM_WORDS, POS_WORDS) if (at := header.column(words)) is not None]
    samples, markers = _Names(named[0], named[1:]), _Names(marker, [*placing, *about_markers])
    first = [[row[at] for at in calls] for row in header.below if len(row) > max(calls)]
    letters = len(calls) > 1 or holds_letters(first, 0) or not any(map(_is_dosage, first))
    matrix, vocabulary, dosages = _Matrix(), Vocabulary(), {np.nan: 0}

    def code(rows: pa.RecordBatch) -> np.ndarray:
        cells = [rows[str(at)] for at in calls]
        coded = (pc.binary_join_element_wise(*cells, "/") if len(cells) > 1 else cells[0]).dictionary_encode()
        if letters:
            meanings = list(map(_alleles_in_pair if len(cells) > 1 else alleles_of, coded.dictionary.to_pylist()))
            numbers, faulty = vocabulary.numbers(meanings), np.array([call is None for call in meanings])
        else:
            values, faulty = parse_dosages(coded.dictionary)
            numbers = [0 if np.isnan(value) else dosages.setdefault(value, len(dosages)) for value in values.tolist()]
        codes = coded.indices.to_numpy()
        if faulty.any():
            row = int(faulty[codes].argmax())
            raise InputError(
                f'{path}: "{coded[row].as_py()[:40]}", for the sample "{rows[str(samples.column)][row]}" at the marker '
                f'"{rows[str(marker)][row]}", is not a {"call such as A:G" if letters else "dosage"}. Correct it.'
            )
        return np.array(numbers, np.int32)[codes]

    for rows in _batches(header, sorted({*named, marker, *markers.about, *calls, *extra})):
        if is_sample:
            rows = rows.filter(is_sample(rows, samples.column))
        nameless = pc.or_(*(pc.equal(rows[str(at)], "") for at in (samples.column, marker)))
        notes["rows without a sample or a marker, left out"] += nameless.true_count
        if len(rows := rows.filter(pc.invert(nameless)) if nameless.true_count else rows):
            row_markers, row_samples = markers.numbers(rows), samples.numbers(rows)
            matrix.n_rows += len(rows)
            if len(markers.known) * len(samples.known) > max(MAX_SPARSE_CELLS, MAX_CELLS_A_ROW * matrix.n_rows):
                raise InputError(
                    f"{path} names {len(samples.known):,} samples and {len(markers.known):,} markers in only "
                    f"{matrix.n_rows:,} rows. Check that each has one name throughout."
                )
            matrix.place(row_markers, row_samples, code(rows))
            if observe:
                observe(rows, row_markers)
    if not matrix.n_rows:
        raise InputError(f"{path} has no rows of calls.")

    ids, cells = samples.table(header), matrix.cells[: len(markers.known), : len(samples.known)]
    repeats, compared, differing = matrix.repeats[:, : len(ids)]
    check_replicates(path, pd.Index(ids.iloc[:, 0]), repeats > 0, compared, differing, notes)
    has_row = np.zeros(len(cells), np.int64), np.zeros(len(ids), np.int64)
    meanings = compact(np.arange(len(vocabulary.calls), dtype=float) if letters else np.array(list(dosages)))

    def blocks() -> Iterator[np.ndarray]:
        start = 0
        for block in row_blocks(cells):
            has_row[0][start : start + len(block)] = (block != NO_ROW).sum(axis=1)
            has_row[1][:] += (block != NO_ROW).sum(axis=0)
            start += len(block)
            yield look_up(meanings[None], np.where((block == NO_ROW) | (block == CONFLICT), 0, block - 1))

    grid = Grid(path, markers.table(header), spool(blocks(), len(ids)), vocabulary if letters else levels_of(meanings))
    notes["calls for which the file has no row, taken as missing"] += int(cells.size - has_row[0].sum())
    return LongCalls(grid, ids, has_row)


def _alleles_in_pair(call: str) -> tuple[str, ...] | None:
    return (
        ()
        if any(allele == "0" or allele.casefold() in text.MISSING for allele in call.split("/"))
        else alleles_of(call)
    )


def _is_dosage(cells: list[str]) -> bool:
    return text.is_value(cells[0]) and cells[0].casefold() not in text.MISSING


@dataclass
class _Matrix:
    """Markers x samples, as `place_calls` codes them. It grows by half where it is too small."""

    cells: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int8))
    repeats: np.ndarray = field(default_factory=lambda: np.zeros((3, 0), np.int64))
    n_rows: int = 0

    def place(self, markers: np.ndarray, samples: np.ndarray, codes: np.ndarray) -> None:
        needed = int(markers.max()) + 1, int(samples.max()) + 1
        more = [max(n - size, size // 2) * (n > size) for n, size in zip(needed, self.cells.shape, strict=True)]
        if any(more):
            self.cells = np.pad(self.cells, [(0, more[0]), (0, more[1])])
            self.repeats = np.pad(self.repeats, [(0, 0), (0, more[1])])
        if codes.max() >= np.iinfo(self.cells.dtype).max:
            self.cells = self.cells.astype(np.int32)
        place_calls(self.cells, markers, samples, codes, self.repeats)


def _batches(header: Header, columns: list[int]) -> Iterator[pa.RecordBatch]:
    """The trimmed cells of these columns below the header, without empty rows and repeats of the header."""
    path, width = header.path, len(header.below[0]) if header.below else 0
    names, wanted = list(map(str, range(max(width, columns[-1] + 1)))), list(map(str, columns))
    faulty: list[str] = []

    def odd_row(row: csv.InvalidRow) -> str:
        if row.text.strip(' \t,;"`') and not row.text.startswith("#"):
            faulty.append(row.text)
        return "skip"

    options = (
        csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 30),
        csv.ParseOptions(delimiter=header.delimiter, invalid_row_handler=odd_row),
        csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())),
    )
    skip = header.at + 1
    with progress(label=f"Reading {path.name} (rows)") as bar:
        for data, stop, _ in chunks(path, CHUNK_BYTES):
            start = 0
            while skip and start < stop:
                start, skip = data.index(b"\n", start) + 1, skip - 1
            lines: bytes | memoryview = memoryview(data)[start:stop]
            if header.delimiter == text.BLANKS:
                lines = b"\n".join(b" ".join(line.split()) for line in bytes(lines).split(b"\n"))
            try:
                table = csv.read_csv(pa.py_buffer(lines), *options) if len(lines) else None
            except pa.ArrowInvalid as error:
                raise InputError(f"{path} is not a readable table ({str(error)[:200]}). Copy it again.") from None
            if faulty:
                raise InputError(
                    f'{path}: the row "{faulty[0][:80]}" does not have the {len(names)} cells of the others. '
                    "Correct it or, if the file is cut short, copy it again. Give several reports as separate files."
                )
            for batch in table.combine_chunks().to_batches() if table else ():
                cells = [pc.ascii_trim(column, ' \t"') for column in batch.columns]
                unused = pc.equal(cells[0], header.names[columns[0]])
                if (empty := pc.equal(cells[0], "")).true_count:
                    unused = pc.or_(unused, pc.and_(empty, pc.equal(pc.binary_join_element_wise(*cells, ""), "")))
                rows = pa.record_batch(cells, names=wanted)
                yield rows.filter(pc.invert(unused)) if unused.true_count else rows
                bar.update(len(rows))
