"""Short digests of everything that a result depends on."""

from functools import cache
from importlib import metadata
from pathlib import Path

from gptools._util.files import atomic, digest, sha256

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


def file_hash(path: Path, memory: Path) -> str:
    """A file's SHA-256. That of a large file is kept in the folder `memory` for as long as the file is untouched."""
    status = path.stat()
    if status.st_size < LARGE_FILE:
        return sha256(path)
    note = memory / digest(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if not note.exists():
        with atomic(note) as draft:
            draft.write_text(sha256(path))
    return note.read_text()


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
