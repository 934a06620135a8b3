"""The common jobs, from a bed file, beside PANICLE, JanusX, GEMMA and plink2, on all cores."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import simulated
from harness import measured, show

from gptools._util.parallel import cores

HERE = Path(__file__).parent.absolute()
INPUTS = {
    "1,110 x 250,000, outbred": (1110, 250_000, {}),
    "1,110 x 250,000, inbred, 2% missing": (1110, 250_000, {"inbred": True, "missing": 0.02}),
    "300 x 10,000, outbred": (300, 10_000, {}),
}
REPEATS, TOO_SLOW_TO_REPEAT = 2, 12  # The quicker run counts; seconds

Program = Callable[[Path], dict[str, object]]


def peer(name: str) -> str | None:
    """A program from the peers' environment, or else from PATH."""
    return (
        shutil.which(name, path=os.environ.get("GPTOOLS_PEERS", ""))
        or (name != "python" and shutil.which(name))
        or None
    )


def script(python: str, path: Path, job: str, p_values: Callable[[Path], object] | None) -> Program:
    def run(folder: Path) -> dict[str, object]:
        whole = measured(python, path, job, "d", 1, folder=folder)
        warm = float(measured(python, path, job, "d", 2, folder=folder).output.split()[-1])
        return {
            "process_s": whole.seconds,
            "warm_s": warm,
            "peak_gb": whole.peak_gb,
            "p": p_values and p_values(folder),
        }

    return run


def ours(job: str) -> Program:
    read = (lambda folder: pd.read_feather(folder / "p.arrow")["p"]) if job in ("mlm", "farmcpu") else None
    return script(sys.executable, HERE / "jobs.py", job, read)


def panicle(job: str) -> Program | None:
    python = peer("python")
    return (
        script(python, HERE / "peers/with_panicle.py", job, lambda at: np.load(at / "panicle.npy")) if python else None
    )


def janusx(verb: str, *options: object) -> Program | None:
    """Its warm time is the one that it reports itself, which leaves out starting Python and its imports."""

    def run(folder: Path) -> dict[str, object]:
        files = ["-bfile", "d", "-p", "d.tsv", "-o", "out"]
        whole = measured(peer("jx"), verb, *files, *options, "-maf", 0, "-geno", 1, "-t", cores(), folder=folder)
        warm = float(re.findall(r"wall time\s*:\s*([\d.]+)", whole.output, re.IGNORECASE)[-1])
        tables = list(folder.glob("out/d.y.*mm.tsv")) + list(folder.glob("out/d.y.farmcpu.tsv"))
        p = by_marker(folder, pd.read_csv(tables[0], sep="\t", index_col="snp")["pwald"]) if tables else None
        return {"process_s": whole.seconds, "warm_s": warm, "peak_gb": whole.peak_gb, "p": p}

    return run if peer("jx") else None


def gemma(folder: Path) -> dict[str, object]:
    """Its score test, like the others, estimates the variances once. It is spared the PCs."""
    pd.read_csv(folder / "d.tsv", sep="\t")["y"].to_csv(folder / "y.txt", header=False, index=False)
    common = [peer("gemma"), "-bfile", "d", "-p", "y.txt", "-maf", 0, "-miss", 1, "-o", "d"]
    steps = [measured(*common, *step, folder=folder) for step in (["-gk", 1], ["-k", "output/d.cXX.txt", "-lmm", 3])]
    p = by_marker(folder, pd.read_csv(folder / "output/d.assoc.txt", sep="\t", index_col="rs")["p_score"])
    return {"process_s": sum(step.seconds for step in steps), "peak_gb": max(step.peak_gb for step in steps), "p": p}


def plink2(folder: Path) -> dict[str, object]:
    options = ["--bfile", "d", "--make-rel", "cov", "meanimpute", "bin", "--threads", cores()]
    whole = measured(peer("plink2"), *options, folder=folder)
    return {"process_s": whole.seconds, "peak_gb": whole.peak_gb}


def by_marker(folder: Path, values: pd.Series) -> pd.Series:
    return values.reindex(pd.read_csv(folder / "d.bim", sep="\t", header=None)[1])


def best_of(program: Program, stem: Path) -> dict[str, object]:
    """Each run gets its own copy of the files, since some programs leave a cache beside them."""
    runs = []
    while len(runs) < REPEATS and not (runs and runs[0]["process_s"] > TOO_SLOW_TO_REPEAT):
        with tempfile.TemporaryDirectory() as folder:
            for suffix in (".bed", ".bim", ".fam", ".tsv"):
                shutil.copy(stem.with_suffix(suffix), Path(folder, f"d{suffix}"))
            runs.append(program(Path(folder)))
    return runs[0] | {name: min(run[name] for run in runs) for name in runs[0] if name.endswith("_s")}


def compare(folder: Path) -> None:
    """Mixed-model GWAS, FarmCPU, 5-fold GBLUP and the kinship, beside the fastest other programs."""
    for number, (label, (n, m, options)) in enumerate(INPUTS.items()):
        jobs = {
            "mixed model": {
                "gptools": ours("mlm"),
                "PANICLE": panicle("mlm"),
                "JanusX": janusx("gwas", "-fvlmm", "-q", 3, "-force-model"),
                "GEMMA": peer("gemma") and number != 1 and gemma,
            },
            "FarmCPU": {
                "gptools": ours("farmcpu"),
                "PANICLE": panicle("farmcpu"),
                "JanusX": janusx("gwas", "-farmcpu", "-q", 3),
            },
            "5-fold GBLUP": {
                "gptools": ours("gblup-folds"),
                "gptools, five fits": ours("gblup-fits"),
                "JanusX": janusx("gs", "-BLUP", "-cv", 5),
            },
            "kinship": {"gptools": ours("kinship"), "plink2": peer("plink2") and plink2},
        }
        stem, rows = simulated.files(folder, n, m, **options), []
        measured(sys.executable, HERE / "jobs.py", "gblup-fits", stem, 1)  # Compiles what is not compiled yet.
        for job, programs in jobs.items():
            found = {name: best_of(program, stem) for name, program in programs.items() if program}
            own = found["gptools"]
            for name, run in found.items():
                row = {"job": job, "program": name} | {key: value for key, value in run.items() if key != "p"}
                row |= {f"{key[:-2]}_ratio": run[key] / own[key] for key in run if key.endswith("_s")}
                if run.get("p") is not None:
                    scores = -np.log10(np.array([own["p"], run["p"]], float).clip(1e-300))
                    row["r_of_log_p"] = pd.DataFrame(scores.T).corr().iloc[0, 1]
                rows.append(row)
        print(f"\n{label}")
        show(rows)
