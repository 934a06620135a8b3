"""Parameters, `check`, `init`, `export`, and the rules of the output folder."""

import json
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
import yaml
from filelock import FileLock
from studies import ROOT, command, demo_phenotypes, table, write_study

from gptools import InputError, io, models
from gptools.io.results import write_table
from gptools.study import Study
from gptools.study.config.layout import trait_folder
from gptools.study.config.parameters import described
from gptools.study.config.settings import read_parameters
from gptools.study.inputs.phenotypes import trait_phenotypes
from gptools.study.output.publish import Shelf

FILES = "genotypes: g.vcf\nphenotypes: p.csv\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILES + "covariate: sex", 'Did you mean "covariates"'),
        (FILES + "min_maf: 0.05", 'Did you mean "qc.min_maf"'),
        (FILES + "select: {incremnt: 1}", 'Did you mean "select.increment"'),
        (FILES + "qc: {min_maf: 5}", "less than or equal to 0.5"),
        (FILES + "gwas: farmcpu", "is a section"),
        (FILES + "seed: 1\nseed: 2", 'line 4: "seed" is given twice'),
        (FILES + "\ttraits: [a]", "line 3"),
        (FILES + "gwas: {file: g.csv, samples: training}", "gptools export"),
        (FILES + "test_samples: t.txt\ngwas: {file: g.csv}", "samples: independent"),
        (FILES + "traits: [a]\ncovariates: [a]", "both a trait"),
        ("genotypes: g.vcf", '"phenotypes" is needed'),
        ("", "should hold lines"),
    ],
)
def test_a_faulty_study_file_is_explained_before_any_work(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    result = command("run", tmp_path / "study.yaml")
    assert result.exit_code == 1
    assert message in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["study.yaml"]


def test_recipes_are_defaults_and_names_stay_text(tmp_path):
    (tmp_path / "s.yaml").write_text(
        FILES + "recipe: gmstool\ntraits: [007, NO, 1e5]\nselect: {repeats: 3}\nqc:\ncovariates:\n"
    )
    p = read_parameters(tmp_path / "s.yaml", {"select.step": 2})
    assert p.traits == ["007", "NO", "1e5"]
    assert (p.select.method, p.select.repeats, p.select.step, p.qc.fill) == ("both", 3, 2, "most_frequent")
    assert p.phenotypes == tmp_path / "p.csv"


@pytest.mark.parametrize("path", sorted((ROOT / "params").glob("*.yaml")), ids=lambda path: path.name)
def test_the_example_studies_are_valid(path):
    assert read_parameters(path).recipe == yaml.safe_load(path.read_text()).get("recipe", "standard")


def test_init_writes_the_demo_with_true_defaults_and_overwrites_nothing(tmp_path):
    assert command("init", tmp_path).exit_code == 0
    study = tmp_path / "study.yaml"
    assert "Seed colour: multiclass, 334 samples" in command("check", study).output
    in_clone = (ROOT / "params/demo.yaml").read_text().replace("../data", "data").replace("output:", "# output:")
    (tmp_path / "demo.yaml").write_text(in_clone)
    assert read_parameters(tmp_path / "demo.yaml") == read_parameters(study)
    assert "../study.yaml" in (tmp_path / "notebooks/01_preprocess.ipynb").read_text(encoding="utf-8")
    before = read_parameters(study)
    study.write_text(re.sub(r"(?m)^( *)# (\w+: )", r"\1\2", study.read_text(encoding="utf-8")), encoding="utf-8")
    assert study.read_text(encoding="utf-8").count("\n#") == 0
    assert read_parameters(study) == before
    assert "exists already" in command("init", tmp_path).output


def test_init_with_files(tmp_path):
    write_study(tmp_path / "my data")
    files = "--genotypes", tmp_path / "my data/demo.vcf.gz", "--phenotypes", tmp_path / "my data/traits.csv"
    assert command("init", tmp_path / "new", *files).exit_code == 0
    assert "No faults found" in command("check", tmp_path / "new/study.yaml").output


def test_the_manual_lists_every_parameter():
    manual = (ROOT / "docs/parameters.md").read_text(encoding="utf-8")
    assert [name for name, _, meaning in described() if f"| `{name}` |" not in manual or meaning not in manual] == []


def test_notebooks_are_stored_without_outputs():
    cells = [cell for path in (ROOT / "notebooks").glob("*.ipynb") for cell in json.loads(path.read_bytes())["cells"]]
    assert len(cells) > 50
    assert not any(cell.get("outputs") for cell in cells)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda t: t.rename(index=str.lower), {}, "l0002"),
        (lambda t: t, {"traits": ["yeild"]}, 'Did you mean "Yield"'),
        (lambda t: t, {"covariates": ["sex"]}, 'no column "sex"'),
        (lambda t: t.assign(Yield=t["Yield"][:12]), {}, "at least 20"),
        (lambda t: t.assign(family="one"), {}, "one group"),
        (lambda t: pd.concat([t, t[:1].assign(family="other")]), {}, "attribute of the line"),
        (lambda t: t, {"select": {"preset": "nowhere.txt"}}, "nowhere.txt"),
        (lambda t: t, {"index": {"Rust": 1}}, "quantitative"),
    ],
)
def test_check_finds_faults(tmp_path, change, settings, message):
    result = command("check", write_study(tmp_path, change(demo_phenotypes()), **settings))
    assert result.exit_code == 1
    assert message in result.output


