"""Write files and folders so that a reader sees the old one or the new one, never a part."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gptools._util.errors import InputError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or a folder; it replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, former = _draft_beside(path), _draft_beside(path)
    try:
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(former)
        draft.replace(path)
    finally:
        remove(draft)
        remove(former)


def refuse_existing(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists already, and nothing was written. Choose another folder.")


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists. A folder loses its name first, so that no part of it is ever seen."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path.rename(_draft_beside(path)))
    else:
        path.unlink(missing_ok=True)


def remove_drafts(folder: Path, *, deep: bool = True) -> None:
    """Delete what a killed process left of its unfinished writing."""
    for path in sorted(folder.glob("**/" * deep + ".draft-" + "[0-9a-f]" * 12 + "*")):
        remove(path)


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".draft-{uuid.uuid4().hex[:12]}{path.suffix}")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: object) -> str:
    """A short hash of plain values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:20]
