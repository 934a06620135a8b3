"""Where things lie in a study's output folder."""

import re
import unicodedata
from collections.abc import Iterable

from gptools._util.files import digest

INTERNAL = ".gptools"
EXPLORE = "explore"
INDEX = "index.html"
REPORT = "report.html"
OUT_OF_DATE = "OUT_OF_DATE.txt"
RESULTS, LEDGER = "results", "written.json"  # Within INTERNAL
ALL_TRAITS = ("predictions.tsv", "predictions.xlsx")

_TAKEN = re.compile(rf"({EXPLORE}|index\.html|predictions\.\w+|(con|prn|aux|nul|com\d|lpt\d)(\..*)?)", re.IGNORECASE)


def trait_folder(trait: str, all_traits: Iterable[str] = ()) -> str:
    """The trait's own name where every file system takes it and no other trait shares it; else a safe, distinct one.

    >>> trait_folder("Plant height"), trait_folder("../a/b")[:-7]
    ('Plant height', '_a_b')
    """

    def folded(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold()

    safe = re.sub(r"[^\w .,()+%-]", "_", trait).encode()[:100].decode(errors="ignore").strip(". ").replace("..", "_")
    shared = any(other != trait and folded(other) == folded(trait) for other in all_traits)
    if safe == trait and safe and not shared and not _TAKEN.fullmatch(safe):
        return safe
    return f"{safe.replace('.', '_')}-{digest(trait)[:6]}"
