"""Time whole jobs with each piece of `_numerics` that stands in for a library, and then with the library in its place.

A piece stays only if some job gains 1.5 times. Times are CPU seconds on one core, on simulated data.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import simulated
from bed_reader import open_bed
from harness import cpu_timed, show
from sklearn.ensemble import RandomForestRegressor

import gptools
from gptools._numerics.correlation import correlations
from gptools.genotypes.calls import PackedCalls


class SklearnTrees:
    most_candidates = 1

    def __init__(self, fold):
        self.fold, self.kept = fold, []

    def score(self, candidates):
        x, n = np.vstack([*self.kept, candidates[0]]).T, len(self.fold.y_train)
        forest = RandomForestRegressor(100, min_samples_split=6, random_state=1).fit(x[:n], self.fold.y_train)
        return correlations(forest.predict(x[n:])[None], self.fold.y_valid)

    def accept(self, markers):
        self.kept.append(markers)


def sklearn_forest(*, n_trees):
    return RandomForestRegressor(n_trees, max_features=1 / 3, min_samples_split=6, random_state=1)


def full_eigh(values, vector):
    roots, columns = np.linalg.eigh(np.diag(values) + np.outer(vector, vector))
    return roots, columns.T


def bed_reader_calls(calls, rows):
    bed = open_bed(calls.rows.path, *calls.shape[::-1], skip_format_check=True, num_threads=1)
    return bed.read(np.s_[:, rows], "int8").T


def forest(g, y):
    return gptools.models.RandomForest(n_trees=50).fit(g, y).predict(g)


def gblup_folds(g, y):
    return gptools.cross_validate(g, y, folds=5)


def score_candidates(g, y):
    return gptools.models.RRBLUP().fit(g, y.iloc[:200]).predict(g)


def select(g, y, method, count):
    ranking = gptools.gwas.rank_markers(gptools.gwas.mlm(g, y))
    return gptools.selection.forward_select(g, y, ranking[:count], method=method, stop_share=1)


LIBRARIES = {
    "forest": partial(patch, "gptools.models.RandomForest", sklearn_forest),
    "BTS trees": partial(patch.dict, "gptools.selection.forward.SCORERS", bts=SklearnTrees),
    "band reduction": partial(patch, "gptools._numerics.factors.MOST_FOR_TRIDIAGONAL", np.inf),  # SciPy's dsytrd
    "bit counts": partial(patch, "gptools.kinship.products._mostly_whole", lambda g: False),
    "bed unpacking": partial(patch.object, PackedCalls, "__getitem__", bed_reader_calls),
    "secular equation": partial(patch, "gptools.selection.rrb.rank_one_eigh", full_eigh),
}
JOBS = [  # name, function, lines, markers, and the piece to replace
    ("forest of 50 trees", forest, 400, 5000, "forest"),
    ("BTS of 15 markers", partial(select, method="bts", count=15), 400, 5000, "BTS trees"),
    ("RRB selection", partial(select, method="rrb", count=5000), 400, 5000, "secular equation"),
    ("5-fold GBLUP", gblup_folds, 1100, 50_000, "bit counts"),
    ("5-fold GBLUP", gblup_folds, 4000, 20_000, "band reduction"),
    ("RRBLUP on 200 lines, scoring all", score_candidates, 4000, 20_000, "bed unpacking"),
]


def seconds(job, stem):
    """From the files on."""
    return cpu_timed(lambda: job(gptools.read_genotypes(stem), gptools.read_phenotypes(f"{stem}.tsv")["y"]))[0]


def compare(folder, name, job, n, m, piece):
    seconds(job, simulated.files(folder, 60, 200, missing=0.01))  # loads the compiled code
    stem = simulated.files(folder, n, m, missing=0.01)
    own = seconds(job, stem)
    with LIBRARIES[piece]():
        library = seconds(job, stem)
    times = {"own_s": own, "library_s": library, "gain": library / own}
    return {"piece": piece, "job": name, "lines": n, "markers": m, **times}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pieces", nargs="*", choices=LIBRARIES, help="by default all")
    os.environ["GPTOOLS_CORES"] = "1"
    wanted = parser.parse_args().pieces or LIBRARIES
    with tempfile.TemporaryDirectory() as scratch:
        show([compare(Path(scratch), *job) for job in JOBS if job[-1] in wanted])
