"""Real trials as whole studies: python benchmarks/real_trials.py FOLDER [wheat] [potato] [soynam] [wisconsin]"""

import os
import sys
from pathlib import Path

import pandas as pd
import yaml
from harness import gptools_command, shared, show

import gptools
from gptools.environments import MEAN

DATA = shared() / "data"
STUDIES = {
    "wheat": {
        "genotypes": "wheat/genotypes.csv",
        "phenotypes": "wheat/phenotypes.csv",
        "environment_columns": {"yield": ["yield_env1", "yield_env2", "yield_env4", "yield_env5"]},
    },
    "potato": {
        "genotypes": "potato_trials/genotypes.csv.gz",
        "phenotypes": "potato_trials/national_plots.csv",
        "environment": "env",
        "environments": {"target_columns": "loc"},
    },
    "soynam": {
        "genotypes": "soynam/genotypes.csv.gz",
        "phenotypes": "soynam/plots.csv.gz",
        "environment": "environ",
        "blocks": "set",
        "groups": "family",
        "traits": "yield",
    },
}


def whole_study(folder, name):
    """The three questions, and each stage's CPU time and memory."""
    settings = STUDIES[name] | {key: str(DATA / STUDIES[name][key]) for key in ("genotypes", "phenotypes")}
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(settings | {"compare": {"models": ["gblup"]}}), encoding="utf-8")
    for stage in "preprocess", "environments", "compare":
        before = sum(os.times()[2:4])
        usage = gptools_command("run", path, "--stages", stage)
        show([{"study": name, "stage": stage, "CPU seconds": sum(os.times()[2:4]) - before, "GB": usage.peak_gb}])
    (scores,) = folder.glob(f"outputs/{name}/*/environment_metrics.tsv")
    show(pd.read_csv(scores, sep="\t").loc[lambda rows: rows["environment"] == MEAN].to_dict("records"))


def wisconsin():
    """How well 2020's means, from rows and ranges, agree with the same clones' means in 2015 to 2019."""
    files = "wisconsin_2015_2019.csv", "wisconsin_2020.csv"
    before, last = (gptools.io.read_records(DATA / "potato_trials" / name, "id") for name in files)
    rows = []
    for trait in "total.yield", "vine.maturity", "fry.color":
        earlier = gptools.trials.adjust_means(before, trait, environment="env", blocks=["block"]).means
        row = {"trait": trait}
        for name, blocks in ("plain", []), ("rows and ranges", [("expt", "row"), ("expt", "range")]):
            row[name] = gptools.trials.adjust_means(last, trait, environment="env", blocks=blocks).means.corr(earlier)
        rows.append(row)
    show(rows)


if __name__ == "__main__":
    for name in sys.argv[2:] or [*STUDIES, "wisconsin"]:
        wisconsin() if name == "wisconsin" else whole_study(Path(sys.argv[1]).absolute(), name)
