"""Read a study file into `Parameters`."""

import difflib
import reprlib
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from gptools._util.errors import InputError
from gptools.io import text
from gptools.study.config.parameters import RECIPES, Parameters, described

MAX_BYTES = 200_000
MAX_DEPTH = 20
MAX_VALUES = 100_000


class _TextLoader(yaml.BaseLoader):
    """Leaves values as text for the parameter model to convert, so that a trait may be called 007 or NO."""

    def construct_scalar(self, node: Any) -> Any:
        value = super().construct_scalar(node)
        return None if not node.style and value in ("", "~", "null", "Null", "NULL") else value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        names = set()
        for key, _ in node.value:
            if key.value in names:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
            names.add(key.value)
        return mapping


def read_parameters(path: Path, overrides: Mapping[str, Any] | None = None) -> Parameters:
    """The recipe's defaults, then the file, then `overrides`, whose keys may be dotted ("qc.min_maf")."""
    if not isinstance(overrides or {}, Mapping):
        raise InputError('`overrides` must be a dictionary, such as {"qc.min_maf": 0.05}.')
    given = _merged(_merged({}, _read_yaml(path)), overrides or {})
    values = _merged(RECIPES.get(str(given.get("recipe")), {}), given)
    try:
        return Parameters.model_validate(values, context={"folder": path.absolute().parent})
    except ValidationError as error:
        raise InputError("\n".join(f"{path.name}: {_explained(fault)}" for fault in error.errors()[:20])) from None


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is over {MAX_BYTES // 1000} kB, the limit. Give the study's YAML file.")
        with text.opened(path) as file:
            source = file.read(MAX_BYTES)
        _check_limits(path, source)
        content = yaml.load(source, _TextLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. `gptools init FOLDER` writes a study file.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{path.name}{line}: {error.problem}. Indent with spaces, and put single quotes around a value that "
            "holds a colon, a brace or a backslash."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path.name} holds control characters. Give the study's YAML file, saved as UTF-8.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path.name} should hold lines such as `genotypes: lines.vcf` and `phenotypes: traits.csv`.")
    return content


def _check_limits(path: Path, source: str) -> None:
    """Measure the file as it will be once its aliases are expanded, without expanding them."""
    anchored: dict[str | None, tuple[int, int]] = {}  # The values and the levels that an alias stands for.
    unclosed: list[tuple[str | None, int, int]] = []  # Anchor, values before it, and the deepest level before it.
    values = deepest = 0
    for event in yaml.parse(source, _TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, values, deepest))
            values, deepest = values + 1, len(unclosed)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, deepest_before = unclosed.pop()
            anchored[anchor] = values - values_before, deepest - len(unclosed)
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.NodeEvent):
            size, levels = anchored.get(event.anchor, (1, 0)) if isinstance(event, yaml.AliasEvent) else (1, 0)
            values, deepest = values + size, max(deepest, len(unclosed) + levels)
        if values > MAX_VALUES or deepest > MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise InputError(
                f"{path.name}, line {line}: a study file may hold {MAX_VALUES:,} values, nested {MAX_DEPTH} deep, "
                "with its aliases expanded. Write the settings as plain lists."
            )


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        name, _, inner = str(key).partition(".")
        value = {inner: value} if inner else value
        field = Parameters.model_fields.get(name)
        if isinstance(value, Mapping) and isinstance(merged.get(name), Mapping):
            merged[name] = {**merged[name], **value}
        elif value is not None or field is None or not isinstance(field.default, list | dict):
            merged[name] = value  # An empty list or section keeps its defaults.
    return merged


def _explained(fault: Any) -> str:
    place = ".".join(part for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "extra_forbidden":
        known = [name for name, _, _ in described()] + list(Parameters.model_fields)
        same_name = [name for name in known if name.rpartition(".")[2] == str(fault["loc"][-1])]
        nearest = same_name or difflib.get_close_matches(place.lower(), known, n=1, cutoff=0)
        return f'"{place}" is not a parameter. Did you mean "{nearest[0]}"?'
    if fault["type"] == "missing":
        return f'"{place}" is needed: the path of that file, relative to this one.'
    if fault["type"] == "value_error":
        return f"{fault['ctx']['error']}."
    if fault["type"] == "model_type":
        return f'"{place}" is a section: write its settings as {place}: {{name: value}}.'
    return f'"{place}" is {reprlib.repr(fault["input"])}, but {fault["msg"].replace("Input", "it", 1)}.'
