"""What imputation does for predictions: a cheap cohort among the mice, and SoyNAM's missing calls."""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import simulated
import whole_studies
from harness import ONE_THREAD, gptools_command, shared, show, write_study
from real_traits import prepared, read
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeCV

import gptools
from gptools import Genotypes, split, validation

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


def soynam(n_lines: int | None) -> None:
    """Yield within families; and whether the pattern of missing calls can be read from the completed genotypes."""
    folder = shared() / "data/soynam"
    g = gptools.read_genotypes(folder / "genotypes.csv.gz", folder / "map.csv")
    table = pd.read_csv(folder / "line_means.csv", index_col="strain").dropna(subset="yield")
    rng = np.random.default_rng(0)
    g = g.select(samples=rng.permutation(g.samples.intersection(table.index))[:n_lines])
    g = Genotypes(g.calls(), g.samples, g.markers, g.ploidy)
    y, family = (table.loc[g.samples, name] for name in ("yield", "family"))
    assignment, rows, by_family = split.draw_split(g.samples, folds=4), [], {}

    # Real families differ in their genotypes too. So eight made-up batches each lose what one real line lacks.
    some, half = slice(2000), np.arange(len(g[:2000])) % 2 == 0
    batch = rng.integers(8, size=len(half))
    batched = without(g[some], (g[:8].calls() < 0)[:, batch])

    def told(dosages: np.ndarray, label: np.ndarray) -> float:
        forest = RandomForestClassifier(100, random_state=0).fit(dosages[half], label[half])
        return forest.score(dosages[~half], label[~half])

    for method, fill in ("mean", Genotypes.filled), ("imputed", gptools.impute):
        filled = fill(g)
        data = prepared(g if method == "mean" else filled, y, assignment)
        data = replace(data, covariates=pd.get_dummies(family, dtype=float).loc[data.samples.index])
        lines = validation.evaluate({method: gptools.models.GBLUP()}, [*data.folds, data.test]).held_out
        values, groups = lines[["observed", "predicted"]], [lines["fold"], lines["sample"].map(family)]
        within = (values - values.groupby(groups).transform("mean")).groupby(groups[1])
        by_family[method] = within.apply(lambda part: part["observed"].corr(part["predicted"]))
        gaps, in_batches = (g[some].calls() < 0).T, fill(batched).to_numpy()
        middle = np.rint(filled[some].to_numpy()) == 1  # Inbred lines have few heterozygous calls.
        by_gaps = RidgeCV(np.geomspace(1, 1e5, 6)).fit(middle[half], y[some][half]).predict(middle[~half])
        rows.append(
            {
                "method": method,
                "r_within": by_family[method].mean(),
                "gaps_near_1": middle[gaps].mean(),
                "calls_near_1": middle[~gaps].mean(),
                "yield_r_from_those": np.corrcoef(by_gaps, y[some][~half])[0, 1],
                "family_told": told(middle, family[some].to_numpy()),
                "batch_told": told(np.rint(in_batches), batch),
                "batch_told_unrounded": told(in_batches, batch),
            }
        )
    show(rows)
    gain = by_family["imputed"] - by_family["mean"]
    print(f"Imputed less mean, over {len(gain)} families: {gain.mean():.4f} +- {gain.sem():.4f}")


def wide(n: int, m: int) -> None:
    """Preprocessing and GBLUP with a third of the lines at 2,000 markers, with imputation and without."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        stem, files = simulated.files(Path(scratch), n, m, inbred=True), [f"{scratch}/{name}.bed" for name in "ab"]
        g, cheap = gptools.read_genotypes(stem), np.arange(n) % 3 == 0
        for part, path in zip((g[~cheap], g[cheap, :: m // 2000]), files, strict=True):
            gptools.io.write_genotypes(part, path)
        for fill in "mean", "auto":
            before = os.times().children_user
            usage = whole_studies.run(stem, "predict", genotypes=files, qc={"fill": fill})
            rows.append({"fill": fill, **usage, "cpu_s": os.times().children_user - before})
    show(rows)


def rice() -> None:
    """The CPU seconds of a study's stages with the default and with mean imputation, when few calls are missing."""
    data, rows = shared().absolute() / "data/rice", []
    os.environ.update(ONE_THREAD)
    for fill in "mean", "auto":
        with tempfile.TemporaryDirectory() as scratch:
            settings = {"phenotypes": str(data / "phenotypes.txt"), "traits": ["Plant height"], "qc": {"fill": fill}}
            study = write_study(Path(scratch), data / "rice", **settings, **whole_studies.ONLY_GBLUP)
            rows.append({"fill": fill, "peak_gb": 0.0})
            for stage in "preprocess", "gwas", "predict":
                before = sum(os.times()[2:4])
                peak = max(gptools_command("run", study, "--stages", stage).peak_gb, rows[-1]["peak_gb"])
                rows[-1] |= {stage: sum(os.times()[2:4]) - before, "peak_gb": peak}
            model = Path(scratch, "out/Plant height/model")
            rows[-1]["model_mb"] = sum(file.stat().st_size for file in model.iterdir()) / 1e6
    show(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["mice", "soynam", "rice", "wide"])
    parser.add_argument("--draws", type=int, default=2, help="for mice")
    parser.add_argument("--lines", type=int, help="for soynam, all by default; for wide, 150")
    parser.add_argument("--markers", type=int, default=500_000, help="for wide")
    arguments = parser.parse_args()
    parts = {
        "mice": lambda: mice(arguments.draws),
        "soynam": lambda: soynam(arguments.lines),
        "rice": rice,
        "wide": lambda: wide(arguments.lines or 150, arguments.markers),
    }
    parts[arguments.part]()
