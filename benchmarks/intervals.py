"""Coverage of the 90% prediction intervals on real traits, and reliabilities against the truth on simulated ones."""

import argparse

import numpy as np
import pandas as pd
from accuracy import dataset, reference_folds
from harness import show
from real_traits import prepared

import gptools
from gptools import simulate, validation
from gptools._numerics.folds import draw_folds


def covered(name: str, trait: str, fold: pd.Series, model: str) -> pd.Series:
    """Each fold is predicted, intervals and all, from the other folds alone."""
    g, table = dataset(name)
    hits = []
    for number in np.unique(fold):
        held = fold == number
        inner = pd.Series(0, fold.index).mask(~held, pd.Series(draw_folds((~held).sum(), 5), fold.index[~held]))
        assignment = pd.DataFrame({"set": np.where(held, "test", "training"), "fold": inner, "unit": fold.index})
        data = prepared(g, table[trait][fold.index], assignment)
        estimator = getattr(gptools.models, model)()
        errors = validation.evaluate({model: estimator}, data.folds).held_out
        predictor = gptools.Predictor.from_fitted(data.test.fit(estimator), data.test.training, data.folds, errors)
        lines = predictor.predict(g.select(samples=data.test.held)).table.set_index("sample")
        hits.append(data.test.observed.between(lines["low"], lines["high"]))
    return pd.concat(hits)


def reliabilities(n: int, h2: float, inbred: bool, replicates: int = 50) -> dict[str, object]:
    stated, realised = [], []
    for seed in range(replicates):
        g = simulate.population(n_samples=n + 400, n_families=20, inbred=inbred, seed=seed).genotypes
        trait, order = simulate.trait(g, h2=h2, n_qtl=200, seed=seed), np.random.default_rng(seed).permutation(len(g))
        model, new = gptools.models.GBLUP().fit(g, trait.phenotype.iloc[order[:n]]), g[order[n:]]
        stated.append(model.reliability(new).mean())
        realised.append(np.corrcoef(model.breeding_values(new), trait.genetic_value[new.samples])[0, 1] ** 2)
    return {
        "lines": n,
        "h2": h2,
        "inbred": inbred,
        "reliability": np.mean(stated),
        "realised_r2": np.mean(realised),
        "se": np.std(np.subtract(stated, realised)) / np.sqrt(replicates),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="GBLUP", choices=["GBLUP", "RKHS", "Ensemble"])
    model = parser.parse_args().model
    show([reliabilities(n, h2, inbred) for n in (200, 600) for h2 in (0.3, 0.7) for inbred in (True, False)])
    hits = {key: covered(*key, fold, model) for key, fold in reference_folds().items()}
    hits["all", "pooled"] = pd.concat(hits.values())
    show([{"dataset": name, "trait": trait, "n": len(h), "covered": h.mean()} for (name, trait), h in hits.items()])
