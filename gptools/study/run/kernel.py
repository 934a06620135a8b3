"""The kernel of `gptools run`: IPython's, made to end with whoever started it, and able to start afresh."""

import gc
import os
import signal
import threading


def renew(environment: dict[str, str], folder: str) -> None:
    """Forget the last notebook's variables. Imported libraries and compiled code stay, and save seconds."""
    from IPython import get_ipython

    os.environ.update(environment)
    os.chdir(folder)
    get_ipython().reset(new_session=True)
    gc.collect()
    gc.freeze()  # What is left belongs to libraries, and need not be searched for garbage again.


def _end_with_starter(pipe: int) -> None:
    os.read(pipe, 1)  # Nothing is ever sent: it returns when the other end is closed, however that came about.
    if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)  # Whatever a notebook started ends too.
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_starter, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    gc.set_threshold(20_000)  # Imports and compilers make objects by the million.

    from ipykernel.kernelapp import IPKernelApp

    IPKernelApp.launch_instance()
