"""A tiny model of each kind. Run this file to write the fixtures of a new format version; never rewrite old ones."""

from pathlib import Path

import pandas as pd
from datasets import dataset

from gptools import Predictor, io, models, simulate, validation
from gptools.io.results import write_table
from gptools.models.storage import FORMAT_VERSION, KINDS

FIXTURES = Path(__file__).parent / "saved_models"
TREES, NETWORK = (
    {"n_iter": 0, "params": {"n_estimators": 4, "max_depth": 2}},
    {"architecture": "gmstool_cnn", "epochs": 2},
)
SETTINGS = {
    "RandomForest": {"n_trees": 5},
    "RandomForestClassifier": {"n_trees": 5, "one_hot": True},
    "XGBoost": TREES,
    "XGBoostClassifier": TREES,
    "Network": NETWORK,
    "NetworkClassifier": NETWORK,
}


def population():
    return simulate.population(n_samples=70, n_markers=60, n_families=7, inbred=False, missing=0.03, seed=8).genotypes


def predictor(kind):
    g = population()
    trait = simulate.trait(g, h2=0.9, n_qtl=3)
    y = trait.as_classes(["a", "b", "c"], [1, 1, 1]) if kind.endswith("Classifier") else trait.phenotype
    data, model = dataset(g, y[:60], folds=2), getattr(models, kind)(**SETTINGS.get(kind, {}))
    errors = validation.baselines(data.folds).query("model == 'GBLUP'")
    return Predictor.from_fitted(data.test.fit(model), data.test.training, data.folds, errors, name=kind)


if __name__ == "__main__":
    folder = FIXTURES / f"format_{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    new = population()[60:]
    io.write_genotypes(new, folder / "simulated_lines.vcf")
    for kind in KINDS:
        predictor(kind).save(folder / kind)
        write_table(pd.DataFrame(Predictor.load(folder / kind).predict(new).table), folder / f"{kind}.tsv")
