"""Phenotypes: delimited text, Excel, and TASSEL's two layouts."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.io import text
from gptools.io.samples import SAMPLE_WORDS, loosely
from gptools.io.tables import distinct_names, is_missing, read_table, refuse_cells, to_numbers
from gptools.trials import most_frequent

Kind = Literal["quantitative", "binary", "multiclass"]

KINDS = ("quantitative", "binary", "multiclass", "text")
MAX_CLASSES = 50

_ID_HEADING = r"(?i:(^|[\W_])(f?id|iid)$)|[a-z]ID$|^column \d+$"
_SUMMARIES = ("total", "sum", "mean", "average", "grand mean", "grand total")
_COMMA_GROUPS = r"[-+]?[1-9]\d{0,2}(,\d{3})+"
_POINT_GROUPS = r"[-+]?[1-9]\d{0,2}(\.\d{3})+"


def read_phenotypes(
    path: str | PathLike[str],
    sample_column: str | None = None,
    *,
    samples: Collection[str] | None = None,
    kinds: Mapping[str, str] | None = None,
    columns: Collection[str] | None = None,
) -> pd.DataFrame:
    """Read a table with one row for each sample. The arguments are those of `read_records`.

    Several rows of a sample are replicates: numbers are averaged, and of classes the most frequent is taken. To allow
    for environments and blocks, pass `read_records` to `gptools.trials.adjust_means`.
    """
    records = read_records(path, sample_column, samples=samples, kinds=kinds, columns=columns)
    if records.index.is_unique:
        return records
    merged = {
        name: values.groupby("sample", sort=False).mean() if values.dtype == float else most_frequent(values)
        for name, values in records.items()
    }
    table = pd.DataFrame(merged, index=records.index.unique())
    table.attrs = records.attrs
    return table


def read_records(
    path: str | PathLike[str],
    sample_column: str | None = None,
    *,
    samples: Collection[str] | None = None,
    kinds: Mapping[str, str] | None = None,
    columns: Collection[str] | None = None,
    on_error: Literal["raise", "collect"] = "raise",
) -> pd.DataFrame:
    """Read a table row by row, indexed by sample. Numbers are float64; classes are text with one spelling each.

    The IDs are in `sample_column`, or else in the column that best matches the genotypes' `samples`. `kinds` sets
    columns to "quantitative", "binary", "multiclass", or "text" for labels that must stay as they are. Only `columns`
    are parsed, if given. With `on_error="collect"` a faulty column is left out and its message is kept.

    `attrs` holds `sample_column`, `faults` and `missing_codes` (both by column), `rows_without_id`, and the `factors`
    and `covariates` that a TASSEL file declares.
    """
    path, kinds = Path(path), kinds or {}
    table, declared = _tassel_layout(read_table(path))
    delimiter, table.attrs = table.attrs["delimiter"], {}
    id_column = _named(path, table, sample_column) if sample_column else _find_ids(table, samples)
    _require_header(path, table, id_column, samples)
    summary = table[id_column].str.lower().isin(_SUMMARIES) & ~table[id_column].isin([] if samples is None else samples)
    identified = (table[id_column] != "") & ~summary
    ids, table = table.pop(id_column)[identified], table[identified]
    # What a number such as 1,234 or 1.234 cannot be trusted to mean in this file.
    shows_comma = any(_shows_decimal_comma(table[name]) for name in table)
    doubtful = _POINT_GROUPS if shows_comma else None if delimiter == ";" else _COMMA_GROUPS
    parsed, faults, missing_codes = {}, {}, {}
    for name in table.columns if columns is None else dict.fromkeys(columns):
        try:
            cells = ids if name == id_column else table[_named(path, table, name)]
            kind = kinds.get(name, "text" if name in declared["factors"] else None)
            parsed[name] = _parse(path, cells, kind, doubtful)
            if coded := int((parsed[name].isna() & (cells != "")).sum()):
                missing_codes[name] = coded
        except InputError as error:
            if on_error == "raise":
                raise
            faults[name] = str(error)
    records = pd.DataFrame(parsed, index=ids.index).set_axis(pd.Index(ids, name="sample"))
    records.attrs = declared | {"sample_column": id_column, "missing_codes": missing_codes, "faults": faults}
    records.attrs["rows_without_id"] = identified.index[~identified].tolist()
    return records


def trait_kind(values: pd.Series) -> Kind | None:
    """How a column can be predicted; None if it is empty, constant, an ID, or text that hardly repeats.

    >>> trait_kind(pd.Series([1, 3, 5, 3])), trait_kind(pd.Series([0, 1, 1])), trait_kind(pd.Series(list("abcabc")))
    ('quantitative', 'binary', 'multiclass')
    """
    values = values.dropna()
    distinct = values.nunique()
    if re.fullmatch(r"column \d+", str(values.name)):  # It has no heading: row numbers, or remarks in the margin.
        return None
    if distinct < 3:
        return "binary" if distinct == 2 else None
    if not pd.api.types.is_numeric_dtype(values):
        return "multiclass" if distinct <= min(MAX_CLASSES, len(values) / 2) else None
    name = str(values.name)
    named_as_id = re.search(_ID_HEADING, name) or (name.endswith("ID") and distinct == len(values))
    counts_rows = len(values) >= 20 and (np.diff(values.to_numpy(float)) == 1).all()
    return None if counts_rows or (named_as_id and not (values % 1).any()) else "quantitative"


def _tassel_layout(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Resolve TASSEL's extra header rows, and return the factors and covariates that they declare."""
    roles = [cell.casefold() for cell in table.attrs["header"]]
    titles = [" ".join(cells).casefold() for cells in table.attrs["titles"]]
    if "taxa" in roles and set(roles) <= {"taxa", "factor", "data", "covariate"} and "<phenotype>" in titles:
        table = table.iloc[1:].set_axis(distinct_names(table.iloc[0]), axis=1)
    elif roles[:1] == ["<trait>"]:
        levels = table.iloc[:, 0].str.match("(?i)<header")  # The environment of each column.
        if levels.any():
            names = [" ".join(cells) for cells in zip(table.attrs["header"], *table[levels].to_numpy(), strict=True)]
            table = table[~levels].set_axis(distinct_names(["<Trait>", *names[1:]]), axis=1)
        role = "covariate" if "<covariate>" in titles else "factor" if "<factor>" in titles else "data"
        roles = ["taxa"] + [role] * (table.shape[1] - 1)
    else:
        roles = []
    by_name = dict(zip(table.columns, roles, strict=False))
    return table, {f"{role}s": [name for name in by_name if by_name[name] == role] for role in ("factor", "covariate")}


