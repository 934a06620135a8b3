"""The files that a study names: their hashes, and what is made from them once for all traits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from gptools import io
from gptools._util.errors import InputError
from gptools._util.files import atomic, digest, remove, remove_drafts
from gptools.study.config.parameters import Parameters
from gptools.study.inputs.fingerprints import code_digest, file_hash


@dataclass(frozen=True, eq=False)
class InputFiles:
    study_file: Path
    parameters: Parameters
    internal: Path
    """The hidden folder of the output."""

    def hashes(self, paths: Iterable[Path | None]) -> dict[str, str]:
        """The SHA-256 of each file, by its name."""
        found: dict[str, str] = {}
        for path in filter(None, paths):
            if not path.is_file():
                raise InputError(
                    f"{self.study_file.name} names {path}, which is not a file. Paths start at the study file."
                )
            name = path.name if path.name not in found else f"{path.name} ({len(found) + 1})"
            found[name] = file_hash(path, self.internal / "hashes")
        return found

    @cached_property
    def genotype_paths(self) -> list[Path | None]:
        return [*(file for path in self.parameters.genotypes for file in io.genotype_files(path)), self.parameters.map]

    @property
    def common_paths(self) -> list[Path | None]:
        """The files that every stage depends on."""
        return [*self.genotype_paths, self.parameters.phenotypes, self.parameters.test_samples]

    @cached_property
    def genotype_hashes(self) -> dict[str, str]:
        return self.hashes(self.genotype_paths)

    @cached_property
    def common_hashes(self) -> dict[str, str]:
        return self.hashes(self.common_paths)

    def made_once(self, what: str, make: Callable[[Path], None], *key: Any) -> Path:
        """The path of something that all traits share, made now unless it already was from the same `key`."""
        folder = self.internal / what
        path = folder / digest(code_digest(), *key)
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.internal / f"{what}.lock"):
                if not path.exists():
                    remove_drafts(folder, deep=False)
                    # The newest of the others stays: a batch run may be reading it while someone explores.
                    for former in sorted(folder.iterdir(), key=lambda other: other.stat().st_mtime)[:-1]:
                        remove(former)
                    with atomic(path) as draft:
                        make(draft)
        return path
