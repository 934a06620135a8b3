"""Run notebooks on Dask workers that share the study's file system. Dask gives a dead worker's job to another."""

import math
import re
import shlex
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import distributed

from gptools._util.errors import InputError
from gptools.study.config.parameters import Cluster
from gptools.study.inputs.fingerprints import code_digest
from gptools.study.run.execute import Job, Kernel, NotebookError
from gptools.study.run.memory import GB, MOST_SIDE_BY_SIDE, Plan, Workload, machine_bytes

WORKER_BYTES = GB / 2  # The Dask worker itself, beside its kernel
HANDOVER_SECONDS = 3  # For the worker that had a notebook before to end its kernel
TLS_SETTINGS = "Dask's settings under `distributed.comm.tls` must name its `ca-file`, and a client's `cert` and `key`."
MARGIN = 1.25  # Over the estimate: SLURM ends a job that takes more than it asked for.


@contextmanager
def dask_workers(workload: Workload) -> Iterator[tuple[Plan, Callable[[Job], _Submitted]]]:
    """Yield the plan for the study's cluster, and the function that starts a job there."""
    study = workload.study
    settings, stated = study.parameters.cluster, (study.parameters.memory or 0) * GB
    cores, waiting = workload.fitting_cores(settings.cores, stated or math.inf), "Waiting for a Dask worker."
    with ExitStack() as stack:
        if settings.scheduler:
            client = stack.enter_context(_connected(settings.scheduler))
        else:
            logs, memory = study.internal.absolute() / "slurm", stated or MARGIN * workload.most_bytes(cores)
            cluster = stack.enter_context(_slurm_cluster(settings, cores, memory, logs))
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
            waiting = f"Waiting for a SLURM job. If one starts and nothing happens, see its log in {logs}"
        slots = len(workload.traits) * len(workload.specs)  # The scheduler queues what its workers have no room for.
        if not (workers := client.scheduler_info(n_workers=-1)["workers"]):
            print(waiting, flush=True)
        elif any(0 < (worker["memory_limit"] or 0) < 1.5 * WORKER_BYTES for worker in workers.values()):
            raise InputError(
                "Dask allows a worker too little memory to load gptools. Start it with `--memory-limit 0`."
            )
        elif not stated:
            cores = workload.fitting_cores(
                cores, _least_bytes(client, workers, len(workload.traits) * MOST_SIDE_BY_SIDE)
            )

        def submit(job: Job) -> _Submitted:
            with _cluster_faults():
                return _Submitted(client.submit(_run, job, code_digest(), pure=False))

        yield Plan(slots, slots * cores, cores, side_by_side=True, share_kernels=False), submit


def _least_bytes(client: distributed.Client, workers: dict[str, dict[str, Any]], most_notebooks: int) -> float:
    """A node's memory, shared by its workers' threads. Dask's own limit does not bind a worker's kernels."""
    threads = Counter[str]()
    for worker in workers.values():
        threads[worker["host"]] += worker["nthreads"]
    memory = client.run(machine_bytes, workers=list(workers), on_error="ignore")
    return min(
        (size / min(threads[workers[address]["host"]], most_notebooks) for address, size in memory.items()),
        default=math.inf,
    )


@dataclass(frozen=True)
class _Submitted:
    future: distributed.Future

    def done(self) -> bool:
        return self.future.done()

    def result(self) -> None:
        with _cluster_faults():
            self.future.result()


@contextmanager
def _cluster_faults() -> Iterator[None]:
    try:
        yield
    except InputError, NotebookError:
        raise
    except distributed.KilledWorker:
        raise NotebookError("Every worker that took it died, most often for lack of memory or time.") from None
    except Exception as error:
        raise NotebookError(f"The cluster could not run it ({type(error).__name__}: {error}).") from None


