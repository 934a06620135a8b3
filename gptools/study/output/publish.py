"""Put files before the user without ever destroying one that gptools did not write, or that was edited since."""

import hashlib
import itertools
import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gptools._util.errors import InputError
from gptools._util.files import atomic, sha256


@dataclass(frozen=True)
class Shelf:
    """A folder that is shared with the user. The `ledger` file has the hash of everything that gptools put there."""

    folder: Path
    ledger: Path

    def check_free(self, names: Iterable[str]) -> None:
        written = self._written()
        for name in names:
            if name not in written and (self.folder / name).exists():
                raise InputError(
                    f"{self.folder / name} was not written by gptools, so it is left alone. "
                    "Move it, or choose another output folder."
                )

    def holds(self, path: Path) -> bool:
        """Whether gptools put that file there."""
        path, folder = path.resolve(), self.folder.resolve()
        return path.is_relative_to(folder) and path.relative_to(folder).as_posix() in self._written()

    def show(self, files: Mapping[str, Path | bytes]) -> list[Path]:
        """Make `files` the only ones of gptools in the folder. Return the new names of those that had been edited."""
        self.check_free(files)
        written = self._written()
        hashes = {
            name: sha256(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
            for name, content in files.items()
        }
        present = {name: sha256(self.folder / name) for name in written if (self.folder / name).is_file()}
        outgoing = [name for name in present if present[name] != hashes.get(name)]
        edited = [self._set_aside(name) for name in outgoing if present[name] not in written[name]]

        # Until all are in place the ledger allows the old and the new, so that an interruption confuses nothing.
        self._record(written | {name: [*written.get(name, ()), value] for name, value in hashes.items()})
        for name in written.keys() - files.keys():
            (self.folder / name).unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # not empty
                    (self.folder / parent).rmdir()
        for name, content in files.items():
            if present.get(name) != hashes[name]:
                with atomic(self.folder / name) as draft:
                    shutil.copyfile(content, draft) if isinstance(content, Path) else draft.write_bytes(content)
        self._record({name: [value] for name, value in hashes.items()})
        return edited

    def _set_aside(self, name: str) -> Path:
        path = self.folder / name
        names = (path.with_stem(f"{path.stem}.edited-{number}") for number in itertools.count(1))
        return path.rename(next(other for other in names if not other.exists()))

    def _written(self) -> dict[str, list[str]]:
        return json.loads(self.ledger.read_text(encoding="utf-8")) if self.ledger.is_file() else {}

    def _record(self, hashes: Mapping[str, list[str]]) -> None:
        with atomic(self.ledger) as draft:
            draft.write_text(json.dumps(hashes), encoding="utf-8")
