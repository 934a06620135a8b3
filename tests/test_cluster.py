"""Studies on a real Dask scheduler and worker processes, on loopback."""

import json
import os
import sys
from types import SimpleNamespace

import psutil
import pytest
from studies import all_ended, command, process, stall_gwas_once, started, tables, until, write_study

from gptools.study import Study
from gptools.study.config.stages import STAGES
from gptools.study.output.results import explore_folder
from gptools.study.run.execute import Job
from gptools.study.run.machines import machines
from gptools.study.run.memory import Workload

pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="The faults are POSIX signals.")


@pytest.fixture
def cluster(tmp_path):
    local, note = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"], tmp_path / "address"
    processes = [started("scheduler", *local, "--port", 0, "--scheduler-file", note, module="dask")]
    try:
        address = json.loads(until(lambda: note.exists() and note.read_text()))["address"]
        options = [*local, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path]
        processes += [started("worker", address, *options, module="dask") for _ in range(2)]
        yield SimpleNamespace(address=address, scheduler=processes[0], workers=processes[1:])
    finally:
        for one in processes:
            one.poll() is None and one.kill()
            one.communicate()


def test_a_killed_worker_loses_nothing_and_results_equal_the_local_run(tmp_path, cluster):
    here, there = (
        write_study(tmp_path / name, traits=["Yield"], compare={"models": "rf"}) for name in ("here", "there")
    )
    stalled = stall_gwas_once(there)
    run = started("run", there, "--stages", "gwas,predict", "--scheduler", cluster.address)
    kernel, child = stalled()
    assert kernel.parent() in cluster.workers
    kernel.parent().kill()
    output = run.communicate(timeout=600)[0]
    assert run.returncode == 0, output
    assert all_ended([kernel, child])

    assert command("run", here, "--stages", "gwas,predict").exit_code == 0
    assert tables(there.parent / "out") == tables(here.parent / "out")
    assert {f"Yield/{name}.tsv" for name in ("gwas", "held_out", "predictions")} < tables(here.parent / "out").keys()
    assert cluster.address not in (there.parent / "out/Yield/report.html").read_text(encoding="utf-8")
    assert "done in" not in command("run", there, "--stages", "gwas,predict").output


def test_a_finished_notebook_is_not_run_again_when_dask_repeats_its_task(tmp_path, cluster):
    path = write_study(tmp_path, cluster={"scheduler": cluster.address})
    study, spec, parameters = Study.open(path), STAGES["preprocess"], {"study": str(path), "trait": "Yield"}
    folder = explore_folder(study, "Yield", spec.name)
    job = Job(spec.notebook_path(study.parameters), tmp_path / "ran.ipynb", folder, parameters, {}, shares_kernel=False)
    with machines(Workload(study, [spec], ["Yield"])) as workers:
        workers.submit(job).result()
        (folder / "added by the run").touch()
        workers.submit(job).result()
    assert (folder / "added by the run").exists()


@pytest.mark.parametrize("victim", ["run", "scheduler", "claim"])
def test_workers_end_their_kernels_when_the_run_is_over(finished, cluster, victim):
    study = write_study(finished.parent, traits=["Yield"], cluster={"scheduler": cluster.address})
    stalled = stall_gwas_once(study)
    run = started(
        "run", study, "--stages", "gwas", env=os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s"}
    )
    family = stalled()
    if victim == "claim":  # As when this worker is cut off, and another is given its notebook.
        next(study.parent.rglob("02_gwas.claim")).write_text("another worker's")
    else:
        (run if victim == "run" else cluster.scheduler).kill()
    output = run.communicate(timeout=120)[0]
    cause = "The cluster" if victim == "scheduler" else "The kernel died"
    assert victim == "run" or (run.returncode, f"FAILED in gwas. {cause}" in output) == (1, True), output
    assert all_ended(family)


def test_slurm_jobs_are_submitted_and_cancelled(tmp_path, undisturbed):
    """sbatch and scancel are stand-ins that run the job's script here."""
    programs = {
        "sbatch": f"""
            if [ "$1" = --test-only ]; then grep -q -- "-p short" || {{ echo "invalid partition" >&2; exit 1; }}; exit; fi
            cp "$1" "{tmp_path}/job.sh"
            "{sys.executable}" -c "import os, sys; os.setsid(); os.execvp('bash', sys.argv[1:])" bash "{tmp_path}/job.sh" >"{tmp_path}/job.log" 2>&1 &
            echo $! | tee "{tmp_path}/job"
            """,  # noqa: E501
        "scancel": 'kill -KILL -- "-$1"; true',
    }
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{script}")
        (tmp_path / name).chmod(0o755)
    environment = os.environ | {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS": "{'host': '127.0.0.1'}",
        "DASK_JOBQUEUE__SLURM__JOB_EXTRA_DIRECTIVES": "['--qos=breeding']",
    }

    def run(queue):
        study = write_study(
            tmp_path / "a study", traits=["Yield"], cluster={"slurm_jobs": 1, "cores": 2, "queue": queue}
        )
        return process("run", study, "--stages", "gwas", env=environment, timeout=300)

    assert "SLURM refuses the job (invalid partition)" in run("long").stdout
    result = run("short")
    assert (result.returncode, "Traceback" in result.stdout) == (0, False), result.stdout
    assert tables(tmp_path / "a study/out") == undisturbed
    script = (tmp_path / "job.sh").read_text()
    assert all(part in script for part in ("--cpus-per-task=2", "--nthreads 1", "tls://127.0.0.1", "--qos=breeding"))
    assert all_ended([one for one in psutil.process_iter() if one.pid == int((tmp_path / "job").read_text())])


@pytest.mark.parametrize(("folder", "home"), [("a\ntouch x", "home"), ("study", "a;touch x")])
def test_no_path_breaks_out_of_the_slurm_script(tmp_path, monkeypatch, folder, home):
    monkeypatch.setenv("HOME", str(tmp_path / home))
    result = command("run", write_study(tmp_path / folder, cluster={"slurm_jobs": 1}))
    assert (result.exit_code, "touch x" in result.output) == (1, True), result.output
    assert "cannot" in result.output


def test_required_encryption_is_named(tmp_path):
    with dask.config.set({"distributed.comm.require-encryption": True}):
        output = command("run", write_study(tmp_path, cluster={"scheduler": "tcp://127.0.0.1:1"})).output
    assert "must start with tls://" in output


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scheduler": "tcp://127.0.0.1:1", "slurm_jobs": 2}, "not both"),
        ({"queue": "a\nrm x"}, "cluster.queue"),
        ({"scheduler": "tls://127.0.0.1:1"}, "needs certificates"),
    ],
)
def test_faulty_settings_are_named(tmp_path, settings, message):
    assert message in command("run", write_study(tmp_path, cluster=settings)).output
