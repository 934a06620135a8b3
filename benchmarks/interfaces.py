"""Every feature as a function, a notebook and a command, under the standard recipe."""

import sys
import tempfile
from pathlib import Path

import jobs
import simulated
from harness import gptools_command, measured, show, write_study

from gptools.study.config.stages import STAGES, packaged

SIZES = ((200, 1000), (500, 15_000))


def compare(folder: Path) -> None:
    """Each feature as a function, a notebook and a command, on a small and a larger input."""
    for n, m in SIZES:
        stem, rows = simulated.files(folder, n, m, inbred=True, missing=0.02, unphenotyped=n // 10), []
        with tempfile.TemporaryDirectory() as scratch:
            study = write_study(Path(scratch), stem)
            model = Path(scratch, "out/y/model")
            commands = {
                "check": ["check", study],
                **{name: ["run", study, "--stages", name] for name, spec in STAGES.items() if not spec.asked_by},
                "run, all up to date": ["run", study],
                "predict a file": ["predict", model, stem, "-o", "p.tsv"],
                "export": ["export", study, "exported"],
                "init": ["init", "new"],
                "formulas page": ["formulas"],
            }
            for name, arguments in commands.items():
                usage = gptools_command(*arguments, folder=Path(scratch))
                rows.append({"feature": name, "command_s": usage.seconds, "command_gb": usage.peak_gb})
                if name in STAGES:
                    notebook = packaged("notebooks") / STAGES[name].notebook
                    usage = measured(
                        sys.executable,
                        "-m",
                        "papermill",
                        notebook,
                        "o.ipynb",
                        "-p",
                        "study",
                        study,
                        folder=Path(scratch),
                    )
                    rows[-1] |= {"notebook_s": usage.seconds, "notebook_gb": usage.peak_gb}
            print(f"\n{n:,} x {m:,}")
            show(rows)
            show([function(name, stem, Path(scratch)) for name in jobs.JOBS if name != "bts" or m < 10_000])


def function(name: str, stem: Path, folder: Path) -> dict[str, object]:
    usage = measured(sys.executable, Path(jobs.__file__).absolute(), name, stem, 2, folder=folder)
    warm = float(usage.output.split()[-1])
    return {"function": name, "first_call_s": usage.seconds - warm, "warm_s": warm, "peak_gb": usage.peak_gb}
