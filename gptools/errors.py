"""The error that users can act on."""

from collections.abc import Iterable


class InputError(ValueError):
    """A fault in a file, a parameter or the data. The message names the place, the cause and the way out."""


def examples(names: Iterable[object], *, most: int = 3) -> str:
    """Quote the first few names for a message.

    >>> examples("abcde")
    '"a", "b", "c" and 2 more'
    """
    listed = list(names)
    shown = ", ".join(f'"{name}"' for name in listed[:most])
    return shown + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
