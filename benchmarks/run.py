"""Time every feature, through each interface and beside the peers. The whole takes some hours on two cores.

A peer that is not installed is left out, and so are the parts on real data unless GPTOOLS_SHARED is set.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import against_peers
import interfaces
import whole_studies

METHOD_SCRIPTS = (
    "selection.py",
    "bts.py",
    "combining_ability.py maize",
    "networks.py",
    "bayes.py",
    "several_traits.py gemma sparse simulated",
    "xgboost_search.py",
    "panels.py speed",
    "imputation.py",
    "low_density.py rice",
    "low_density.py wide",
    "single_step.py",
    "families.py",
)


def methods(folder: Path) -> None:
    """Single methods against R, scikit-learn, Keras, cyvcf2 and plink2."""
    for line in (
        "reading.py",
        "long_reports.py",
        "crosses.py",
        "selection_index.py",
        "combining_ability.py simulated million",
        "own_kernels.py",
        "trial_means.py",
        *((*METHOD_SCRIPTS, f"real_trials.py {shlex.quote(str(folder))}") if "GPTOOLS_SHARED" in os.environ else ()),
    ):
        print(f"\n{line}", flush=True)
        subprocess.run([sys.executable, *shlex.split(line)], cwd=Path(__file__).parent, check=False)


PARTS = {
    "peers": against_peers.compare,
    "interfaces": interfaces.compare,
    "growth": whole_studies.growth,
    "wide": whole_studies.wide,
    "tall": whole_studies.tall,
    "rice": whole_studies.rice,
    "demo": whole_studies.demo,
    "methods": methods,
}

if __name__ == "__main__":
    listing = "\n".join(f"  {name:<11} {part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        description=f"{__doc__}\nparts:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default all")
    parser.add_argument("--data", type=Path, help="a folder in which to keep the simulated files for later runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"There is no part {min(unknown)}.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.parts or PARTS:
            print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
            PARTS[name]((arguments.data or Path(scratch)).absolute())
