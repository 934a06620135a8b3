"""Use every core, with results that do not depend on how many there are.

A threaded BLAS sums in an order that follows its thread count. So BLAS is held to one thread, work is cut into
pieces of a fixed size (blocks of markers, folds, repeats), and the pieces' results are combined in their order.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

CORES_VARIABLE = "GPTOOLS_CORES"

_worker = threading.local()
_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_users = 0


@cache
def machine_cores() -> int:
    import joblib  # It knows the limits of containers and job schedulers.

    return joblib.cpu_count()


def cores() -> int:
    """The number of cores that the calling thread may use: inside a `parallel_map`, its share of them."""
    share = getattr(_worker, "cores", None)
    return max(1, share() if share else int(os.environ.get(CORES_VARIABLE) or machine_cores()))


@contextmanager
def using_cores(count: int) -> Iterator[None]:
    """Give the calling thread other than its share, for work that its fellow workers are waiting for."""
    before, _worker.cores = getattr(_worker, "cores", None), lambda: count
    try:
        yield
    finally:
        _worker.cores = before


def abandoned() -> bool:
    """Whether a caller of this worker has given up (an error, or Ctrl-C). Long loops should then stop."""
    return any(stop.is_set() for stop in getattr(_worker, "stops", ()))


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Also a decorator; safe to nest and to enter from several threads."""
    global _blas_users
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_blas().limit(limits=1))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, uneven: bool = False
) -> Iterator[Result]:
    """Yield `function(item)` in order, from a pool of threads. The last items get the cores that fall idle.

    To bound the memory of waiting results, the pool runs only a few items ahead, unless their times are `uneven`.
    """
    work = list(items)
    available = cores()
    workers = min(available, len(work))
    with serial_blas():
        if workers <= 1:
            yield from map(function, work)
            return
        stop, finished = threading.Event(), list[None]()

        def share() -> int:
            return available // max(1, min(workers, len(work) - len(finished)))

        state = {"cores": share, "stops": (*getattr(_worker, "stops", ()), stop)}
        pool = ThreadPoolExecutor(workers, initializer=lambda: vars(_worker).update(state))
        pending: deque[Future[Result]] = deque()
        try:
            for item in work:
                pending.append(pool.submit(function, item))
                pending[-1].add_done_callback(lambda _: finished.append(None))
                if len(pending) > 2 * workers and not uneven:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