def test_export_and_import_of_an_outside_gwas(tmp_path):
    assert command("export", write_study(tmp_path, traits=["Yield"]), tmp_path / "x").exit_code == 0
    g, test = io.read_genotypes(tmp_path / "x/training.bed"), (tmp_path / "x/test_samples.txt").read_text().split()
    assert table(tmp_path / "x/training_phenotypes.tsv")["sample"].tolist() == g.samples.tolist()
    assert sorted([*g.samples, *test]) == demo_phenotypes().index.tolist()
    imported = {"file": "{trait}.csv", "samples": "training"}
    study = write_study(tmp_path, traits=["Yield"], test_samples="x/test_samples.txt", gwas=imported)
    result = pd.DataFrame({"SNP": g.markers.index, "Chr": g.markers["chrom"], "Pos": g.markers["pos"], "P.value": 0.5})
    for n, exit_code in ((len(g), 0), (len(g) + 1, 1)):
        result.assign(nobs=n).to_csv(tmp_path / "Yield.csv", index=False)
        checked = command("check", study)
        assert checked.exit_code == exit_code
    assert "has seen test samples" in checked.output


def test_every_sample_is_accounted_for(tmp_path):
    phenotypes = demo_phenotypes().assign(sex=np.resize(["F", "M"], 300), w=2.0)
    phenotypes.loc["L0002", "Yield"], phenotypes.loc["L0003", "sex"], phenotypes.loc["L0004", "w"] = np.nan, None, 0
    phenotypes.loc["ghost"] = phenotypes.iloc[-1]
    found = trait_phenotypes(Study.open(write_study(tmp_path, phenotypes, covariates="sex", weights="w")), "Yield")
    expected = {"kept": 297, "no value for this trait": 61, "no genotypes": 1}
    assert found.verdict.value_counts().to_dict() == expected | {
        "a covariate is missing": 1,
        "its weight is missing or 0": 1,
    }
    assert found.covariates.index.equals(found.samples.index)


def test_test_plots_do_not_move_the_training_means(tmp_path):
    plots = pd.concat(demo_phenotypes().sample(200, random_state=site).assign(site=site) for site in range(3))
    plots["Yield"] += plots["site"] + np.random.default_rng(0).normal(size=600)
    first = trait_phenotypes(Study.open(write_study(tmp_path, plots, environment="site")), "Yield").samples
    plots["Yield"] += 9 * plots["site"] * plots.index.isin(first.query("set == 'test'").index)
    second = trait_phenotypes(Study.open(write_study(tmp_path, plots, environment="site")), "Yield").samples
    pd.testing.assert_frame_equal(first.query("set == 'training'"), second.query("set == 'training'"))
    assert not first.equals(second)


