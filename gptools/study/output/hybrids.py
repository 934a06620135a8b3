"""The tables of hybrids in the reports: for one trait, and across traits."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools.io.hybrids import hybrid_names
from gptools.study.config.parameters import Parameters
from gptools.study.output.pages import line_table
from gptools.study.output.results import Result
from gptools.study.output.scoring import study_index, with_index

MOST_SHOWN = 10_000  # In a page or a workbook. The text files have all.
PARENTS = ["parent1", "parent2"]


def named_hybrids(hybrids: pd.DataFrame) -> pd.DataFrame:
    """With a first column `hybrid`, made of the parents' names."""
    return pd.concat([hybrid_names(hybrids["parent1"], hybrids["parent2"]).rename("hybrid"), hybrids], axis=1)


def hybrid_candidates(result: Result, name: str) -> dict[str, Any] | None:
    """The best untested hybrids of one trait, for its report."""
    titles = {"hybrid": "Hybrid", "rank": "Rank", "prediction": "Prediction", "se": "SE", "reliability": "Reliability"}
    titles |= {"gca1": "GCA 1", "gca2": "GCA 2", "sca": "SCA", "tested_parents": "Tested parents"}
    table = result.table("untested_hybrids", list(titles)).head(MOST_SHOWN).rename(columns=titles)
    return line_table(table, name=name, filters=["Tested parents", "Reliability"]) if len(table) else None


def hybrids_across_traits(results: Mapping[str, Result], parameters: Parameters) -> tuple[pd.DataFrame, str]:
    """Every possible hybrid by every trait, in the order of the index, or else of the first trait; and any fault."""
    columns, values, tested, genetic_sd = dict[str, pd.Series](), {}, [], {}
    for trait, result in results.items():
        parts = {False: result.table("untested_hybrids"), True: result.table("tested_hybrids")}
        table = pd.concat(part.assign(tested=is_tested) for is_tested, part in parts.items()).set_index(PARENTS)
        rank = table["prediction"].rank(method="min", ascending=trait in parameters.lower_is_better).astype("Int64")
        columns |= {f"{trait}: {name}": table[name] for name in ("prediction", "reliability")} | {
            f"{trait}: rank": rank
        }
        values[trait] = table["gca1"] + table["gca2"] + table["sca"]
        genetic_sd[trait] = float(result.table("genetic_sd").iloc[0, 0])
        tested.append(table["hybrid"][table["tested"]])
    joined = pd.DataFrame(columns).sort_values(f"{next(iter(results))}: rank", kind="stable")
    own_names = pd.concat(tested).groupby(level=PARENTS).first()
    joined["new"] = ~joined.index.isin(own_names.index)
    fault = ""
    if parameters.index_traits and set(parameters.index_traits) <= set(results):
        table = pd.DataFrame(values)
        try:
            joined = with_index(joined, study_index(table, parameters, genetic_sd).merit(table))
        except InputError as error:
            fault = f"There is no selection index. {error}"
    named = named_hybrids(joined.reset_index())
    named["hybrid"] = named["hybrid"].where(named["new"], own_names.reindex(joined.index).to_numpy())
    return named.set_index("hybrid"), fault


def hybrid_candidates_across(joined: pd.DataFrame, traits: Iterable[str], name: str) -> dict[str, Any]:
    """The first rows of `hybrids_across_traits` for the index page, with these `traits`."""
    best = joined.head(MOST_SHOWN).reset_index()
    best["status"] = np.where(best["new"], "untested", "tested")
    titles = {"hybrid": "Hybrid", "status": "Status", "index": "Index", "index_rank": "Index rank"}
    shown = [*titles, *(f"{trait}: {part}" for trait in traits for part in ("rank", "prediction", "reliability"))]
    return line_table(best.filter(shown).rename(columns=titles), name=name, filters=["Status"])
