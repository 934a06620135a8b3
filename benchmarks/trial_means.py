"""Adjusted means of simulated trials against the truth: python benchmarks/trial_means.py [cohorts] [blocks] [speed]"""

import sys

import numpy as np
import pandas as pd
from harness import cpu_timed, show

from gptools import simulate
from gptools.models import GBLUP
from gptools.trials import adjust_means

ERROR_SD = 0.75  # Of a plot; the lines have 1.
CARRIED_OVER = [("random lines, and the first year's best", count) for count in (20, 50)]


def lines(seed, n=300):
    """A tenth of the markers are QTL, and the models see none of those."""
    population = simulate.population(n_samples=n, n_markers=1000, n_families=n // 15, seed=seed)
    g, rng = population.genotypes, np.random.default_rng(seed)
    truth = pd.Series(rng.normal(size=100) @ g.dosages()[::10], g.samples)
    return g.take(markers=np.flatnonzero(np.arange(1000) % 10)), (truth - truth.mean()) / truth.std(), population.family


def second_cohort(kind, truth, family, rng):
    """Who grows in the second year."""
    by_family = truth.groupby(family).transform("mean")
    key = {
        "other families": family.map(dict(zip(family.unique(), rng.random(family.nunique()), strict=True))),
        "better families": by_family,
        "better lines": truth + rng.normal(0, 1, len(truth)),
    }.get(kind, pd.Series(rng.random(len(truth)), truth.index))
    return key > key.median()


def cohorts(repeats=60):
    """Two years of 150 lines, with one plot each, that share only some checks."""
    populations, rows = [lines(seed) for seed in range(repeats)], []
    kinds = ["random lines", "other families", "better families", "better lines", "unmarked gain"]
    for kind, n_checks in [*((kind, 2) for kind in kinds), ("better lines", 20), ("unmarked gain", 20), *CARRIED_OVER]:
        found = []
        for seed, (g, truth, family) in enumerate(populations):
            rng = np.random.default_rng([seed, 1])
            later = second_cohort(kind, truth, family, rng)
            truth = truth + (kind == "unmarked gain") * later
            checks = truth.index.isin(rng.choice(truth.index, n_checks, replace=False))
            years = [truth + rng.normal(0, ERROR_SD, len(truth)) for _ in range(2)]
            if (kind, n_checks) in CARRIED_OVER:
                checks = truth.index.isin(years[0][~later].nlargest(n_checks).index)
            test = truth.index[~checks][rng.random((~checks).sum()) < 0.2]
            plots = pd.concat(years[n][(later == n) | checks].to_frame("clean").assign(year=n) for n in (0, 1))
            plots["y"] = plots["clean"] + 5 * plots["year"]
            row = {"true": truth[later].mean() - truth[~later].mean()}
            for name, genotypes in ("checks", None), ("kinship", g):
                trial = adjust_means(plots, "y", environment="year", held_out=test, genotypes=genotypes)
                row[name] = trial.means[later].mean() - trial.means[~later].mean()
            predicted = pd.Series(GBLUP().fit(g, trial.means.drop(test)).predict(g), g.samples)[test]
            flattery = predicted.corr(trial.means[test]) - predicted.corr(plots["clean"][test])
            found.append(row | {"stated": trial.link_error * 2, "flattery": flattery})
        table = pd.DataFrame(found)
        errors = np.sqrt(np.square(table[["checks", "kinship"]].sub(table["true"], axis=0)).mean())
        rows.append(
            {"second year": kind, "checks": n_checks, "true gain": table["true"].mean()}
            | {"gain found": table["kinship"].mean(), "error, checks": errors["checks"]}
            | {"error, kinship": errors["kinship"], "stated error": table["stated"].mean()}
            | {"test r, less that on clean plots": table["flattery"].mean()}
        )
    show(rows)


def field(truth, rng, *, sites, size, reps=1, order=None, columns=False, interaction=0.0):
    """Blocks (and columns) with an SD of 1. `order` sows lines side by side, where they are else randomised."""
    parts = []
    for site in range(sites):
        there = truth + rng.normal(0, interaction, len(truth))
        sown = [there.sample(frac=1, random_state=rng) if order is None else there[order] for _ in range(reps)]
        plots = pd.concat(sown).to_frame("y").assign(site=site)
        plots["block"], plots["column"] = np.divmod(np.arange(len(plots)), size)
        plots["y"] += 3 * site + rng.normal(size=len(plots))[plots["block"]] + rng.normal(0, ERROR_SD, len(plots))
        plots["y"] += columns * rng.normal(size=size)[plots["column"]]
        parts.append(plots)
    return pd.concat(parts)


def blocks(repeats=10):
    """The means' correlation with the truth, their slope on it, and their errors as stated and as found."""
    populations, rows = [lines(seed) for seed in range(repeats)], []
    designs = {
        "3 sites, blocks of 5": {"sites": 3, "size": 5},
        "3 sites x 2 replicates, interaction": {"sites": 3, "size": 10, "reps": 2, "interaction": 0.7},
        "unreplicated rows and columns": {"sites": 1, "size": 15, "columns": True},
        "a family a block, 3 sites": {"sites": 3, "size": 15, "order": True},
        "a family a block, unreplicated": {"sites": 1, "size": 15, "order": True},
    }
    for name, design in designs.items():
        found = []
        for seed, (g, truth, family) in enumerate(populations):
            order = family.sort_values().index if "order" in design else None
            plots = field(truth, np.random.default_rng([seed, 2]), **design | {"order": order})
            factors = ["block", "column"] if "columns" in design else ["block"]
            trial = adjust_means(plots, "y", environment="site", blocks=factors, genotypes=g)
            plain = adjust_means(plots, "y", environment="site").means
            found.append(
                {"r without blocks": plain.corr(truth), "r": trial.means.corr(truth), "slope": trial.means.cov(truth)}
                | {"r2": trial.means.corr(truth) ** 2, "heritability": trial.heritability}
                | {"error variance": (trial.means - truth).var(), "stated": trial.error_variances.mean()}
            )
        rows.append({"design": name} | pd.DataFrame(found).mean().to_dict())
    show(rows)


def speed():
    """CPU seconds for 8,000 blocks."""
    rng, rows = np.random.default_rng(1), []
    for name, cohorts, n, design in [
        ("2,000 lines at 20 sites", 1, 2000, {"sites": 20, "size": 5}),
        ("20 trials of 1,000 lines at 4 sites", 20, 1000, {"sites": 4, "size": 10}),
        ("20,000 lines at 4 sites", 1, 20_000, {"sites": 4, "size": 10}),
    ]:
        truths = [pd.Series(rng.normal(size=n), [f"{trial}-{i}" for i in range(n)]) for trial in range(cohorts)]
        plots = pd.concat(field(truth, rng, **design).assign(trial=trial) for trial, truth in enumerate(truths))
        options = {"environment": ["trial", "site"], "blocks": ["block"]}
        seconds, trial = cpu_timed(lambda: adjust_means(plots, "y", **options))  # noqa: B023
        rows.append({"design": name, "plots": len(plots), "seconds": seconds, "r": trial.means.corr(pd.concat(truths))})
        show(rows[-1:])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["cohorts", "blocks", "speed"]:
        {"cohorts": cohorts, "blocks": blocks, "speed": speed}[part]()
