"""Short digests of everything that a result depends on."""

from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path

from gptools._util.files import digest, read_record, sha256, write_record

LIBRARIES = (
    "numpy",
    "scipy",
    "pandas",
    "numba",
    "scikit-learn",
    "scikit-optimize",
    "shap",
    "xgboost",
    "xgboost-cpu",
    "keras",
    "jax",
    "papermill",
)
LARGE_FILE = 50_000_000
CONTENT = "sha256"


def file_hash(path: Path, notes: Path) -> str:
    """A file's SHA-256. That of a large file is kept in the folder `notes` for as long as the file is untouched."""
    if path.stat().st_size < LARGE_FILE:
        return sha256(path)
    note = notes / digest(_state(path))
    known = (read_record(note) or {}).get(CONTENT)
    if not known:
        known = sha256(path)
        write_record(note, {CONTENT: known})
    return known


def folder_hashes(folder: Path, notes: Path | None = None) -> dict[str, str]:
    """The SHA-256 of each file below a folder, by its path there. With `notes`, an untouched file is read once."""
    found = {}
    for path in sorted(folder.rglob("*")):
        with suppress(FileNotFoundError):  # Another stage of the run may remove its stale result at any moment.
            if path.is_file():
                value = _remembered(path, notes, _state(path)) if notes else sha256(path)
                found[path.relative_to(folder).as_posix()] = value
    return found


def _state(path: Path) -> tuple[object, ...]:
    status = path.stat()
    return path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=20_000)
def _remembered(path: Path, notes: Path, state: tuple[object, ...]) -> str:
    return file_hash(path, notes)


@cache
def versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in LIBRARIES}
    return {"gptools": metadata.version("gptools-genomics")} | {
        name: package.version for name, package in found.items() if package
    }


@cache
def code_digest() -> str:
    """Changes with any line of the package, and with the version of any library that computes."""
    return digest([sha256(path) for path in sorted(Path(__file__).parents[2].rglob("*.py"))], versions())
