"""The files that a study names: their hashes, and what is made from them once for all traits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from gptools import io
from gptools._util.errors import InputError
from gptools._util.files import atomic, digest, read_record, remove, remove_drafts, write_record
from gptools.study.config.parameters import Parameters
from gptools.study.inputs.fingerprints import code_digest, file_hash, folder_hashes

CONTENTS = "contents.json"


@dataclass(frozen=True, eq=False)
class InputFiles:
    study_file: Path
    parameters: Parameters
    internal: Path
    """The hidden folder of the output."""
    _seen: dict[Path, tuple[int, str]] = field(default_factory=dict)
    """Each file's time of change and its hash, when it was first asked for."""

    @property
    def hash_notes(self) -> Path:
        return self.internal / "hashes"

    def hashes(self, paths: Iterable[Path | None]) -> dict[str, str]:
        """The SHA-256 of each file, by its name. A file keeps its first hash, even if it is edited later."""
        found: dict[str, str] = {}
        for path in filter(None, paths):
            if path not in self._seen:
                if not path.is_file():
                    raise InputError(
                        f"{self.study_file.name} names {path}, which is not a file. Paths start at the study file."
                    )
                self._seen[path] = self._state(path)
            name = path.name if path.name not in found else f"{path.name} ({len(found) + 1})"
            found[name] = self._seen[path][1]
        return found

    def check_unchanged(self, paths: Iterable[Path | None] | None = None) -> None:
        """Refuse if a file was written since it was hashed: what was read from it may be of either version."""
        for path in list(self._seen) if paths is None else filter(None, paths):
            if path in self._seen and (not path.is_file() or self._state(path) != self._seen[path]):
                raise InputError(f"{path.name} changed while the study was running. Run it again.")

    def _state(self, path: Path) -> tuple[int, str]:
        return path.stat().st_mtime_ns, file_hash(path, self.hash_notes)

    @cached_property
    def genotype_paths(self) -> list[Path | None]:
        return [*(file for path in self.parameters.genotypes for file in io.genotype_files(path)), self.parameters.map]

    @property
    def common_paths(self) -> list[Path | None]:
        """The files that every stage depends on."""
        return [
            *self.genotype_paths,
            self.parameters.phenotypes,
            self.parameters.test_samples,
            self.parameters.pedigree,
        ]

    @cached_property
    def genotype_hashes(self) -> dict[str, str]:
        return self.hashes(self.genotype_paths)

    @cached_property
    def common_hashes(self) -> dict[str, str]:
        return self.hashes(self.common_paths)

    def made_once(self, what: str, make: Callable[[Path], None], *key: object) -> Path:
        """The path of something that all traits share, made now unless a whole one was made from the same `key`."""
        folder = self.internal / what
        entry = folder / digest(code_digest(), *key)
        if not self._is_whole(entry):
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.internal / f"{what}.lock"):
                if not self._is_whole(entry):
                    remove(entry)
                    remove_drafts(folder, deep=False)
                    # The newest of the others stays: a batch run may be reading it while someone explores.
                    for former in sorted(folder.iterdir(), key=lambda other: other.stat().st_mtime)[:-1]:
                        remove(former)
                    with atomic(entry) as draft:
                        draft.mkdir()
                        make(draft / what)
                        self.check_unchanged(self.common_paths)
                    write_record(entry / CONTENTS, folder_hashes(entry, self.hash_notes))
        return entry / what

    def _is_whole(self, entry: Path) -> bool:
        expected = read_record(entry / CONTENTS)
        return expected is not None and expected.items() <= folder_hashes(entry, self.hash_notes).items()
