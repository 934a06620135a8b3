"""The selection index on simulated traits: are its expected responses and reliabilities realised?"""

import numpy as np
import pandas as pd
from harness import show

from gptools import simulate
from gptools.index import SelectionIndex
from gptools.models import MultiTrait

TRAITS, SHARE, RUNS = ["A", "B", "C"], 0.1, 100
CORRELATION = np.array([[1, 0.6, -0.4], [0.6, 1, 0], [-0.4, 0, 1]])
HERITABILITY = np.array([0.3, 0.6, 0.5])
GOALS = {
    "weights A 2, C 1": {"weights": {"A": 2, "C": 1}},
    "weight A 1": {"weights": {"A": 1}},
    "weight A 1, B held": {"weights": {"A": 1}, "hold": ["B"]},
    "gains A 2, B -1, C 1": {"desired_gains": {"A": 2, "B": -1, "C": 1}},
}


def run(seed):
    """600 doubled haploids, of which 400 have records. Every trait has a genetic standard deviation of 1."""
    rng = np.random.default_rng(seed)
    g = simulate.population(n_samples=600, n_markers=1000, n_families=30, n_chromosomes=10, seed=seed).genotypes
    true = g.to_numpy()[:, ::5] @ rng.normal(size=(200, 3)) @ np.linalg.cholesky(CORRELATION).T
    true = pd.DataFrame((true - true.mean(axis=0)) / true.std(axis=0), g.samples, TRAITS)
    records = (true + rng.normal(size=true.shape) * np.sqrt(1 / HERITABILITY - 1)).sample(400, random_state=rng)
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
    results = pd.DataFrame([row for seed in range(RUNS) for row in run(seed)]).groupby("goal", sort=False)
    show(results.mean().reset_index().to_dict("records"))
    print(f"The largest standard error of these means is {results.sem().max().max():.3f}.")
