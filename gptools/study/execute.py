"""Run one notebook through papermill, in a kernel of this very interpreter."""

import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gptools.errors import InputError

logging.getLogger("papermill").setLevel(logging.CRITICAL)


class NotebookError(Exception):
    """A cell failed, or the kernel died. The message is the cause, without a traceback."""


class NotebookRun:
    def __init__(self, environment: Mapping[str, str], folder: Path) -> None:
        self.environment, self.folder = environment, folder
        self.kernel: Any = None

    def execute(self, source: Path, executed: Path, parameters: Mapping[str, Any]) -> None:
        import papermill
        from nbclient.exceptions import DeadKernelError

        _check_parameters_cell(source)
        try:
            papermill.execute_notebook(
                *(str(path).replace("{", "{{").replace("}", "}}") for path in (source, executed)),  # It formats paths.
                parameters=dict(parameters),
                kernel_name="python3",
                language="python",
                progress_bar=False,
                request_save_on_cell_execute=False,
                start_timeout=300,
                kernel_manager_class=self._manager_class(),
                resources={"metadata": {"path": str(self.folder)}},
                extra_arguments=["--log-level=CRITICAL"],  # Even a normal shutdown can log an error.
            )
        except papermill.PapermillExecutionError as error:
            own = error.ename == InputError.__name__
            raise NotebookError(error.evalue if own else f"{error.ename}: {error.evalue}") from None
        except DeadKernelError:
            raise NotebookError("The kernel died, most often for lack of memory.") from None

    def kill(self) -> None:
        """End the kernel at once; `execute` then fails. Safe from any thread."""
        if process := self.kernel and getattr(self.kernel.provisioner, "process", None):
            process.kill()

    def _manager_class(self) -> type:
        from jupyter_client.kernelspec import KernelSpecManager
        from jupyter_client.manager import AsyncKernelManager

        run = self

        class OwnKernel(AsyncKernelManager):
            def __init__(self, **settings: Any) -> None:
                # With no folders to search, a stray "python3" kernelspec cannot take this interpreter's place.
                super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **settings)
                run.kernel = self

            async def start_kernel(self, **settings: Any) -> None:  # type: ignore[override]
                await super().start_kernel(**settings | {"env": {**os.environ, **run.environment}})

        return OwnKernel


def _check_parameters_cell(source: Path) -> None:
    """Without that cell papermill would put the study and trait first, and the notebook's own would win."""
    cells = json.loads(source.read_bytes())["cells"]
    if not any("parameters" in cell.get("metadata", {}).get("tags", ()) for cell in cells):
        raise InputError(f'{source} has no cell tagged "parameters". Tag the one that sets study, trait and overrides.')
