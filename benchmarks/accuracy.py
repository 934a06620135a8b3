"""The accuracy of the Ensemble and of its members, against GBLUP.

reference  the 11 traits and 5 folds of reference/accuracy, beside rrBLUP's and BGLR's results
fresh      the same traits in newly drawn folds
other      every maize and potato trait, in newly drawn folds
simulated  additive and epistatic traits, scored against the true genetic values of new lines
"""

import argparse
from functools import cache

import numpy as np
import pandas as pd
from harness import shared, show
from real_traits import read

from gptools import models, simulate
from gptools._numerics.folds import draw_folds
from gptools._util.parallel import parallel_map
from gptools.training import Training

MODELS = ("GBLUP", "BayesianRegression", "RKHS", "Ensemble")
SCENARIOS = {  # training lines, then the trait's settings. Every marker is a QTL unless said otherwise.
    "additive, 50 lines": (50, {}),
    "additive, 200 lines": (200, {}),
    "additive, 200 lines, h2 0.2": (200, {"h2": 0.2}),
    "additive, 600 lines": (600, {}),
    "additive, 300 lines, new families": (300, {}),
    "additive, 200 lines, 100 QTL": (200, {"n_qtl": 100}),
    "additive, 200 lines, 10 QTL": (200, {"n_qtl": 10}),
    "half epistatic, 600 lines, 100 QTL": (600, {"n_qtl": 100, "epistasis": 0.5}),
}
NEW_LINES, REPLICATES = 400, 20


@cache
def dataset(name):
    """Genotypes without the nearly constant markers, which the reference drops too, and phenotypes."""
    g, table = read(name)
    spread = g.filled().dosages().std(axis=1, ddof=1)
    return g.take(markers=spread >= 0.14), table


def reference_folds():
    """For each (dataset, trait), the fold of each sample."""
    table = pd.read_csv(shared() / "reference/accuracy/folds.tsv", sep="\t", dtype={"sample": str})
    return {key: rows.set_index("sample")["fold"] for key, rows in table.groupby(["dataset", "trait"])}


def scores(g, y, target, groups=None):
    """Each model's r with `target` after learning from `y`."""
    training, new = Training.of(g, y, groups=groups), g.select(samples=target.index)
    return {
        name: np.corrcoef(getattr(models, name)().fit_training(training).predict(new), target)[0, 1] for name in MODELS
    }


def cross_validate(name, trait, assignments):
    g, table = dataset(name)
    splits = [(fold.index[fold != k], fold.index[fold == k]) for fold in assignments for k in fold.unique()]
    results = parallel_map(lambda split: scores(g, table[trait][split[0]], table[trait][split[1]]), splits)
    return {"dataset": name, "trait": trait, **pd.DataFrame(results).mean()}


def drawn(name, trait, seed, repeats):
    samples = dataset(name)[1][trait].dropna().index
    return [pd.Series(draw_folds(len(samples), 5, seed=[seed, repeat]), samples) for repeat in range(repeats)]


def simulated(scenario, seed):
    n, settings = SCENARIOS[scenario]

    def replicate(number):
        own = seed * REPLICATES + number
        lines = simulate.population(n_samples=n + NEW_LINES, n_families=14, inbred=number % 2 == 0, seed=own)
        trait = simulate.trait(lines.genotypes, **{"h2": 0.5, "n_qtl": 2000, **settings}, seed=own)
        by_family = "new families" in scenario
        order = np.arange(n + NEW_LINES) if by_family else np.random.default_rng(own).permutation(n + NEW_LINES)
        y, truth = trait.phenotype.iloc[order[:n]], trait.genetic_value.iloc[order[n:]]
        return scores(lines.genotypes, y, truth, lines.family if by_family else None)

    results = pd.DataFrame(parallel_map(replicate, range(REPLICATES)))
    return {"scenario": scenario, **results.mean(), "se_of_gain": (results["Ensemble"] - results["GBLUP"]).sem()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", default="reference", choices=["reference", "fresh", "other", "simulated"])
    parser.add_argument("--seed", type=int, default=1, help="of the new folds or the simulation")
    parser.add_argument("--repeats", type=int, default=1, help="how often new folds are drawn")
    options = parser.parse_args()

    if options.data == "simulated":
        table = pd.DataFrame(simulated(scenario, options.seed) for scenario in SCENARIOS)
    elif options.data == "reference":
        table = pd.DataFrame(cross_validate(*key, [folds]) for key, folds in reference_folds().items())
        peers = pd.read_csv(shared() / "reference/accuracy/baselines.tsv", sep="\t")
        table = peers.drop(columns="n").rename(columns={"gblup": "rrblup"}).merge(table)
    else:
        others = ((name, trait) for name in ("maize", "potato") for trait in dataset(name)[1] if trait[:3] != "Grp")
        keys = reference_folds() if options.data == "fresh" else others
        table = pd.DataFrame(cross_validate(*key, drawn(*key, options.seed, options.repeats)) for key in keys)

    table["gain"] = table["Ensemble"] - table["GBLUP"]
    show(table.round(4).to_dict("records"))
    if "dataset" in table:
        means = table.groupby("dataset").mean(numeric_only=True)
        means.loc["all"] = table.mean(numeric_only=True)
        print()
        show(means.round(4).reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
