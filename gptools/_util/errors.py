"""The error that users can act on."""

from collections.abc import Iterable


class InputError(ValueError):
    """A fault in a file, a parameter or the data. The message names the place, the cause and the way out."""

    def _render_traceback_(self) -> list[str]:
        """What Jupyter shows in place of a traceback."""
        return [f"{type(self).__name__}: {self}"]


def examples(names: Iterable[object], *, most: int = 3) -> str:
    """Quote the first few names for a message.

    >>> examples("abcde")
    '"a", "b", "c" and 2 more'
    """
    listed = list(names)
    shown = ", ".join(f'"{name}"' for name in listed[:most])
    return shown + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
