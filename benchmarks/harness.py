"""What the benchmarks share: the data folder, timing, peers in R, and the table of results."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
import yaml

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
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format, na_rep=""), flush=True)


def rice_height() -> tuple[gptools.Genotypes, pd.Series, pd.Index, pd.Series]:
    """The reference's genotypes, training heights, GWAS ranking and folds."""
    folder = shared() / "reference/rice_height"
    samples = pd.read_csv(folder / "samples.tsv", sep="\t", dtype={"sample": str}, index_col="sample").query("fold > 0")
    ranking = pd.Index(pd.read_csv(folder / "gwas_mlm.tsv.gz", sep="\t").sort_values("p", kind="stable")["marker"])
    return gptools.read_genotypes(folder / "filled.bed"), samples["height"], ranking, samples["fold"]


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_gb: float
    """The resident memory of the process and all its children together, sampled 20 times a second."""
    output: str


def measured(*command: object, folder: Path | None = None) -> Usage:
    """Run a whole process."""
    with tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
        waiting = threading.Thread(target=process.communicate)
        waiting.start()
        while waiting.is_alive():
            with suppress(psutil.Error):  # A process ended while it was being read.
                peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
            waiting.join(0.05)
        seconds = time.perf_counter() - start
        log.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read()}")
        return Usage(seconds, peak / 1e9, log.read())


def gptools_command(*arguments: object, folder: Path | None = None) -> Usage:
    return measured(sys.executable, "-m", "gptools", *arguments, folder=folder)


def write_study(folder: Path, stem: Path, **settings: object) -> Path:
    """A study of a bed file, whose phenotypes lie beside it unless `settings` says otherwise."""
    content = {"genotypes": f"{stem}.bed", "phenotypes": f"{stem}.tsv", "output": "out", **settings}
    (folder / "study.yaml").write_text(yaml.safe_dump(content), encoding="utf-8")
    return folder / "study.yaml"
