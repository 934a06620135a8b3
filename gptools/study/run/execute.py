"""Run a notebook through papermill, in a kernel of this very interpreter."""

import json
import logging
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from gptools._util.errors import InputError
from gptools._util.files import remove

logging.getLogger("papermill").setLevel(logging.CRITICAL)


class NotebookError(Exception):
    """A cell failed, or the kernel died. The message is the cause, without a traceback."""


@dataclass(frozen=True)
class Job:
    """One notebook for one trait. It names only files, so any machine that sees them can run it."""

    source: Path
    executed: Path
    result: Path
    """The folder that the notebook will write."""
    parameters: dict[str, Any]
    environment: dict[str, str]
    shares_kernel: bool
    """Whether it may follow, and be followed by, other notebooks in one kernel."""


class _Manager(AsyncKernelManager):
    def __init__(self) -> None:
        # With no folders to search, a stray "python3" kernelspec cannot take this interpreter's place.
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        self.clients: list[Any] = []

    def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
        options = ["--log-level=CRITICAL", "--HistoryManager.hist_file=:memory:"]
        return [sys.executable, "-P", "-m", "gptools.study.run.kernel", "-f", self.connection_file, *options]

    def client(self, **settings: Any) -> Any:
        self.clients.append(super().client(**settings))  # papermill leaves open those of a kernel that it is lent.
        return self.clients[-1]


class Kernel:
    """Runs jobs one after another, for one thread."""

    def __init__(self) -> None:
        self._manager: _Manager | None = None

    def run(self, job: Job) -> None:
        _check_parameters_cell(job.source)
        remove(job.result)
        keep = False
        try:
            self._execute(job, self._ready(job))
            keep = job.shares_kernel
        finally:
            while self._manager and self._manager.clients:
                self._manager.clients.pop().stop_channels()
            if not keep:
                self.close()

    def kill(self) -> None:
        """End the kernel, and what it started, at once; `run` then fails. Safe from any thread."""
        if process := self._process():
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()

    def close(self) -> None:
        self.kill()
        if process := self._process():
            process.communicate()
        if self._manager:
            run_sync(self._manager.cleanup_resources)()
        self._manager = None

    def _process(self) -> subprocess.Popen[bytes] | None:
        return getattr(getattr(self._manager, "provisioner", None), "process", None)

    def _ready(self, job: Job) -> _Manager:
        if self._manager and job.shares_kernel and self._renewed(self._manager, job):
            return self._manager
        self.close()
        # Dask sets this for its workers. It would make every array of some megabytes start with page faults.
        inherited = {name: value for name, value in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}
        self._manager = _Manager()
        start = run_sync(self._manager.start_kernel)
        start(env=inherited | job.environment, cwd=str(job.source.parent), stdin=subprocess.PIPE)
        return self._manager

    def _renewed(self, manager: _Manager, job: Job) -> bool:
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

    def _execute(self, job: Job, manager: _Manager) -> None:
        import papermill

        try:
            papermill.execute_notebook(
                *(
                    str(path).replace("{", "{{").replace("}", "}}") for path in (job.source, job.executed)
                ),  # It formats.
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


def _check_parameters_cell(source: Path) -> None:
    """Without that cell papermill would put the study and trait first, and the notebook's own would win."""
    cells = json.loads(source.read_bytes())["cells"]
    if not any("parameters" in cell.get("metadata", {}).get("tags", ()) for cell in cells):
        raise InputError(f'{source} has no cell tagged "parameters". Tag the one that sets study, trait and overrides.')
