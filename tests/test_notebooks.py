"""A researcher changes the method in a notebook's cells."""

import ast
import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from studies import ROOT, command, demo_phenotypes, process, table, write_study

import gptools
from gptools import models, simulate
from gptools.models.networks import PAPER_SETTINGS, STANDARD_SETTINGS
from gptools.models.networks.building import saved_layers
from gptools.models.networks.papers import Published
from gptools.models.trees.search import search_space

SUGGESTION = re.compile(r"^# (?=from \w|\w+\[)", re.MULTILINE)


def code_cells(name):
    cells = json.loads((ROOT / "notebooks" / name).read_bytes())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def edit_comparison(study, edit):
    notebook = json.loads((ROOT / "notebooks/04_compare.ipynb").read_bytes())
    for cell in notebook["cells"]:
        cell["source"] = edit("".join(cell["source"])) if cell["cell_type"] == "code" else cell["source"]
    (study.parent / "notebooks").mkdir(exist_ok=True)
    (study.parent / "notebooks/04_compare.ipynb").write_text(json.dumps(notebook))


def run(study, stages):
    result = command("run", study, "--stages", stages)
    assert result.exit_code == 0, result.output


def test_an_edited_network_and_search_are_full_members(tmp_path):
    """The trait is two markers' product, which GBLUP cannot learn, so that an edited model is recommended."""
    quick = {"models": ["xgboost", "cnn"], "search_iterations": 2, "search_folds": 2}
    g = gptools.Genotypes.from_numpy(
        np.random.default_rng(0).choice([0, 2], (300, 12)),
        samples=[f"L{number:03}" for number in range(300)],
        markers=simulate.population(n_samples=2, n_markers=12).genotypes.markers,
    )
    gptools.io.write_genotypes(g, tmp_path / "lines.vcf")
    product = (g.to_numpy()[:, 1] - 1) * (g.to_numpy()[:, 6] - 1)
    y = pd.Series(
        product + np.random.default_rng(1).normal(scale=0.1, size=300), g.samples.rename("sample"), name="Product"
    )
    study = write_study(tmp_path, y[:260].to_frame(), genotypes="lines.vcf", groups=None, folds=2, compare=quick)
    run(study, "compare")
    before = table(tmp_path / "out/Product/held_out.tsv").query("split == 'test'").groupby("model")["predicted"]

    def edit(source):
        source = source.replace('"max_depth": Integer(1, 6)', '"max_depth": Integer(7, 9)')
        source = source.replace('Real(0.02, 0.3, "log-uniform")', "Real(0.9, 1)")
        return source.replace("layers.Conv1D(12, 14,", "layers.Conv1D(5, 3,")

    edit_comparison(study, edit)
    run(study, "regions,predict")
    out = tmp_path / "out/Product"
    held_out = table(out / "held_out.tsv").query("split == 'test'")
    after = held_out.query("stage == 'compare'").groupby("model")["predicted"]
    unchanged = {name for name, values in after if values.tolist() == before.get_group(name).tolist()}
    assert unchanged - {"Recommended"} == {"GBLUP", "Group means"}
    assert table(out / "xgboost_search.tsv")["max_depth"].between(7, 9).all()

    (kept,) = (tmp_path / "out").glob(".gptools/results/Product/compare/.candidates.json")
    candidates = models.storage.load_candidates(kept)
    assert candidates["XGBoost"].estimator.search_spaces["max_depth"].bounds == (7, 9)
    assert candidates["CNN"].architecture(100).layers[0].filters == 5
    assert set(held_out.query("marker_set == 'reduced'")["model"]) == {"GBLUP", "XGBoost", "CNN"}

    assert json.loads((out / "model/manifest.json").read_bytes())["about"]["name"] == "XGBoost"
    gptools.io.write_genotypes(g[260:], tmp_path / "new.vcf")
    candidates["CNN"].fit(g, y[:260])
    models.save_model(candidates["CNN"], tmp_path / "cnn")
    for folder in (out / "model", tmp_path / "cnn"):
        result = process("predict", folder, tmp_path / "new.vcf", "-o", tmp_path / f"{folder.name}.tsv")
        assert result.returncode == 0, result.stdout
    assert table(tmp_path / "model.tsv")["prediction"].corr(y[260:].reset_index(drop=True)) > 0.9
    assert table(tmp_path / "cnn.tsv")["prediction"].tolist() == pytest.approx(
        candidates["CNN"].predict(g[260:]), abs=1e-5
    )


