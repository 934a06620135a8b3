"""Files that look like one clean table, and are not."""

import numpy as np
import pytest
from studies import command, demo_phenotypes, write_study

from gptools import InputError, read_genotypes, read_phenotypes
from gptools.io.typos import stray_values
from gptools.study.config.stages import for_trait


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("line,Y,,line,H\na,1,,b,5\nb,2,,c,6\nc,3,,a,7\n", 'two columns headed "line", and in row 2'),
        ("line,Y,H\na,1,5\nb,2,6\nLine,H,Y\nc,7,3\nd,8,4\n", "row 4 is a second header"),
    ],
)
def test_several_tables_in_one_file_are_refused(tmp_path, content, message):
    (tmp_path / "p.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_phenotypes(tmp_path / "p.csv")


def test_tables_that_agree_are_read(tmp_path):
    (tmp_path / "p.csv").write_text("line,Y,line,H\na,1,a,5\nb,2,b,6\nLine,y,Line,h\nc,3,c,7\n")
    assert read_phenotypes(tmp_path / "p.csv")["H"].to_dict() == {"a": 5, "b": 6, "c": 7}


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("CHR SNP (C)M POS COUNTED ALT x", "transposed PLINK"),
        ("chrom marker cm pos major minor x", 'numbers under "x"'),
    ],
)
def test_columns_of_alleles_are_not_taken_for_samples(tmp_path, header, message):
    rows = [f"1 rs{number} 0 {number}00 A G {number % 3}" for number in range(1, 9)]
    (tmp_path / "g.txt").write_text("\n".join([header, *rows, ""]))
    with pytest.raises(InputError, match=message):
        read_genotypes(tmp_path / "g.txt")


@pytest.mark.parametrize(
    ("usual", "odd", "stray"),
    [
        (np.linspace(30, 60, 54), [999] * 6, True),
        (np.linspace(30, 60, 54), [-1] * 6, True),
        ([0, 1] * 30, [11], True),
        ([7, 8, 9] * 20, [1, 1], False),
        ([0] * 40 + [2, 5, 5, 10] * 5, [90], False),
    ],
)
def test_codes_for_missing_are_stray_and_honest_scores_are_not(usual, odd, stray):
    assert stray_values(np.array([*usual, *odd], float)).tolist() == [False] * len(usual) + [stray] * len(odd)


def test_a_traits_file_may_have_the_exported_name(tmp_path):
    (tmp_path / "Plant_height.txt").touch()
    assert for_trait(tmp_path / "{trait}.txt", "Plant height").name == "Plant_height.txt"
    (tmp_path / "Plant height.txt").touch()
    assert for_trait(tmp_path / "{trait}.txt", "Plant height").name == "Plant height.txt"


@pytest.mark.parametrize("gap", [0, 50])
def test_years_that_share_no_lines_raise_a_doubt_if_they_differ(tmp_path, gap):
    records = demo_phenotypes()[["family", "Yield"]].assign(Year=2025 + np.arange(300) % 2)
    records["Yield"] += gap * (records["Year"] - 2025)
    assert ('between the levels of "Year"' in command("check", write_study(tmp_path, records)).output) == bool(gap)
