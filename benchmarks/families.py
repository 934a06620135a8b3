"""What `groups` does to predictive ability within families, and to reliabilities.

Usage: python families.py [soynam] [simulated]
"""

import sys

import numpy as np
import pandas as pd
from harness import shared, show

import gptools
from gptools import models, simulate
from gptools.training import Training

TRAINING_LINES, REPEATS = 4000, 40
MODELS = {
    "GBLUP": models.GBLUP(),
    "RKHS": models.RKHS(),
    "BayesR": models.BayesianRegression(),
    "Ensemble": models.Ensemble(),
    "XGBoost": models.XGBoost(n_iter=0),
    "RF": models.RandomForest(n_trees=300),
}


def within(table: pd.DataFrame, family: pd.Series) -> pd.DataFrame:
    return table - table.groupby(family).transform("mean")


def soynam() -> None:
    """Yield after mean imputation. The measured reliability is r squared over the heritability, within families."""
    g = gptools.read_genotypes(shared() / "data/soynam/genotypes.csv.gz")
    lines = pd.read_csv(shared() / "data/soynam/line_means.csv", index_col=0).dropna(subset="yield")
    lines, rng = lines[lines.index.isin(g.samples)], np.random.default_rng(1)
    held_out = {
        "random lines": rng.permutation(len(lines)) >= TRAINING_LINES,
        "whole families": lines["family"].isin(rng.choice(lines["family"].unique(), 10, replace=False)),
    }
    for split, held in held_out.items():
        table, new, y = lines.loc[held, ["yield"]], g.select(samples=lines.index[held]), lines["yield"][~held]
        plain = models.GBLUP().fit(g, y)
        table["GBLUP without groups"] = plain.predict(new)
        training = Training.of(g, y, groups=lines["family"])
        for name, model in MODELS.items():
            table[name] = model.fit_training(training).predict(new)
        table = within(table, lines["family"])
        observed = table.pop("yield")
        r = table.corrwith(observed)
        draws = (table.iloc[rng.integers(len(table), size=len(table))].corrwith(observed) for _ in range(200))
        errors = pd.DataFrame(draw - draw["GBLUP"] for draw in draws).std()
        rows = {name: {"held out": split, "model": name, "r": r[name], "SE from GBLUP": errors[name]} for name in table}
        heritability = 1 - MODELS["GBLUP"].residual_variance_ / within(y.to_frame(), lines["family"]).var().item()
        for name, model in ("GBLUP without groups", plain), ("GBLUP", MODELS["GBLUP"]):
            rows[name] |= {"stated": model.reliability(new).mean(), "measured": r[name] ** 2 / heritability}
            rows[name]["slope"] = observed.cov(table[name]) / table[name].var()
        show(list(rows.values()))


def simulated() -> None:
    """12 families of 40, half of each for training. Their own effects have 0 or 0.5 of the phenotypes' SD."""
    rows = []
    for size in 0, 0.5:
        for seed in range(REPEATS):
            population = simulate.population(n_samples=480, n_markers=1000, n_families=12, seed=seed)
            g, family = population.genotypes, population.family
            trait = simulate.trait(g, h2=0.4, n_qtl=100, seed=seed)
            places = np.random.default_rng([seed, 1]).normal(size=12)[pd.factorize(family)[0]]
            y = trait.phenotype + size * trait.phenotype.std() * places
            for name in "GBLUP", "RKHS":
                table = trait.genetic_value[1::2].to_frame("truth")
                for column, groups in ("without", None), ("with", family):
                    table[column] = MODELS[name].fit(g, y[::2], groups=groups).predict(g[1::2])
                for scope, values in ("all lines", table), ("within families", within(table, family)):
                    r = values.corr()["truth"]
                    row = {"without groups": r["without"], "gain": r["with"] - r["without"]}
                    rows.append({"family effects": size, "model": name, "accuracy in": scope, **row})
    runs = pd.DataFrame(rows).groupby(["family effects", "model", "accuracy in"])
    show(runs.mean().assign(SE=runs["gain"].sem()).reset_index().to_dict("records"))


if __name__ == "__main__":
    for part in soynam, simulated:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{part.__doc__}")
            part()
