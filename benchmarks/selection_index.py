"""The selection index on simulated traits: are its expected responses and reliabilities realised?"""

import numpy as np
import pandas as pd
from harness import show

from gptools import simulate
from gptools.index import SelectionIndex
from gptools.models import MultiTrait

TRAITS, SHARE = ["A", "B", "C"], 0.1
RUNS = {400: 100, 1600: 40}  # By the number of lines with records
CORRELATION = np.array([[1, 0.6, -0.4], [0.6, 1, 0], [-0.4, 0, 1]])
HERITABILITY = np.array([0.3, 0.6, 0.5])
GOALS = {
    "weights A 2, C 1": {"weights": {"A": 2, "C": 1}},
    "weight A 1": {"weights": {"A": 1}},
    "weight A 1, B held": {"weights": {"A": 1}, "hold": ["B"]},
    "gains A 2, B -1, C 1": {"desired_gains": {"A": 2, "B": -1, "C": 1}},
}


def run(n, seed):
    """Doubled haploids, of which two thirds have records. Every trait has a genetic standard deviation of 1."""
    rng = np.random.default_rng(seed)
    g = simulate.population(n_samples=n * 3 // 2, n_markers=1000, n_families=30, n_chromosomes=10, seed=seed).genotypes
    true = g.to_numpy()[:, ::5] @ rng.normal(size=(200, 3)) @ np.linalg.cholesky(CORRELATION).T
    true = pd.DataFrame((true - true.mean(axis=0)) / true.std(axis=0), g.samples, TRAITS)
    records = (true + rng.normal(size=true.shape) * np.sqrt(1 / HERITABILITY - 1)).sample(n, random_state=rng)
    model = MultiTrait().fit(g, records)
    values = pd.DataFrame(model.breeding_values(g), g.samples, TRAITS)
    uncertainty = model.error_covariances(g), model.own_kinship(g), model.genetic_covariance_
    for name, goal in GOALS.items():
        index = SelectionIndex.of(values, **goal)
        merit = index.merit(values)
        realised = true.loc[merit.nlargest(round(SHARE * len(g))).index].mean() - true.mean()
        yield {
            "goal": name,
            **index.response(SHARE).add_prefix("expected "),
            **realised.add_prefix("realised "),
            "reliability": index.reliability(*uncertainty).mean(),
            "squared accuracy": merit.corr(index.merit(true)) ** 2,
        }


if __name__ == "__main__":
    for n, runs in RUNS.items():
        results = pd.DataFrame([row for seed in range(runs) for row in run(n, seed)]).groupby("goal", sort=False)
        print(f"{n:,} lines with records. The largest standard error of a mean is {results.sem().max().max():.3f}.")
        show(results.mean().reset_index().to_dict("records"))
