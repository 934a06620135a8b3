"""Predictive ability for yield within SoyNAM's families, with and without `groups`, after mean imputation."""

import numpy as np
import pandas as pd
from harness import shared, show

import gptools
from gptools import models
from gptools.training import Training

TRAINING_LINES = 4000
MODELS = {
    "GBLUP": models.GBLUP(),
    "RKHS": models.RKHS(),
    "BayesR": models.BayesianRegression(),
    "Ensemble": models.Ensemble(),
    "XGBoost": models.XGBoost(n_iter=0),
    "RF": models.RandomForest(n_trees=300),
}


def within_families(observed, predicted, family):
    both = pd.DataFrame({"observed": observed, "predicted": predicted})
    return (both - both.groupby(family).transform("mean")).corr().iloc[0, 1]


def main():
    g = gptools.read_genotypes(shared() / "data/soynam/genotypes.csv.gz")
    lines = pd.read_csv(shared() / "data/soynam/line_means.csv", index_col=0).dropna(subset="yield")
    lines, rng = lines[lines.index.isin(g.samples)], np.random.default_rng(1)
    held_out = {
        "random lines": rng.permutation(len(lines)) >= TRAINING_LINES,
        "whole families": lines["family"].isin(rng.choice(lines["family"].unique(), 10, replace=False)),
    }
    rows = []
    for split, held in held_out.items():
        test, new = lines[held], g.select(samples=lines.index[held])
        for groups, names in ((None, ["GBLUP"]), (lines["family"], MODELS)):
            training = Training.of(g, lines["yield"][~held], groups=groups)
            rows.append({"held_out": split, "groups": groups is not None})
            for name in names:
                model = MODELS[name].fit_training(training)
                rows[-1][name] = within_families(test["yield"], model.predict(new), test["family"])
            rows[-1]["reliability"] = MODELS["GBLUP"].reliability(new).mean()
    show(rows)


if __name__ == "__main__":
    main()
