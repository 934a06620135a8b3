"""Hybrids: the maize data, the honesty of intervals and reliabilities in simulations, and a million candidates.

Usage: python combining_ability.py [maize] [simulated] [million]
"""

import sys

import numpy as np
import pandas as pd
from harness import cpu_timed, shared, show
from scipy.linalg import solve_triangular

import gptools
from gptools import hybrids
from gptools.hybrids import CombiningAbility, MatingDesign
from gptools.hybrids.simulate import hybrid_trial
from gptools.hybrids.validation import KINDS


def validated(design, y):
    folds = hybrids.hold_out_hybrids(design, y.index) + hybrids.hold_out_parents(design, y.index)
    held_out = hybrids.predict_held_out(CombiningAbility(), design, design.training(y), folds)
    return hybrids.score_by_tested_parents(held_out)


def maize():
    folder = shared() / "data/maize_hybrids"
    g = gptools.read_genotypes(folder / "parents.csv.gz")
    records = gptools.io.read_records(folder / "hybrids.csv", samples=g.samples, parents=["dent", "flint"])
    design = MatingDesign.of(g, records[["dent", "flint"]])
    for trait in ("GY", "GM"):
        seconds, ranked = cpu_timed(lambda y=records[trait]: CombiningAbility().fit(design, y).rank_untested())
        print(f"{trait}: {len(ranked):,} untested hybrids ranked in {seconds:.1f} CPU-seconds")
        show(validated(design, records[trait]).reset_index().to_dict("records"))


def simulated(runs=40, h2=0.6):
    """Half of each pool's lines are tested. The true score is that on new phenotypes of all hybrids left untested."""
    rows = []
    for seed in range(runs):
        trial, rng = hybrid_trial((100, 80), 8000, h2=h2, seed=seed), np.random.default_rng([seed, 1])
        crossed = trial.parents.isin(set(trial.g.samples[::2])).all(axis=1)
        y = trial.y[crossed].sample(400, random_state=rng)
        design = MatingDesign.of(trial.g, trial.parents.loc[y.index])
        scores, model = validated(design, y), CombiningAbility().fit(design, y)
        untested = model.predict(trial.parents.drop(y.index))
        for count, kind in KINDS.items():
            own = untested[untested["tested_parents"] == count]
            true_r, errors = own["prediction"].corr(trial.y), own["prediction"] - trial.value[own.index]
            rows.append(
                {
                    "validation": kind,
                    "estimated r": scores["r"][kind],
                    "true r": true_r,
                    "95% interval holds it": scores["low"][kind] <= true_r <= scores["high"][kind],
                    "stated reliability": own["reliability"].mean(),
                    "squared accuracy": own["prediction"].corr(trial.value) ** 2,
                    "90% interval holds the value": (errors.abs() < 1.645 * own["se"]).mean(),
                }
            )
    show(pd.DataFrame(rows).groupby("validation", sort=False).mean().reset_index().to_dict("records"))


def million(n=1500, some=10_000):
    """The baseline's product of a Cholesky factor and a cross-kernel is timed on some hybrids, and scaled to all."""
    trial = hybrid_trial((1000, 1000), 100_000, n_markers=10_000)
    y = trial.y[trial.parents.isin(set(trial.g.samples[::5])).all(axis=1)].sample(n, random_state=1)
    hybrids.MatingDesign.of(trial.g[:50], trial.parents[:5])  # Loads the compiled kernels.
    fitting, model = cpu_timed(lambda: CombiningAbility().fit(MatingDesign.of(trial.g, trial.parents.loc[y.index]), y))
    ranking, ranked = cpu_timed(model.rank_untested)
    rng = np.random.default_rng(1)
    factor, cross = np.eye(n) + np.tril(rng.normal(size=(n, n))) / n, rng.normal(size=(some, n)).T
    baseline = cpu_timed(lambda: np.square(solve_triangular(factor, cross, lower=True)).sum(axis=0))[0]
    baseline *= len(ranked) / some
    show([{"ranked": len(ranked), "fit, s": fitting, "ranking, s": ranking, "hybrid by hybrid, s": baseline}])


if __name__ == "__main__":
    for part in sys.argv[1:] or ("maize", "simulated", "million"):
        {"maize": maize, "simulated": simulated, "million": million}[part]()
