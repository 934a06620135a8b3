"""What every text format but VCF comes down to: rows of calls, as numbers or as letters, after some leading fields."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gptools._numerics.codes import look_up
from gptools._util.errors import InputError, examples
from gptools.genotypes import Calls, Genotypes
from gptools.genotypes.calls import spool
from gptools.io.cells import Lines, scan
from gptools.io.head import Header
from gptools.io.letters import DASH, Vocabulary, count_alleles
from gptools.io.maps import placed
from gptools.io.numeric import Numbers, levels_of, parse_dosages, settle_dosages
from gptools.io.store import compact, transposed
from gptools.io.tables import distinct_names


@dataclass(frozen=True)
class Request:
    """What the caller of `read_genotypes` has said, and the notes that go back."""

    notes: Counter[str]
    ploidy: int | None = None
    coding: str | None = None
    samples: frozenset[str] = frozenset()
    map: tuple[Path, pd.DataFrame] | None = None
    markers: Collection[str] = ()

    def placed(self, markers: pd.DataFrame) -> pd.DataFrame:
        return placed(markers, self.map[1], self.map[0], self.notes) if self.map else markers

    @property
    def allele_codes(self) -> pd.DataFrame | None:
        """The alleles that a platform's codes A and B stand for, if the map says."""
        return self.map[1][["A", "B"]] if self.map and "A" in self.map[1] else None

    def note_unused(self, headings: Iterable[str]) -> None:
        headings = list(headings)
        self.notes[f"columns that hold no calls, left out ({examples(headings, most=5)})"] += len(headings)


@dataclass(frozen=True)
class Grid:
    path: Path
    leads: pd.DataFrame
    """The leading fields, indexed by the row number in the file."""
    cells: Calls
    meaning: Vocabulary | set[float]
    """The calls that the cells number; or, if the cells are dosages, their levels."""

    @property
    def levels(self) -> set[float]:
        return self.meaning if isinstance(self.meaning, set) else set()

    def genotypes(self, samples: pd.Index, markers: pd.DataFrame, request: Request, *, by_sample: bool) -> Genotypes:
        """`by_sample` says that each row of the file is a sample."""
        cells, markers = transposed(self.cells) if by_sample else self.cells, request.placed(markers)
        ploidy, notes = request.ploidy, request.notes
        if isinstance(self.meaning, Vocabulary):
            calls, markers, ploidy = count_alleles(self.path, cells, self.meaning, markers, ploidy=ploidy, notes=notes)
        else:
            numbers = Numbers(self.path, cells, self.meaning, markers.index, samples)
            calls, ploidy = settle_dosages(numbers, coding=request.coding, ploidy=ploidy, notes=notes)
        return Genotypes(calls, samples, markers, ploidy)


def read_columns(header: Header, about: Sequence[int], calls: Sequence[int], *, letters: bool | Vocabulary) -> Grid:
    """Read the columns of `calls`, and as leading fields those `about` each row, wherever they stand."""
    if unnamed := [at for at in calls if not header.names[at]]:
        raise InputError(
            f"{header.path}, row {header.at + 1}: column {unnamed[0] + 1} has no name. Name it or remove it."
        )
    order, headings = [*about, *calls], distinct_names(header.names[at] for at in about)
    order = [] if order == list(range(len(header.names))) else order
    return read_grid(
        header.path, headings, len(calls), skip=header.at + 1, delimiter=header.delimiter, letters=letters, order=order
    )


def read_grid(
    path: Path,
    headings: list[str],
    n: int,
    *,
    skip: int,
    delimiter: str,
    letters: bool | Vocabulary,
    paired: bool = False,
    order: Sequence[int] = (),
) -> Grid:
    """Read `n` calls from each row, after the fields named by `headings`. If `paired`, a call is two cells."""
    leads: list[pa.Table] = []
    vocabulary, levels = letters if isinstance(letters, Vocabulary) else Vocabulary(), set()

    def convert(lines: Lines) -> tuple[Lines, np.ndarray, pa.Array]:
        return lines, *(_pairs(*lines.cells(2 * n)) if paired else lines.cells(n))

    def blocks() -> Iterator[np.ndarray]:
        for lines, codes, spellings in scan(
            path, convert, skip=skip, delimiter=delimiter, leads=len(headings), order=order
        ):
            leads.append(pa.table([lines.spans[:, 0], *lines.leads], names=["row", *map(str, range(len(headings)))]))
            if letters:
                yield vocabulary.encode(lines, codes, spellings)
                continue
            values, unreadable = parse_dosages(spellings)
            lines.refuse(codes, spellings, unreadable | (abs(values) > 64), "is not a dosage. Correct it or write NA.")
            levels.update(levels_of(values))
            yield look_up(compact(values)[None], codes)

    cells = spool(blocks(), n)
    if not leads:
        raise InputError(f"{path} has no rows of calls.")
    table = pa.concat_tables(leads).to_pandas().set_index("row").set_axis(headings, axis=1)
    return Grid(path, table, cells, vocabulary if letters else levels)


def _pairs(codes: np.ndarray, spellings: pa.Array) -> tuple[np.ndarray, pa.Array]:
    alleles = [{"0": "N", "-": DASH}.get(allele, allele) for allele in spellings.to_pylist()]
    if len(alleles) <= 32 and DASH not in alleles:
        flat, used = codes[:, ::2] * len(alleles) + codes[:, 1::2], np.arange(len(alleles) ** 2)
    else:  # Indels: spell out only the pairs that occur.
        flat, used = pd.factorize((codes[:, ::2] * np.int64(len(alleles)) + codes[:, 1::2]).ravel())
    calls = [f"{alleles[pair // len(alleles)]}/{alleles[pair % len(alleles)]}" for pair in used]
    return flat.reshape(len(codes), -1), pa.array(calls)