def _run(job: Job, code: str) -> None:
    """On a worker. Dask cannot stop a running task, so this one watches for being cancelled."""
    if code != code_digest():
        raise InputError("A worker has other versions of gptools or its libraries. Start it in the same environment.")
    if not (job.source.is_file() and job.executed.parent.is_dir()):
        raise InputError(f"A worker cannot see {job.source} and {job.executed.parent}. They must be on a shared disk.")
    if (done := job.executed.with_suffix(".done")).exists():  # Dask repeats a finished task whose worker then dies.
        return
    worker, kernel, over = distributed.get_worker(), Kernel(), threading.Event()
    key, client = worker.get_current_task(), distributed.get_client()

    def is_wanted() -> bool:
        try:
            return key in client.processing([worker.address])[worker.address]
        except Exception:  # A passing fault of the network should not cost hours of work.
            return client.status == "running"

    def is_ours() -> bool:
        """A worker that is cut off from the scheduler learns from the disk that another has taken its place."""
        try:
            return claim.read_text(encoding="ascii") == token
        except OSError as error:
            return not isinstance(error, FileNotFoundError)

    def watch(goes_on: Callable[[], bool]) -> None:
        while not over.wait(1):
            if not goes_on():
                kernel.kill()

    claim, token = job.executed.with_suffix(".claim"), uuid.uuid4().hex
    is_repeat = claim.exists()
    claim.write_text(token, encoding="ascii")
    for goes_on in (is_wanted, is_ours):  # The first may wait for the network.
        threading.Thread(target=watch, args=(goes_on,), daemon=True).start()
    time.sleep(HANDOVER_SECONDS * is_repeat)
    try:
        kernel.run(job)
        done.touch()
    finally:
        over.set()


def _connected(address: str) -> distributed.Client:
    encrypted = address.startswith("tls://")
    if dask.config.get("distributed.comm.require-encryption") and not encrypted:
        raise InputError(f"Dask is set to require encryption, so `cluster.scheduler` must start with tls://: {address}")
    if encrypted and not dask.config.get("distributed.comm.tls.client.cert"):
        raise InputError(f"The scheduler at {address} needs certificates. {TLS_SETTINGS}")
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        advice = TLS_SETTINGS if encrypted else "One that requires encryption has an address with tls://."
        raise InputError(
            f"No Dask scheduler answers at {address} ({error.__cause__ or error}). Check `cluster.scheduler`. {advice}"
        ) from None


@contextmanager
def _slurm_cluster(settings: Cluster, cores: int, memory: float, logs: Path) -> Iterator[distributed.SpecCluster]:
    """Jobs of one notebook at a time. TLS keeps the cluster's other users from sending them work."""
    from dask_jobqueue import SLURMCluster

    def own(name: str) -> Any:
        """The site's setting, which an argument would replace."""
        return dask.config.get(f"jobqueue.slurm.{name}")

    keys = str(own("shared-temp-directory") or Path.home())  # They lie there while it runs.
    # Both become part of the job's script. A line of #SBATCH cannot quote a line break.
    if not str(logs).isprintable():
        raise InputError(f"SLURM cannot take the control character in {str(logs)!r}. Choose another --output.")
    if re.search(r"[^\w@%+=:,./-]", keys):  # dask-jobqueue does not quote it.
        raise InputError(
            f"A SLURM job cannot be given the folder {keys!r} for its keys. Set Dask's "
            "`jobqueue.slurm.shared-temp-directory` to one without blanks or special characters."
        )
    logs.mkdir(exist_ok=True)
    log_file = shlex.quote(f"{str(logs).replace('%', '%%')}/%j.log")
    with SLURMCluster(
        cores=1,
        processes=1,
        job_cpu=cores,
        memory=f"{math.ceil((memory + WORKER_BYTES) / 2**30)}GiB",
        queue=settings.queue,
        account=settings.account,
        walltime=settings.walltime,
        job_name="gptools",
        job_extra_directives=[f"--output={log_file}", *(own("job-extra-directives") or ())],
        python=shlex.quote(sys.executable),
        worker_extra_args=["--no-dashboard", *(own("worker-extra-args") or ())],
        security=True,
        shared_temp_directory=keys,
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0", **own("scheduler-options")},
    ) as cluster:
        _check_job(cluster.job_script())
        cluster.adapt(minimum=1, maximum=settings.slurm_jobs, wait_count=30)
        yield cluster


def _check_job(script: str) -> None:
    """dask-jobqueue would only log a refusal, and wait for ever."""
    try:
        trial = subprocess.run(["sbatch", "--test-only"], input=script, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise InputError("`cluster.slurm_jobs` needs sbatch. Run the study on the cluster's login node.") from None
    if trial.returncode:
        raise InputError(f"SLURM refuses the job ({'; '.join(trial.stderr.splitlines())}). Check `cluster`.")