def test_every_commented_suggestion_runs(tmp_path):
    suggesting = [
        path.name
        for path in sorted((ROOT / "notebooks").glob("*.ipynb"))
        if SUGGESTION.search("\n".join(code_cells(path.name)))
    ]
    assert suggesting == ["04_compare.ipynb"]
    quick = {"models": ["xgboost"], "search_iterations": 2, "search_folds": 2}
    study = write_study(
        tmp_path,
        demo_phenotypes(),
        traits=["Yield", "Seed colour"],
        folds=2,
        max_markers=40,
        compare=quick,
        qc={"keep_one_in": 20},
    )
    edit_comparison(study, lambda source: SUGGESTION.sub("", source))
    run(study, "compare")
    for trait in ("Yield", "Seed colour"):
        assert {"Stumps", "Adam", "SVM"} <= set(table(tmp_path / "out" / trait / "metrics.tsv")["model"])
        assert table(tmp_path / "out" / trait / "xgboost_search.tsv")["max_depth"].between(2, 3).all()


def test_every_suggested_override_runs(tmp_path):
    overrides = {}
    for path in (ROOT / "notebooks").glob("*.ipynb"):
        overrides |= ast.literal_eval(re.search(r"overrides = \{\}  # such as (.*)", code_cells(path.name)[0])[1])
    lines, rng = demo_phenotypes(), np.random.default_rng(0)
    plots = pd.concat(
        lines.assign(site=site, Yield=lines["Yield"] + rng.normal(size=300), Height=rng.normal(90, 5, 300))
        for site in ("Hill", "Valley")
    )
    settings = {"traits": ["Yield"], "environment": "site", "folds": 2, "qc": {"keep_one_in": 8}}
    study = write_study(tmp_path, plots, **settings, **overrides)
    shutil.copy(tmp_path / "demo.vcf.gz", tmp_path / overrides["predict.genotypes"])
    run(study, "")
    assert len(table(tmp_path / "out/Yield/panel.tsv")) == overrides["panel.size"]


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize(("model_settings", "settings"), [("standard", STANDARD_SETTINGS), ("paper", PAPER_SETTINGS)])
def test_the_comparison_builds_the_packages_named_models(model_settings, settings, classes):
    imports, *cells = code_cells("04_compare.ipynb")[1:]
    names = {
        "classes": classes,
        "paper": model_settings == "paper",
        "data": SimpleNamespace(y=pd.Series(["a", "b"]), secondary=None),
        "stage": SimpleNamespace(study=SimpleNamespace(pedigree=None)),
        "parameters": SimpleNamespace(max_markers=77, seed=1),
        "settings": SimpleNamespace(models=["xgboost", "cnn", "dnn"], search_iterations=2, search_folds=2),
    }
    exec(imports.partition("stage = ")[0], names)
    while "candidates" not in names:
        exec(cells.pop(0), names)
    assert names["space"] == search_space(model_settings, classes=classes, binary=classes)
    for name in ("CNN", "DNN"):
        own, named = names["candidates"][name], models.Network(**settings[f"gill_{name.lower()}"])
        published = Published(named.architecture, named.l1, named.l2, named.momentum, named.strided)
        assert saved_layers(own.architecture, 240) == saved_layers(published, 240)
        for key in ("patience", "batches", "learning_rate", "decay", "standardise", "one_hot"):
            assert getattr(own, key) == getattr(named, key)
        assert (own.start_scale or 1) == named.start_scale
