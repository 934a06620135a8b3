"""One job through gptools' functions, from the files on: JOB STEM CALLS. Prints the seconds of the last call."""

import sys
import time

import gptools


def fold_by_fold(g, y):
    return [gptools.models.GBLUP().fit(g, y.drop(y.index[fold::5])).predict(g[fold::5]) for fold in range(5)]


def select(g, y, method):
    return gptools.selection.forward_select(g, y, gptools.gwas.rank_markers(gptools.gwas.mlm(g, y)), method=method)


def regions(g, y):
    trees = {"n_estimators": 60, "max_depth": 2, "learning_rate": 0.02, "subsample": 0.8, "colsample_bytree": 0.6}
    training, model = gptools.training.Training.of(g, y), gptools.models.XGBoost(n_iter=0, params=trees)
    gains = gptools.regions.gains(gptools.regions.fit_on_all_markers(model, training))
    found = gptools.regions.find_regions(gains, max_gap=10**7)
    return gptools.regions.recurrence(found, model, training, max_gap=10**7)


def fit(kind, *arguments, **settings):
    return lambda g, y: getattr(gptools.models, kind)(*arguments, **settings).fit(g, y).predict(g)


JOBS = {
    "mlm": lambda g, y: gptools.gwas.mlm(g, y, n_pcs=3),
    "farmcpu": lambda g, y: gptools.gwas.farmcpu(g, y, n_pcs=3, bins="static"),
    "gblup-folds": lambda g, y: gptools.cross_validate(g, y, folds=5),
    "gblup-fits": fold_by_fold,
    "kinship": lambda g, y: gptools.kinship.kinship(g),
    "qc": lambda g, y: (gptools.qc.marker_summary(g), gptools.qc.sample_summary(g), gptools.split.near_identical(g)),
    "rrb": lambda g, y: select(g, y, "rrb"),
    "bts": lambda g, y: select(g, y, "bts"),
    "rkhs": fit("RKHS"),
    "bayes": fit("BayesianRegression"),
    "ensemble": fit("Ensemble"),
    "xgboost": fit("XGBoost"),
    "rf": fit("RandomForest", max_markers=5000),
    "dnn": fit("Network", "gill_dnn", learning_rate=0.002, max_markers=5000),
    "cnn": fit("Network", "gill_cnn", max_markers=5000),
    "regions": regions,
    "panel": lambda g, y: gptools.design_panel(g, y, size=384),
    "reliability": lambda g, y: gptools.models.GBLUP().fit(g, y).reliability(g),
    "learning-curve": lambda g, y: gptools.planning.learning_curve(gptools.training.Training.of(g, y)),
}

if __name__ == "__main__":
    job, stem, calls = sys.argv[1:]
    for _ in range(int(calls)):
        start = time.perf_counter()
        result = JOBS[job](gptools.read_genotypes(f"{stem}.bed"), gptools.read_phenotypes(f"{stem}.tsv")["y"])
        seconds = time.perf_counter() - start
    if job in ("mlm", "farmcpu"):
        result[["p"]].to_feather("p.arrow")
    print(seconds)
