"""Where notebooks run: on this machine, unless the study names a cluster."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

from gptools._util.errors import InputError, examples
from gptools._util.parallel import cores
from gptools.study.run.execute import Job, Kernel
from gptools.study.run.memory import Plan, Workload


class Pending(Protocol):
    def done(self) -> bool: ...

    def result(self) -> None: ...


@dataclass(frozen=True)
class Machines:
    plan: Plan
    submit: Callable[[Job], Pending]


@contextmanager
def machines(workload: Workload) -> Iterator[Machines]:
    """Work that cannot fit is refused here. On leaving, whatever still runs is ended."""
    if not workload.study.parameters.cluster.wanted:
        with _this_machine(workload.local_plan(cores())) as available:
            yield available
        return
    needed = [
        "distributed",
        *(["dask_jobqueue", "cryptography"] if workload.study.parameters.cluster.slurm_jobs else []),
    ]
    if missing := [name for name in needed if not find_spec(name)]:
        raise InputError(f"This cluster needs {examples(missing)}. Install gptools with its extra `cluster`.")
    from gptools.study.run.cluster import dask_workers

    with dask_workers(workload) as (plan, submit):
        yield Machines(plan, submit)


@contextmanager
def _this_machine(plan: Plan) -> Iterator[Machines]:
    kernels: dict[int, Kernel] = {}
    futures: list[Future[None]] = []

    def run(job: Job) -> None:
        kernels.setdefault(threading.get_ident(), Kernel()).run(job)

    def submit(job: Job) -> Future[None]:
        futures.append(pool.submit(run, job))
        return futures[-1]

    with ThreadPoolExecutor(plan.slots) as pool:
        try:
            yield Machines(plan, submit)
        finally:
            while wait(futures, timeout=0.05).not_done:
                for kernel in list(kernels.values()):
                    kernel.kill()
            for kernel in kernels.values():
                kernel.close()
