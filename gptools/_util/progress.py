"""Progress bars for the terminal and for JupyterLab."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tqdm import tqdm

RELAY_VARIABLE = "GPTOOLS_PROGRESS_FILE"


class _Line:
    """A file for tqdm that hands its latest line to a function. The last line is empty."""

    def __init__(self, show: Callable[[str], object]) -> None:
        self.show = show

    def write(self, text: str) -> None:
        if text.strip("\r"):
            self.show(text.strip())


def _in_cell() -> Callable[[str], None]:
    """Shows a line under the running cell. Unlike a widget, it leaves nothing in the saved notebook."""
    from IPython.display import DisplayHandle

    handle, shown = DisplayHandle(), False

    def show(line: str) -> None:
        nonlocal shown
        (handle.update if shown else handle.display)({"text/plain": line} if line else {}, raw=True)
        shown = True

    return show


def progress(items: Iterable[Any] | None = None, *, label: str, total: int | None = None) -> tqdm:
    """A bar that appears once the work has taken a second, and only where someone is watching."""
    settings: dict[str, Any] = {"desc": label, "total": total, "delay": 1, "leave": False}
    if relay := os.environ.get(RELAY_VARIABLE):  # `gptools run` shows it, and it stays out of the report.
        line = _Line(lambda text: Path(relay).write_text(text, encoding="utf-8"))
        layout = "{desc} {percentage:.0f}%, {remaining} left"
        return tqdm(items, file=line, bar_format=layout, mininterval=0.5, **settings)
    if "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return tqdm(items, file=_Line(_in_cell()), ascii=False, ncols=90, mininterval=0.5, **settings)
    return tqdm(items, disable=None, **settings)
