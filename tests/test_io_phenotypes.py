"""Tables, phenotypes, IDs and lists as users bring them."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gptools import InputError, io

NA = np.nan
CLEAN = "Line,Yield,Colour\n007,1.5,red\n1E5,NA,white\nNA,-2.25,red\n33-16,40,white\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="p.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def column(*cells, delimiter="\t"):
    return f"id{delimiter}y\n" + "".join(f"L{n}{delimiter}{cell}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n"),
        CLEAN.rstrip(),
        "Trial 7, spring\nExported by,me\n\n" + CLEAN + "\nNote: yields are in t/ha\n",
        "# made with R, version 4, today\n" + CLEAN + "Mean,13.1,\n",
        CLEAN.replace("Line,", ""),
        CLEAN.replace("NA,-", "Line,Yield,Colour\nNA,-"),
        gzip.compress(CLEAN.encode()),
    ],
)
def test_every_dialect_gives_the_clean_result(saved, content):
    table = io.read_phenotypes(saved(content))
    assert table.index.tolist() == ["007", "1E5", "NA", "33-16"]
    assert table.columns.tolist() == ["Yield", "Colour"]
    assert_array_equal(table["Yield"], [1.5, NA, -2.25, 40])
    assert table["Colour"].tolist() == ["red", "white", "red", "white"]


def test_a_workbook_with_a_cover_sheet_and_formatted_ids(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the trial"])
    sheet = book.create_sheet()
    for row in ["Trial 7"], [], ["Line", "Yield", 2024], [7, 1.5, 3, "resown"], [12, "#N/A", 4], ["B73", 2, 5]:
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "p.xlsx")
    table = io.read_phenotypes(tmp_path / "p.xlsx")
    assert table.index.tolist() == ["007", "12", "B73"]
    assert_array_equal(table[["Yield", "2024"]], [[1.5, 3], [NA, 4], [2, 5]])
    assert io.read_table(tmp_path / "p.xlsx").index.tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("-2.25", "12..5"), r'p\.txt, row 4: "12\.\.5" in column "Yield" is not a number'),
        (column(1, 2, "inf"), "row 4"),
        (column("1,234", "987", "2,100"), "decimals or thousands"),
        ("id;a;b\nx;1.234;0,5\ny;987;1,5\n", "decimals or thousands"),
        (CLEAN.replace("1.5", "1,5"), "row 2 has 4 cells where 3"),
        ("id a b\nx 1 2\ny 2\nz 3 4\n", "row 3 has 2 cells"),
        (CLEAN.replace("red", '"red', 1), "quotation mark"),
        ('id,y\n"a,1\nb,2\n"c,3\nd,4\n', "row 2: a quotation mark"),
        (CLEAN[:-9], "ends in the middle"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (CLEAN.encode("utf-16-le"), "not text"),
        ("a,1.5\nb,2.5\nc,3.5\n", "names the columns"),
        ("id,y\n", "no rows"),
        ("", "empty"),
    ],
)
def test_faults_are_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        io.read_phenotypes(saved(content))


def test_one_faulty_column_need_not_stop_the_others(saved):
    path = saved("id,good,bad\na,1,2\nb,2,x3\nc,3,4\n")
    assert io.read_phenotypes(path, columns=["good"]).columns.tolist() == ["good"]
    records = io.read_records(path, columns=["good", "bad", "Good"], on_error="collect")
    assert records.columns.tolist() == ["good"]
    assert "row 3" in records.attrs["faults"]["bad"]
    assert 'Did you mean "good"' in records.attrs["faults"]["Good"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["", "NA", "NaN", ".", "-", "#N/A", "-999", 5, -6], [*[NA] * 7, 5, -6]),
        (["10%", "12.5 %", "NA"], [10, 12.5, NA]),
        ([-9, 0, 1, 1], [NA, 0, 1, 1]),
        ([-9, -0.5, 0.2, 1.1], [NA, -0.5, 0.2, 1.1]),
        ([-9, -7, 3, 11, -2], [-9, -7, 3, 11, -2]),
        (["1,234.5", "2,100", "987"], [1234.5, 2100, 987]),
        (["1.234,5", "2.100", "0,5"], [1234.5, 2100, 0.5]),
        (["1,234", "\N{MINUS SIGN}0,5", "1e-3"], [1.234, -0.5, 0.001]),
    ],
)
def test_numbers_and_missing_codes(saved, cells, expected):
    table = io.read_phenotypes(saved(column(*cells)))
    assert_array_equal(table["y"], expected)
    assert table.attrs["missing_codes"].get("y", 0) == np.isnan(expected).sum() - cells.count("")


def test_classes_get_one_spelling_and_kinds_can_be_set(saved):
    path = saved("id,colour,score,family,spot\na,Purple,1,007,+\nb,purple ,2.0,07,-\nc,Purple,2,007,-\nd,None,3,NA,+\n")
    table = io.read_phenotypes(path)
    assert table["colour"].tolist() == ["Purple", "Purple", "Purple", "None"]
    assert [io.trait_kind(table[name]) for name in table] == ["binary", "quantitative", None, "binary"]
    table = io.read_phenotypes(path, kinds={"score": "multiclass", "family": "text"})
    assert table["score"].nunique() == 3 and table["score"].dtype == "str"
    assert table["family"].dropna().tolist() == ["007", "07", "007"]
    for kinds, message in ({"score": "binary"}, "set to binary"), ({"colour": "quantitative"}, "not a number"):
        with pytest.raises(InputError, match=message):
            io.read_phenotypes(path, kinds=kinds)


def test_ids_and_row_numbers_are_no_traits():
    numbers = np.random.default_rng(1).permutation(30)
    assert io.trait_kind(pd.Series(numbers, name="Plot ID")) is None
    assert io.trait_kind(pd.Series(np.arange(30), name="plot")) is None
    assert io.trait_kind(pd.Series(numbers, dtype="str")) is None
    assert io.trait_kind(pd.Series(numbers % 20, name="OLEIC ACID")) == "quantitative"


def test_several_rows_of_a_sample_are_replicates(saved):
    path = saved("id,y,colour\nb,1,red\na,5,red\nb,2,white\nb,6,white\na,NA,white\n")
    table = io.read_phenotypes(path)
    assert table["y"].to_dict() == {"b": 3, "a": 5}
    assert table["colour"].fillna("tie").to_dict() == {"b": "white", "a": "tie"}
    assert io.read_records(path).index.tolist() == list("babba")


def test_the_id_column_is_the_one_that_matches(saved):
    path = saved("FID plot entry y\n0 1 3 9.5\n0 2 2 8.5\n0 3 3 7.5\n0 4 2 6.5\n0 5 1 1.5\n0 6 1 2.5\n0 7 1 3.5\n")
    assert io.read_records(path, samples=["1", "2", "3", "4"]).attrs["sample_column"] == "entry"
    assert io.read_records(path, "plot", samples=["1"]).attrs["sample_column"] == "plot"
    assert io.read_records(saved("FID IID y\n0 a 1\n0 b 2\n")).index.tolist() == ["a", "b"]
    with pytest.raises(InputError, match="names the columns"):
        io.read_records(saved("a 1\nb 2\n"), samples=["a", "b"])


def test_headings_are_kept_and_made_distinct(saved):
    table = io.read_phenotypes(saved('id,a/b ,<b>,収量,y,Y,y,"two\nlines"\nx,1,2,3,4,5,6,7\n'))
    assert table.columns.tolist() == ["a/b", "<b>", "収量", "y", "Y", "y (2)", "two lines"]


def test_tassel_layouts(saved):
    records = io.read_records(saved("<Phenotype>\ntaxa\tfactor\tdata\tcovariate\nTaxa\tloc\ty\tQ1\na\t01\t2\t.5\n"))
    assert (records.attrs["factors"], records.attrs["covariates"]) == (["loc"], ["Q1"])
    assert records.loc["a"].tolist() == ["01", 2, 0.5]
    table = io.read_phenotypes(saved("<Trait>\ty\ty\t\n<Header name=env>\tA\tB\n811\t1\t-999\n4226\t2\t3\n"))
    assert table.fillna(0).to_dict("list") == {"y A": [1, 2], "y B": [0, 3]}


@given(st.text('ab1.,;\t "\n#<-', max_size=40))
def test_any_text_gives_a_table_or_our_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text(content)
    try:
        assert io.read_phenotypes(path).index.is_unique
    except InputError as error:
        assert "any.txt" in str(error)


def test_near_matches_are_named_but_not_joined():
    match = io.match_samples(
        ["a", "007", "33-16", "B73", "Line 1", "1-11"], ["7", "X33.16", "b73", "Line1", "11-1", "a"]
    )
    assert match.matched.tolist() == ["a"]
    assert match.near_matches == [("007", "7"), ("33-16", "X33.16"), ("B73", "b73"), ("Line 1", "Line1")]
    assert (len(match.only_genotyped), len(match.only_phenotyped)) == (5, 5)
    assert '"007" and "7"' in match.describe()


@pytest.mark.parametrize(
    "content",
    [
        "typo\n007\nNA\n",
        "Sample ID\ntypo\n 007 \r\n\nNA\nNA",
        '"","x"\n"1","typo"\n"2","007"\n"3","NA"',
        "0 typo\n0 007\n0 NA\n",
        "typo,007,NA",
    ],
)
def test_lists_lose_no_name(saved, content):
    assert io.read_names(saved(content), ["NA", "007", "other"]) == (["007", "NA"], ["typo"])


def test_a_listed_name_may_look_like_a_header_or_hold_blanks(saved):
    assert io.read_names(saved("x\nLine 1\nLine 9\n"), ["x", "Line 1", "1"]) == (["x", "Line 1"], ["Line 9"])
    with pytest.raises(InputError, match="no names"):
        io.read_names(saved("\n"), ["x"])


@pytest.mark.parametrize(
    ("name", "genotypes", "sample_column", "shape"),
    [
        ("rice/phenotypes.txt", "rice/rice.bed", "NSFTVID", (413, 37)),
        ("rice/germplasm.csv", "rice/rice.bed", "NSFTV.ID", (413, 11)),
        ("mice/phenotypes.csv", "mice/mice.bed", "SUBJECT.NAME", (1814, 37)),
        ("wheat/phenotypes.csv", "wheat/genotypes.csv", "id", (599, 4)),
        ("maize/mdp_traits.txt", "maize/mdp_genotype.hmp.txt", "<Trait>", (301, 3)),
        ("maize/mdp_phenotype.txt", "maize/mdp_genotype.hmp.txt", "Taxa", (284, 7)),
        ("potato/phenotypes.csv", "potato/genotypes.csv", "Name", (187, 17)),
        ("soynam/line_means.csv", "soynam/genotypes.csv.gz", "strain", (5174, 8)),
    ],
)
def test_real_files(shared, name, genotypes, sample_column, shape):
    samples = io.read_genotypes(shared / "data" / genotypes).samples
    table = io.read_phenotypes(shared / "data" / name, samples=samples)
    assert (table.attrs["sample_column"], table.shape) == (sample_column, shape)
    assert len(io.match_samples(samples, table.index).matched) > 0.9 * len(table)
