"""What the benchmarks share: the data folder, timing, peers in R, and the table of results."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import gptools

ONE_THREAD = dict.fromkeys(("GPTOOLS_CORES", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def shared() -> Path:
    """The folder of real data and reference results."""
    if "GPTOOLS_SHARED" not in os.environ:
        sys.exit("Set GPTOOLS_SHARED to the folder that holds data/ and reference/.")
    return Path(os.environ["GPTOOLS_SHARED"])


def timed(job: Callable[[], Any], *, repeats: int = 1) -> tuple[float, Any]:
    """The shortest wall time of `job` in seconds, and its result."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        best = min(best, time.perf_counter() - start)
    return best, result


def cpu_timed(job: Callable[[], Any], *, repeats: int = 1) -> tuple[float, Any]:
    """The least CPU time of `job` in seconds, over all of this process's threads, and its result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return min(times), result


def run_r(script: str, *arguments: object) -> str:
    """Run a script from `peers/` on one thread and return what it prints."""
    rscript = shutil.which(os.environ.get("GPTOOLS_RSCRIPT", "Rscript"))
    if not rscript:
        sys.exit("Rscript was not found. Put it on PATH or name it in GPTOOLS_RSCRIPT.")
    command = [rscript, str(Path(__file__).parent / "peers" / script), *map(str, arguments)]
    return subprocess.run(command, env=os.environ | ONE_THREAD, check=True, stdout=subprocess.PIPE, text=True).stdout


def show(rows: list[dict[str, Any]]) -> None:
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format), flush=True)


def rice_height() -> tuple[gptools.Genotypes, pd.Series, pd.Index, pd.Series]:
    """The reference's genotypes, training heights, GWAS ranking and folds."""
    folder = shared() / "reference/rice_height"
    samples = pd.read_csv(folder / "samples.tsv", sep="\t", dtype={"sample": str}, index_col="sample").query("fold > 0")
    ranking = pd.Index(pd.read_csv(folder / "gwas_mlm.tsv.gz", sep="\t").sort_values("p", kind="stable")["marker"])
    return gptools.read_genotypes(folder / "filled.bed"), samples["height"], ranking, samples["fold"]
