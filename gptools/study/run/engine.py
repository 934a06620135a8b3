"""A papermill engine for a kernel that it is lent. The default one would leave its sockets open."""

from typing import Any

from nbformat import NotebookNode
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine, NotebookExecutionManager, papermill_engines

ENGINE = "gptools"


class _LentKernel(Engine):
    @classmethod
    def execute_managed_notebook(
        cls, nb_man: NotebookExecutionManager, kernel_name: str, **options: Any
    ) -> NotebookNode:
        client = PapermillNotebookClient(nb_man, km=options["km"], startup_timeout=options["start_timeout"])
        try:
            return client.execute()
        finally:
            if client.kc:
                client.kc.stop_channels()


papermill_engines.register(ENGINE, _LentKernel)
