"""Encodings, long headers, workbooks and limits."""

import gzip

import openpyxl
import pytest

from gptools import InputError, io
from gptools.io import text
from gptools.study.config.settings import read_parameters


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings_stream_whatever_the_place_of_the_first_accent(tmp_path, monkeypatch, encoding, pack):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 16)
    for n in range(10, 40):
        content = "a" * n + "\nSüd,€5,Höhe °C\n" * 3
        (tmp_path / "p").write_bytes(pack(content.encode(encoding)))
        with text.opened(tmp_path / "p") as file, text.opened(tmp_path / "p", "rb") as raw:
            assert file.read() == raw.read().decode() == content


def test_other_encodings_are_not_guessed(tmp_path):
    (tmp_path / "p").write_bytes("系統,収量、草丈\nあきたこまち,1\n".encode("shift_jis"))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        io.read_table(tmp_path / "p")


@pytest.mark.parametrize("comment", ["##SAMPLE=<ID=a,b>", "#%chip=a;b", "# a\tb", "#note, one"])
def test_comments_of_any_length(tmp_path, comment):
    (tmp_path / "p.xls").write_text(f"{comment}\n" * 500 + "plant\ty\tz\na\t1\t2\nb\t3\t4\n")
    assert len(text.head(tmp_path / "p.xls")) == 503
    assert io.read_table(tmp_path / "p.xls").to_dict("list") == {"plant": ["a", "b"], "y": ["1", "3"], "z": ["2", "4"]}


@pytest.mark.parametrize(
    "content", ["a,1,5\nb,2,7\nc,3,1", "a,,\nb,2,7\nc,3,1", "a,red\nb,white\nc,red", "a 1\nb 2\nc 3"]
)
def test_a_table_without_a_header_keeps_its_first_row(tmp_path, content):
    (tmp_path / "p").write_text(content + "\n")
    assert io.read_table(tmp_path / "p")["1"].tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("header", ["Sorte,2024,2025", "line,1,2", "#,y,z"])
def test_headers_that_look_like_something_else(tmp_path, header):
    (tmp_path / "p").write_text(f"{header}\n1,2010,3\n2,2100,4\n")
    assert io.read_table(tmp_path / "p").columns.tolist() == header.split(",")


def test_merged_cells_and_a_stray_one(tmp_path):
    book = openpyxl.Workbook()
    for row in [], [None, "line", "y"], [None, "a", 1], [None, None, 2], [None, "b", 3], [None, None, 4]:
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "p.xlsx")
    assert io.read_table(tmp_path / "p.xlsx")["line"].tolist() == ["a", "a", "b", ""]
    book.active["XFD1048576"] = "x"
    book.save(tmp_path / "p.xlsx")
    with pytest.raises(InputError, match="row 1,048,576 and column 16,384"):
        io.read_table(tmp_path / "p.xlsx")


def test_limits_of_lines_and_columns(tmp_path, monkeypatch):
    (tmp_path / "p").write_text("a," * 400_000)
    with pytest.raises(InputError, match="limit for a table"):
        io.read_table(tmp_path / "p")
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 500_000)
    with pytest.raises(InputError, match="has a line of over"):
        text.head(tmp_path / "p")


@pytest.mark.parametrize(
    "content",
    [
        "traits: " + "[" * 5000 + "]" * 5000,
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300)),
        "#" * 300_000,
    ],
    ids=["deep", "aliases", "deep aliases", "large"],
)
def test_limits_of_a_study_file(tmp_path, content):
    (tmp_path / "s.yaml").write_text(content)
    with pytest.raises(InputError, match=r"may hold|the limit"):
        read_parameters(tmp_path / "s.yaml")


def test_a_study_file_may_use_aliases_and_windows_text(tmp_path):
    (tmp_path / "s.yaml").write_text("genotypes: g\nphenotypes: p\ntraits: &t [Höhe]\nlower_is_better: *t", "cp1252")
    assert read_parameters(tmp_path / "s.yaml").lower_is_better == ["Höhe"]
