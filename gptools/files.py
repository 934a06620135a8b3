"""Write files and folders so that a reader sees the old one or the new one, never a part."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or a folder; it replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, former = (path.with_name(f".{role}-{uuid.uuid4().hex[:12]}{path.suffix}") for role in ("draft", "former"))
    try:
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(former)
        draft.replace(path)
    finally:
        remove(draft)
        remove(former)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
