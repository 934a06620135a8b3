"""From a phenotype file to one table of text with known IDs: sheets, TASSEL's layouts, and long tables."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.io import text
from gptools.io.design import is_export
from gptools.io.hybrids import join_hybrids, label_rows
from gptools.io.samples import loosely
from gptools.io.tables import SAMPLE_WORDS, distinct_names, from_rows, is_workbook, read_table, to_numbers
from gptools.io.workbooks import Workbook

SHEET = "sheet"
MAX_SPREAD_CELLS = 50_000_000
WITHOUT_ID = "rows with values but no ID, left out"

_SUMMARIES = ("total", "sum", "mean", "average", "grand mean", "grand total")
_TRAIT_WORDS = ["trait", "traits", "traitname", "variable", "variablename", "observationvariablename", "merkmal"]
_VAGUE_TRAIT_WORDS = ["parameter", "measure", "measurement", "phenotype", "character", "attribute", "key", "name"]
_VALUE_WORDS = ["value", "values", "traitvalue", "phenotypevalue", "observationvalue", "wert", "valor", "valeur"]
_VAGUE_VALUE_WORDS = ["observation", "result", "measurement", "phenotype", "score", "blue", "blup", "mean", "y"]


@dataclass
class Cells:
    place: str
    """How a message names the file."""
    table: pd.DataFrame
    id_column: str
    delimiter: str | None
    declared: dict[str, list[str]]
    notes: Counter[str]
    rows_without_id: list[object] = field(default_factory=list)
    hint: str = ""
    """What a user who misses a column should know."""
    exported: bool = False
    values_column: str = ""
    spread: list[str] = field(default_factory=list)
    """The traits of a long table, whose values were in `values_column`."""
    parents: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Of each hybrid."""


def read_cells(
    path: Path,
    sample_column: str | None,
    samples: Collection[str] | None,
    sheets: Sequence[str],
    parents: Sequence[str] = (),
) -> Cells:
    """The rows that have an ID, with one column for each trait."""
    if is_workbook(path):
        book = Workbook(path)
        sheets = list(dict.fromkeys(sheets)) or [_choose_sheet(book, sample_column, samples)]
        parts = {
            name: _identified(book.place(name), _table(book, name), sample_column, samples, parents) for name in sheets
        }
        cells = _stacked(path, parts) if len(parts) > 1 else parts[sheets[0]]
        cells.notes.update(book.notes(sheets))
        if others := [name for name in book.visible if name not in sheets]:
            cells.hint = f" To read other sheets ({examples(others, most=10)}), name them in `sheets`."
    elif sheets:
        raise InputError(f"{path} is not a workbook, so it has no sheets. Remove `sheets`.")
    else:
        cells = _identified(str(path), read_table(path), sample_column, samples, parents)
    if parents:
        cells.parents, notes = join_hybrids(cells.place, cells.table, parents, cells.id_column, samples)
        cells.notes.update(notes)
    cells.exported = is_export(cells.table.columns)
    _spread_traits(cells)
    return cells


def every_cell(path: Path) -> set[str]:
    """The text of all cells of all sheets, among which are the samples' names."""
    if not is_workbook(path):
        return set(read_table(path).to_numpy().ravel())
    book = Workbook(path)
    return {cell.strip() for sheet in book.visible for _, cells in book.rows(sheet) for cell in cells}


def named(place: object, columns: Collection[str], name: object, hint: str = "") -> str:
    """The column of that name, or an error that suggests the nearest."""
    if (wanted := str(name).strip()) in columns:
        return wanted
    by_case = {column.casefold(): column for column in columns}
    close = [by_case[match] for match in get_close_matches(wanted.casefold(), by_case, n=1)]
    nearest = f'Did you mean "{close[0]}"?' if close else f"It has {examples(columns, most=8)}."
    raise InputError(f'{place} has no column "{name}". {nearest}{hint}')


def _table(book: Workbook, sheet: str) -> pd.DataFrame:
    return from_rows(book.place(sheet), book.rows(sheet))


def _choose_sheet(book: Workbook, sample_column: str | None, samples: Collection[str] | None) -> str:
    """The first sheet that names samples, unless another has the same traits."""

    def holding(words: Collection[str]) -> list[str]:
        """The sheets that hold these words, leaving out one that only mentions a few, such as a cover sheet."""
        wanted = set(map(text.word, words)) - {""}
        leads = {name: {cell for _, cells in book.rows(name) for cell in cells[:50]} for name in sheets}
        counts = {name: len(wanted.intersection(map(text.word, leads[name]))) for name in sheets}
        return [name for name in sheets if counts[name] > min(5, max(counts.values()) / 10)]

    def trait_columns(sheet: str) -> set[str]:
        """Those with numbers; failing that, all but the IDs."""
        table = _table(book, sheet)
        table.attrs = {}
        ids = {sample_column, text.find_column(table, SAMPLE_WORDS) or table.columns[0]}
        names = [name for name in table.columns if name not in ids]
        numeric = [name for name in names if to_numbers(table[name]).notna().any()]
        return {name.casefold() for name in numeric or names}

    sheets = list(book.tables())
    if len(sheets) < 2:
        return book.first_table()
    found = holding([] if samples is None else samples) or holding([sample_column or "", *SAMPLE_WORDS]) or sheets
    traits = {name: columns for name in found if (columns := trait_columns(name))}
    first = next(iter(traits), found[0])
    alike = [name for name in traits if traits[name] & traits[first]]
    if len(alike) > 1:
        raise InputError(
            f"{book.path} has the same traits on the sheets {examples(alike, most=10)}. Name one in `sheets`, or "
            "several to stack them as environments."
        )
    return first


