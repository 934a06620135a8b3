"""What users bring about parents: which are available, their sexes, and crosses to force or forbid."""

from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from gptools import io
from gptools._util.errors import InputError, examples
from gptools.crosses.rules import Rules, first_plan
from gptools.io.pairs import read_pairs
from gptools.study.config.parameters import Crosses
from gptools.study.config.stages import for_trait


def crossing_rules(
    settings: Crosses, genotyped: pd.Index, scored: pd.Index | None = None, trait: str = ""
) -> tuple[Rules, list[str]]:
    """The rules that the settings and their files give, and notes on the lines that were left out.

    Only lines that are `scored` are available. Rules that no plan can meet, whatever its diversity, are refused.
    """
    listed: dict[str, Any] = {}
    notes, known = [], set(genotyped)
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
    available = pd.Index(listed.get("available", genotyped))
    if scored is not None and len(unscored := available.difference(scored, sort=False)):
        listed["available"] = available.drop(unscored)
        notes.append(f"Lines with too few calls to be parents: {examples(unscored)}.")
    rules = Rules(settings.n_crosses, settings.inbreeding_rate, settings.max_uses, **listed)
    first_plan(rules, rules.candidates(genotyped))
    return rules, notes


def _refuse_mistakes(path: Path, unknown: list[str], genotyped: pd.Index, is_needed: bool) -> None:
    """A list may well name lines that were never genotyped, but a misspelt one would change the plan."""
    if near := io.match_samples(genotyped, unknown).near_matches:
        raise InputError(f'{path} names "{near[0][1]}", and the genotypes have "{near[0][0]}". Spell them alike.')
    if is_needed:
        raise InputError(f"{path} names lines that the genotypes lack: {examples(unknown)}. Correct the list.")
