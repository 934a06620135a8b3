"""BayesianRegression against BGLR's BayesB (1,500 iterations, 500 of burn-in) on one fold of three traits.

Times are CPU seconds on one thread, after compilation. R's leave out its start and the reading of the data.
One fold's r is noisy: accuracy.py compares the two on 55 folds.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
from accuracy import dataset, reference_folds
from harness import cpu_timed, run_r, show

from gptools.models import BayesianRegression

CASES = [("wheat", "yield_env1"), ("rice", "Plant height"), ("mice", "Biochem.HDL")]


def compare(name, trait, fold):
    g, table = dataset(name)
    y, held_out = table[trait][fold.index], (fold == 1).to_numpy()
    seconds, model = cpu_timed(lambda: BayesianRegression().fit(g, y[~held_out]), repeats=3)
    seen = model.view(g.select(samples=fold.index))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "fold.bin")
        np.column_stack([y.mask(held_out), seen.to_numpy()]).astype(np.float32).tofile(file)
        peer_seconds, *peer = map(float, run_r("bayes.R", file, len(y)).split())
    r = np.corrcoef([y[held_out], model.predict(seen[held_out]), peer])
    size = f"{(~held_out).sum():,} x {len(g.markers):,}"
    times = {"seconds": seconds, "bglr_seconds": peer_seconds, "ratio": peer_seconds / seconds}
    return {"dataset": name, "size": size, **times, "r": r[0, 1], "bglr_r": r[0, 2], "agreement": r[1, 2]}


def main():
    os.environ["GPTOOLS_CORES"] = "1"
    folds = reference_folds()
    show([compare(*case, folds[case]) for case in CASES])


if __name__ == "__main__":
    main()
