"""Small studies on disk, and the command line."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import yaml
from typer.testing import CliRunner

from gptools.cli import app

ROOT = Path(__file__).parent.parent
QUICK = {
    "folds": 3,
    "select": {"models": ["rrb", "rf"], "repeats": 2, "top_percents": [3], "stop_share": 0.05},
    "compare": {"models": ["ensemble", "xgboost"], "search_iterations": 2, "search_folds": 2},
    "regions": {"resamples": 2},
    "panel": {"size": 24, "curve": [12]},
}


def demo_phenotypes():
    return pd.read_csv(ROOT / "data/demo_phenotypes.csv", index_col="sample")


def write_study(folder, phenotypes=None, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "data/demo.vcf.gz", folder)
    (demo_phenotypes() if phenotypes is None else phenotypes).to_csv(folder / "traits.csv")
    content = {
        "genotypes": "demo.vcf.gz",
        "phenotypes": "traits.csv",
        "groups": "family",
        "output": "out",
        **QUICK,
        **settings,
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(content, allow_unicode=True), encoding="utf-8")
    return folder / "study.yaml"


def command(*arguments):
    """In this process; for commands that start no kernel."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def process(*arguments, module="gptools", **options):
    line = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(
        line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", check=False, **options
    )


def table(path):
    return pd.read_csv(path, sep="\t", dtype={"sample": str, "chrom": str})
