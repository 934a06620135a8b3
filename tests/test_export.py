"""From a study through real GWAS programs and back."""

import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gptools import Genotypes, io, simulate
from gptools.genotypes import marker_table
from gptools.study import Study
from gptools.study.export import export_training, instructions

QTL = "snp 7"


def run(line, folder):
    words = shlex.split(line)
    if not shutil.which(words[0]):
        pytest.skip(f"{words[0]} is not installed")
    limits = ["--memory", "700", "--threads", "1"] * words[0].startswith("plink")
    done = subprocess.run([*words, *limits], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["whole calls", "dosages and blanks"])
def exported(request, tmp_path_factory):
    """A matrix without alleles, on 29 autosomes, X and a scaffold, with traits of each kind that share one QTL."""
    folder, rng, n = tmp_path_factory.mktemp("export"), np.random.default_rng(1), 200
    whole = request.param == "whole calls"
    samples = pd.Index([f"L{k}" if whole else f"Line {k}" for k in range(n)], name="sample")
    g = pd.DataFrame(rng.binomial(2, 0.4, (n, 310)), samples).add_prefix("snp ")
    g = g if whole else (0.9 * g + 0.1).round(2)
    g.to_csv(folder / "g.csv")
    chrom = np.roll(np.repeat([*map(str, range(1, 30)), "X", "scaffold9"], 10), -220)
    pd.DataFrame({"marker": g.columns, "chrom": chrom, "pos": rng.permutation(310) + 1}).to_csv(
        folder / "map.csv", index=False
    )
    site = rng.choice(["north", "south", "west"], n)
    y = g[QTL] + rng.normal(size=n)
    traits = {
        "Grain yield": (y + 3 * (site == "west")).mask(np.arange(n) % 20 == 3),
        "Score": np.digitize(y, [0.3, 1.3]),
        "Awns": np.where(y > 0.8, "yes", "no"),
        "Colour": np.where(y > 1.2, "red", rng.choice(["white", "pale blue"], n)),
    }
    pd.DataFrame({**traits, "site": site}, samples).to_csv(folder / "traits.csv")
    settings = {"genotypes": "g.csv", "map": "map.csv", "phenotypes": "traits.csv", "covariates": ["site"]}
    (folder / "study.yaml").write_text(yaml.safe_dump({**settings, "kinds": {"Score": "quantitative"}}))
    study = Study.open(folder / "study.yaml")
    assert sorted(export_training(study, folder / "x")) == sorted((folder / "x").iterdir())
    return study.genotypes, folder / "x"


def least_squares_p(g, folder):
    table = pd.read_csv(folder / "training_phenotypes.tsv", sep="\t", index_col="sample").dropna()
    x = np.column_stack([g.select(samples=table.index, markers=[QTL]).to_numpy(), table.filter(like="site_")])
    effects, (rss,), *_ = np.linalg.lstsq(x, table["Grain yield"])
    df = len(x) - x.shape[1]
    return 2 * stats.t.sf(abs(effects[0]) / np.sqrt(rss / df * np.linalg.inv(x.T @ x)[0, 0]), df)


@pytest.mark.parametrize(("program", "pattern"), [("gemma", "output/{}.assoc.txt"), ("plink2", "plink.{}.glm.*")])
def test_the_printed_commands_find_the_qtl(exported, program, pattern):
    g, folder = exported
    for line in instructions(folder).splitlines():
        if line.startswith(program):
            run(line, folder)
    for trait in "Score", "Awns", "Colour_red", "Grain_yield":
        (path,) = folder.glob(pattern.format(trait))
        table = io.match_gwas(io.read_gwas(path), g.markers)[0].set_index("marker")
        assert table["p"].notna().sum() == len(g.markers)
        assert table["p"].idxmin() == QTL
        assert table.loc[QTL, "effect"] > 0
    tolerance = 0.01 if program == "plink2" else 1  # GEMMA also fits the kinship.
    assert table.loc[QTL, "neg_log10_p"] == pytest.approx(-np.log10(least_squares_p(g, folder)), abs=tolerance)


def test_tabix_takes_the_vcf(tmp_path):
    g = simulate.population(n_samples=50, n_markers=1500, seed=1).genotypes
    g = Genotypes(g.calls(), g.samples, g.markers.assign(pos=g.markers["pos"].mask(np.arange(1500) == 9)))
    io.write_genotypes(g[:, np.random.default_rng(0).permutation(1500)], tmp_path / "g.vcf.gz")
    run("tabix g.vcf.gz", tmp_path)
    last = g.markers["chrom"].iloc[-1]
    found = [line.split()[2] for line in run(f"tabix g.vcf.gz {last}", tmp_path).splitlines()]
    assert found == g.markers.index[g.markers["chrom"] == last].tolist()
    assert_array_equal(io.read_genotypes(tmp_path / "g.vcf.gz").select(markers=g.markers.index), g)


@pytest.mark.parametrize(
    ("command", "test"),
    [
        ("plink2 --covar c.txt --glm hetonly", "HET"),
        ("plink2 --covar c.txt --glm hethom", "GENO_2DF"),
        ("plink2 --covar c.txt --glm dominant", "DOM"),
        ("plink2 --covar c.txt --glm genotypic interaction", "ADD"),
        ("plink1.9 --allow-no-sex --model", "TREND"),
        ("plink1.9 --allow-no-sex --covar c.txt --logistic recessive interaction", "REC"),
    ],
)
def test_plinks_results_keep_the_markers_own_test(tmp_path, command, test):
    run("plink2 --dummy 200 5 acgt --seed 1 --make-bed --out d", tmp_path)
    ids = pd.read_csv(tmp_path / "d.fam", sep=r"\s+", usecols=[0, 1], names=["FID", "IID"])
    ids.assign(age=np.sin(np.arange(200))).to_csv(tmp_path / "c.txt", sep=" ", index=False)
    run(f"{command} --bfile d --out result", tmp_path)
    (path,) = (path for path in tmp_path.glob("result.*") if path.suffix not in (".log", ".nosex"))
    rows = pd.read_csv(path, sep=r"\s+")
    assert_allclose(io.read_gwas(path)["p"], rows["P"][rows["TEST"] == test])


@pytest.mark.parametrize(("chrom", "expected"), [(["1", "X", "X"], ["a", "b", "c"]), (["1", "23", "X"], ["a", "b"])])
def test_chromosome_23_is_x_only_where_it_is_no_autosome(chrom, expected):
    gwas = pd.DataFrame({"marker": list("xyz"), "chrom": ["1", "23", "23"], "pos": [5, 6, 7], "neg_log10_p": 1})
    assert io.match_gwas(gwas, marker_table(list("abc"), chrom=chrom, pos=[5, 6, 7]))[0]["marker"].tolist() == expected
