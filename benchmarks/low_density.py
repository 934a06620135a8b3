"""What imputation does for predictions: a cheap cohort among the mice, and SoyNAM's missing calls."""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from harness import cpu_timed, shared, show
from real_traits import prepared, read
from sklearn.linear_model import RidgeClassifierCV, RidgeCV

import gptools
from gptools import Genotypes, metrics, simulate, split, validation
from gptools.genotypes.imputed import with_imputed

TRAITS = ["Obesity.BMI", "Obesity.BodyLength", "Obesity.EndNormalBW", "Biochem.HDL", "Biochem.ALP"]
PANEL_SIZE, TOP = 384, 0.1


def without(g: Genotypes, hidden: np.ndarray) -> Genotypes:
    """`hidden` is markers x samples."""
    return Genotypes(np.where(hidden, np.int8(-1), g.calls()), g.samples, g.markers, g.ploidy)


def cheap_cohort(trait: str, draw: int) -> pd.DataFrame:
    """Half of the mice train a model. A third of the others, the candidates, keep evenly spaced markers only."""
    g, table = read("mice")
    data = prepared(g, table[trait], split.draw_split(g.samples, test_share=0.5, folds=3, seed=draw))
    data = replace(data, covariates=(table.loc[data.samples.index, ["GENDER"]] == "M").astype(float))
    errors = validation.evaluate({"GBLUP": gptools.models.GBLUP()}, data.folds).held_out
    model = gptools.Predictor.from_fitted(data.test.fit(gptools.models.GBLUP()), data.test.training, data.folds, errors)

    dense = g.select(samples=data.test.held)
    cheap = np.random.default_rng([draw, 9]).permutation(len(dense)) < len(dense) / 3
    panel = np.linspace(draw, len(g.markers) - 1, PANEL_SIZE).astype(int)
    full, results = model.predict(dense, trust_coding=True).table, {}
    for method, predictor in ("imputed", model), ("mean", replace(model, imputes=False)):
        own = predictor.predict(dense[cheap, panel], min_coverage=0).table.set_axis(full.index[cheap])
        results[method] = pd.concat([full[~cheap], own]).sort_index()
    rows = []
    for method, lines in {"full density": full, **results}.items():
        top, width = lines["prediction"].rank(ascending=False) <= TOP * len(lines), lines["high"] - lines["low"]
        columns = {"top": top, "width": width / (full["high"] - full["low"]), "observed": data.test.observed.to_numpy()}
        rows.append(lines.assign(method=method, trait=trait, draw=draw, cheap=cheap, **columns))
    return pd.concat(rows)


def mice(draws: int) -> None:
    def summary(lines: pd.DataFrame) -> pd.Series:
        own = lines[lines["cheap"]]
        by_fit = [part for _, part in own.groupby("fit")]
        return pd.Series(
            {
                "share_of_top": own["top"].sum() / lines["top"].sum(),
                "covered": own["observed"].between(own["low"], own["high"]).mean(),
                "r": np.mean([part["prediction"].corr(part["observed"]) for part in by_fit]),
                "reliability": own["reliability"].mean(),
                "width": own["width"].mean(),
                "narrower": (own["width"] < 1).mean(),
                "least_width": own["width"].min(),
            }
        )

    lines = pd.concat([cheap_cohort(trait, draw) for trait in TRAITS for draw in range(draws)], ignore_index=True)
    lines["fit"] = lines["trait"] + lines["draw"].astype("str")
    for keys in ["trait", "method"], ["method"]:
        show(lines.groupby(keys).apply(summary).reset_index().to_dict("records"))


def soynam(n_lines: int) -> None:
    folder = shared() / "data/soynam"
    g = gptools.read_genotypes(folder / "genotypes.csv.gz", folder / "map.csv")
    table = pd.read_csv(folder / "line_means.csv", index_col="strain").dropna(subset="yield")
    rng = np.random.default_rng(0)
    g = g.select(samples=rng.permutation(g.samples.intersection(table.index))[:n_lines])
    g = Genotypes(g.calls(), g.samples, g.markers, g.ploidy)
    y, family = (table.loc[g.samples, name] for name in ("yield", "family"))
    assignment, half = split.draw_split(g.samples, folds=4), np.arange(len(g)) % 2 == 0

    # Real families differ in their genotypes too. So eight made-up batches each lose what one real line lacks.
    batch = rng.integers(8, size=len(g))
    batched = without(g, (g[:8].calls() < 0)[:, batch])
    rows, held_out = {}, []
    for method, fill in ("mean", Genotypes.filled), ("imputed", gptools.impute):
        filled = fill(g)
        data = prepared(g if method == "mean" else filled, y, assignment)
        name = "GBLUP" if method == "mean" else method  # The scores' baseline
        predicted = validation.evaluate({name: gptools.models.GBLUP()}, [*data.folds, data.test]).held_out
        held_out.append(predicted.assign(group=predicted["sample"].map(family)))
        fractions, dosages = np.abs(filled.to_numpy() - np.rint(filled.to_numpy())), fill(batched).to_numpy()
        ridges = np.geomspace(0.1, 1e4, 6)
        by_fractions = RidgeCV(ridges).fit(fractions[half], y[half]).predict(fractions[~half])
        families, batches = (
            RidgeClassifierCV(ridges).fit(x[half], label[half]).score(x[~half], label[~half])
            for x, label in ((fractions, family), (dosages, batch))
        )
        rows[name] = {
            "method": method,
            "fraction_size": np.square(fractions).sum() / filled.to_numpy().var(axis=0).sum() / len(g),
            "yield_r_from_fractions": np.corrcoef(by_fractions, y[~half])[0, 1],
            "family_from_fractions": families,
            "batch_from_dosages": batches,
        }
    scores = metrics.score(pd.concat(held_out)).query("split == 'all' and metric in ['r', 'r_within_groups']")
    show(scores[["model", "metric", "value", "low", "high"]].replace("GBLUP", "mean").to_dict("records"))
    show(list(rows.values()))


def storage(n: int = 1110, m: int = 50_000) -> None:
    """The bytes, and the CPU time of a GBLUP fit and its predictions, with each way of holding missing calls."""
    whole = simulate.population(n_samples=n, n_markers=m).genotypes
    y, rng, rows = simulate.trait(whole).phenotype, np.random.default_rng(0), []
    cohort = (np.arange(m)[:, None] % 100 > 0) & (np.arange(n) % 3 == 0)
    for name, hidden in ("2% scattered", rng.random((m, n), np.float32) < 0.02), ("a third at 1%", cohort):
        g = without(whole, hidden)
        dosages = whole.dosages() + np.float32(0.1) * hidden * (1 - whole.dosages())
        compact = with_imputed(g, [(np.arange(m), dosages)], np.ones(n))
        kinds = {
            "mean": (g, 0.25),
            "a byte a gap": (compact, 0.25 + np.prod(compact.source.pages.shape) / n / m),
            "float32": (Genotypes(dosages, g.samples, g.markers), 4),
        }
        for kind, (held, size) in kinds.items():
            seconds = cpu_timed(lambda held=held: gptools.models.GBLUP().fit(held, y).predict(held.filled()), repeats=2)
            rows.append({"missing": name, "held as": kind, "bytes_a_call": size, "cpu_seconds": seconds[0]})
    show(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["mice", "soynam", "storage"])
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--lines", type=int, default=2400, help="of SoyNAM's")
    arguments = parser.parse_args()
    {"mice": lambda: mice(arguments.draws), "soynam": lambda: soynam(arguments.lines), "storage": storage}[
        arguments.part
    ]()
