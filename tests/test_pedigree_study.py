"""A study with a pedigree: who takes part, who is held out, and what is written."""

import numpy as np
import pandas as pd
import pytest
import yaml
from studies import command, table

import gptools
from gptools import io, validation
from gptools.models import SingleStep
from gptools.pedigree import simulate
from gptools.study.config.stages import STAGES
from gptools.study.inputs.hybrids import parent_columns
from gptools.study.inputs.phenotypes import trait_phenotypes
from gptools.study.inputs.study import Study
from gptools.study.output.results import basis_of


@pytest.fixture(scope="module")
def made():
    return simulate(per_generation=150, generations=3, n_parents=14, genotyped=0.3, n_markers=400, h2=0.7)


def plots_of(made):
    """Two years of the offspring, of which the last ten have no records yet."""
    rng, lines = np.random.default_rng(0), made.pedigree.index[150:-10]
    family = made.pedigree.loc[lines].sum(axis=1)
    years = [{"year": year, "y": made.phenotype[lines] + year + rng.normal(0, 0.3, len(lines))} for year in (1, 2)]
    return pd.concat(pd.DataFrame({"family": family, **year}) for year in years)


def written(folder, made, plots, pedigree=None, **settings):
    folder.mkdir(exist_ok=True)
    io.write_genotypes(made.genotypes, folder / "lines.vcf")
    plots.to_csv(folder / "plots.csv")
    (made.pedigree if pedigree is None else pedigree).to_csv(folder / "pedigree.csv")
    files = {"genotypes": "lines.vcf", "phenotypes": "plots.csv", "pedigree": "pedigree.csv", "output": "out"}
    design = {"environment": "year", "traits": "y", "folds": 3, "compare": {"models": ["gblup"]}}
    (folder / "study.yaml").write_text(yaml.safe_dump(files | design | settings))
    return folder / "study.yaml"


def dataset_of(path):
    study = Study.open(path)
    found = trait_phenotypes(study, "y")
    samples = found.samples.assign(cluster="all")
    return validation.Dataset(study.genotypes.filled(), samples, found.covariates, ungenotyped=found.ungenotyped)


def test_offspring_of_which_some_are_genotyped_are_not_taken_for_hybrids(tmp_path):
    made = simulate(per_generation=100, generations=2, n_parents=8, genotyped=1, n_markers=50)
    made.pedigree[100:].assign(y=made.phenotype).to_csv(tmp_path / "trees.csv")
    for offspring, expected in (slice(100), ["parent1", "parent2"]), (slice(130), []):
        io.write_genotypes(made.genotypes[offspring], tmp_path / "trees.vcf")
        assert parent_columns(tmp_path / "trees.vcf", tmp_path / "trees.csv") == expected


def test_no_record_of_a_held_out_line_or_its_ungenotyped_group_mates_trains(made, tmp_path):
    plots, model = plots_of(made), SingleStep(made.pedigree)
    data = dataset_of(written(tmp_path / "true", made, plots, groups="family"))
    family, test = plots["family"].groupby(level=0).first(), data.test.held
    for holdout in [data.test, *data.folds]:
        expected = family.index[~family.isin(family[holdout.held.union(test)])]
        assert {*holdout.training.relatives.records.genotypes.samples} == {*expected}
    assert {*data.everyone.relatives.records.genotypes.samples} == {*family.index}

    in_test = plots["family"].isin(family[test])
    altered = plots.assign(y=plots["y"].mask(in_test, plots["y"] * plots["year"] * -5))
    other = dataset_of(written(tmp_path / "altered", made, altered, groups="family"))
    before, after = (one.test.fit(model).predict(one.test.held_out.genotypes) for one in (data, other))
    np.testing.assert_allclose(after, before, atol=1e-8)


def test_an_ungenotyped_line_on_the_test_list_never_trains(made, tmp_path):
    plots = plots_of(made)
    lines = plots.index.unique()
    listed = [*lines.intersection(made.genotypes.samples)[::8], lines.difference(made.genotypes.samples)[0]]
    (tmp_path / "test.txt").write_text("\n".join(listed))
    data = dataset_of(written(tmp_path, made, plots, test_samples="test.txt"))
    assert {*data.test.training.relatives.records.genotypes.samples} == {*lines} - {*listed}


def test_the_pedigree_is_checked_and_fingerprinted(made, tmp_path):
    path = written(tmp_path, made, plots_of(made))
    before = basis_of(STAGES["compare"], Study.open(path), "y")
    made.pedigree[:-1].to_csv(tmp_path / "pedigree.csv")
    after = basis_of(STAGES["compare"], Study.open(path), "y")
    assert [name for name in before if before[name] != after[name]] == ["the file pedigree.csv"]
    for text, message in ("a,b,c\nb,a,c\n", '"a" is its own ancestor'), ("a,b,c\n", "names no line that has"):
        (tmp_path / "pedigree.csv").write_text(f"id,sire,dam\n{text}")
        result = command("check", path)
        assert result.exit_code and message in " ".join(result.output.split())


def test_a_study_gives_everyone_a_breeding_value(made, tmp_path):
    pedigree, g = made.pedigree.copy(), made.genotypes
    line = pedigree.index[pedigree["parent1"].isin(g.samples)].intersection(g.samples)[0]
    true, wrong = pedigree.loc[line, "parent1"], g.samples.difference(pedigree.loc[line])[0]
    pedigree.loc[line, "parent1"] = wrong
    path = written(tmp_path, made, plots_of(made), pedigree)
    assert f'"{wrong}" of "{line}": opposing homozygotes. Likelier: {true}' in command("check", path).output
    result = command("run", path, "--stages", "predict")
    assert result.exit_code == 0, result.output

    folder = tmp_path / "out/y"
    contradicted = table(folder / "contradicted_parents.tsv")
    assert contradicted[["sample", "parent", "likelier"]].to_numpy().tolist() == [[line, wrong, true]]
    r = table(folder / "metrics.tsv").query("metric == 'r' and split == 'all'").set_index("model")["value"]
    assert r["SingleStep"] > r["GBLUP"]
    values = table(folder / "breeding_values.tsv").set_index("sample").sort_index()
    assert values.index.tolist() == made.pedigree.index.tolist()
    assert values["reliability"].between(0, 1).all()
    assert values["genotyped"].sum() == len(g)
    parents = pd.Index(made.pedigree.stack().dropna().unique()).difference(g.samples)
    assert values.loc[parents, "breeding_value"].corr(made.breeding_value) > 0.7
    assert parents[0] in (folder / "report.html").read_text(encoding="utf-8")
    again = gptools.predict(folder / "model", g).set_index("sample")[["breeding_value", "reliability"]]
    np.testing.assert_allclose(again, values.loc[g.samples, again.columns], atol=1e-5)
