"""How far off is a forecast made from a quarter of the lines? Simulated populations, scored on further lines."""

import itertools

import numpy as np
import pandas as pd
from harness import show

from gptools import formulas, planning, simulate
from gptools._util.parallel import parallel_map
from gptools.models import GBLUP
from gptools.training import Training

SIZES = (400, 1000, 2000)
HERITABILITIES = (0.2, 0.5, 0.8)
REPLICATES = 3
TEST_LINES = 600
# Lines to a family, whether they are inbred, and whether whole families are held out.
STRUCTURES = {
    "large inbred families": (200, True, False),
    "small inbred families": (4, True, False),
    "outbred families": (40, False, False),
    "new families": (10, True, True),
}


def trial(seed, lines, h2, structure):
    family_size, inbred, grouped = STRUCTURES[structure]
    total = lines + TEST_LINES
    population = simulate.population(
        n_samples=total, n_markers=1500, n_families=total // family_size, n_chromosomes=10, inbred=inbred, seed=seed
    )
    g, family = population.genotypes, pd.factorize(population.family)[0]
    trait = simulate.trait(g, h2=h2, n_qtl=100, seed=seed)
    rng = np.random.default_rng(seed)
    order = np.argsort(rng.permutation(family.max() + 1)[family]) if grouped else rng.permutation(total)
    y, test = trait.phenotype.iloc[order], order[lines:]

    def achieved(n):
        """r with the test lines' phenotypes, averaged over their residuals."""
        value = trait.genetic_value.iloc[test]
        r = np.corrcoef(GBLUP().fit(g, y.iloc[:n]).predict(g[test]), value)[0, 1]
        return formulas.convert(r, h2=value.var() / (value.var() + 1 - h2), to="phenotype")

    quarter = Training.of(g, y.iloc[: lines // 4], groups=population.family if grouped else None)
    estimates, curve, now = planning.estimate(quarter), planning.learning_curve(quarter), achieved(lines // 4)
    rows = []
    for factor in (2, 4):
        forecast = planning.forecast(curve, estimates, factor=factor)
        truth = achieved(forecast.n)
        rows.append(
            {
                "factor": factor,
                "quarter": lines // 4,
                "h2": h2,
                "structure": structure,
                "truth": truth,
                "error": forecast.r - truth,
                "gain": truth - now,
                "gain_error": forecast.gain - (truth - now),
                "covered": forecast.low <= truth <= forecast.high,
                "width": forecast.high - forecast.low,
                "no_change": curve["r"].iloc[-1] - truth,
                "daetwyler": formulas.daetwyler(forecast.n, estimates.h2, estimates.me, scale="phenotype") - truth,
            }
        )
    return rows


def summary(label, trials):
    means = {"true r": "truth", "bias": "error", "in range": "covered", "range width": "width", "true gain": "gain"}
    errors = {"RMSE": "error", "gain RMSE": "gain_error", "no change RMSE": "no_change", "Daetwyler RMSE": "daetwyler"}
    return (
        {"populations": label, "count": len(trials)}
        | {name: round(trials[column].mean(), 3) for name, column in means.items()}
        | {name: round(np.sqrt(np.square(trials[column]).mean()), 3) for name, column in errors.items()}
    )


def main():
    designs = enumerate(list(itertools.product(SIZES, HERITABILITIES, STRUCTURES)) * REPLICATES)
    trials = pd.DataFrame(row for rows in parallel_map(lambda job: trial(job[0], *job[1]), designs) for row in rows)
    for factor, part in trials.groupby("factor"):
        print(f"\nForecast for {factor} times the lines")
        by = [(f"{key} {value}", some) for key in ("quarter", "h2", "structure") for value, some in part.groupby(key)]
        show([summary(label, some) for label, some in [("all", part), *by]])


if __name__ == "__main__":
    main()
