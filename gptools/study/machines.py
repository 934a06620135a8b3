"""Where notebooks run: on this machine, unless the study names a cluster."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from gptools.errors import InputError
from gptools.parallel import cores
from gptools.study.execute import Job, Kernel
from gptools.study.inputs import Study
from gptools.study.memory import Plan, local_plan
from gptools.study.stages import StageSpec


@dataclass(frozen=True)
class Machines:
    plan: Plan
    submit: Callable[[Job], Any]
    """Starts a job, and gives a future with `done` and `result`."""


def machines(study: Study, specs: list[StageSpec], n_traits: int) -> AbstractContextManager[Machines]:
    """Work that cannot fit is refused here. On leaving, whatever still runs is ended."""
    if not study.parameters.cluster.wanted:
        return _this_machine(local_plan(study, specs, n_traits, cores()))
    try:
        from gptools.study.cluster import dask_workers
    except ModuleNotFoundError as error:
        raise InputError(f'A cluster needs {error.name}. In gptools\' folder, run: pip install ".[cluster]"') from None
    return dask_workers(study, specs, n_traits)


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
