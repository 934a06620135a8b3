"""Whole runs, as a user starts them."""

import json
import os
import re
import shutil
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from studies import QUICK, ROOT, command, demo_phenotypes, process, table, write_study

from gptools import gwas, io, metrics, simulate
from gptools.study.config.stages import STAGES

pytestmark = pytest.mark.xdist_group("runs")  # One worker makes the shared run.
AWKWARD = "../<b>Samenfarbe</b> 色"
WITH_NETWORKS = {
    "select": QUICK["select"] | {"models": ["rrb", "rf", "dnn"], "top_percents": []},
    "compare": QUICK["compare"] | {"models": ["ensemble", "xgboost", "cnn"]},
    "index": {"Yield": 1},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Every stage for a quantitative and a class trait, beside a trait with a mistyped cell."""
    folder = tmp_path_factory.mktemp("a {study}")
    phenotypes = demo_phenotypes().drop(columns="Rust").rename(columns={"Seed colour": AWKWARD})
    phenotypes["Typo"] = phenotypes["Yield"].astype(object).mask(phenotypes.index == "L0005", "12..5")
    (folder / "genes.gff3").write_text(
        "".join(f"Chr0{n}\t.\tgene\t1\t30000000\t.\t+\t.\tID=all{n}\n" for n in range(1, 6))
    )
    study = write_study(folder, phenotypes, **WITH_NETWORKS, regions=QUICK["regions"] | {"genes": "genes.gff3"})
    result = process("run", study, env=os.environ | {"GPTOOLS_CORES": "4"})
    out = folder / "out"
    return SimpleNamespace(
        study=study, result=result, out=out, trait=out / "Yield", classes=next(out.glob("*Samenfarbe*"))
    )


@pytest.fixture
def copied(run, tmp_path):
    """The finished study, moved elsewhere."""
    return shutil.copytree(run.study.parent, tmp_path / "moved")


def test_a_failing_trait_names_its_cause_and_stops_no_other(run):
    assert run.result.returncode == 1
    assert re.findall(r"^(.*): FAILED", run.result.stdout, re.MULTILINE) == ["Typo"], run.result.stdout
    assert 'row 5: "12..5" in column "Typo"' in run.result.stdout
    assert "Traceback" not in run.result.stdout
    assert "12..5" in (run.out / "index.html").read_text(encoding="utf-8")


def test_every_promised_file_is_there(run):
    names = ["split", "gwas", "selected_markers", "panel", "predictions", "regions", "metrics", "held_out"]
    assert all((run.trait / f"{name}.tsv").is_file() for name in names)
    assert sorted(path.name for path in (run.trait / "notebooks").iterdir()) == sorted(
        spec.notebook for spec in STAGES.values() if spec.name not in ("environments", "hybrids")
    )
    columns = "stage model marker_set n_markers split score_kind n metric value low high"
    assert " ".join(table(run.trait / "metrics.tsv").columns) == columns
    assert not (run.classes / "selected_markers.tsv").exists()
    assert "select skipped. GMStool selects" in run.result.stdout
    assert set(table(run.classes / "region_genes.tsv")["gene"]) == set(
        "all" + table(run.classes / "regions.tsv")["chrom"]
    )


def test_reports_need_no_network_and_keep_names_as_text(run):
    assert run.classes.parent == run.out
    for page in (run.classes / "report.html", run.out / "index.html"):
        text = page.read_text(encoding="utf-8")
        assert "&lt;b&gt;Samenfarbe&lt;/b&gt; 色" in text
        assert "<b>Samenfarbe" not in text
        assert not re.search(r"""(src|href)=["']?(https?:)?//""", text)
        assert str(run.out.parent) not in text
        assert "once the last cell has run" not in text


def test_the_scores_follow_from_the_predictions(run):
    held_out, stated = table(run.trait / "held_out.tsv"), table(run.trait / "metrics.tsv")
    again = pd.concat(metrics.score(rows) for _, rows in held_out.groupby("stage", sort=False))
    np.testing.assert_allclose(again["value"], stated["value"], atol=1e-5)
    split = table(run.trait / "split.tsv").set_index("sample")
    assert (held_out["sample"].map(split["set"]).eq("test") == held_out["split"].eq("test")).all()
    assert split.groupby("group")["fold"].nunique().max() == 1


def test_the_command_predicts_as_the_study_did(run, tmp_path):
    assert command("predict", run.trait / "model", ROOT / "data/demo.vcf.gz", "-o", tmp_path / "p.tsv").exit_code == 0
    own, found = (table(path).set_index("sample") for path in (run.trait / "predictions.tsv", tmp_path / "p.tsv"))
    assert own["rank"].tolist() == list(range(1, 61))
    pd.testing.assert_frame_equal(found.loc[own.index].drop(columns="rank"), own.drop(columns=["rank", "group"]))
    joined = table(run.out / "predictions.tsv")
    assert joined["Yield: breeding value"].is_monotonic_decreasing
    assert openpyxl.load_workbook(run.out / "predictions.xlsx").active.max_row == len(joined) + 1 == 361


@pytest.mark.parametrize("trait", ["trait", "classes"])
def test_the_panels_model_needs_only_its_markers(run, tmp_path, trait):
    folder = getattr(run, trait)
    panel = io.read_genotypes(ROOT / "data/demo.vcf.gz").select(markers=table(folder / "panel.tsv")["marker"])
    io.write_genotypes(panel, tmp_path / "panel.bed")
    result = command("predict", folder / "panel_model", tmp_path / "panel.bed", "-o", tmp_path / "p.tsv")
    assert "100.0% of the model's 24 markers" in result.output
    assert table(tmp_path / "p.tsv")["prediction"].count() == 360


def test_neither_test_phenotypes_nor_the_cores_change_anything_learned(run, tmp_path):
    phenotypes = pd.read_csv(run.study.parent / "traits.csv", index_col="sample")
    test = table(run.trait / "split.tsv").query("set == 'test'")["sample"]
    phenotypes.loc[test, "Yield"] = np.random.default_rng(0).uniform(0, 50, len(test))
    study = write_study(tmp_path, phenotypes, **WITH_NETWORKS)
    result = process(
        "run", study, "--trait", "Yield", "--stages", "regions,panel", env=os.environ | {"GPTOOLS_CORES": "1"}
    )
    assert result.returncode == 0, result.stdout
    for name in (
        "gwas",
        "selected_markers",
        "selection_trace",
        "final_repeats",
        "xgboost_search",
        "top_markers",
        "shap",
    ):
        assert (tmp_path / f"out/Yield/{name}.tsv").read_bytes() == (run.trait / f"{name}.tsv").read_bytes(), name
    before, after = table(run.trait / "held_out.tsv"), table(tmp_path / "out/Yield/held_out.tsv")
    pd.testing.assert_frame_equal(before.drop(columns="observed"), after.drop(columns="observed"), check_exact=True)
    assert ((before["observed"] != after["observed"]) == (before["split"] == "test")).all()


def test_a_rerun_skips_what_is_unchanged_and_shows_nothing_stale(copied):
    study, folder = copied / "study.yaml", copied / "out/Yield"
    assert command("run", study, "--trait", "Yield").output.count("is up to date") == len(
        STAGES.keys() - {"environments", "hybrids"}
    )

    (folder / "notes.txt").write_text("mine")
    (folder / "panel.tsv").write_text("my edits")
    study.write_text(study.read_text(encoding="utf-8") + "gwas: {method: farmcpu}\n", encoding="utf-8")
    output = command("run", study, "--trait", "Yield", "--stages", "gwas").output
    assert "preprocess is up to date" in output
    assert "gwas done" in output
    assert set(table(folder / "metrics.tsv")["stage"]) == {"compare"}
    assert not any(
        (folder / name).exists() for name in ("selected_markers.tsv", "panel.tsv", "panel_model", "regions.tsv")
    )
    assert [(folder / name).read_text() for name in ("notes.txt", "panel.edited-1.tsv")] == ["mine", "my edits"]
    assert "Out of date" in (copied / "out/index.html").read_text(encoding="utf-8")


def test_an_edited_notebook_is_the_one_that_runs_and_its_failure_is_shown(copied):
    notebook = json.loads((ROOT / "notebooks/07_predict.ipynb").read_text(encoding="utf-8"))
    notebook["cells"][-1]["source"].append("\n1 / 0")
    (copied / "notebooks").mkdir()
    (copied / "notebooks/07_predict.ipynb").write_text(json.dumps(notebook))
    result = command("run", copied / "study.yaml", "--trait", "Yield")
    assert result.exit_code == 1
    assert "Yield: FAILED in predict. ZeroDivisionError" in result.output
    assert not (copied / "out/Yield/predictions.tsv").exists()
    assert "This report is incomplete" in (copied / "out/Yield/report.html").read_text(encoding="utf-8")


def test_a_notebook_runs_under_plain_papermill_and_leaves_the_batch_run_alone(copied):
    def papermill(overrides):
        options = ["-p", "study", copied / "study.yaml", "-p", "trait", "Yield", "-y", f"overrides: {overrides}"]
        return process(ROOT / "notebooks/03_select.ipynb", copied / "out.ipynb", *options, module="papermill")

    before = (copied / "out/Yield/selected_markers.tsv").read_bytes()
    result = papermill("{select.increment: 0.01, select.models: rrb, select.clump_r2: 0.5}")
    assert result.returncode == 0, result.stdout
    assert (copied / "out/Yield/selected_markers.tsv").read_bytes() == before
    assert 0 < len((copied / "out/explore/Yield/select/selected_markers.tsv").read_bytes()) < len(before)


def test_the_formulas_notebook_needs_no_data(tmp_path):
    result = process(ROOT / "notebooks/08_formulas.ipynb", tmp_path / "out.ipynb", module="papermill", cwd=tmp_path)
    assert result.returncode == 0, result.stdout
    assert "<iframe" in (tmp_path / "out.ipynb").read_text(encoding="utf-8")


def test_a_result_is_not_taken_as_an_input(copied):
    study, selected = copied / "study.yaml", copied / "out/Yield/selected_markers.tsv"
    study.write_text(
        study.read_text(encoding="utf-8").replace("select:", f"select:\n  preset: '{selected}'"), encoding="utf-8"
    )
    assert "Copy it out" in command("run", study).output
    assert selected.is_file()


def test_a_small_awkward_study_runs_through(tmp_path):
    """Fifty fractional tetraploid markers without a map, twins, a sparse trait and a rare class in one family."""
    population = simulate.population(n_samples=120, n_markers=50, n_families=12, inbred=False, ploidy=4)
    g, rng = population.genotypes, np.random.default_rng(0)
    dosages = pd.DataFrame(np.clip(g.to_numpy() + rng.uniform(-0.2, 0.2, g.shape), 0, 4), g.samples, g.markers.index)
    dosages.iloc[1] = dosages.iloc[0]
    phenotypes = pd.DataFrame(
        {"family": population.family, "sparse": simulate.trait(g).phenotype[::3], "colour": "green"}
    )
    phenotypes.loc[g.samples[30:34], "colour"] = "purple"
    settings = {
        "genotypes": "dosages.csv",
        "folds": 10,
        "panel": {"exclude": "not.txt", "traits": ["sparse", "colour"], "curve": [8]},
    }
    study = write_study(tmp_path, phenotypes, **settings, predict={"genotypes": "dosages.csv"})
    dosages.round(3).to_csv(tmp_path / "dosages.csv")
    (tmp_path / "not.txt").write_text("\n".join(g.markers.index[:2]))
    result = command("run", study)
    assert result.exit_code == 0, result.output
    assert 'colour: panel skipped. This trait shares the panel of "sparse"' in result.output
    assert {"effect", "effect_colour_purple"} <= set(table(tmp_path / "out/sparse/panel.tsv"))
    assert len(table(tmp_path / "out/sparse/predictions.tsv")) == 80
    assert len(table(tmp_path / "out/colour/file_predictions.tsv")) == 120


def test_gmstools_own_files_run_under_its_recipe(tmp_path):
    g, y = io.read_genotypes(ROOT / "data/demo.vcf.gz").take(markers=slice(None, None, 5)), demo_phenotypes()["Yield"]
    test = y.index[::5]
    pd.DataFrame(g.calls().clip(min=-1), g.markers.index, g.samples).to_csv(
        tmp_path / "geno.txt", sep="\t", index_label=False
    )
    outside = gwas.mlm(g, y.drop(test))[["marker", "chrom", "pos", "p"]].sort_values("p")
    outside.set_axis(["SNPID", "Chromosome", "Position", "P.value"], axis=1).to_csv(
        tmp_path / "gwas.txt", sep="\t", index=False
    )
    (tmp_path / "test.txt").write_text("\n".join(test))
    (tmp_path / "preset.txt").write_text(outside["marker"].iloc[100])
    files = {"genotypes": "geno.txt", "test_samples": "test.txt", "gwas": {"file": "gwas.txt", "samples": "training"}}
    select = {"preset": "preset.txt", "models": ["rrb"], "repeats": 2, "baseline_repeats": 2}
    result = command(
        "run", write_study(tmp_path, y, **files, groups=None, recipe="gmstool", select=select), "--stages", "select"
    )
    assert result.exit_code == 0, result.output
    assert "will take about" in result.output
    folder = tmp_path / "out/Yield"
    assert table(folder / "split.tsv").query("set == 'test'")["sample"].tolist() == test.tolist()
    assert (
        table(folder / "selected_markers.tsv").set_index("marker").loc[outside["marker"].iloc[100], "times_chosen"] == 6
    )
    assert {"rrb", "bts", "rrb+bts", "top 0.5%", "all"} <= set(table(folder / "metrics.tsv")["marker_set"])
    assert "samples: training, as declared by the user" in (folder / "report.html").read_text(encoding="utf-8")
