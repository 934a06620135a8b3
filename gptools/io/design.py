"""Which columns of a table of plots describe the trial, and so are no traits."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from gptools._util.errors import InputError
from gptools.io import text
from gptools.io.head import Head
from gptools.io.tables import is_workbook
from gptools.io.workbooks import Workbook

_TRIAL_HEADING = re.compile(
    r"(harvest|sowing|planting|crop|growing|test|field|trial|study|site|loc|location|year)?"
    r"(year|yr|season|site|loc|location|locality|trial|study|env|envt|environ|environment|exp|expt|experiment|nursery"
    r"|station|field|place|farm|treatment|sheet|jahr|ort|standort|umwelt|versuch|ann[eé]e|lieu|essai|a[nñ]o|local"
    r"|localidad|sitio|ambiente|ensayo|safra)(s|name|id|dbid|code|no|number)?"
)
_TRIAL_WORD = re.compile(r"\D*(year|season|site|location|trial|environment|experiment)\D*")
_SURELY_TRIAL = re.compile(r"(study|trial|harvest)?(year|trial|study|env|environment|experiment)(name|id|dbid|code)?")
_NUMBERED = "(?:id|no|num|number)?"
_BLOCKS = {
    "rep": re.compile(f"(rep|replicate|replication){_NUMBERED}"),
    "block": re.compile(f"(block|blk|iblock|subblock|incompleteblock){_NUMBERED}"),
    "row": re.compile(f"(field|plot)?(row|pass){_NUMBERED}"),
    "column": re.compile(f"(field|plot)?(col|column|range){_NUMBERED}"),
}
_PLOT_HEADING = re.compile(r"(rep|replicate|replication|block|plot|entry)(id|no|number)?|(row|col|column)(no|number)")
_EXPORTED = re.compile(  # Elsewhere, some of these could be traits.
    r".*dbid|(program|study|trial)(name|description|design|type)|germplasm(name|synonyms)|observation(level|unit.*)"
    r"|plot(width|length|name|geojson)|fieldsize|fieldtrialis.*|(planting|transplanting|harvest|create)date|entrytype"
    r"|plant(number|name|id)|subplot(number|name|id)|(planted|availablegermplasm)?seedlot.*|managementfactor.*|notes?"
    r"|isacontrol|synonyms|pedigree|tier|uniqueid|tray(id|row)?|seed(id|name|source)|accession(name|id)?|person|collector|number"
    r"|.*timestamp|timetaken|attached(photo|video|audio)|devicename|geocoordinates|operator|remarks?|comments?"
)
_TIMESTAMP = r",\d{4}-\d\d-\d\d[ T_]\d\d:\d\d.*$"


def describes_trial(heading: str) -> bool:
    """Whether a heading is one such as year, site, replicate or plot."""
    word = text.word(heading)
    return bool(_TRIAL_HEADING.fullmatch(word) or _PLOT_HEADING.fullmatch(word))


def is_export(headings: Iterable[str]) -> bool:
    """Whether a table is a download from Breedbase, or an export of Field Book, by the headings that only they use."""
    headings = list(headings)
    words = set(map(text.word, headings))
    return (
        any(re.search(r"[|.](CO_\w+|COMP)[:.]\d+", heading) for heading in headings)
        or not words.isdisjoint(["germplasmname", "germplasmdbid", "observationunitname", "isacontrol"])
        or ("accessionname" in words and not words.isdisjoint(["plotname", "plotid", "plotnumber"]))
        or ({"trait", "value"} <= words and not words.isdisjoint(["timestamp", "timetaken", "person"]))
        or ("plotid" in words and not words.isdisjoint(["seedname", "seedid", "uniqueid"]))
    )


def design_columns(headings: Collection[str], *, exported: bool) -> list[str]:
    """Those that describe the trial or the plot. "Row" does so beside a column: alone, it may be barley's row type."""
    words = {name: text.word(name) for name in headings}
    blocks = _block_columns(headings)
    placing = {name for role, name in blocks.items() if exported or role in ("rep", "block") or _has_grid(blocks)}
    return [
        name
        for name, word in words.items()
        if describes_trial(name)
        or name in placing
        or (exported and (_EXPORTED.fullmatch(word) or any(role.fullmatch(word) for role in _BLOCKS.values())))
    ]