def _named(path: Path, table: pd.DataFrame, name: str) -> str:
    if (wanted := str(name).strip()) in table.columns:
        return wanted
    by_case = {column.casefold(): column for column in table.columns}
    close = [by_case[match] for match in get_close_matches(wanted.casefold(), by_case, n=1)]
    hint = f'Did you mean "{close[0]}"?' if close else f"It has {examples(table.columns, most=8)}."
    raise InputError(f'{path} has no column "{name}". {hint}')


def _find_ids(table: pd.DataFrame, samples: Collection[str] | None) -> str:
    """The column that best matches `samples`; failing that, one that is named like IDs; failing that, the first."""
    likely = text.find_column(table, SAMPLE_WORDS) or table.columns[0]
    if samples is None:
        return likely
    known = pd.Index(list(samples), dtype="str")
    keys = loosely(known)

    def fit(column: str) -> tuple[float, int, bool]:
        counts = table[column].value_counts()
        hits = loosely(counts.index).isin(keys)
        # Plot numbers can cover more numbered samples than the IDs do, but then most of their rows match nothing.
        return hits.sum() * counts[hits].sum() / max(1, len(table)), counts.index.isin(known).sum(), column == likely

    return max(table.columns, key=fit)


def _require_header(path: Path, table: pd.DataFrame, id_column: str, samples: Collection[str] | None) -> None:
    numbers = [name for name in table.columns if name != id_column and text.is_value(name)]
    if id_column.isdigit() and table.columns[0] == "1":
        raise InputError(f"{path} starts with values. Add a row that names the columns.")
    is_sample = samples is not None and id_column in set(samples)
    if is_sample or (len(numbers) == table.shape[1] - 1 and any(re.search(r"\d[.,]\d", name) for name in numbers)):
        raise InputError(f"{path} starts with values ({examples(table.columns)}). Add a row that names the columns.")


