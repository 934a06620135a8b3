"""The start of a genotype file, by which its format is recognised."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gptools.io import text
from gptools.io.tables import complete_header

_GLANCE = 20_000  # The characters of a line that are enough to recognise it.


@dataclass(frozen=True)
class Header:
    """The row that names a table's columns, with the first rows around it."""

    path: Path
    at: int
    delimiter: str
    names: list[str]
    above: list[list[str]]
    below: list[list[str]]

    @classmethod
    def among(cls, path: Path, rows: list[list[str]], at: int, delimiter: str) -> Header:
        names = complete_header(rows[at], rows[at + 1 :])
        below = [row for row in rows[at + 1 :] if any(row)]
        return cls(path, at, delimiter, names[: text.width(names)] or [""], rows[:at], below)

    @cached_property
    def words(self) -> list[str]:
        return list(map(text.word, self.names))

    def column(self, words: Iterable[str]) -> int | None:
        """The position of the heading that is the earliest of `words`."""
        return next((self.words.index(word) for word in words if word in self.words), None)

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.below if len(row) > column]

    def first_rows(self, columns: Sequence[int]) -> list[list[str]]:
        return [[row[at] for at in columns[:500] if at < len(row)] for row in self.below]


@dataclass(frozen=True)
class Head:
    """Nothing is read until it is asked for, since a file that is known by its ending need not be text."""

    path: Path

    @property
    def suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @cached_property
    def lines(self) -> list[str]:
        return text.head(self.path)

    @cached_property
    def glances(self) -> dict[int, list[str]]:
        """By position, the first cells of each line that is no comment. Each line has its own delimiter."""
        lines = {at: line[:_GLANCE] for at, line in enumerate(self.lines) if line.strip()}
        lines = {at: line for at, line in lines.items() if not line.lstrip('"').startswith(text.COMMENTS)}
        return {at: text.split_line(line, own_delimiter(line))[:300] for at, line in lines.items()}

    @cached_property
    def _words(self) -> dict[int, set[str]]:
        return {at: set(map(text.word, set(cells))) for at, cells in self.glances.items()}

    def find(self, is_header: Callable[[set[str]], object]) -> Header | None:
        """The first line whose headings, as `text.word` spells them, pass the test."""
        found = (at for at, words in self._words.items() if is_header(words) and not self._is_title(at))
        return next(map(self.header_at, found), None)

    def _is_title(self, at: int) -> bool:
        """A title may hold the words of a header, but blanks part them, and the last rows are cut in another way."""
        if own_delimiter(self.lines[at][:_GLANCE]) != text.BLANKS or len(self.lines[at]) > _GLANCE:
            return False
        later = [row for row in self.glances if row > at][-3:]
        alike = (row for row in later if own_delimiter(self.lines[row][:_GLANCE]) == text.BLANKS)
        return not any(len(self.glances[row]) - len(self.glances[at]) in (0, 1) for row in alike)

    def header_at(self, at: int) -> Header:
        delimiter = own_delimiter(self.lines[at][:_GLANCE])
        return Header.among(self.path, [text.split_line(line, delimiter) for line in self.lines], at, delimiter)

    @cached_property
    def table(self) -> Header:
        """The header of a table of no particular kind."""
        delimiter = text.find_delimiter(self.lines)
        rows = [text.split_line(line, delimiter) for line in self.lines]
        return Header.among(self.path, rows, text.find_header(rows, exact=delimiter == text.BLANKS), delimiter)


def own_delimiter(line: str) -> str:
    commonest = max("\t;,", key=line.count)
    return commonest if commonest in line else text.BLANKS
