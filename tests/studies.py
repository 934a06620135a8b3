"""Small studies on disk, and the command line."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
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
    """In this process, which saves the seconds that a new one spends on imports."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def process(*arguments, module="gptools", **options):
    line = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(
        line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", check=False, **options
    )


def table(path):
    return pd.read_csv(path, sep="\t", dtype={"sample": str, "chrom": str})


def started(*arguments, module="gptools", **options):
    line = [sys.executable, "-m", module, *map(str, arguments)]
    return psutil.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", **options)


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return found


def all_ended(processes):
    def ended(one):
        try:
            return not one.is_running() or one.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return until(lambda: all(map(ended, processes)), 30)


def edit_notebook(study, name, code, *, first=False):
    """Give the study its own notebook, with the code before the last cell, or before any work."""
    notebook = json.loads((ROOT / "notebooks" / name).read_text(encoding="utf-8"))
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    cells[1 if first else -1]["source"].insert(0, code + "\n")
    (study.parent / "notebooks").mkdir(exist_ok=True)
    (study.parent / "notebooks" / name).write_text(json.dumps(notebook))


def stall_gwas_once(study):
    """Make the first GWAS notebook start a child and hang. Returns a function that waits for both processes."""
    note = study.parent / "stalled"
    stall = f"""
import os, pathlib, subprocess, sys, time
if not os.path.exists({str(note)!r}):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    pathlib.Path({str(note)!r}).write_text(f"{{os.getpid()}} {{child.pid}}")
    time.sleep(600)"""
    edit_notebook(study, "02_gwas.ipynb", stall, first=True)
    return lambda: [psutil.Process(int(pid)) for pid in until(lambda: note.exists() and note.read_text().split())]


def tables(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("[!.]*/*.tsv")}