def test_trait_folders_are_safe_and_distinct():
    names = [
        "a/b",
        "a_b",
        "a\\b",
        "..",
        ".",
        "Yield",
        "yield",
        "explore",
        "index.html",
        "NUL",
        ".gptools",
        "x" * 300,
        "色",
        "a. ",
    ]
    folders = [trait_folder(name, names) for name in names]
    assert len({folder.casefold() for folder in folders}) == len(names)
    assert not any(re.search(r"[/\\]|^\.|[. ]$", folder) or len(folder) > 120 for folder in folders)
    assert not {"explore", "index.html", "NUL"} & {*folders}


def test_files_of_others_are_never_overwritten(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/index.html").write_text("mine")
    assert "not written by gptools" in command("run", write_study(tmp_path)).output
    with pytest.raises(InputError, match="left alone"):
        Shelf(tmp_path / "out", tmp_path / "ledger").show({"new": b"1", "index.html": b"2"})
    for arguments in (("formulas",), ("predict", "model", "lines.vcf")):
        assert "exists" in command(*arguments, "-o", tmp_path / "out/index.html").output
    assert (tmp_path / "out/index.html").read_text() == "mine"
    assert not (tmp_path / "out/new").exists()


def test_a_second_run_on_one_folder_is_refused(tmp_path):
    with FileLock(tmp_path / "out/.gptools/run.lock"):
        assert "Another run" in command("run", write_study(tmp_path)).output


def test_names_stay_text_in_a_workbook(tmp_path):
    names = ["=1+1", "007", "@x", "1E5"]
    write_table(pd.DataFrame({"sample": names, "=value": [1.5, np.nan, 2, 3]}), tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [(cell.value, cell.data_type) for cell in [*sheet["A"][1:], sheet["B1"]]] == [
        (name, "s") for name in [*names, "=value"]
    ]


def test_predict_reads_a_matrix_by_the_models_markers(tmp_path, lines):
    g = lines.g
    model = models.RRBLUP().fit(g, lines.y)
    models.save_model(model, tmp_path / "model")
    pd.DataFrame(g[:2].to_numpy(), ["007", "NA"], g.markers.index).to_csv(tmp_path / "new.csv")
    predict = "predict", tmp_path / "model", tmp_path / "new.csv", "-o", tmp_path / "p.tsv"
    assert "do not say which allele they count" in command(*predict).output  # Two lines cannot confirm the coding.
    for _ in range(2):  # Its own earlier output may be replaced.
        assert command(*predict, "--trust-coding").exit_code == 0
    found = pd.read_csv(tmp_path / "p.tsv", sep="\t", dtype={"sample": str}, keep_default_na=False)
    assert found["sample"].tolist() == ["007", "NA"]
    np.testing.assert_allclose(found["prediction"], model.predict(g[:2]), atol=1e-6)


@pytest.mark.parametrize(
    ("folder", "text", "expected"),
    [
        ("rice", "genotypes: {0}/rice.bed\nphenotypes: {0}/phenotypes.txt\ntraits: Plant height", "383 samples"),
        (
            "mice",
            "genotypes: {0}/mice.bed\nphenotypes: {0}/phenotypes.csv\ntraits: Biochem.HDL\ncovariates: GENDER",
            "1,594",
        ),
        ("wheat", "genotypes: {0}/genotypes.csv\nphenotypes: {0}/phenotypes.csv", "yield_env5: quantitative, 599"),
        (
            "maize",
            "genotypes: {0}/mdp_genotype.hmp.txt\nphenotypes: {0}/mdp_phenotype.txt\nenvironment: location",
            "plots",
        ),
        ("potato", "genotypes: {0}/genotypes.csv\nphenotypes: {0}/phenotypes.csv", "Ploidy 4"),
    ],
)
def test_real_data_sets_pass_the_check_as_they_are(shared, tmp_path, folder, text, expected):
    (tmp_path / "study.yaml").write_text(text.format(shared / "data" / folder))
    result = command("check", tmp_path / "study.yaml")
    assert result.exit_code == 0, result.output
    assert expected in result.output


def test_files_of_one_name_are_both_hashed(tmp_path):
    study = write_study(tmp_path, genotypes="g/traits.csv")
    (tmp_path / "g").mkdir()
    (tmp_path / "g/traits.csv").write_text("sample,m1\nL0002,1\n")
    assert len(set(Study.open(study).files.common_hashes.values())) == 2
