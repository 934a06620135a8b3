"""Nothing of the user's is lost, damage costs one stage at most, and what no longer holds says so."""

import csv
import os

import openpyxl
import pandas as pd
import pytest
from studies import command, demo_phenotypes, edit_notebook, tables

from gptools import InputError, io, models
from gptools._util.files import atomic, sha256
from gptools.io.results import write_table
from gptools.study import Study
from gptools.study.inputs import fingerprints
from gptools.study.output import results
from gptools.study.output.publish import Shelf
from gptools.study.output.report import publish_index


def flip(content):
    """Change one digit past the middle, so that JSON stays JSON; without digits, one byte."""
    middle = len(content) // 2
    at = next((at for at in range(middle, len(content)) if content[at] in b"2345"), middle)
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGES = [lambda _: b"", lambda old: old[: len(old) // 2], lambda old: bytes(len(old)), lambda _: b'{"a": 1}', flip]


def annotate(path):
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        book.active["A2"].comment = openpyxl.comments.Comment("Cross this one", "me")
        book.save(path)
    else:
        path.write_bytes(path.read_bytes() + b"checked\n")


@pytest.mark.parametrize(
    ("name", "edited"), [("y.xlsx", "y.xlsx"), ("y.csv", "y.csv"), ("y.tsv", "y.tsv"), ("y.xlsx", "y.audit.tsv")]
)
def test_predict_replaces_only_its_own_untouched_files(tmp_path, lines, name, edited):
    models.save_model(models.RRBLUP().fit(lines.g, lines.y), tmp_path / "model")
    io.write_genotypes(lines.g, tmp_path / "all.bed")
    io.write_genotypes(lines.g[:9], tmp_path / "few.bed")

    def predict(genotypes):
        return command("predict", tmp_path / "model", tmp_path / genotypes, "-o", tmp_path / name)

    assert [predict(genotypes).exit_code for genotypes in ("few.bed", "all.bed")] == [0, 0]
    assert (len(io.read_table(tmp_path / name)), list(tmp_path.glob("*edited*"))) == (160, [])
    annotate(tmp_path / edited)
    mine = (tmp_path / edited).read_bytes()
    assert "was edited" in predict("few.bed").output
    assert (tmp_path / edited).read_bytes() == mine
    (tmp_path / ".y.gptools.json").unlink()  # As when the file was copied here
    predict("few.bed")
    assert mine in [path.read_bytes() for path in tmp_path.glob("y.*")]


def test_a_damaged_file_of_a_result_costs_that_stage(finished):
    study = Study.open(finished)
    folder = results.batch_folder(study, "Yield", "gwas")
    for name in (results.RECORD, results.EXECUTED, results.RAN, ".tables/gwas", "gwas.tsv"):
        whole = (folder / name).read_bytes()
        for damage in DAMAGES:
            (folder / name).unlink()
            (folder / name).write_bytes(damage(whole))
            assert list(results.batch_results(study, "Yield")) == ["preprocess"], name
        (folder / name).unlink()
        (folder / name).write_bytes(whole)
        assert list(results.batch_results(study, "Yield")) == ["preprocess", "gwas"]


def test_a_run_goes_on_after_a_power_cut(finished, undisturbed):
    out = finished.parent / "out"
    (out / "Yield/notes.txt").write_text("mine")
    for path in [*out.rglob("written.json"), out / ".gptools/results/Yield/gwas/.stage.json"]:
        path.write_bytes(b"")
    for path in [*out.rglob("calls.bin"), *out.glob(".gptools/twins/*/twins")]:
        path.write_bytes(bytes(path.stat().st_size))
    result = command("run", finished, "--stages", "gwas")
    assert (result.exit_code, result.output.count("done in")) == (0, 1), result.output
    assert tables(out) == undisturbed
    assert (out / "Yield/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_ledger_or_hash_loses_nothing(tmp_path, monkeypatch, damage):
    shelf = Shelf(tmp_path / "out", tmp_path / "ledger")
    shelf.show({"same": b"1", "edited": b"2"})
    (shelf.folder / "edited").write_bytes(b"mine")
    shelf.ledger.write_bytes(damage(shelf.ledger.read_bytes()))
    assert [path.read_bytes() for path in shelf.show({"same": b"1", "edited": b"3"})] == [b"mine"]

    monkeypatch.setattr(fingerprints, "LARGE_FILE", 0)
    fingerprints.file_hash(shelf.ledger, tmp_path / "notes")
    (note,) = (tmp_path / "notes").iterdir()
    note.write_bytes(damage(note.read_bytes()))
    assert fingerprints.file_hash(shelf.ledger, tmp_path / "notes") == sha256(shelf.ledger)


def test_content_is_on_the_disk_before_it_gets_its_name(tmp_path, monkeypatch):
    target, synced = tmp_path / "result", {}
    monkeypatch.setattr(os, "fsync", lambda file: synced.update({os.fstat(file).st_ino: target.exists()}))
    with atomic(target) as draft:
        draft.mkdir()
        (draft / "table").write_text("1")
    assert synced[(target / "table").stat().st_ino] is False


def test_an_input_edited_during_a_run_is_reported_under_the_hash_that_was_used(finished):
    traits, page = finished.parent / "traits.csv", finished.parent / "out/Yield/report.html"
    used = sha256(traits)
    edit_notebook(finished, "02_gwas.ipynb", f"open({str(traits)!r}, 'a').write('\\n')")
    result = command("run", finished, "--stages", "gwas")
    assert "FAILED in gwas. traits.csv changed while the study was running" in result.output
    report = page.read_text(encoding="utf-8")
    assert (used in report, sha256(traits) in report) == (True, False)


def test_what_is_parsed_from_a_changing_file_is_not_kept(finished):
    files = Study.open(finished).files
    with pytest.raises(InputError, match=r"demo\.vcf\.gz changed"):
        files.made_once("store", lambda _: (finished.parent / "demo.vcf.gz").write_text(""), files.genotype_hashes)
    assert not list((files.internal / "store").iterdir())


@pytest.mark.parametrize(("renamed", "cause"), [("Grain", "no longer have a trait"), ("Yield", "no longer among")])
def test_the_results_of_a_renamed_or_removed_trait_are_marked(finished, undisturbed, renamed, cause):
    out, text = finished.parent / "out", finished.read_text()
    report, traits = (out / "Yield/report.html").read_bytes(), (finished.parent / "traits.csv").read_bytes()
    if renamed != "Yield":
        demo_phenotypes().rename(columns={"Yield": renamed}).to_csv(finished.parent / "traits.csv")
    finished.write_text(text.replace("- Yield", "- Rust"))
    for _ in range(2):
        publish_index(Study.open(finished), [], {})
    for name in ("index.html", "Yield/report.html", "Yield/OUT_OF_DATE.txt"):
        assert (out / name).read_text(encoding="utf-8").count(cause) == 1
    assert tables(out) == undisturbed

    finished.write_text(text)
    (finished.parent / "traits.csv").write_bytes(traits)
    publish_index(Study.open(finished), [], {})
    assert ((out / "Yield/report.html").read_bytes(), list(out.rglob("*.txt"))) == (report, [])


def test_names_stay_text_in_a_csv_and_exact_in_a_tsv(tmp_path):
    names = ["=1+1", "+a", "-b", "@c", "\td", "\re", "f=g"]
    frame = pd.DataFrame({"=value": -1.5, "class": pd.Categorical(names)}, pd.Index(names, name="sample"))
    for suffix, delimiter, mark in ((".csv", ",", "'"), (".tsv", "\t", "")):
        write_table(frame, tmp_path / f"t{suffix}")
        with (tmp_path / f"t{suffix}").open(newline="") as file:
            header, *rows = csv.reader(file, delimiter=delimiter)
        assert header == ["sample", f"{mark}=value", "class"]
        assert rows == [[name, "-1.5", name] for name in [*(mark + name for name in names[:-1]), "f=g"]]
