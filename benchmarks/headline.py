"""Do the intervals of r and of a paired difference hold their level over all held-out lines, and is r unbiased?

Each simulated study draws 160 lines, or whole families, from a large population, and a new trait. The truth is the r
of the study's own fitted models on 1,000 other lines or, with families, on other families. The models are GBLUP and a
Gaussian kernel in plain NumPy, since thousands of studies are needed.
"""

import argparse

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from gptools import metrics, simulate, split, validation

N_LINES, N_NEW = 160, 1000
RATIOS = np.exp(np.linspace(-4, 9, 27))[:, None]


def blup(kernel, cross, y):
    """Deviations from the training mean, with the variance ratio by REML on a grid."""
    means = kernel.mean(axis=0)
    values, vectors = np.linalg.eigh(kernel - means - means[:, None] + means.mean())
    rotated, variances = vectors.T @ (y - y.mean()), values.clip(0) + RATIOS * values.mean()
    deviance = (len(y) - 1) * np.log((rotated**2 / variances).sum(axis=1)) + np.log(variances[:, 1:]).sum(axis=1)
    return (cross - means) @ (vectors @ (rotated / variances[deviance.argmin()]))


def one_study(x, family, n_families, h2, choose, rng):
    qtl = rng.choice(x.shape[1], rng.choice([10, 100]), replace=False)
    value = x[:, qtl] @ rng.laplace(size=len(qtl))
    value *= np.sqrt(h2) / value.std()
    if n_families:
        chosen = rng.choice(family.max() + 1, n_families, replace=False)
        studied = np.concatenate([np.flatnonzero(family == one)[: N_LINES // n_families] for one in chosen])
        others, groups = np.flatnonzero(~np.isin(family, chosen)), pd.Series(family)
    else:
        studied, others = np.split(rng.permutation(len(x)), [N_LINES])
        groups = None
    rows = split.draw_split(pd.Index(studied, name="sample"), groups=groups, seed=rng.integers(2**31)).reset_index()
    studied, fold, new = rows["sample"].to_numpy(), rows["fold"].to_numpy(), rng.choice(others, N_NEW, replace=False)
    y = value[studied] + rng.normal(scale=np.sqrt(1 - h2), size=len(studied))
    to_phenotype = np.sqrt(value[new].var() / (value[new].var() + 1 - h2))

    lines = x[np.concatenate([studied, new])]
    products, squares = (lines @ x[studied].T).astype(float), np.square(lines).sum(axis=1)
    distances = squares[:, None] + squares[: len(y)] - 2 * products
    tables = []
    for name, kernel in {"GBLUP": products, "Kernel": np.exp(-2 * distances / distances.mean())}.items():
        predicted, mean, truth = np.zeros((3, len(y)))
        for number in np.unique(fold):
            held, training = fold == number, np.flatnonzero((fold != number) & (fold > 0))
            deviations = blup(kernel[np.ix_(training, training)], kernel[:, training], y[training])
            mean[held] = y[training].mean()
            predicted[held] = mean[held] + deviations[: len(y)][held]
            truth[held] = h2 and to_phenotype * metrics.correlation(value[new], deviations[len(y) :])
        tables.append(rows.assign(model=name, observed=y, predicted=predicted, training_mean=mean, truth=truth))
    held_out = pd.concat(tables, ignore_index=True).assign(
        marker_set="all", n_markers=1, score_kind="accuracy", group=""
    )
    if choose:
        held_out["split"] = held_out["set"].replace("training", "cv")
        held_out = pd.concat([held_out, validation.recommended_predictions(held_out, ["Kernel"])])
    leader = validation.RECOMMENDED if choose else "GBLUP"
    truth = held_out.groupby("model")["truth"].mean()
    scores = metrics.score(held_out.assign(split=metrics.ALL_HELD_OUT)).set_index(["model", "metric"])

    def covers(row, true):
        return np.nan if pd.isna(row["low"]) else float(row["low"] <= true <= row["high"])

    return {
        "true r": truth[leader],
        "bias": scores.loc[(leader, "r"), "value"] - truth[leader],
        "r covered": covers(scores.loc[leader, "r"], truth[leader]),
        "difference covered": covers(scores.loc["Kernel", "r_minus_gblup"], truth["Kernel"] - truth["GBLUP"]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--families", type=int, nargs="+", default=[0, 40, 16, 8, 5, 3], help="0: lines are the units")
    parser.add_argument("--choose", action="store_true", help="score the recommended model, not GBLUP; slower")
    options = parser.parse_args()
    threadpool_limits(1)
    many = simulate.population(n_samples=9000, n_markers=300, n_families=150, seed=11)
    few = simulate.population(n_samples=2000, n_markers=300, n_families=15, inbred=False, seed=12)
    for n_families in options.families:
        population = many if n_families else few
        x, family = np.ascontiguousarray(population.genotypes.to_numpy()), pd.factorize(population.family)[0]
        for h2 in (0, 0.5):
            rng = np.random.default_rng([n_families, int(10 * h2)])
            results = pd.DataFrame(
                one_study(x, family, n_families, h2, options.choose, rng) for _ in range(options.studies)
            )
            figures = ", ".join(f"{name} {value:.3f}" for name, value in results.mean().items())
            print(f"{n_families} families, h2 {h2}: {figures}; SE of the bias {results['bias'].sem():.3f}", flush=True)
