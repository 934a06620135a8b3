"""Crossing plans from a study and from saved models."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from studies import command, table, write_study

import gptools
from gptools import Genotypes, InputError, Predictor, crosses, simulate
from gptools.io.pairs import read_pairs
from gptools.io.sexes import read_sexes, two_sexes
from gptools.models import GBLUP, RRBLUP
from gptools.study import Study
from gptools.study.config.parameters import Crosses
from gptools.study.config.stages import STAGES
from gptools.study.inputs.parents import crossing_rules, known_parents

KNOWN = ["1", "2", "3", "007", "B 73", "x"]


@pytest.mark.parametrize(
    "text",
    [
        "007,B 73\n2,3\n",
        "007\tB 73\r\n\r\n2\t3\r\n",
        "Crosses of 2026\n\nMale;Female\nB 73;007\n3;2\n",
        "cross\tparent1\tparent2\tmean\n1\t007\tB 73\t0.5\n2\t2\t3\t0.4\n",
        "Parent,Parent\n007,B 73\n2,3\n",
        "Cross\n007 x B 73\n2 x 3\n",
        "007/B 73\n2/3\n",
    ],
)
def test_a_list_of_crosses_is_read_as_users_write_it(tmp_path, text):
    (tmp_path / "pairs.csv").write_text(text)
    assert read_pairs(tmp_path / "pairs.csv", KNOWN) == [("007", "B 73"), ("2", "3")]


def test_an_unknown_name_is_not_cut_into_known_ones(tmp_path):
    (tmp_path / "pairs.csv").write_text("007,1\n2/3,x\n")
    assert read_pairs(tmp_path / "pairs.csv", KNOWN) == [("007", "1"), ("2/3", "x")]


@pytest.mark.parametrize(
    ("text", "message"),
    [("007,2\n3,\n", "3. names only one"), ("a,b\nc,d\n", "lists no cross"), ("1,007,3\n2,x,1\n", "more than two")],
)
def test_an_unclear_list_of_crosses_is_refused(tmp_path, text, message):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_pairs(tmp_path / "pairs.csv", KNOWN)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sexes.csv", "007,F\n2,M\n3,f\n1,?\n"),
        (
            "sexes.csv",
            "Herd book\r\n\r\nWeight;Gender;Tag\r\n1;female;007\r\n2;Male;2\r\n1;F ;3\r\n2;;1\r\n9;M;sold\r\n",
        ),
        ("sexes.txt", "id\tsexo\n007\tH\n2\tM\n3\tH\n"),
        ("sexes.txt", "line pool\n007 Dent\n2 flint\n3 dent\n1 dent\n1 flint\n"),
        ("mice.fam", "0 007 0 0 2 -9\n0 2 0 0 1 -9\n0 3 2 007 2 -9\n0 1 0 0 0 -9\n"),
    ],
)
def test_sexes_and_pools_are_read_as_users_write_them(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    cells = read_sexes(tmp_path / name, KNOWN)
    assert two_sexes(cells[cells.index.isin(KNOWN)])[:2] == (["007", "3"], ["2"])


def test_a_column_of_sexes_in_the_records_is_kept_to():
    lines = pd.Index([*"abcde"])
    records = pd.DataFrame({"SEX": [2.0, 1, 1, 2, np.nan]}, [*"abbcd"])
    rules, _, doubts = crossing_rules(Crosses(), lines, records=records)
    assert (rules.females, rules.males) == (["a", "c"], ["b"]) and '2 ("d", "e")' in doubts[0]
    with pytest.raises(InputError, match=r"Only 2 different crosses .* without a clear sex"):
        crossing_rules(Crosses(n_crosses=3), lines, records=records)
    rules, _, doubts = crossing_rules(Crosses(), lines, records=records.assign(SEX=["F", "F", "F", "female", "U"]))
    assert rules.females is rules.males is None and 'ignores the column "SEX"' in doubts[0]


def test_the_records_name_the_parent_of_the_best_lines():
    g = simulate.population(n_samples=40, n_markers=100, n_families=40, inbred=False).genotypes
    records = pd.DataFrame({"Mother": [7.0] * 8 + [0] * 32, "Father": [np.nan] * 8 + [7.0] * 9 + [0] * 23}, g.samples)
    merit = pd.Series(-np.arange(40), g.samples)
    best = crosses.best_lines(merit, crosses.coancestry(g), parents=known_parents(records, None))
    assert best.note.startswith('Of the best 20 lines, 17 are offspring of "7".')


def test_a_study_and_its_saved_model_give_one_plan(tmp_path):
    g = simulate.population(n_samples=120, n_markers=300, n_families=12, inbred=False).genotypes
    g = g.replace(samples=pd.Index(["=A1", "007", *g.samples[2:]], name="sample"))
    gptools.io.write_genotypes(g, tmp_path / "lines.vcf")
    (tmp_path / "males.txt").write_text("\n".join([*g.samples[1:40], "culled"]))
    (tmp_path / "forced.csv").write_text("007,=A1\n")
    traits = pd.DataFrame({"Rot": simulate.trait(g, h2=0.9).phenotype, "Colour": ["red", "white"] * 60})[:100]
    rules = {"n_crosses": 6, "max_uses": 2, "males": "males.txt", "forced": "forced.csv"}
    study = write_study(
        tmp_path,
        traits,
        genotypes="lines.vcf",
        groups=None,
        lower_is_better="Rot",
        crosses=rules,
        compare={"models": ["gblup"]},
    )
    assert "classes" in Study.open(study).skip_reason(STAGES["crosses"], "Colour")
    result = command("run", study, "--stages", "crosses", "--trait", "Rot")
    assert result.exit_code == 0, result.output
    out = tmp_path / "out/Rot"
    plan, values = table(out / "crosses.tsv"), table(out / "breeding_values.tsv").set_index("sample")["breeding_value"]
    assert len(plan) == 6 and plan["usefulness"].is_monotonic_increasing and plan["mean"].mean() < -values.std() / 2
    np.testing.assert_allclose(plan["mean"], (plan["parent1"].map(values) + plan["parent2"].map(values)) / 2, atol=1e-6)
    assert (plan["usefulness"] < plan["mean"]).all() and plan["parent2"].isin(g.samples[1:40]).all()
    rows = openpyxl.load_workbook(out / "crosses.xlsx").active.iter_rows(min_col=2, max_col=3)
    assert [("=A1", "s"), ("007", "s")] in [[(cell.value, cell.data_type) for cell in row] for row in rows]
    assert read_pairs(out / "crosses.xlsx", g.samples) == list(zip(plan["parent1"], plan["parent2"], strict=True))
    book = pd.read_excel(out / "crosses.xlsx", sheet_name=None, engine="openpyxl", dtype={"parent": "str"})
    assert book["parents"].set_index("parent")["crosses"].to_dict() == crosses.parent_uses(plan).to_dict()
    assert "parent1 is the female" in " ".join(book["notes"]["notes"])
    report = (out / "report.html").read_text(encoding="utf-8")
    for said in ("outbred families", "expectation over phases", "1 cM per Mb", "Of the best 20 lines", "culled"):
        assert said in report

    swapped = g.markers.assign(ref=g.markers["alt"], alt=g.markers["ref"])
    other = Genotypes.from_numpy(2 - g.to_numpy(), samples=g.samples, markers=swapped)
    gptools.io.write_genotypes(other, tmp_path / "new.vcf")
    flags = ["--n-crosses", 6, "--max-uses", 2, "--males", tmp_path / "males.txt", "--forced", tmp_path / "forced.csv"]
    result = command("crosses", out / "model", tmp_path / "new.vcf", "-o", tmp_path / "plan.tsv", *flags)
    assert result.exit_code == 0, result.output
    pd.testing.assert_frame_equal(table(tmp_path / "plan.tsv"), plan, atol=1e-5)

    strict = write_study(
        tmp_path, traits, genotypes="lines.vcf", groups=None, crosses=rules | {"n_crosses": 1, "inbreeding_rate": 0}
    )
    assert "Raise `inbreeding_rate` to 0." in command("check", strict).output
    for listed, message in ("7\n", 'genotypes have "007"'), ("L0005\n", "one parent among the `females`"):
        (tmp_path / "males.txt").write_text(listed)
        result = command("check", study)
        assert result.exit_code == 1 and message in result.output


def test_the_command_joins_models_of_other_markers_and_alleles(tmp_path):
    g = simulate.population(n_samples=60, n_markers=200, n_families=6).genotypes
    gptools.io.write_genotypes(g, tmp_path / "lines.vcf")
    swapped = g.markers.assign(ref=g.markers["alt"], alt=g.markers["ref"])
    other, effects = Genotypes.from_numpy(2 - g.to_numpy(), samples=g.samples, markers=swapped), 0
    for name, own, weight, sign in ("a", g[:, :150], 2, 1), ("b", other[:, 100:], -1, -1):
        model = GBLUP().fit(own, simulate.trait(own).phenotype)
        predictor = Predictor(model, additive=model, reference_kinship=np.diag(gptools.kinship.kinship(own)).copy())
        predictor.save(tmp_path / name)
        own_effects = pd.Series(model.effects_, own.markers.index).reindex(g.markers.index, fill_value=0)
        effects += sign * weight * own_effects / predictor.genetic_sd
    line = ["crosses", tmp_path / "a", tmp_path / "lines.vcf", "-o", tmp_path / "plan.tsv"]
    result = command(*line, "--weight", 2, "--and", tmp_path / "b", "--weight", -1)
    assert result.exit_code == 0, result.output
    plan, expected = table(tmp_path / "plan.tsv"), crosses.plan_crosses(g, effects)
    columns = ["parent1", "parent2", "sd", "inbreeding"]
    pd.testing.assert_frame_equal(plan[columns], expected[columns], atol=1e-5)

    scored = (Predictor.load(tmp_path / name).predict(g).table.set_index("sample") for name in "ab")
    a, b = (one["breeding_value"][g.samples] for one in scored)
    covariance = np.cov(a, b)
    goals = {
        ("--economic-weight", 3, "--and", tmp_path / "b", "--economic-weight", -2): 3 * a - 2 * b,
        ("--economic-weight", 1, "--hold", tmp_path / "b"): a - covariance[0, 1] / covariance[1, 1] * b,
    }
    for flags, merit in goals.items():
        said, plan = command(*line, *flags).output, table(tmp_path / "plan.tsv")
        change = b[[*plan["parent1"], *plan["parent2"]]].mean() - b.mean()
        assert float(said.split(f"{tmp_path / 'b'} by ")[1].split()[0][:-1]) == pytest.approx(change, rel=0.01)
        for column, own in ("mean", merit), (f"{tmp_path / 'b'}: mean", b):
            np.testing.assert_allclose(
                plan[column], (plan["parent1"].map(own) + plan["parent2"].map(own)) / 2, atol=1e-5
            )

    assert "one kind of goal" in command(*line, "--weight", 1, "--desired-gain", 1).output
    assert "one `--weight` for each" in command(*line, "--and", tmp_path / "b").output
    assert "raise `--max-uses` to 2" in command(*line, "--n-crosses", 31, "--max-uses", 1).output
    Predictor(RRBLUP().fit(g, simulate.trait(g).phenotype)).save(tmp_path / "a")
    assert "gives no breeding values" in command(*line).output
    (tmp_path / "plan.tsv").write_text("my notes")
    assert "choose another name" in command(*line).output and (tmp_path / "plan.tsv").read_text() == "my notes"
