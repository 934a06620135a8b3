"""Phenotypes: a row for each plot, or for each sample."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.io import text
from gptools.io.columns import Parser, holds_dates, trait_kind
from gptools.io.design import describes_trial, design_columns, trial_columns, without_timestamps
from gptools.io.filters import RowFilter, filter_rows
from gptools.io.layouts import SHEET, named, read_cells
from gptools.io.tables import refuse_cells
from gptools.io.typos import stray_values
from gptools.trials import adjust_means, most_frequent

type Accepted = Mapping[str, Collection[float | Literal["all"]]]


def read_phenotypes(
    path: str | PathLike[str],
    sample_column: str | None = None,
    *,
    samples: Collection[str] | None = None,
    kinds: Mapping[str, str] | None = None,
    columns: Collection[str] | None = None,
    sheets: str | Sequence[str] = (),
    environment: str | Sequence[str] | None = None,
    accept_values: Accepted | None = None,
) -> pd.DataFrame:
    """Read a table with one row for each sample.

    The design columns of Breedbase and Field Book are left out, unless `columns` names them.
    Several rows of a sample are replicates: numbers are averaged, and of classes the most frequent is taken. Rows from
    several environments give adjusted means. To allow for blocks too, use `read_records` and `trials.adjust_means`.

    Parameters
    ----------
    path, sample_column, samples, kinds, columns, sheets, accept_values
        As in `read_records`.
    environment
        The columns that name a row's trial, beside stacked sheets. By default, those with a heading such as year,
        site or trial in which a sample has several values. With `[]`, rows are averaged as they are.

    Returns
    -------
    pandas.DataFrame
        Indexed by sample, with the `attrs` of `read_records`. Its `notes` say what was averaged or adjusted.
    """
    stated = None if environment is None else _listed(environment)
    records = read_records(
        path,
        sample_column,
        samples=samples,
        kinds=kinds,
        sheets=sheets,
        environment=stated or (),
        accept_values=accept_values,
        on_error="collect",
    )
    attrs, records.attrs = records.attrs, {}
    present = [*records.columns, *attrs["faults"], attrs["sample_column"]]
    wanted = present[:-1] if columns is None else [named(path, present, name, attrs["hint"]) for name in columns]
    if columns is None and attrs["exported"]:
        design = [name for name in attrs["design"] if name not in (kinds or {})]
        attrs["notes"] |= (
            {f"columns that describe the trial, left out ({examples(design)})": len(design)} if design else {}
        )
        wanted = [name for name in wanted if name not in design]
    if faults := [fault for name, fault in attrs["faults"].items() if name in wanted]:
        raise InputError(faults[0])
    if attrs["sample_column"] in wanted:
        records[attrs["sample_column"]] = records.index
    stacked = [SHEET] * (len(set(_listed(sheets))) > 1)
    found = trial_columns(records, attrs["factors"]) if stated is None else stated
    trials = [] if stated == [] else list(dict.fromkeys(stacked + found))
    table = records[list(dict.fromkeys(wanted))]
    if trials or not records.index.is_unique:
        means = {name: _line_values(path, records, name, trials, attrs["notes"], asked=bool(stated)) for name in table}
        table = pd.DataFrame(means, index=records.index.unique())
        how = f"adjusted for {examples(trials)}" if trials else "averaged"
        attrs["notes"][f"rows, {how} to give one for each sample"] = len(records)
    table.attrs = attrs | {"faults": {}}
    return table


def read_records(
    path: str | PathLike[str],
    sample_column: str | None = None,
    *,
    samples: Collection[str] | None = None,
    kinds: Mapping[str, str] | None = None,
    columns: Collection[str] | None = None,
    sheets: str | Sequence[str] = (),
    environment: str | Sequence[str] = (),
    accept_values: Accepted | None = None,
    keep_rows: RowFilter | None = None,
    drop_rows: RowFilter | None = None,
    parents: Sequence[str] = (),
    on_error: Literal["raise", "collect"] = "raise",
) -> pd.DataFrame:
    """Read a table row by row.

    Parameters
    ----------
    path
        Delimited text or a workbook. In a long table, with the columns trait and value, each trait gets a column.
    sample_column
        The column of IDs; by default the one that best matches `samples`.
    samples
        The genotyped samples.
    kinds
        By column: "quantitative", "binary", "multiclass", or "text" for labels that must stay as they are.
    columns
        The only columns to parse.
    sheets
        The sheet to read, or several to stack. Stacked sheets are named in a new column, "sheet".
    environment
        The columns that name a row's trial. They are read as text, and stray values are also sought within each trial.
    accept_values
        By column, values that are right although they lie very far from the rest, or "all".
    keep_rows, drop_rows
        By column, a value or several. A row is read if it matches every column of the first, and none of the second.
    parents
        For records of hybrids, the two columns that name their parents. The table then needs no IDs, reciprocal crosses
        get the same one, and `attrs["parents"]` has each hybrid's pair.
    on_error
        With "collect", a faulty column is left out and its message is kept.

    Returns
    -------
    pandas.DataFrame
        Indexed by sample. Numbers are float64; classes are text with one spelling each. `attrs` holds `notes`, which
        count what was left out or reinterpreted; `sample_column`; `faults` and `missing_codes`, both by column;
        `rows_without_id`; and the `factors` and `covariates` that a TASSEL file declares.
        `design` lists the columns that describe the trial; `exported` says that the file is from Breedbase or Field
        Book; `spread` gives the traits of a long table, under the heading of their values.
    """
    cells = read_cells(Path(path), sample_column, samples, _listed(sheets), parents)
    filter_rows(cells, keep_rows, drop_rows)
    table, notes = cells.table, cells.notes
    design = [
        name
        for name in design_columns(table.columns, exported=cells.exported)
        if name not in {*cells.spread, cells.id_column}
    ]
    if exported := cells.exported:
        table, notes["values followed by a timestamp, read without it"] = without_timestamps(table)

    def column(name: object) -> str:
        return named(cells.place, table.columns, name, cells.hint)

    trials = [column(name) for name in _listed(environment)]
    labels = [*cells.declared["factors"], *trials, *parents, SHEET if len(_listed(sheets)) > 1 else cells.id_column]
    kinds = dict.fromkeys(labels, "text") | {column(name): kind for name, kind in (kinds or {}).items()}
    accepted = {column(name): np.ravel(np.array(values, object)) for name, values in (accept_values or {}).items()}
    by_trial = list(table.groupby(trials).indices.values()) if trials else []
    parser, parsed, faults, missing_codes = Parser(cells.place, table, cells.delimiter), {}, {}, {}
    for name in table.columns.drop(cells.id_column) if columns is None else dict.fromkeys(columns):
        try:
            written = table[column(name)]
            values = parser.parse(written, kinds.get(name) or (_label_kind(written) if name in design else None))
            if values.dtype == float and name not in design:
                _refuse_stray(cells.place, written, table[cells.id_column], values, by_trial, accepted.get(name, ()))
        except InputError as error:
            if on_error == "raise":
                raise
            faults[name] = str(error)
            continue
        parsed[name] = values
        if values.hasnans and (coded := int((values.isna() & (written != "")).sum())):
            missing_codes[name] = coded
    dates = [name for name, values in parsed.items() if name not in (*kinds, *design) and holds_dates(values)]
    notes[f"columns of dates, which are no traits unless their kind is set ({examples(dates)})"] = len(dates)
    notes["cells with a code for a missing value"] = sum(missing_codes.values())
    records = pd.DataFrame(parsed, index=table.index).set_axis(pd.Index(table[cells.id_column], name="sample"))
    records.attrs = cells.declared | {
        "notes": dict(+notes),
        "sample_column": cells.id_column,
        "faults": faults,
        "missing_codes": missing_codes,
        "rows_without_id": cells.rows_without_id,
        "hint": cells.hint,
        "design": design,
        "exported": exported,
        "spread": {cells.values_column: cells.spread} if cells.spread else {},
        "parents": cells.parents,
    }
    return records


def _label_kind(cells: pd.Series) -> str | None:
    """Trials named 1, 2 and 3b are labels, not a mistyped trait."""
    return "text" if 0.5 <= cells.map(text.is_value).mean() < 1 else None


def _listed(names: str | Sequence[str]) -> list[str]:
    return [str(names)] if isinstance(names, str | int) else list(map(str, names))


def _line_values(
    path: object, records: pd.DataFrame, name: str, trials: list[str], notes: dict[str, int], *, asked: bool
) -> pd.Series:
    values = records[name]
    if values.dtype != float:
        return most_frequent(values)
    if not trials or name in trials or describes_trial(name) or trait_kind(values) != "quantitative":
        return values.groupby("sample", sort=False).mean()
    adjusted = adjust_means(records[[name, *trials]], name, environment=trials)
    if adjusted.disconnected and not asked:
        raise InputError(
            f'{path}: the trials in {examples(trials)} do not all share lines with a value of "{name}". Set '
            "`environment` to those columns to give the trials the same mean, or to [] to take the values as they are."
        )
    notes.update(dict.fromkeys(adjusted.disconnected, 1))
    return adjusted.means


def _refuse_stray(
    place: str,
    cells: pd.Series,
    ids: pd.Series,
    values: pd.Series,
    trials: list[np.ndarray],
    accepted: Collection[object],
) -> None:
    """Raise for a value that lies very far from the others of its column, or of its trial."""
    if "all" in accepted:
        return
    numbers = np.where(np.isin(values.to_numpy(), np.array(accepted, float)), np.nan, values.to_numpy())
    for rows in np.arange(len(numbers)), *trials:
        stray = stray_values(numbers[rows], upper_only=len(rows) < len(numbers))
        if stray.any() and trait_kind(values) == "quantitative":
            rest, first = numbers[rows][~stray], rows[stray][0]
            others = "the other values" + (" of its trial" if len(rows) < len(numbers) else "")
            problem = (
                f'(sample "{ids.iloc[first]}") lies very far from {others}, {np.nanmin(rest):.5g} to '
                f"{np.nanmax(rest):.5g}. Correct it or leave the cell empty. If it is right, set "
                f'`accept_values: {{"{cells.name}": [{", ".join(map(str, np.unique(numbers[rows][stray])[:10]))}]}}`.'
            )
            refuse_cells(place, cells.iloc[rows], pd.Series(stray, cells.index[rows]), problem)
