"""Progress bars for the terminal and for JupyterLab."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm

QUIET_VARIABLE = "GPTOOLS_QUIET"


def progress(items: Iterable[Any] | None = None, *, label: str, total: int | None = None) -> tqdm:
    """A bar that appears once the work has taken a second, and only where someone is watching."""
    watched = "ipykernel" in sys.modules or sys.stderr.isatty()
    hidden = bool(os.environ.get(QUIET_VARIABLE)) or not watched
    return tqdm(items, desc=label, total=total, delay=1, leave=False, disable=hidden)