def _stacked(path: Path, parts: dict[str, Cells]) -> Cells:
    """One table, with each row's sheet in a column. Headings that differ only by case are one."""
    first, tables, spelling = next(iter(parts.values())), [], dict[str, str]()
    for sheet, part in parts.items():
        table = part.table.rename(columns={part.id_column: first.id_column})
        if table.columns.str.casefold().is_unique:
            table.columns = pd.Index([spelling.setdefault(name.casefold(), name) for name in table])
        if SHEET in table or not table.columns.is_unique:
            taken = SHEET if SHEET in table else first.id_column
            raise InputError(f'{part.place}: rename the column "{taken}", since the stacked sheets need that name.')
        tables.append(table.assign(**{SHEET: sheet}).set_axis(table.index.astype("str") + f' of sheet "{sheet}"'))
    stacked, notes = pd.concat(tables).fillna(""), sum((part.notes for part in parts.values()), Counter[str]())
    partial = [name for name in stacked if not all(name in table for table in tables)]
    notes[f"columns that only some sheets have ({examples(partial)})"] = len(partial)
    unnamed: list[object] = [f'{row} of sheet "{name}"' for name in parts for row in parts[name].rows_without_id]
    return Cells(str(path), stacked, first.id_column, None, first.declared, notes, unnamed)


def _identified(
    place: str, table: pd.DataFrame, sample_column: str | None, samples: Collection[str] | None, parents: Sequence[str]
) -> Cells:
    attrs, table.attrs = table.attrs, {}  # pandas would copy them with every column.
    if not attrs["header"]:
        raise InputError(
            f"{place} starts with values ({examples(table.iloc[0])}). Add a row that names the columns; if this is "
            'that row, call the column of IDs "line".'
        )
    table, declared = _tassel_layout(table, attrs["header"], attrs["titles"])
    known = set(() if samples is None else samples)
    stated = sample_column and named(place, table.columns, sample_column)
    if parents:
        id_column = label_rows(table, [named(place, table.columns, name) for name in parents], stated, known)
    else:
        id_column = stated or _find_ids(place, table, known)
    if id_column in known:
        raise InputError(f"{place} starts with values ({examples(table.columns)}). Add a row that names the columns.")
    _refuse_several_tables(place, table, id_column, known)
    ids = table[id_column]
    summary = (ids.str.lower().isin(_SUMMARIES) | (ids.str.casefold() == id_column.casefold())) & ~ids.isin(known)
    notes = Counter(attrs["notes"])
    notes[WITHOUT_ID] = int((ids == "").sum())
    notes[f"rows named {examples(ids[summary].unique())}, left out"] = int(summary.sum())
    left_out = summary | (ids == "")
    if left_out.all():
        raise InputError(f'{place} has no IDs in the column "{id_column}". Name their column in `sample_column`.')
    return Cells(place, table[~left_out], id_column, attrs["delimiter"], declared, notes, ids.index[left_out].tolist())


def _refuse_several_tables(place: str, table: pd.DataFrame, id_column: str, samples: set[str]) -> None:
    """Tables side by side with other IDs, or one below another with other headings, would mix up their values."""
    ids, heading = table[id_column], _first_spelling(id_column)
    for name in table.columns.drop(id_column):
        if _first_spelling(name) == heading and (apart := (table[name] != ids) & (table[name] != "")).any():
            raise InputError(
                f'{place} has two columns headed "{id_column}", and in row {apart.idxmax()} they name different '
                "samples. Join the tables by their IDs, or give each a file of its own."
            )
    headings = list(map(_first_spelling, table.columns))
    for row, cells in table[(ids.str.casefold() == heading) & ~ids.isin(samples)].iterrows():
        if any(cell and _first_spelling(cell) != above for cell, above in zip(cells, headings, strict=True)):
            raise InputError(
                f"{place}, row {row} is a second header ({examples(cells)}), unlike the first "
                f"({examples(table.columns)}). Give all rows the same columns, in the same order."
            )


def _first_spelling(heading: str) -> str:
    """Without case, and without the number that a repeated heading is given."""
    return re.sub(r" \(\d+\)$", "", heading).casefold()


