"""Score BTS candidates against R's randomForest and ranger, and fit whole forests against scikit-learn.

Times are CPU seconds on one thread, after compilation. R's leave out its start and the reading of the data.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import cpu_timed, run_r, shared, show
from sklearn.ensemble import RandomForestRegressor

import gptools
from gptools._numerics.folds import draw_folds
from gptools.models import RandomForest
from gptools.selection.bts import BootstrapTrees
from gptools.selection.scorer import Fold

N_ACCEPTED = 49
CASES = [  # data, phenotype file, trait, training samples, validation samples, candidates timed
    ("rice", "phenotypes.txt", "Plant height", 204, 102, 40),
    ("mice", "phenotypes.csv", "Obesity.BodyLength", 1128, 282, 10),
]


def candidates(g, y, ranking, n_train, n_candidates):
    """Every tenth marker of the GWAS ranking makes the model, as near copies of a marker are rarely accepted."""
    x = g.select(markers=ranking[::10][: N_ACCEPTED + n_candidates]).dosages()
    scorer = BootstrapTrees(Fold(y[:n_train], np.ones(n_train), y[n_train:], np.random.SeedSequence(1)))
    scorer.accept(x[:N_ACCEPTED])
    seconds, r = cpu_timed(lambda: scorer.score(x[N_ACCEPTED:, None]), repeats=3)
    results = [("gptools", seconds / n_candidates, r.mean())]
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(np.vstack([y, x]).T).to_csv(Path(folder, "fold.csv"), index=False)
        results += map(str.split, run_r("bts.R", Path(folder, "fold.csv"), n_train, N_ACCEPTED).splitlines())
    return [
        {"program": name, "ms_per_candidate": 1e3 * float(time), "ratio": float(time) / results[0][1], "r": float(r)}
        for name, time, r in results
    ]


def forests(g, y, n_train):
    """GMStool's forest, with 100 trees, on 5,000 evenly spaced markers."""
    x = g.take(markers=np.linspace(0, len(g.markers) - 1, 5000).astype(int)).to_numpy()
    peer = RandomForestRegressor(100, max_features=1 / 3, min_samples_split=6, random_state=1)
    for name, model, repeats in (("gptools", RandomForest(n_trees=100), 2), ("scikit-learn", peer, 1)):
        seconds, _ = cpu_timed(lambda model=model: model.fit(x[:n_train], y[:n_train]), repeats=repeats)
        yield {"program": name, "seconds": seconds, "r": np.corrcoef(model.predict(x[n_train:]), y[n_train:])[0, 1]}


def whole_selection(g, y, ranking):
    folds = pd.Series(draw_folds(len(y), 3), y.index)
    seconds, chosen = cpu_timed(lambda: gptools.selection.forward_select(g, y, ranking, method="bts", folds=folds))
    print(f"BTS selection in 3 folds: {seconds:.0f} s; markers a fold: {chosen.trace.groupby('fold').size().tolist()}")


def main():
    os.environ["GPTOOLS_CORES"] = "1"
    for name, file, trait, n_train, n_valid, n_candidates in CASES:
        g = gptools.read_genotypes(shared() / "data" / name / f"{name}.bed")
        phenotypes = gptools.read_phenotypes(shared() / "data" / name / file, "NSFTVID" if name == "rice" else None)
        y = phenotypes[trait].dropna().sample(n_train + n_valid, random_state=1)
        g = g.select(samples=y.index).filled()
        ranking = gptools.gwas.mlm(g, y).sort_values("p", kind="stable")["marker"].tolist()
        print(f"\n{name}: {n_train:,} training and {n_valid} validation samples")
        show(candidates(g, y.to_numpy(), ranking, n_train, n_candidates))
        show(list(forests(g, y.to_numpy(), n_train)))
        if name == "rice":
            whole_selection(g, y, ranking)


if __name__ == "__main__":
    main()
