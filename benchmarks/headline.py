"""Do the headline's interval and the paired difference's hold their level, and is the headline unbiased?

Each simulated study draws lines or whole families from a large population, and a new trait. The truth is the r of the
study's own fitted models on 1,500 other lines or, with families, on other families.
"""

import argparse

import numpy as np
import pandas as pd

from gptools import metrics, parallel, simulate, split, validation
from gptools.models import GBLUP, RKHS

N_LINES = 160
CANDIDATES = {"GBLUP": GBLUP(), "RKHS": RKHS()}


def one_study(population, n_families, h2, rng):
    g, family = population.genotypes, population.family
    trait = simulate.trait(g, h2=max(h2, 1e-12), n_qtl=rng.choice([10, 100]), seed=rng.integers(2**31))
    if n_families:
        members = family[family.isin(rng.choice(family.unique(), n_families, replace=False))]
        studied, groups = members.groupby(members).head(N_LINES // n_families).index, family
    else:
        members = family.sample(N_LINES, random_state=rng).sort_index()
        studied, groups = members.index, None
    new = g.select(samples=family.drop(members.index).sample(1500, random_state=rng).index)
    drawn = split.draw_split(studied, groups=groups, seed=rng.integers(2**31))
    samples = drawn.assign(phenotype=trait.phenotype, weight=1.0, group="all", cluster="all")
    data = validation.Dataset(g, samples, pd.DataFrame(index=studied))
    holdouts = [*data.folds, data.test]
    evaluation = validation.evaluate(CANDIDATES, holdouts)
    chosen = validation.recommended_predictions(evaluation.held_out, CANDIDATES)

    value = trait.genetic_value[new.samples].to_numpy()
    to_phenotype = np.sqrt(value.var() / (value.var() + 1 - h2))
    truth = dict.fromkeys([*CANDIDATES, validation.RECOMMENDED], 0.0)
    for (name, _, fold), model in evaluation.fitted.items():
        rows = evaluation.held_out.query("model == @name and fold == @fold")
        part = len(rows) / len(studied) * to_phenotype * metrics.correlation(value, model.predict(new))
        truth[name] += part
        truth[validation.RECOMMENDED] += part * np.array_equal(
            rows["predicted"], chosen["predicted"][chosen["fold"] == fold]
        )
    scores = metrics.score(pd.concat([evaluation.held_out, chosen])).set_index(["model", "split", "metric"])
    headline, gain = scores.loc[validation.RECOMMENDED, "all", "r"], scores.loc["RKHS", "all", "r_minus_gblup"]

    def covers(row, true):
        return np.nan if pd.isna(row["low"]) else float(row["low"] <= true <= row["high"])

    return {
        "true r": truth[validation.RECOMMENDED],
        "bias": headline["value"] - truth[validation.RECOMMENDED],
        "headline covers": covers(headline, truth[validation.RECOMMENDED]),
        "difference covers": covers(gain, truth["RKHS"] - truth["GBLUP"]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--families", type=int, nargs="+", default=[0, 40, 16, 8, 5, 3], help="0: lines are the units")
    options = parser.parse_args()
    many = simulate.population(n_samples=9000, n_markers=300, n_families=150, seed=11)
    few = simulate.population(n_samples=2000, n_markers=300, n_families=15, inbred=False, seed=12)
    for n_families in options.families:
        for h2 in (0, 0.5):
            seeds = [np.random.default_rng([n_families, int(10 * h2), study]) for study in range(options.studies)]
            setting = (many if n_families else few, n_families, h2)
            results = pd.DataFrame(parallel.parallel_map(lambda rng, setting=setting: one_study(*setting, rng), seeds))
            figures = ", ".join(f"{name} {value:.3f}" for name, value in results.mean().items())
            print(
                f"{n_families or 'no'} families, h2 {h2}: {figures}; SE of the bias {results['bias'].sem():.3f}",
                flush=True,
            )
