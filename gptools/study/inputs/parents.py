"""What users bring about parents: which are available, their sexes, and crosses to force or forbid."""

from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from gptools import io
from gptools._util.errors import InputError, examples
from gptools.crosses.rules import ImpossiblePlan, Rules, first_plan
from gptools.io import text
from gptools.io.hybrids import parent_headings
from gptools.io.pairs import read_pairs
from gptools.io.sexes import SEX_HEADINGS, read_sexes, two_sexes
from gptools.study.config.parameters import Crosses
from gptools.study.config.stages import for_trait


def crossing_rules(
    settings: Crosses,
    genotyped: pd.Index,
    scored: pd.Index | None = None,
    trait: str = "",
    records: pd.DataFrame | None = None,
) -> tuple[Rules, list[str], list[str]]:
    """The rules that the settings and their files give, notes on what was understood, and doubts.

    Only lines that are `scored` are available. Rules that no plan can meet, whatever its diversity, are refused.
    The `records` give the sexes where no setting does.
    """
    listed: dict[str, Any] = {}
    notes, doubts, known = list[str](), list[str](), set(genotyped)
    for name in ("available", "females", "males", "forced", "forbidden"):
        if not (path := getattr(settings, name)):
            continue
        path = for_trait(path, trait)
        if name in ("forced", "forbidden"):
            pairs = read_pairs(path, known)
            listed[name] = [pair for pair in pairs if known.issuperset(pair)]
            unknown = [line for line in dict.fromkeys(chain(*pairs)) if line not in known]
        else:
            listed[name], unknown = io.read_names(path, known)
        if unknown:
            _refuse_mistakes(path, unknown, genotyped, name == "forced" or not (listed[name] or name == "forbidden"))
            notes.append(f"{path.name} names lines without genotypes, which cannot be parents: {examples(unknown)}.")
    if settings.sexes and (settings.females or settings.males):
        raise InputError("`sexes` gives the females and the males. Leave out either it, or `females` and `males`.")
    if not (settings.females or settings.males):
        sexes, meaning, doubts = _sexes(settings.sexes and for_trait(settings.sexes, trait), records, genotyped)
        listed, notes = listed | sexes, notes + meaning
    else:
        notes.append(
            "In each cross, parent1 is the female or from the first pool, and parent2 the male or from the second."
        )
    available = pd.Index(listed.get("available", genotyped))
    if scored is not None and len(unscored := available.difference(scored, sort=False)):
        listed["available"] = available.drop(unscored)
        notes.append(f"Lines with too few calls to be parents: {examples(unscored)}.")
    rules = Rules(settings.n_crosses, settings.inbreeding_rate, settings.max_uses, **listed)
    try:
        first_plan(rules, rules.candidates(genotyped))
    except ImpossiblePlan as error:  # Lines that were left out may be the cause.
        raise ImpossiblePlan(" ".join([str(error), *doubts]), error.limit, error.nearest) from None
    return rules, notes, doubts


def _sexes(
    path: Path | None, records: pd.DataFrame | None, genotyped: pd.Index
) -> tuple[dict[str, Any], list[str], list[str]]:
    if path:
        place, cells = path.name, read_sexes(path, genotyped)
        _refuse_mistakes(path, list(cells.index.difference(genotyped)), genotyped, False)
    elif records is not None and (heading := text.find_column(records, SEX_HEADINGS)):
        place, cells = f'the column "{heading}"', records[heading]
    else:
        return {}, [], []
    try:
        females, males, meaning = two_sexes(cells[cells.index.isin(genotyped)])
    except InputError as error:
        if path:
            raise InputError(f"{path} does not part the genotyped lines in two. {error}") from None
        return {}, [], [f"The crossing plan ignores {place}. {error} Give all lines' sexes in `sexes`."]
    doubts = []
    if len(unknown := genotyped.difference([*females, *males], sort=False)):
        doubts.append(
            f"Lines without a clear sex or pool in {place} cannot be parents: {len(unknown):,} ({examples(unknown)}). "
            "A table in `sexes` can give theirs."
        )
    return {"females": females, "males": males}, [f"By {place}, {meaning}."], doubts


def known_parents(records: pd.DataFrame, pedigree: pd.DataFrame | None) -> pd.DataFrame | None:
    """By sample, parent1 and parent2: from the pedigree, or else from the records' columns such as dam and sire."""
    if pedigree is not None or not (headings := parent_headings(records.columns)):
        return pedigree
    names = records[headings].groupby(level=0).first().astype("str").replace(r"\.0$", "", regex=True)
    return names.mask(names.isin(["0", "?"])).set_axis(["parent1", "parent2"], axis=1)


def _refuse_mistakes(path: Path, unknown: list[str], genotyped: pd.Index, is_needed: bool) -> None:
    """A list may well name lines that were never genotyped, but a misspelt one would change the plan."""
    if near := io.match_samples(genotyped, unknown).near_matches:
        raise InputError(f'{path} names "{near[0][1]}", and the genotypes have "{near[0][0]}". Spell them alike.')
    if is_needed:
        raise InputError(f"{path} names lines that the genotypes lack: {examples(unknown)}. Correct the list.")
