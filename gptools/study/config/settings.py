"""Read a study file into `Parameters`."""

import difflib
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from gptools._util.errors import InputError
from gptools.study.config.parameters import RECIPES, Parameters, described


class _TextLoader(yaml.BaseLoader):
    """Leaves values as text for the parameter model to convert, so that a trait may be called 007 or NO."""

    def construct_scalar(self, node: Any) -> Any:
        value = super().construct_scalar(node)
        return None if not node.style and value in ("", "~", "null", "Null", "NULL") else value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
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
        raise InputError("\n".join(f"{path.name}: {_explained(fault)}" for fault in error.errors())) from None


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. `gptools init FOLDER` writes a study file.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{path.name}{line}: {error.problem}. Indent with spaces, and put single quotes around a value that "
            "holds a colon, a brace or a backslash."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path.name} is not UTF-8 text. Give the study's YAML file, saved as UTF-8.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path.name} should hold lines such as `genotypes: lines.vcf` and `phenotypes: traits.csv`.")
    return content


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
    return f'"{place}" is {fault["input"]!r}, but {fault["msg"].replace("Input", "it", 1)}.'
