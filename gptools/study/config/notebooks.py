"""A project's copies of the notebooks: which the user has edited, and which give way to a newer gptools."""

import ast
import importlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gptools._util.errors import InputError
from gptools._util.files import atomic, digest, set_aside

DEMO_STUDY, OWN_STUDY = "../params/demo.yaml", "../study.yaml"  # What the built-in notebooks open, and their copies
PARAMETERS = {"study", "trait", "overrides"}
# A copy names its origin in its metadata. Those that 0.1.0 made do not, so here is each one's, by its method.
FIRST_RELEASE = {
    "85d18a435b6a05b95525": "73c9987c91bf1396e929",  # 01_preprocess
    "bd1602be8246a57b3eee": "6d28d3d94034210fe436",  # 02_gwas
    "c3d0c695decde8592719": "0e5dcab4823368b45e77",  # 03_select
    "360df8aac305d661078f": "7a57eddb65288de1ac01",  # 04_compare
    "4cb381aab6de3f0f79fc": "d8c9f0d42d0c018c221f",  # 05_regions
    "68bfb4eea3c94f5567e7": "515bdcc41d2d33fce7cd",  # 06_panel
    "2cae7799db8d1cfe577e": "cf5dc222e8b852e7ac5c",  # 07_predict
    "a6a3c0fe640d70ff3714": "17729c6e15d3e64ee066",  # 08_formulas
}


@dataclass(frozen=True)
class Notebook:
    path: Path
    cells: list[tuple[str, str]]
    """The kind and text of each cell that is not blank. A cell that only sets the parameters is of its own kind."""
    origin: dict[str, str]
    """The `method` and `text` of the built-in notebook that it was copied from, if that is known."""
    has_outputs: bool
    has_parameters: bool

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
            cells = [(_kind(cell), "".join(cell["source"]).replace(DEMO_STUDY, OWN_STUDY)) for cell in content["cells"]]
            return cls(
                path,
                [(kind, text.strip()) for kind, text in cells if text.strip()],
                dict(content["metadata"].get("gptools_origin", {})),
                any(cell.get("outputs") for cell in content["cells"]),
                any("parameters" in cell["metadata"].get("tags", ()) for cell in content["cells"]),
            )
        except ValueError, LookupError, TypeError, AttributeError:
            raise InputError(
                f"{path} is not a whole notebook. Restore it, or delete it to use the built-in one."
            ) from None

    @property
    def text(self) -> str:
        """A digest of what the cells say."""
        return digest(self.cells)

    @property
    def method(self) -> str:
        """The same without the parameters, which `gptools run` sets itself."""
        return digest([cell for cell in self.cells if cell[0] != "parameters"])

    @property
    def has_built_in_method(self) -> bool:
        """Whether its method is as some release of gptools wrote it."""
        return self.method == self.origin.get("method") or self.method in FIRST_RELEASE

    @property
    def is_unedited(self) -> bool:
        return self.text in (self.origin.get("text"), FIRST_RELEASE.get(self.method))

    def missing_imports(self) -> Iterator[str]:
        """What it imports from gptools that this version does not have."""
        for kind, text in self.cells:
            for statement in _statements(text) if kind == "code" else ():
                if isinstance(statement, ast.Import):
                    yield from (alias.name for alias in statement.names if _is_missing(alias.name))
                elif isinstance(statement, ast.ImportFrom):
                    yield from filter(_is_missing, (f"{statement.module}.{alias.name}" for alias in statement.names))


def write_copy(built_in: Path, target: Path) -> None:
    """Copy a built-in notebook into a project, with the note by which later releases know it to be unedited."""
    notebook = Notebook.read(built_in)
    content = json.loads(built_in.read_text(encoding="utf-8").replace(DEMO_STUDY, OWN_STUDY))
    content["metadata"]["gptools_origin"] = {"method": notebook.method, "text": notebook.text}
    with atomic(target) as draft:
        draft.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def upgrade_copy(built_in: Path, path: Path) -> str | None:
    """Replace an outdated copy if it is unedited, and else put the new one beside it. Return what to tell the user."""
    new, own = Notebook.read(built_in), Notebook.read(path)
    if new.method in (own.method, own.origin.get("method")):
        return None
    if own.is_unedited:
        kept = f" The one with your outputs is now {set_aside(path, 'old').name}." if own.has_outputs else ""
        write_copy(built_in, path)
        return f"{path.name} was not edited, and is replaced by the new version.{kept}"
    if not (own.origin or own.has_built_in_method or any(own.missing_imports())):
        return None  # Nothing says that it is from another version.
    beside = _new_beside(path)
    former = Notebook.read(beside) if beside.exists() else None
    if not former or (former.is_unedited and former.method != new.method):
        if former and former.has_outputs:
            set_aside(beside, "old")
        write_copy(built_in, beside)
    if own.has_built_in_method:
        return f"{path.name} is from another version, so runs use the built-in one. In JupyterLab, open {beside.name}."
    return f"{path.name} has your edits, and is from another version of gptools. The new one is {beside.name}."


def upgrade_advice(path: Path) -> str:
    """What to do with an edited notebook that fails, if it is from another version; else nothing."""
    if not _new_beside(path).exists():
        return ""
    return (
        f" Your edited {path.name} is from another version of gptools. Copy your edits into {_new_beside(path).name}, "
        f"move {path.name} elsewhere, and give the new one its name."
    )


def _new_beside(path: Path) -> Path:
    return path.with_suffix(".new.ipynb")


def _kind(cell: dict) -> str:
    if not {"parameters", "injected-parameters"} & {*cell["metadata"].get("tags", ())}:
        return cell["cell_type"]
    statements = _statements("".join(cell["source"]))
    names = [ast.unparse(one.targets[0]) if isinstance(one, ast.Assign) else None for one in statements]
    return "parameters" if names and set(names) <= PARAMETERS else "code"


def _statements(code: str) -> list[ast.stmt]:
    try:
        return ast.parse(re.sub(r"(?m)^(\s*)[%!].*", r"\1pass", code)).body  # IPython's commands are not Python.
    except SyntaxError:
        return []


def _is_missing(dotted: str) -> bool:
    if dotted.split(".")[0] != "gptools":
        return False
    module, _, name = dotted.removesuffix(".*").rpartition(".")
    with suppress(ImportError):
        if module and not hasattr(importlib.import_module(module), name):
            importlib.import_module(f"{module}.{name}")
        return False
    return True
