"""Put files before the user without ever destroying one that gptools did not write, or that was edited since."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gptools._util.errors import InputError
from gptools._util.files import atomic, read_record, set_aside, sha256, write_record

LOST = ".lost"  # In a ledger: it was once damaged, so files that it does not list may still be those of gptools.


@dataclass(frozen=True)
class Shelf:
    """A folder that is shared with the user. The `ledger` file has the hash of everything that gptools put there."""

    folder: Path
    ledger: Path

    def check_free(self, names: Iterable[str]) -> None:
        written = self._written()
        for name in names:
            if name not in written and LOST not in written and (self.folder / name).exists():
                raise InputError(
                    f"{self.folder / name} was not written by gptools, so it is left alone. "
                    "Move it, or choose another output folder."
                )

    def holds(self, path: Path) -> bool:
        """Whether gptools put that file there."""
        path, folder = path.resolve(), self.folder.resolve()
        return path.is_relative_to(folder) and path.relative_to(folder).as_posix() in self._written()

    def is_untouched(self, name: str) -> bool:
        """Whether that file is as gptools wrote it."""
        path = self.folder / name
        return path.is_file() and sha256(path) in self._written().get(name, ())

    def show(self, files: Mapping[str, Path | bytes]) -> list[Path]:
        """Make `files` the only ones of gptools in the folder. Return the new names of those that had been edited."""
        self.check_free(files)
        return self.change(files, removed=self._written().keys() - {*files, LOST})

    def change(self, files: Mapping[str, Path | bytes], removed: Iterable[str] = ()) -> list[Path]:
        """Write some files and remove others. What is not as gptools wrote it gets a new name, which is returned."""
        written, removed = self._written(), sorted(removed)
        hashes = {
            name: sha256(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
            for name, content in files.items()
        }
        paths = {name: self.folder / name for name in [*files, *removed]}
        present = {name: sha256(path) if path.is_file() else "" for name, path in paths.items() if path.exists()}
        outgoing = [name for name in present if present[name] != hashes.get(name)]
        edited = [set_aside(paths[name]) for name in outgoing if present[name] not in written.get(name, ())]

        # Until all are in place the ledger allows the old and the new, so that an interruption confuses nothing.
        write_record(self.ledger, written | {name: [*written.get(name, ()), value] for name, value in hashes.items()})
        for name in removed:
            written.pop(name, None)
            paths[name].unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # not empty
                    (self.folder / parent).rmdir()
        for name, content in files.items():
            if present.get(name) != hashes[name]:
                with atomic(paths[name]) as draft:
                    shutil.copyfile(content, draft) if isinstance(content, Path) else draft.write_bytes(content)
        write_record(self.ledger, written | {name: [value] for name, value in hashes.items()})
        return edited

    def _written(self) -> dict[str, list[str]]:
        if not self.ledger.exists():
            return {}
        written = read_record(self.ledger)
        if written is None or not all(isinstance(hashes, list) for hashes in written.values()):
            return {LOST: []}
        return {name: hashes for name, hashes in written.items() if not Path(name).anchor and "../" not in name}
