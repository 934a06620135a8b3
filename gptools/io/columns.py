"""What a column of a phenotype table holds: numbers, classes, dates or labels."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gptools._util.errors import InputError, examples
from gptools.io import text
from gptools.io.tables import is_missing, refuse_cells, to_numbers

Kind = Literal["quantitative", "binary", "multiclass"]

KINDS = ("quantitative", "binary", "multiclass", "text")
MAX_CLASSES = 50

_ID_HEADING = r"(?i:(^|[\W_])(f?id|iid)$)|[a-z]I[Dd]$|^column \d+$"
_COMMA_GROUPS = r"[-+]?[1-9]\d{0,2}(,\d{3})+"
_POINT_GROUPS = r"[-+]?[1-9]\d{0,2}(\.\d{3})+"
_DRESSED_NUMBER = r"\(\d[\d.,]*\)|\d[\d.,]*-|[-+<>~]?\d+[.,]\d+ ?\D{0,8}"  # (1.5), 1.5- or 1.5 t/ha: no class.
_ISO_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    rf"(?i)({_ISO_DATE}|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}|(\d\d?[-/. ]*{_MONTH}|{_MONTH}[- ]\d\d?)([-/., ]+\d{{2,4}})?)"
    r"([ T_]\d\d?:.*)?"
)
_MISSING = pa.array(sorted(text.MISSING), pa.large_string())


def trait_kind(values: pd.Series) -> Kind | None:
    """Tell how a column can be predicted.

    Parameters
    ----------
    values
        A column from `read_phenotypes`.

    Returns
    -------
    str or None
        "quantitative", "binary" or "multiclass". None if it is empty, constant, an ID, dates, or text that hardly
        repeats.

    Examples
    --------
    >>> trait_kind(pd.Series([1, 3, 5, 3])), trait_kind(pd.Series([0, 1, 1])), trait_kind(pd.Series(list("abcabc")))
    ('quantitative', 'binary', 'multiclass')
    """
    values, name = values.dropna(), str(values.name)
    distinct = values.nunique()
    # A column without a heading holds row numbers, or remarks in the margin.
    if re.fullmatch(r"column \d+", name) or holds_dates(values):
        return None
    if distinct < 3:
        return "binary" if distinct == 2 else None
    if not pd.api.types.is_numeric_dtype(values):
        return "multiclass" if distinct <= min(MAX_CLASSES, len(values) / 2) else None
    numbers = values.to_numpy(float)
    named_as_id = re.search(_ID_HEADING, name) or (name.endswith("ID") and distinct == len(values))
    counts_rows = len(values) >= 20 and (np.diff(numbers) == 1).all()
    return None if counts_rows or (named_as_id and not (numbers % 1).any()) else "quantitative"


def holds_dates(values: pd.Series) -> bool:
    """Whether most cells are dates, in any of the usual spellings."""
    if pd.api.types.is_numeric_dtype(values):
        return False
    return bool(values.dropna().astype("str").str.fullmatch(_DATE).mean() > 0.5)


@dataclass(frozen=True, eq=False)
class Parser:
    """Parses the columns of one table, since each can show what a comma means in the others."""

    place: str
    table: pd.DataFrame
    delimiter: str | None

    def parse(self, cells: pd.Series, kind: str | None) -> pd.Series:
        """Numbers as float64, or classes with one spelling each."""
        if kind not in (None, *KINDS):
            raise InputError(f'The kind of "{cells.name}" is "{kind}". It must be one of {examples(KINDS, most=4)}.')
        if kind in (None, "quantitative") and (plain := _plain_numbers(cells)) is not None:
            return _without_codes(plain, cells)
        missing = is_missing(cells) & ~((cells == "-") & (cells == "+").any())
        if kind == "text":
            return cells.mask(missing)
        if kind == "quantitative" and holds_dates(cells[~missing]):
            return self._days(cells, missing)
        in_percent = (cells.str.endswith("%") | missing).all()
        values = to_numbers(self._ungrouped(cells.str.rstrip("% \u00a0") if in_percent else cells))
        unreadable = ~np.isfinite(values) & ~missing
        words = unreadable & ~cells.str.fullmatch(_DRESSED_NUMBER)
        mostly_numbers = 2 * words.sum() <= (~missing).sum() and not re.search(_ID_HEADING, str(cells.name))
        if kind == "quantitative" or (kind is None and (mostly_numbers or not unreadable.any())):
            advice = "is not a number. Correct it or leave the cell empty; if the column holds classes, set its kind."
            refuse_cells(self.place, cells, unreadable, advice)
            return _without_codes(values.to_numpy(), cells)
        labels = cells.str.replace(r"\s+", " ", regex=True).mask(missing | values.isin([-9, -999]))
        keys = labels.str.normalize("NFKC").str.lower() if unreadable.any() else values.where(labels.notna())
        spellings = pd.DataFrame({"key": keys, "label": labels}).value_counts().reset_index().drop_duplicates("key")
        labels = keys.map(spellings.set_index("key")["label"])
        if kind == "binary" and labels.nunique() > 2:
            classes = examples(labels.value_counts().index, most=5)
            raise InputError(f'{self.place}: "{cells.name}" is set to binary but holds {classes}. Correct either.')
        return labels.astype("str")

    def _days(self, cells: pd.Series, missing: pd.Series) -> pd.Series:
        """1 January of the earliest year is day 1."""
        written = cells.str.extract(f"^({_ISO_DATE})")[0].str.replace(r"[/.]", "-", regex=True)
        dates = pd.to_datetime(written, format="%Y-%m-%d", errors="coerce")
        refuse_cells(self.place, cells, dates.isna() & ~missing, "is not a date such as 2026-05-09. Write it that way.")
        return (dates - dates.min().replace(month=1, day=1)).dt.days + 1.0

    def _ungrouped(self, cells: pd.Series) -> pd.Series:
        """Remove the separators of thousands. 1,234 is read only where the file shows what its comma means."""
        cells = cells.str.replace("^([-+]?\\d{1,3})[ '\u00a0\u202f](\\d{3}([.,]\\d+)?)$", r"\1\2", regex=True)
        if cells.str.fullmatch(_COMMA_GROUPS + r"(\.\d+|,\d{3})").any():
            return cells.mask(cells.str.fullmatch(_COMMA_GROUPS + r"(\.\d+)?"), cells.str.replace(",", ""))
        if cells.str.fullmatch(_POINT_GROUPS + r",\d+").any():
            return cells.mask(cells.str.fullmatch(_POINT_GROUPS + r"(,\d+)?"), cells.str.replace(".", ""))
        commas, points = cells.str.fullmatch(_COMMA_GROUPS), cells.str.fullmatch(_POINT_GROUPS)
        unclear = commas | points
        if unclear.any():
            marks = _decimal_marks(cells) or self._marks or {"," if self.delimiter == ";" else "."}
            fits_as_thousands = not _decimal_marks(cells) and _far_below_whole_numbers(cells, unclear)
            if not fits_as_thousands:
                unclear = (commas & (marks != {","})) | (points & (marks != {"."}))
        refuse_cells(self.place, cells, unclear, "may have decimals or thousands. Write numbers as 1234.5 throughout.")
        return cells

    @cached_property
    def _marks(self) -> set[str]:
        return _decimal_marks(pd.Series(self.table.to_numpy().ravel(), dtype="str"))


def _decimal_marks(cells: pd.Series) -> set[str]:
    """The marks that stand before decimals in some cell where they cannot stand between thousands."""
    numbers = cells[cells.str.fullmatch("[-+\N{MINUS SIGN}]?(\\d*[.,]|[\\d.]+,)\\d+")]
    numbers = numbers[~numbers.str.fullmatch(f"(?:{_COMMA_GROUPS}|{_POINT_GROUPS})")]
    with_comma = numbers.str.contains(",", regex=False)
    return {mark for mark, shown in ((",", with_comma), (".", ~with_comma)) if shown.any()}


def _far_below_whole_numbers(cells: pd.Series, marked: pd.Series) -> bool:
    """Whether numbers such as 1,216 stand among ones such as 925, which they would fit as thousands."""
    whole = to_numbers(cells[cells.str.fullmatch(r"\d{3}")])
    return bool(whole.max() > 10 * to_numbers(cells[marked]).abs().median())


def _plain_numbers(cells: pd.Series) -> np.ndarray | None:
    """The quick way, for a column of numbers whose one decimal mark cannot stand between thousands."""
    array = pa.array(cells, pa.large_string())
    array = pc.if_else(pc.is_in(pc.utf8_lower(array), _MISSING), None, array)
    has_comma, has_point = (pc.any(pc.match_substring(array, mark)).as_py() for mark in ",.")
    if has_comma and has_point:
        return None
    array = pc.replace_substring(array, ",", ".") if has_comma else array
    try:
        values = array.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    marked = array.filter(pc.match_substring(array, "."))
    doubtful = pc.all(pc.match_substring_regex(marked, f"^{_POINT_GROUPS}$")).as_py()
    return None if doubtful or not pc.all(pc.is_finite(values)).as_py() else values.to_numpy(zero_copy_only=False)


def _without_codes(values: np.ndarray, cells: pd.Series) -> pd.Series:
    """-999 is always missing. -9, -99 and -9999 are, if nothing else is negative or they lie far below the rest."""
    coded = np.isin(values, [-9, -99, -999, -9999])
    rest = values[~coded & ~np.isnan(values)]
    if coded.any() and (rest < 0).any():
        spread = rest.std(ddof=1) if len(rest) > 1 else np.inf
        coded &= (values == -999) | (values < min(rest.min() - spread, rest.mean() - 4 * spread))
    return pd.Series(np.where(coded, np.nan, values), cells.index, name=cells.name)