def _tassel_layout(
    table: pd.DataFrame, header: list[str], above: list[list[str]]
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Resolve TASSEL's extra header rows, and return the factors and covariates that they declare."""
    roles = [cell.casefold() for cell in header]
    titles = [" ".join(cells).casefold() for cells in above]
    if "taxa" in roles and set(roles) <= {"taxa", "factor", "data", "covariate"} and "<phenotype>" in titles:
        table = table.iloc[1:].set_axis(distinct_names(table.iloc[0]), axis=1)
    elif roles[:1] == ["<trait>"]:
        levels = table.iloc[:, 0].str.match("(?i)<header")  # The environment of each column.
        if levels.any():
            names = [" ".join(cells) for cells in zip(header, *table[levels].to_numpy(), strict=True)]
            table = table[~levels].set_axis(distinct_names(["<Trait>", *names[1:]]), axis=1)
        role = "covariate" if "<covariate>" in titles else "factor" if "<factor>" in titles else "data"
        roles = ["taxa"] + [role] * (table.shape[1] - 1)
    else:
        roles = []
    by_name = dict(zip(table.columns, roles, strict=False))
    return table, {f"{role}s": [name for name in by_name if by_name[name] == role] for role in ("factor", "covariate")}


def _find_ids(place: str, table: pd.DataFrame, samples: set[str]) -> str:
    """The column that best matches `samples`; failing that, one that is named like IDs; failing that, the first."""
    likely = text.find_column(table, SAMPLE_WORDS) or table.columns[0]
    if not samples:
        return likely
    known = pd.Index(list(samples), dtype="str")
    keys = loosely(known)

    def fit(column: str) -> tuple[float, int, bool]:
        counts = table[column].value_counts()
        hits = loosely(counts.index).isin(keys)
        # Plot numbers can cover more numbered samples than the IDs do, but then most of their rows match nothing.
        return hits.sum() * counts[hits].sum() / max(1, len(table)), counts.index.isin(known).sum(), column == likely

    further = [name for name in table.columns[30:] if not samples.isdisjoint(table[name].tolist())]
    fits = {name: fit(name) for name in [*table.columns[:30], likely, *further]}
    best = max(fits, key=lambda name: fits[name])
    rivals = [
        name
        for name, (share, exact, _) in fits.items()
        if exact and share >= fits[best][0] * (0.8 if _numbers_rows(name) else 0.5)
        if (table[name].isin(known) & table[best].isin(known) & (table[name] != table[best])).any()
    ]
    if not rivals:
        return best
    certain = [name for name in [best, *rivals] if text.word(name) in set(SAMPLE_WORDS) - {"id", "name"}]
    if len(certain) == 1:
        return certain[0]
    raise InputError(
        f"{place}: the columns {examples([best, *rivals])} each match the genotypes' IDs, but name different samples. "
        "Say in `sample_column` which one holds the IDs or, if the rows are hybrids, name both in `hybrid_parents`."
    )


def _numbers_rows(heading: str) -> bool:
    return bool(re.match(r"plot|row|column\d", text.word(heading)))


def _spread_traits(cells: Cells) -> None:
    """Give each trait of a long table a column. Each value stays in its row, so that messages can name it."""
    table, ids = cells.table, cells.table[cells.id_column]
    others = table.columns.drop(cells.id_column)
    values = text.find_column(others, _VALUE_WORDS)
    names = next(_varying(table[_headed(others, _TRAIT_WORDS + _VAGUE_TRAIT_WORDS * bool(values))], ids), None)
    if not names and values and (sure := text.find_column(others, _TRAIT_WORDS)):
        words = table[sure][~table[sure].map(text.is_value)]  # Each line may have only one of the traits.
        names = sure if 2 * len(words) > len(table) and (cells.exported or words.nunique() > 1) else None
    if not names:
        return
    values = values or text.find_column(others, _VAGUE_VALUE_WORDS)
    traits = [trait for trait in table[names].unique() if trait]
    if not values or len(traits) * len(table) > MAX_SPREAD_CELLS:
        advice = "Split it by trait" if values else 'Name the column of their numbers "value"'
        raise InputError(
            f'{cells.place} has a row for each trait ({examples(traits)} in "{names}"). {advice}, or give each trait '
            "a column of its own."
        )
    kept = table.drop(columns=[names, values])
    spread = pd.concat([kept, *(table[values].where(table[names] == trait, "") for trait in traits)], axis=1)
    cells.table = spread.set_axis(distinct_names([*kept.columns, *traits]), axis=1)
    cells.values_column, cells.spread = values, cells.table.columns[kept.shape[1] :].tolist()
    cells.notes[f'traits named in the column "{names}", with their values in "{values}"'] = len(traits)
    cells.notes[f'rows without a trait in "{names}", left out'] = int((table[names] == "").sum())
    cells.hint += f' Its traits are the names in "{names}": {examples(traits, most=8)}.'


def _headed(columns: Iterable[str], words: list[str]) -> list[str]:
    return sorted((name for name in columns if text.word(name) in words), key=lambda name: words.index(text.word(name)))


def _varying(table: pd.DataFrame, ids: pd.Series) -> Iterator[str]:
    """The columns of words in which a sample has several different ones."""
    for name, cells in table.items():
        words = cells[~cells.map(text.is_value)]
        if 2 * len(words) > len(cells) and words.groupby(ids).nunique().max() > 1:
            yield str(name)
