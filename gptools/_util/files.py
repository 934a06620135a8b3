"""Write files and folders so that a reader sees the old one or the new one, never a part."""

import hashlib
import itertools
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from gptools._util.errors import InputError

CHECKSUM = ".checksum"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or a folder; it replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, former = _draft_beside(path), _draft_beside(path)
    try:
        yield draft
        for part in [*draft.rglob("*"), draft]:  # Or a power cut could leave the new name with no content.
            _sync(part)
        if draft.is_dir() and path.is_dir():
            path.rename(former)
        draft.replace(path)
        _sync(path.parent)
    finally:
        if former.exists() and not path.exists():
            former.rename(path)
        remove(draft)
        remove(former)


def _sync(path: Path) -> None:
    with suppress(OSError) if path.is_dir() else nullcontext():  # Not every system can sync a folder.
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """Write JSON with a checksum."""
    content = json.loads(json.dumps(record, default=plain))
    with atomic(path) as draft:
        draft.write_text(json.dumps(content | {CHECKSUM: digest(content)}), encoding="utf-8")


def read_record(path: Path) -> dict[str, Any] | None:
    """What `write_record` wrote; None if it is gone or damaged. The records of 0.1.0 have no checksum."""
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError, ValueError, RecursionError:
        return None
    if not isinstance(record, dict):
        return None
    checksum = record.pop(CHECKSUM, None)
    return record if checksum == digest(record) or (record and checksum is None) else None


def plain(value: object) -> object:
    """For JSON: a NumPy value as Python's, another collection as a list, and anything else as text."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, Iterable) else str(value)


def set_aside(path: Path, label: str = "edited") -> Path:
    """Give a file or folder a free name such as NAME.edited-1.EXT, and return that."""
    names = (path.with_stem(f"{path.stem}.{label}-{number}") for number in itertools.count(1))
    return path.rename(next(other for other in names if not os.path.lexists(other)))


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
