"""Run a notebook through papermill, in a kernel of this very interpreter."""

import json
import logging
import os
import signal
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import ensure_event_loop, run_sync

from gptools._util.errors import InputError
from gptools._util.files import remove
from gptools.study.config.notebooks import Notebook

logging.getLogger("papermill").setLevel(logging.CRITICAL)

KERNEL_OPTIONS = ["-f", "{connection_file}", "--log-level=CRITICAL", "--HistoryManager.hist_file=:memory:"]


class NotebookError(Exception):
    """A cell failed, or the kernel died. The message is the cause, without a traceback."""


@dataclass(frozen=True)
class Job:
    """One notebook for one trait. It names only files, so any machine that sees them can run it."""

    source: Path
    executed: Path
    result: Path | None
    """The folder that the notebook will write, if it is to be removed first."""
    parameters: dict[str, Any]
    environment: dict[str, str]
    shares_kernel: bool
    """Whether it may follow, and be followed by, other notebooks in one kernel."""


class Kernel:
    """Runs jobs one after another, for one thread."""

    def __init__(self) -> None:
        self._manager: AsyncKernelManager | None = None
        self._resources, self._lock = ExitStack(), threading.Lock()

    def run(self, job: Job) -> None:
        if not Notebook.read(job.source).has_parameters:  # papermill would put its own first, and they would lose.
            raise InputError(
                f'{job.source} has no cell tagged "parameters". Tag the one that sets study, trait and overrides.'
            )
        if job.result:
            remove(job.result)
        keep = False
        try:
            self._execute(job, self._ready(job))
            keep = job.shares_kernel
        finally:
            if not keep:
                self.close()

    def kill(self) -> None:
        """End the kernel, and what it started, at once; `run` then fails. Safe from any thread."""
        with self._lock, suppress(OSError):
            if self._manager and self._manager.has_kernel:
                run_sync(self._manager.signal_kernel)(getattr(signal, "SIGKILL", signal.SIGTERM))

    def close(self) -> None:
        with self._lock, self._resources:
            manager, self._manager = self._manager, None
            if manager and manager.has_kernel:
                run_sync(manager.shutdown_kernel)(now=True)

    def _ready(self, job: Job) -> AsyncKernelManager:
        if self._manager and job.shares_kernel and self._renewed(self._manager, job):
            return self._manager
        self.close()
        if not (loop := ensure_event_loop()).is_running():  # Jupyter's client makes one for the thread.
            self._resources.callback(loop.close)
        # With only this folder to search, a stray "python3" kernelspec cannot take this interpreter's place.
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-P", "-m", "gptools.study.run.kernel", *KERNEL_OPTIONS]
            Path(folder, "python3").mkdir()
            Path(folder, "python3/kernel.json").write_text(json.dumps({"argv": command, "language": "python"}))
            specs = KernelSpecManager(kernel_dirs=[folder])
            manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=specs)
            lifeline, own_end = os.pipe()  # The kernel ends when our end closes, even if we are killed.
            for end in (lifeline, own_end):
                self._resources.callback(os.close, end)
            start = run_sync(manager.start_kernel)
            start(env=os.environ | job.environment, cwd=str(job.source.parent), stdin=lifeline)
        self._manager = manager
        return manager

    def _renewed(self, manager: AsyncKernelManager, job: Job) -> bool:
        if not run_sync(manager.is_alive)():
            return False
        client = manager.blocking_client()
        client.start_channels(iopub=False, stdin=False, hb=False, control=False)
        try:
            code = f"from gptools.study.run.kernel import renew; renew({job.environment!r}, {str(job.source.parent)!r})"
            return client.execute(code, silent=True, reply=True, timeout=10)["content"]["status"] == "ok"
        except TimeoutError:
            return False
        finally:
            client.stop_channels()

    def _execute(self, job: Job, manager: AsyncKernelManager) -> None:
        import papermill

        from gptools.study.run.engine import ENGINE

        # papermill formats the paths.
        source, executed = (str(path).replace("{", "{{").replace("}", "}}") for path in (job.source, job.executed))
        try:
            papermill.execute_notebook(
                source,
                executed,
                engine_name=ENGINE,
                parameters=dict(job.parameters),
                kernel_name="python3",
                language="python",
                progress_bar=False,
                request_save_on_cell_execute=False,
                start_timeout=300,
                km=manager,
            )
        except papermill.PapermillExecutionError as error:
            own = error.ename == InputError.__name__
            raise NotebookError(error.evalue if own else f"{error.ename}: {error.evalue}") from None
        except RuntimeError:  # What both nbclient and jupyter_client raise when the kernel is gone.
            raise NotebookError("The kernel died, most often for lack of memory. Set `memory` lower.") from None