def _shows_decimal_comma(cells: pd.Series) -> bool:
    return bool((cells.str.fullmatch("[-+\N{MINUS SIGN}]?[\\d.]*,\\d+") & ~cells.str.fullmatch(_COMMA_GROUPS)).any())


def _parse(path: Path, cells: pd.Series, kind: str | None, doubtful: str | None) -> pd.Series:
    if kind not in (None, *KINDS):
        raise InputError(f'The kind of "{cells.name}" is "{kind}". It must be one of {examples(KINDS, most=4)}.')
    missing = is_missing(cells) & ~((cells == "-") & (cells == "+").any())
    if kind == "text":
        return cells.mask(missing)
    in_percent = (cells.str.endswith("%") | missing).all()
    values = to_numbers(_ungrouped(path, cells.str.rstrip("% \u00a0") if in_percent else cells, doubtful))
    unreadable = ~np.isfinite(values) & ~missing
    mostly_numbers = 2 * unreadable.sum() <= (~missing).sum() and not re.search(_ID_HEADING, str(cells.name))
    if kind == "quantitative" or (kind is None and (mostly_numbers or not unreadable.any())):
        advice = "is not a number. Correct it or leave the cell empty; if the column holds classes, set its kind."
        refuse_cells(path, cells, unreadable, advice)
        return values.mask(_coded_missing(values))
    labels = cells.str.replace(r"\s+", " ", regex=True).mask(missing | values.isin([-9, -999]))
    keys = labels.str.normalize("NFKC").str.lower() if unreadable.any() else values.where(labels.notna())
    labels = keys.map(labels.groupby(keys).agg(lambda same: same.value_counts().index[0]) if cells.size else {})
    if kind == "binary" and labels.nunique() > 2:
        classes = examples(labels.value_counts().index, most=5)
        raise InputError(f'{path}: column "{cells.name}" is set to binary but holds {classes}. Correct either.')
    return labels.astype("str")


def _ungrouped(path: Path, cells: pd.Series, doubtful: str | None) -> pd.Series:
    """Remove the separators of thousands. 1,234 is read only where the file shows what its comma means."""
    cells = cells.str.replace("^([-+]?\\d{1,3})[ '\u00a0\u202f](\\d{3}([.,]\\d+)?)$", r"\1\2", regex=True)
    if cells.str.fullmatch(_COMMA_GROUPS + r"(\.\d+|,\d{3})").any():
        return cells.mask(cells.str.fullmatch(_COMMA_GROUPS + r"(\.\d+)?"), cells.str.replace(",", ""))
    if cells.str.fullmatch(_POINT_GROUPS + r",\d+").any():
        return cells.mask(cells.str.fullmatch(_POINT_GROUPS + r"(,\d+)?"), cells.str.replace(".", ""))
    if (cells.str.fullmatch(r"[-+]?\d*\.\d+") & ~cells.str.fullmatch(_POINT_GROUPS)).any():
        doubtful = _COMMA_GROUPS  # This column has decimal points, whatever the others have.
    unclear = cells.str.fullmatch(doubtful) if doubtful else pd.Series(False, cells.index)
    refuse_cells(path, cells, unclear, "may have decimals or thousands. Write numbers as 1234.5 throughout.")
    return cells


def _coded_missing(values: pd.Series) -> pd.Series:
    """-999 is always missing. -9, -99 and -9999 are, if nothing else is negative or they lie far below the rest."""
    coded = values.isin([-9, -99, -999, -9999])
    rest = values[~coded].dropna()
    far_below = (values < rest.min() - rest.std()) & (values < rest.mean() - 4 * rest.std())
    return coded & ((values == -999) | far_below | (rest >= 0).all())
