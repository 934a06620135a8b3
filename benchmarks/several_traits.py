"""MultiTrait: against GEMMA and BGLR, and on simulated tables where structure matters.

Name the parts to run; by default all. Times are CPU seconds on one thread. Those of GEMMA include reading the
kinship, and ours computing it; BGLR's are of the fit alone. A peer that is not installed is left out.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import ONE_THREAD, cpu_timed, run_r, shared, show

import gptools
from gptools import simulate
from gptools.kinship import kinship, pooled
from gptools.models import GBLUP, MultiTrait


def reference(name, **options):
    return pd.read_csv(shared() / "reference/multi_trait" / name, sep="\t", **{"index_col": 0} | options)


def real(name):
    """Genotypes, their table, and the fold of each cell."""
    folds = reference(f"{name}_cell_folds.tsv").rename(index=str)
    if name == "wheat":
        file, y = "wheat/genotypes.csv", pd.read_csv(shared() / "data/wheat/phenotypes.csv", index_col=0)
    else:
        file, y = "potato_trials/genotypes.csv.gz", reference("potato_location_means.tsv")
    g = gptools.read_genotypes(shared() / "data" / file)
    return g, y.rename(index=str).loc[g.samples, folds.columns], folds.loc[g.samples]


def scaled_kinship(g):
    matrix = kinship(g)
    return matrix / matrix.diagonal().mean()


def each_alone(g, y):
    return pd.DataFrame({name: GBLUP().fit(g, y[name]).predict(g) for name in y}, g.samples)


def mean_r(predicted, truth, cells):
    return truth.where(cells).corrwith(predicted).mean()


def gemma():
    """Wheat's covariances, and the time beside GEMMA's for its null model."""
    (g, y, _), theirs = real("wheat"), reference("wheat_covariances.tsv", index_col=[0, 1])
    seconds, model = cpu_timed(lambda: MultiTrait().fit(g, y), repeats=5)
    row = {"largest_difference": np.abs(np.vstack(model.covariances_) - theirs.to_numpy()).max(), "seconds": seconds}
    if shutil.which("gemma"):
        with tempfile.TemporaryDirectory() as folder:
            np.savetxt(Path(folder, "k"), scaled_kinship(g), "%.8g")
            np.savetxt(Path(folder, "y"), y, "%.8g")
            Path(folder, "g").write_text(", ".join(["one", "A", "T", *map(str, np.arange(len(g)) % 3)]) + "\n")
            command, used = ["gemma", "-g", "g", "-p", "y", "-k", "k", "-lmm", "-n", *"1234"], []
            for _ in range(3):
                before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
                subprocess.run(command, cwd=folder, env=os.environ | ONE_THREAD, check=True, capture_output=True)
                used.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        row |= {"gemma_seconds": min(used), "ratio": min(used) / seconds}
    show([row])


def sparse():
    """Sparse testing on the reference folds of cells. Times are those of the first fold."""
    rows = []
    for name in ("wheat", "potato"):
        g, y, folds = real(name)
        g, scores = pooled(g), []
        for fold in range(1, 6):
            held, seen = folds == fold, y.mask(folds == fold)
            seconds, model = cpu_timed(lambda g=g, seen=seen: MultiTrait().fit(g, seen))
            scores.append([mean_r(model.completed_, y, held), mean_r(each_alone(g, seen), y, held), seconds])
        r, alone, _ = np.mean(scores, axis=0)
        rows.append({"data": name, "r": r, "gblup_r": alone, "seconds": scores[0][2]})
        if shutil.which(os.environ.get("GPTOOLS_RSCRIPT", "Rscript")):
            with tempfile.NamedTemporaryFile() as file:
                np.column_stack([y.mask(folds == 1), scaled_kinship(g)]).tofile(file.name)
                peer = float(run_r("multitrait.R", file.name, len(g)).split()[-1])
            rows[-1] |= {"bglr_seconds": peer, "ratio": peer / scores[0][2]}
    show(rows)


def simulated_table(genetic, residual, seed):
    """250 lines: their genotypes, genetic values and phenotypes."""
    g = pooled(simulate.population(n_samples=250, n_markers=600, seed=seed).genotypes)
    random, (values, vectors) = np.random.default_rng(seed), np.linalg.eigh(scaled_kinship(g))
    draws = [random.multivariate_normal(np.zeros(len(part)), part, len(g)) for part in (genetic, residual)]
    truth = pd.DataFrame(vectors * np.sqrt(values.clip(0)) @ draws[0], g.samples)
    return g, truth, truth + draws[1]


def simulated(repeats=6):
    """Accuracy (r with the true genetic value) in cells that were left empty, and for lines without any record."""
    loadings = np.column_stack([np.linspace(0.5, 0.9, 10), 0.4 * np.cos(np.arange(10))])
    environments = loadings @ loadings.T + np.diag(1 - np.square(loadings).sum(axis=1))
    cases = {
        "10 environments, 2 factors": (0.4 * environments, 0.6 * np.eye(10), 0.5),
        "2 uncorrelated traits": (0.4 * np.eye(2), 0.6 * np.eye(2), 0.2),
        "4 uncorrelated traits": (0.4 * np.eye(4), 0.6 * np.eye(4), 0.2),
        "10 uncorrelated traits": (0.4 * np.eye(10), 0.6 * np.eye(10), 0.2),
    }
    rows = []
    for case, (genetic, residual, empty) in cases.items():
        for seed in range(1, repeats + 1):
            g, truth, y = simulated_table(genetic, residual, seed)
            random = np.random.default_rng(seed + 100)
            held, new = random.random(y.shape) < empty, random.random((len(y), 1)).repeat(y.shape[1], axis=1) < 0.2
            seen = y.mask(held | new)
            predicted = {"GBLUP": each_alone(g, seen)}
            for name, order in {"default": None, "unstructured": "unstructured"}.items():
                predicted[name] = pd.DataFrame(MultiTrait(order).fit(g, seen).predict(g), g.samples)
            for question, cells in {"empty cells": held & ~new, "new lines": new}.items():
                scores = {name: mean_r(values, truth, cells) for name, values in predicted.items()}
                rows.append({"case": case, "question": question, **scores})
    show(pd.DataFrame(rows).groupby(["case", "question"], sort=False).mean().reset_index().to_dict("records"))


if __name__ == "__main__":
    os.environ["GPTOOLS_CORES"] = "1"
    for part in (gemma, sparse, simulated):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{part.__doc__}", flush=True)
            part()
