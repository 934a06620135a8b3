"""Whatever stops a run, finished results stay whole, no process is left, and the next run goes on."""

import os
import signal

import pytest
from studies import all_ended, command, edit_notebook, stall_gwas_once, started, tables, write_study

from gptools import InputError, io, simulate
from gptools.study import Study
from gptools.study.config.stages import STAGES
from gptools.study.run import memory

pytestmark = pytest.mark.skipif(os.name != "posix", reason="The faults are POSIX signals.")


def assert_resumes(study, undisturbed):
    output = command("run", study, "--stages", "gwas").output
    assert "preprocess is up to date" in output
    assert "gwas done" in output, output
    assert tables(study.parent / "out") == undisturbed
    assert not [*study.parent.rglob(".draft-*"), *study.parent.rglob("scratch")]


@pytest.mark.parametrize(
    ("victim", "blow", "status", "message"),
    [
        ("run", "SIGKILL", -9, ""),
        ("run", "SIGINT", 130, "Interrupted"),
        ("run", "SIGTERM", 130, "Interrupted"),
        ("kernel", "SIGKILL", 1, "FAILED in gwas. The kernel died"),
    ],
)
def test_a_stopped_run_or_kernel(tmp_path, finished, undisturbed, victim, blow, status, message):
    study = finished
    stalled = stall_gwas_once(study)
    former = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would pass on SIG_IGN.
    run = started("run", study, "--stages", "gwas")
    signal.signal(signal.SIGINT, former)
    kernel, _ = stalled()
    family = run.children(recursive=True)
    assert "Another run" in command("run", study).output

    (run if victim == "run" else kernel).send_signal(getattr(signal, blow))
    output = run.communicate(timeout=60)[0]
    assert (run.returncode, message in output, "Traceback" in output) == (status, True, False), output
    assert all_ended(family)
    assert tables(tmp_path / "out").items() <= undisturbed.items()
    if status > 0:
        assert "This report is incomplete" in (tmp_path / "out/Yield/report.html").read_text(encoding="utf-8")
        assert (tmp_path / "out/Yield/split.tsv").is_file()
    for folder in ("Yield", ".gptools/results/Yield"):
        (tmp_path / "out" / folder / ".draft-0123456789ab.tsv").write_text("cut sh")
    assert_resumes(study, undisturbed)


def test_an_interrupt_leaves_the_reports_of_later_traits_alone(tmp_path):
    study = write_study(tmp_path, traits=["Yield", "Rust"])
    command("run", study, "--stages", "preprocess", "--trait", "Rust")
    before, stalled = (tmp_path / "out/Rust/report.html").read_bytes(), stall_gwas_once(study)
    run = started("run", study, "--stages", "gwas", env=os.environ | {"GPTOOLS_CORES": "1"})
    stalled()
    run.terminate()
    run.communicate(timeout=60)
    assert (tmp_path / "out/Rust/report.html").read_bytes() == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="There is no full device to write to.")  # noqa: PTH110
def test_a_full_disk_stops_the_run_in_the_middle_of_a_result(tmp_path, finished, undisturbed):
    study, full = finished, tmp_path / "full"
    last_file = f"""
import os, pathlib, types
if os.path.exists({str(full)!r}):
    stage.keep("first.tsv", "text")
    stage.keep("last", types.SimpleNamespace(save=lambda path: pathlib.Path("/dev/full").write_text("x")))"""
    edit_notebook(study, "02_gwas.ipynb", last_file)
    full.touch()
    result = command("run", study, "--stages", "gwas")
    assert (result.exit_code, "The disk is full" in result.output) == (1, True), result.output
    assert not list(tmp_path.rglob("first.tsv"))
    full.unlink()
    assert_resumes(study, undisturbed)


def test_an_edited_notebook_leaves_no_trace_in_later_ones(tmp_path, undisturbed):
    study = write_study(tmp_path, traits=["Yield"])
    edit_notebook(study, "01_preprocess.ipynb", "import gptools.gwas; gptools.gwas.mlm = None")
    assert command("run", study, "--stages", "gwas").exit_code == 0
    assert tables(tmp_path / "out") == undisturbed


def test_work_that_cannot_fit_is_refused_before_it_starts(tmp_path):
    study = write_study(tmp_path, memory=1.3, compare={"models": "dnn"})
    for verb in ("check", "run"):
        result = command(verb, study)
        assert result.exit_code == 1
        assert "GB" in result.output
        assert "`--stages preprocess,gwas" in result.output
    assert not (tmp_path / "out/Yield").exists()


def test_a_large_study_gets_fewer_notebooks_and_cores_or_advice(tmp_path):
    g = simulate.population(n_samples=9000, n_markers=20).genotypes
    io.write_genotypes(g, tmp_path / "many.bed")
    path = write_study(tmp_path, simulate.trait(g).phenotype.rename("y"), genotypes="many.bed", groups=None)

    def plan(gigabytes):
        return memory.Workload(Study.open(path, {"memory": gigabytes}), [STAGES["compare"]], ["y"] * 10).local_plan(16)

    ample, tight = plan(1000), plan(14)
    assert (ample.slots, ample.most_cores) == (10, 16)
    assert tight.slots == 1 <= tight.most_cores < 4
    with pytest.raises(InputError, match=r"compare stage needs about \d+\.\d GB for 9,000 lines.*`compare.models`"):
        plan(4)
