"""Records from Breedbase and Field Book, the design that `init` proposes, and other kinds of workbook."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose

from gptools import io, read_phenotypes, simulate
from gptools.io.design import trial_design
from gptools.study.inputs.phenotypes import trait_phenotypes
from gptools.study.inputs.study import Study
from gptools.study.scaffold import init_study

YIELD = "fresh root yield|CO_334:0000013"


@pytest.fixture
def lines(tmp_path):
    g = simulate.population(n_samples=48, n_markers=60, seed=1).genotypes
    io.write_genotypes(g, tmp_path / "g.vcf")
    return pd.Series(np.random.default_rng(0).normal(20, 2, 48).round(2), g.samples)


def plots(lines):
    """Three trials of two replicates, in blocks of six. Each line misses one trial."""
    rng, rows = np.random.default_rng(2), []
    for trial in range(3):
        grown = lines.index[np.arange(48) % 3 != trial]
        for plot, line in enumerate([*rng.permutation(grown), *rng.permutation(grown)]):
            place = {"replicate": 1 + plot // 32, "blockNumber": 1 + plot % 32 // 4, "plotNumber": 101 + plot}
            place |= {"rowNumber": 1 + plot // 8, "colNumber": 1 + plot % 8}
            about = {"studyYear": 2024 + trial // 2, "studyDbId": 70 + trial, "studyName": f"AYT{trial}"}
            about |= {"locationName": f"site{trial % 2}", "plotWidth": 2 + trial / 2, "germplasmName": line}
            about |= {"entryType": "check" if line in lines.index[:4] else "test", "plantNumber": 1 + plot % 5}
            rows.append(about | place | {YIELD: lines[line] + 10 * trial})
    return pd.DataFrame(rows)


def study(folder, phenotypes, **settings):
    (folder / "s.yaml").write_text(yaml.safe_dump({"genotypes": "g.vcf", "phenotypes": phenotypes} | settings))
    return Study.open(folder / "s.yaml")


@pytest.mark.parametrize("name", ["p.csv", "p.xlsx"])
def test_breedbase_needs_no_settings(tmp_path, lines, name):
    table = plots(lines)
    table[YIELD] = table[YIELD].astype("str") + ",2025-06-01 10:00:00-0500"
    if name == "p.xlsx":
        table.to_excel(tmp_path / name, index=False, startrow=3)
    else:
        (tmp_path / name).write_text('"Date of Download: today"\n\n' + table.to_csv(index=False))
    means = read_phenotypes(tmp_path / name)
    assert means.columns.tolist() == [YIELD]
    assert_allclose((means[YIELD] - lines).std(), 0, atol=1e-6)
    opened = study(tmp_path, name)
    assert (opened.records.traits, opened.parameters.environment) == ([YIELD], ["studyName"])
    assert (trait_phenotypes(opened, YIELD).trial.means - lines).std() < 0.01


def test_init_writes_the_design(tmp_path, lines):
    plots(lines).to_csv(tmp_path / "p.csv", index=False)
    p = Study.open(init_study(tmp_path / "new", tmp_path / "g.vcf", tmp_path / "p.csv")).parameters
    assert p.environment == ["studyName"]
    assert p.blocks == [["replicate"], ["replicate", "blockNumber"], ["rowNumber"], ["colNumber"]]


def test_designs_of_other_tables(lines):
    table = plots(lines).set_index("germplasmName")
    table = table.rename(columns={"studyYear": "Year", "locationName": "Site", "replicate": "Rep", "rowNumber": "Row"})
    assert trial_design(table[["Year", "Site", "Rep", "Row"]]) == (["Year", "Site"], [["Rep"]])
    assert trial_design(table[["Year", "Site", "Rep"]].assign(Block=table["Rep"]))[1] == [["Rep"]]
    restarting = table[["studyName", "Rep"]].assign(Row=(table["Row"] - 1) % 4, Range=table["colNumber"])
    assert trial_design(restarting)[1] == [["Rep"], ["Rep", "Row"], ["Rep", "Range"]]
    assert trial_design(table[~table.index.duplicated()]) == ([], [])


@pytest.mark.parametrize("traits", [[], ["value"]])
def test_field_books_database_export(tmp_path, lines, traits):
    rows = [
        [f"p{n}{rep}", line, n % 7, rep, trait, value + shift, "scorer", f"{n}.5 ; -{rep}.25", 1 + n % 2]
        for n, (line, value) in enumerate(lines.items())
        for rep in (1, 2)
        for trait, shift in (("yield", 0), ("height", 70 + rep))
    ]
    columns = ["plot_id", "accession", "range", "rep_number", "trait", "value", "person", "location", "number"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "p.csv", index=False)
    assert_allclose(read_phenotypes(tmp_path / "p.csv"), np.c_[lines, lines + 71.5])
    opened = study(tmp_path, "p.csv", traits=traits)
    assert opened.records.traits == ["yield", "height"]
    assert not trait_phenotypes(opened, "yield").unnamed_trials


def test_a_formula_without_its_value_is_noted(tmp_path):
    book = openpyxl.Workbook()
    for row in ["line", "kg", "t"], ["a", 1500, "=B2/1000"], ["b", None, 2], ["c", 900, "=B4/1000"]:
        book.active.append(row)
    book.save(tmp_path / "p.xlsx")
    notes = read_phenotypes(tmp_path / "p.xlsx").attrs["notes"]
    assert [count for note, count in notes.items() if "formulas" in note and "C2" in note] == [2]


def test_an_opendocument_sheet(tmp_path):
    def cell(value):
        kind = (
            'office:value-type="string"'
            if isinstance(value, str)
            else f'office:value-type="float" office:value="{value}"'
        )
        return f"<table:table-cell {kind}><text:p>{value}</text:p></table:table-cell>"

    rows = [["line", "y"], ["007", 1.5], [12, 2]]
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    sheet = f'<office:spreadsheet><table:table table:name="S">{body}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(tmp_path / "p.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        file.writestr("content.xml", f"<office:document-content>{sheet}</office:document-content>")
    assert read_phenotypes(tmp_path / "p.ods")["y"].to_dict() == {"007": 1.5, "12": 2}


def test_a_reports_samples_follow_corrected_records(tmp_path):
    rows = "Sample ID,Sample Name,SNP Name,Allele1 - AB,Allele2 - AB\nw1,Ada,m,A,B\nw2,Bo,m,B,B\n"
    (tmp_path / "report.csv").write_text(rows)
    for names in ["w1", "w2"], ["Ada", "Bo"]:
        pd.DataFrame({"line": names, "y": [1.5, 2]}).to_csv(tmp_path / "p.csv", index=False)
        assert study(tmp_path, "p.csv", genotypes="report.csv").genotypes.samples.tolist() == names
