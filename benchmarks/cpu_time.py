"""CPU time, for comparisons with programs whose use of threads cannot be switched off."""

import time
from collections.abc import Callable
from typing import Any


def cpu_timed(job: Callable[[], Any], *, repeats: int = 1) -> tuple[float, Any]:
    """The least CPU time of `job` in seconds, over all of this process's threads, and its result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return min(times), result
