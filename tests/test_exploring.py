"""Notebooks outside `gptools run`: they follow one another, beside the batch run's baseline."""

import re
import shlex
import time
from types import SimpleNamespace

import pandas as pd
import pytest
from studies import command, edit_notebook, tables

from gptools import InputError
from gptools._util import progress
from gptools.study import open_stage
from gptools.study.output.findings import Findings


@pytest.fixture(autouse=True)
def own_display_options():
    """`open_stage` sets how a notebook shows tables, which must not reach other tests."""
    with pd.option_context("display.float_format", None, "display.max_colwidth", 50):
        yield


def explore(name, study, overrides=None):
    """A stand-in for a notebook, which keeps one table."""
    stage = open_stage(name, study, "Yield", overrides)
    stage.keep("mine.tsv", pd.DataFrame({"overrides": [str(overrides)]}))
    stage.finish(Findings(["An answer."], figures={"Loci": "many"}))
    return stage


def test_later_notebooks_follow_the_exploration_and_can_go_back(finished, undisturbed, capsys):
    explore("preprocess", finished, {"qc": {"min_maf": 0.2}, "select.step": 2})
    stage = explore("gwas", finished, {"gwas.n_pcs": 1})
    assert (stage.parameters.qc.min_maf, stage.parameters.select.step) == (0.2, 1)
    assert "inherits qc.min_maf = 0.2" in capsys.readouterr().out
    stage = open_stage("select", finished, "Yield")
    assert (stage.parameters.qc.min_maf, stage.parameters.gwas.n_pcs) == (0.2, 1)
    assert stage.earlier.path("gwas", "mine.tsv") == finished.parent / "out/explore/Yield/gwas/mine.tsv"

    for overrides in ({"baseline": True}, {"qc.min_maf": 0.01}):
        stage = open_stage("select", finished, "Yield", overrides)
        assert (stage.parameters.qc.min_maf, stage.parameters.gwas.n_pcs) == (0.01, 3)
        assert stage.earlier.path("gwas", "gwas.tsv").read_bytes() == undisturbed["Yield/gwas.tsv"]
    assert "What you explored in preprocess is not used: `qc.min_maf` was 0.2" in capsys.readouterr().out
    assert tables(finished.parent / "out") == undisturbed


def test_the_baseline_stands_beside_what_was_explored(finished, monkeypatch):
    shown = []
    edit_notebook(finished, "02_gwas.ipynb", "# An edit does not cost the baseline.")
    monkeypatch.setattr("IPython.display.display", lambda value, **_: shown.append(value))
    explore("gwas", finished, {"gwas.n_pcs": 1})
    assert "Trait: Yield" in shown[0]["text/html"]
    assert re.search(r"Explored.*Baseline.*many.*An answer\.</td><td[^>]*>\w", shown[-1].data)


def test_a_missing_result_names_the_parameter_and_a_command_that_makes_it(finished, undisturbed):
    overrides = {"gwas.threshold": 1e-5}
    with pytest.raises(InputError, match=r"gwas: `gwas\.threshold` was None and is now 1e-05") as error:
        open_stage("select", finished, "Yield", overrides)
    result = command(*shlex.split(str(error.value).splitlines()[-1])[1:])
    assert (result.exit_code, result.output.count("is saved in")) == (0, 1), result.output
    assert "gwas" in open_stage("select", finished, "Yield", overrides).earlier
    assert tables(finished.parent / "out") == undisturbed
    with pytest.raises(InputError, match=r"(?s)compare: it has not been run.*gptools run .* --stages=compare"):
        open_stage("predict", finished, "Yield")


def test_after_a_mistyped_override_the_former_stage_saves_nothing(finished):
    stage = explore("gwas", finished)
    with pytest.raises(InputError, match="not a parameter"):
        open_stage("gwas", finished, "Yield", {"gwas.npcs": 1})
    explore("gwas", finished)
    with pytest.raises(InputError, match="Nothing was saved"):
        stage.finish(Findings([]))


def test_edits_in_an_explored_folder_are_kept(finished):
    folder = finished.parent / "out/explore/Yield"
    explore("gwas", finished)
    explore("gwas", finished)
    (folder / "gwas/mine.tsv").write_text("my edits")
    explore("gwas", finished)
    assert sorted(path.name for path in folder.iterdir()) == ["gwas", "gwas.edited-1"]
    assert (folder / "gwas.edited-1/mine.tsv").read_text() == "my edits"


def test_progress_in_a_notebook_leaves_nothing_behind(monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.get_ipython", lambda: SimpleNamespace(kernel=object()))
    monkeypatch.setattr("IPython.display.DisplayHandle.display", lambda _, data, raw: shown.append(data))
    monkeypatch.setattr("IPython.display.DisplayHandle.update", lambda _, data, raw: shown.append(data))
    for _ in progress.progress(range(2), label="Fitting"):
        time.sleep(0.6)
    assert (shown[0]["text/plain"][:7], shown[-1]) == ("Fitting", {})
