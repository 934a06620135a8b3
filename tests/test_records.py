"""Records that once gave wrong values in silence, from Python and in a study."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from studies import command, demo_phenotypes, process, table, write_study

from gptools import InputError, io, qc
from gptools.io.typos import stray_values
from gptools.study import Study
from gptools.study.inputs.phenotypes import trait_phenotypes


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "p.csv").write_text(content if isinstance(content, str) else content.to_csv(index=False))
        return tmp_path / "p.csv"

    return save


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in [list(rows), *rows.to_numpy().tolist()] if isinstance(rows, pd.DataFrame) else rows:
            sheet.append(row)
    book.save(path)
    return path


def lines(n=100):
    return pd.DataFrame(
        {"line": [f"L{i}" for i in range(n)], "y": np.random.default_rng(1).normal(15, 1.5, n).round(2)}
    )


@pytest.mark.parametrize("typo", [1862, 186.2, 1.862, 0, -18.62])
def test_a_stray_value_is_named_and_can_be_accepted(saved, typo):
    records = lines()
    records.loc[7, "y"] = typo
    with pytest.raises(InputError, match=r'row 9: .* column "y" \(sample "L7"\)'):
        io.read_phenotypes(saved(records))
    for accepted in [typo], "all":
        assert io.read_phenotypes(saved(records), accept_values={"y": accepted})["y"]["L7"] == typo


def test_a_plot_can_be_stray_only_within_its_trial(saved):
    plots = pd.concat([lines().assign(site="dry"), lines().assign(site="wet", y=lambda t: t.y * 10)], ignore_index=True)
    plots.loc[3, "y"] = 151
    with pytest.raises(InputError, match=r"row 5: .* of its trial"):
        io.read_records(saved(plots), environment="site")


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.normal(10, 3, n),
        lambda rng, n: rng.lognormal(0, 2, n),
        lambda rng, n: rng.negative_binomial(0.1, 0.2, n),
        lambda rng, n: rng.poisson(4, n),
        lambda rng, n: rng.standard_t(3, n),
        lambda rng, n: rng.normal(20, 1, n) + 200 * (rng.random(n) < 0.3),
    ],
)
def test_honest_traits_are_hardly_ever_stopped(draw):
    rng = np.random.default_rng(2)
    assert sum(stray_values(draw(rng, n) * 1.0).any() for n in [40, 120, 1000] * 200) <= 3


@pytest.mark.parametrize(
    "content", ["id;y;h\na;925;8.5\nb;1,216;9\n", "id;y\na;925\nb;1,216\n", "id,y\na,925\nb,1.216\n"]
)
def test_thousands_are_not_taken_for_decimals(saved, content):
    with pytest.raises(InputError, match=r"row 3.*decimals or thousands"):
        io.read_phenotypes(saved(content))


@pytest.mark.parametrize("content", ["id;y\na;2\nb;1,216\n", "id,y\na,2\nb,1.216\n"])
def test_three_decimals_are_ordinary(saved, content):
    assert io.read_phenotypes(saved(content))["y"].tolist() == [2, 1.216]


def test_two_columns_of_ids_are_not_chosen_between(saved):
    plots = lines(30).drop(columns="line").assign(Plot=range(1, 31), Entry=range(30, 0, -1))
    samples = list(map(str, range(1, 31)))
    with pytest.raises(InputError, match="sample_column"):
        io.read_records(saved(plots), samples=samples)
    assert io.read_records(saved(plots.rename(columns={"Entry": "Line"})), samples=samples).index[0] == "30"


def test_dates_are_left_out_or_read_as_days(saved):
    path = saved("id,sown,cut\n" + "a,2025-12-30,9-May\nb,2026-01-02 00:00:00,12-May\nc,2025-12-30,1-Jun\n" * 3)
    records = io.read_records(path)
    assert [io.trait_kind(records[name]) for name in records] == [None, None]
    assert any("dates" in note for note in records.attrs["notes"])
    assert io.read_phenotypes(path, kinds={"sown": "quantitative"})["sown"].tolist() == [364, 367, 364]
    with pytest.raises(InputError, match='Did you mean "sown"'):
        io.read_records(path, kinds={"Sown": "quantitative"})


def test_a_long_table_keeps_its_traits_apart(saved):
    long = "line,trait,value\na,yield,8\na,height,90\nb,yield,7\nb,height,80\na,yield,9\nb,colour,red\n"
    means = io.read_phenotypes(saved(long))
    assert means[["yield", "height"]].to_dict("list") == {"yield": [8.5, 7], "height": [90, 80]}
    with pytest.raises(InputError, match=r'row 5: "8o" in column "height"'):
        io.read_phenotypes(saved(long.replace("80", "8o")))
    with pytest.raises(InputError, match="a row for each trait"):
        io.read_phenotypes(saved(long.replace("value", "2024")))


@pytest.mark.parametrize("heading", ["Year", "studyName", "site", "Trial ID"])
def test_trials_are_adjusted_for_and_replicates_averaged(saved, heading):
    truth = lines(30)
    plots = pd.concat([truth[:20].assign(**{heading: 1}), truth[10:].assign(y=truth.y + 10, **{heading: 2})])
    assert_allclose(io.read_phenotypes(saved(plots))["y"], truth.y + 5)
    assert_allclose(io.read_phenotypes(saved(plots), environment=[])["y"], truth.y + np.repeat([0, 5, 10], 10))
    replicates = io.read_phenotypes(saved(plots.rename(columns={heading: "rep"})))
    assert_allclose(replicates["y"], truth.y + np.repeat([0, 5, 10], 10))


@pytest.mark.parametrize(("heading", "labels"), [("Year of harvest", [2024, 2025]), ("env", ["1", "2b"])])
def test_trials_under_other_headings_and_labels(saved, heading, labels):
    truth = lines(30)
    first, second = truth.assign(**{heading: labels[0]}), truth[10:].assign(y=truth.y + 10, **{heading: labels[1]})
    assert_allclose(io.read_phenotypes(saved(pd.concat([first, second])))["y"], truth.y + 5)


@pytest.mark.parametrize("cell", ["(1.5)", "1.5-", "1.5 t/ha"])
def test_dressed_numbers_do_not_become_classes(saved, cell):
    with pytest.raises(InputError, match=r"row 2.*not a number"):
        io.read_phenotypes(saved(f"id,y\na,{cell}\nb,{cell}\nc,{cell}\nd,2\n"))


def test_sheets_are_chosen_or_stacked(tmp_path):
    truth, cover = lines(30), [["Trial", "W26"], ["Plots", 60], ["Sown", "May"]]
    later = truth[10:].assign(y=truth.y + 10).rename(columns={"y": "Y"})
    path = workbook(tmp_path / "p.xlsx", Info=cover, first=truth[:20], second=later)
    with pytest.raises(InputError, match=r'"first", "second".*`sheets`'):
        io.read_phenotypes(path)
    assert_allclose(io.read_phenotypes(path, sheets="second")["Y"], later.Y)
    assert_allclose(io.read_phenotypes(path, sheets=["first", "second"])["y"], truth.y + 5)
    records = io.read_records(workbook(path, Info=cover, Data=truth))
    assert len(records) == 30
    assert records.attrs["notes"]['sheets that were not read ("Info")'] == 1


def test_a_study_takes_stacked_sheets_as_environments(tmp_path):
    truth = demo_phenotypes()[["Yield"]].dropna().reset_index()
    workbook(tmp_path / "p.xlsx", a=truth[:150], b=truth[100:].assign(Yield=truth.Yield + 10))
    overrides = {"phenotypes": "p.xlsx", "sheets": ["a", "b"]}
    found = trait_phenotypes(Study.open(write_study(tmp_path, groups=None), overrides), "Yield").samples["phenotype"]
    assert_allclose(found, truth.set_index("sample")["Yield"][found.index] + 5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(family=t.family.mask(t.family.duplicated())), r"has 2\d\d blank cells"),
        (lambda t: pd.concat([t.assign(year=2025), t[:50].assign(year=2026)]), r"environment: \[year\]"),
        (lambda t: t.assign(Yield=["9x", *t.Yield[1:]]), r'row 2: "9x" in column "Yield"'),
        (lambda t: t.assign(Yield=[1e5, *t.Yield[1:]]), r"row 2: .* very far"),
    ],
)
def test_check_stops(tmp_path, change, message):
    result = command("check", write_study(tmp_path, change(demo_phenotypes()[["family", "Yield"]])))
    assert result.exit_code != 0
    assert re.search(message, result.output)


def test_check_shows_the_counts_notes_and_doubts_of_the_run(tmp_path):
    phenotypes = demo_phenotypes()[["family", "Yield"]].dropna()
    phenotypes = phenotypes.rename(index={phenotypes.index[0]: ""})
    genotypes = io.read_genotypes(write_study(tmp_path).with_name("demo.vcf.gz"))
    limit = float(qc.sample_summary(genotypes)["missing"].quantile(0.7))
    study = write_study(tmp_path, phenotypes, qc={"max_sample_missing": limit, "min_maf": 0.1, "keep_one_in": 2})
    shown = command("check", study).output
    run = process("run", study, "--stages", "preprocess")
    assert run.returncode == 0, run.stdout
    n_samples, n_markers = re.search(r"([\d,]+) samples, .* ([\d,]+) markers pass", shown).groups()
    assert len(table(tmp_path / "out/Yield/split.tsv")) == int(n_samples) < 0.9 * len(phenotypes)
    report = (tmp_path / "out/Yield/report.html").read_text()
    assert f"{n_markers} of {len(genotypes.markers):,} markers" in report
    for sentence in "rows with values but no ID, left out", "have 1 row with values but no ID":
        assert sentence in shown and sentence in report
