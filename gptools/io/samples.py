"""Match IDs between files, and read lists of names."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.io import text
from gptools.io.maps import MARKER_WORDS
from gptools.io.tables import SAMPLE_WORDS, is_workbook, workbook_rows

_LIST_HEADINGS = {*SAMPLE_WORDS, *MARKER_WORDS, "x", "v1", "fid", "test", "testset", "testsamples", "preset", "ids"}


@dataclass(frozen=True, eq=False)
class SampleMatch:
    matched: pd.Index
    only_genotyped: pd.Index
    only_phenotyped: pd.Index
    near_matches: list[tuple[str, str]]
    """Genotyped and phenotyped IDs that differ only in spelling. They are named, never joined."""

    def describe(self) -> str:
        sentences = [f"Samples with both genotypes and phenotypes: {len(self.matched):,}."]
        for names, what in (self.only_genotyped, "genotypes"), (self.only_phenotyped, "phenotypes"):
            if len(names):
                sentences.append(f"With {what} only: {len(names):,} ({examples(names)}).")
        if self.near_matches:
            pairs = ", ".join(f'"{genotyped}" and "{phenotyped}"' for genotyped, phenotyped in self.near_matches[:3])
            sentences.append(
                f"Unmatched IDs that differ only in case, blanks, punctuation, leading zeros or R's X prefix: "
                f"{len(self.near_matches):,}, such as {pairs}. If they are the same samples, spell them alike."
            )
        return " ".join(sentences)


def loosely(names: Iterable[str]) -> pd.Index:
    """Names without what spreadsheets and R change in them.

    >>> loosely(["X33.16", "33-16", "007", "7.0", "Line 1"]).tolist()
    ['33.16', '33.16', '7', '7', 'line1']
    """
    keys = pd.Index(names, dtype="str").str.normalize("NFKC").str.lower()
    steps = (
        (r"^x([\d.])", r"\1"),
        (r"^(\d+)\.0$", r"\1"),
        (r"(^|\D)0+(\d)", r"\1\2"),
        (r"(\d)[ -/:-@_]+(\d)", "\\1\t\\2"),
    )
    for pattern, replacement in (*steps, (r"[ -/:-@_]", ""), ("\t", ".")):
        keys = keys.str.replace(pattern, replacement, regex=True)
    return keys


def match_samples(genotyped: Iterable[str], phenotyped: Iterable[str]) -> SampleMatch:
    """Join two sets of IDs exactly.

    Parameters
    ----------
    genotyped, phenotyped
        The IDs in the two files.

    Returns
    -------
    SampleMatch
        Its `matched` keep the order of `genotyped`.
    """
    left, right = (pd.Index(list(names), dtype="str", name="sample").unique() for names in (genotyped, phenotyped))
    only_left, only_right = left[~left.isin(right)], right[~right.isin(left)]
    spelled = dict(zip(loosely(left), left, strict=True)) | dict(zip(loosely(only_left), only_left, strict=True))
    near = [(spelled[key], name) for key, name in zip(loosely(only_right), only_right, strict=True) if key in spelled]
    return SampleMatch(left[left.isin(right)], only_left, only_right, near)


def read_names(path: str | PathLike[str], known: Iterable[str]) -> tuple[list[str], list[str]]:
    """Read a list of samples or markers.

    Of several columns, the one with most known names is taken. A first row that is not known is a header only if it
    reads like one; otherwise it is reported, as it may be a mistyped name.

    Parameters
    ----------
    path
        Text or a workbook.
    known
        The names that may occur.

    Returns
    -------
    list of str, list of str
        The listed names that are known, and those that are not.
    """
    path, names = Path(path), set(known)
    lists = []
    for rows in list_layouts(path):
        # From the right, so that PLINK's individual IDs win a tie with its family IDs, and names with R's row numbers.
        columns = range(min(50, max(map(len, rows), default=0)))[::-1]
        lists += [[row[at] if at < len(row) else "" for row in rows] for at in columns]
        if len(rows) == 1:
            lists.append(rows[0])
    best = max(lists, key=lambda cells: len(names.intersection(cells)), default=[])
    listed = [name for name in dict.fromkeys(best) if name in names or (name and not name.startswith("#"))]
    if listed and listed[0] not in names and text.word(listed[0]) in _LIST_HEADINGS:
        listed = listed[1:]
    if not listed:
        raise InputError(f"{path} lists no names. Write one on each line.")
    return [name for name in listed if name in names], [name for name in listed if name not in names]


def list_layouts(path: Path) -> list[list[list[str]]]:
    """The rows of a list under each delimiter. A list is too short to show its own, but the known names in it do."""
    if is_workbook(path):
        return [[[cell.strip() for cell in cells] for _, cells in workbook_rows(path)]]
    with text.opened(path) as file:
        lines = [line.strip("\n") for line in file if line.strip()]
    return [[text.split_line(line, delimiter) for line in lines] for delimiter in ("\t", ",", ";", text.BLANKS)]
