"""Whole runs of `gptools run`: how they grow, the largest sizes, a real trait, and the demo."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import simulated
from harness import gptools_command, measured, rice_height, shared, show, write_study

from gptools._util.parallel import cores
from gptools.study import Study
from gptools.study.config.stages import with_needs
from gptools.study.run import memory

ONLY_GBLUP = {"compare": {"models": ["gblup"]}}


def run(stem: Path, stages: str, **settings: object) -> dict[str, object]:
    with tempfile.TemporaryDirectory(dir=stem.parent) as scratch:
        study = write_study(Path(scratch), stem, **ONLY_GBLUP, **settings)
        usage, opened = gptools_command("run", study, "--stages", stages), Study.open(study)
        workload = memory.Workload(opened, with_needs(stages.split(",")), opened.records.traits)
        plan = workload.local_plan(cores())
        each = workload.most_bytes(plan.most_cores // plan.slots or 1)
        size = "{:,} x {:,}".format(*opened.genotypes.shape)
    by_stage = {name: int(seconds) for name, seconds in re.findall(r"(\w+) done in (\d+) s", usage.output)}
    estimate = (memory.RUNNER + plan.slots * each) / memory.GB
    return {"size": size, **by_stage, "total_s": usage.seconds, "peak_gb": usage.peak_gb, "estimate_gb": estimate}


def growth(folder: Path) -> None:
    """Preprocessing, GWAS, GBLUP and prediction at a usual size, and at ten times the markers or the lines."""
    sizes = (1000, 50_000), (1000, 500_000), (10_000, 50_000)
    show([run(simulated.files(folder, n, m, inbred=True, missing=0.01), "gwas,predict") for n, m in sizes])


def wide(folder: Path) -> None:
    """1,110 lines x 5,000,000 markers through preprocessing, GWAS, selection and GBLUP."""
    show([run(simulated.files(folder, 1110, 5_000_000, inbred=True, missing=0.01), "select,compare")])


def tall(folder: Path) -> None:
    """20,000 lines x 50,000 markers through GBLUP and prediction."""
    show([run(simulated.files(folder, 20_000, 50_000, missing=0.01), "predict")])


def rice(folder: Path) -> None:
    """A standard study of rice height, the first eight notebooks, against one fold of selection on rrBLUP."""
    if "GPTOOLS_SHARED" not in os.environ:
        return
    import selection

    data = shared().absolute() / "data/rice"
    with tempfile.TemporaryDirectory() as scratch:
        study = write_study(
            Path(scratch), data / "rice", phenotypes=str(data / "phenotypes.txt"), traits=["Plant height"]
        )
        usage = gptools_command("run", study, "--stages", "regions,panel,predict,formulas")
    print(usage.output, flush=True)
    fold = selection.compare("rice", *rice_height())
    show(
        [
            {
                "study_s": usage.seconds,
                "peak_gb": usage.peak_gb,
                "rrBLUP_fold_s": fold["rrBLUP_s"],
                "rrBLUP": fold["rrBLUP"],
            }
        ]
    )


def demo(folder: Path) -> None:
    """The README's first command in a fresh clone: the installation, and the demo with all its compiling."""
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch)
        subprocess.run(["git", "clone", "-q", Path(__file__).parent.parent, clone], check=True)
        steps = {
            "environment": [sys.executable, "-m", "venv", ".venv"],
            "installation": [".venv/bin/pip", "install", "-q", "-e", "."],
            "demo": [".venv/bin/gptools", "run", "params/demo.yaml"],
        }
        usages = {name: measured(*command, folder=clone) for name, command in steps.items()}
    show([{"step": name, "seconds": usage.seconds, "peak_gb": usage.peak_gb} for name, usage in usages.items()])
