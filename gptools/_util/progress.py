"""Progress bars for the terminal and for JupyterLab."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tqdm import tqdm

RELAY_VARIABLE = "GPTOOLS_PROGRESS_FILE"


class _Relay:
    """Hands a kernel's latest line of progress to `gptools run`, and keeps it out of the report."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)

    def write(self, text: str) -> None:
        if text != "\r":
            self.path.write_text(text.strip(), encoding="utf-8")


def progress(items: Iterable[Any] | None = None, *, label: str, total: int | None = None) -> tqdm:
    """A bar that appears once the work has taken a second, and only where someone is watching."""
    settings: dict[str, Any] = {"desc": label, "total": total, "delay": 1, "leave": False}
    if relay := os.environ.get(RELAY_VARIABLE):
        line = "{desc} {percentage:.0f}%, {remaining} left"
        return tqdm(items, file=_Relay(relay), bar_format=line, mininterval=0.5, **settings)
    if "ipykernel" in sys.modules:
        from tqdm.auto import tqdm as widget

        return widget(items, **settings)
    return tqdm(items, disable=None, **settings)