def without_timestamps(table: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Breedbase can write the time after each value, as in "8.5,2026-06-01 10:00:00". Also return their number."""
    counts = {name: int(cells.str.contains(_TIMESTAMP).sum()) for name, cells in table.items()}
    cut = {str(name): table[name].str.replace(_TIMESTAMP, "", regex=True) for name, count in counts.items() if count}
    return table.assign(**cut), sum(counts.values())


def exported_trials(path: Path) -> list[str]:
    """The column that names the trials, if this is a file of Breedbase. Only its first rows are read."""
    rows: Iterable[list[str]] = []
    with suppress(InputError):  # It is reported when the records are read.
        rows = Workbook(path).first_rows(10) if is_workbook(path) else Head(path).glances.values()
    for cells in list(rows)[:10]:
        for line, trial in ("germplasmname", ["studyname", "studydbid"]), ("accessionname", ["trialname"]):
            if text.find_column(cells, [line]) and (column := text.find_column(cells, trial)):
                return [column]
    return []


def trial_columns(
    records: pd.DataFrame, factors: Collection[str] = (), *, within: Sequence[str] = (), nested: bool = False
) -> list[str]:
    """The columns with a heading such as year, site or trial in which a sample has several values.

    Parameters
    ----------
    records
        As from `read_records`.
    factors
        Further columns that may name trials, whatever their heading.
    within
        Columns that are known to name trials. Only differences within their levels count.
    nested
        Whether a column also counts if each sample has only one of its values.
    """

    def reads_like_trial(name: str) -> bool:
        word = text.word(name)
        if _TRIAL_HEADING.fullmatch(word):
            return records[name].dtype != float or not (records[name] % 1 > 0).any()
        if _TRIAL_WORD.fullmatch(word):  # "Year of harvest" names trials, but "Yield per year" does not.
            return records[name].dtype != float or bool(records[name].dropna().isin(range(1950, 2100)).all())
        return name in factors and not _PLOT_HEADING.fullmatch(word)

    def varies(labels: pd.Series) -> bool:
        coordinates = labels.dropna()[:100].astype("str").str.match(r"-?\d+\.\d+ ?[;,] ?-?\d").any()  # Field Book's
        repeats = 2 * labels.nunique() <= labels.count()
        keys = [[0] * len(records) if nested else records.index, *(records[known] for known in within)]
        return repeats and not coordinates and labels.groupby(keys).nunique().max() > 1

    return [name for name in records.columns if name not in within and reads_like_trial(name) and varies(records[name])]


def trial_design(records: pd.DataFrame, factors: Collection[str] = ()) -> tuple[list[str], list[list[str]]]:
    """Propose `environment` and `blocks` for a table in which lines have several plots.

    Parameters
    ----------
    records, factors
        As for `trial_columns`.

    Returns
    -------
    list of str, list of list of str
        The fewest columns that tell the trials apart; and the replicates, blocks, rows and columns within them.
    """
    if records.index.is_unique:
        return [], []
    varying, roles = trial_columns(records, factors), _block_columns(records.columns)
    sure = [name for name in records if _SURELY_TRIAL.fullmatch(text.word(name)) and not records[name].hasnans]
    environment = [name for name in records if name in varying or (name in sure and _repeats(records, [name]))]

    def levels(columns: list[str]) -> int:
        return len(records[columns].drop_duplicates()) if columns else 0

    # Database numbers go first and the trial's own name last, where they say the same.
    order = sorted(environment, key=lambda name: ("dbid" not in text.word(name), name in sure, levels([name])))
    for name in order:
        if levels(others := [other for other in environment if other != name]) == levels(environment):
            environment = others
    if not environment:
        return [], []
    roles = {role: name for role, name in roles.items() if role in ("rep", "block") or _has_grid(roles)}
    rep = [roles["rep"]] if "rep" in roles else []
    grid = [roles[role] for role in ("row", "column") if role in roles]
    restarts = bool(grid) and levels([*environment, *grid]) < levels([*environment, *rep, *grid])
    proposed = [rep, [*rep, roles["block"]] if "block" in roles else [], *([*rep * restarts, name] for name in grid)]
    blocks: list[list[str]] = []
    for block in filter(None, proposed):
        size = levels([*environment, *block])
        is_new = all(
            levels([*environment, *known, *block]) > min(size, levels([*environment, *known]))
            for known in [[], *blocks]
        )
        if is_new and _repeats(records, [*environment, *block]):
            blocks.append(block)
    return environment, blocks


def _repeats(records: pd.DataFrame, columns: list[str]) -> bool:
    return 2 * len(records[columns].drop_duplicates()) <= len(records)


def _block_columns(headings: Collection[str]) -> dict[str, str]:
    found = {
        role: [name for name in headings if heading.fullmatch(text.word(name))] for role, heading in _BLOCKS.items()
    }
    return {role: names[0] for role, names in found.items() if names}


def _has_grid(roles: Collection[str]) -> bool:
    return "row" in roles and "column" in roles
