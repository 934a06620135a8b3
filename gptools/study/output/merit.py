"""The selection index in the page and the table across traits."""

from typing import Any

import pandas as pd

from gptools._util.numbers import number
from gptools.study.inputs.study import Study
from gptools.study.output.findings.merit import signed
from gptools.study.output.results import Result


def with_merit(table: pd.DataFrame, merit: Result) -> pd.DataFrame:
    """Add the merit stage's columns to the table across traits. They lead and order it, unless `index` does."""
    lines = merit.table("merit").set_index("sample").astype({"rank": "Int64"}).reindex(table.index)
    added = lines[["merit"]].join(lines[["rank", "reliability"]].add_prefix("merit_"))
    return table.join(added) if "index" in table else added.join(table).sort_values("merit_rank", kind="stable")


def merit_summary(merit: Result, study: Study) -> dict[str, Any]:
    """The goal and the expected response of each trait, for the template."""
    p = study.parameters
    goal = "Weight per genetic SD" if p.index else "Desired gain" if p.merit.desired_gains else "Weight per unit"
    rows = [
        [
            trait,
            "held" if trait in p.merit.hold else f"{row['goal']:g}",
            signed(row["response"]),
            signed(row["selected"]),
            number(row["genetic_sd"]),
        ]
        for trait, row in merit.table("merit_response").iterrows()
    ]
    return {
        "answer": " ".join(merit.findings.answer),
        "folder": study.folder_name(merit.basis["the trait"]),
        "titles": ["Trait", goal, "Expected response", "In the selected lines", "Genetic SD"],
        "rows": rows,
        "has_twin": bool(p.index) and not p.merit.hold,
    }
