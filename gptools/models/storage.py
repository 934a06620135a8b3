"""A fitted model as a folder of `manifest.json` and `weights.npz`. Loading it runs no code from the folder."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

import gptools
from gptools import models
from gptools.errors import InputError
from gptools.files import atomic, sha256
from gptools.genotypes import Genotypes, marker_table
from gptools.models.base import GenomicModel

FORMAT = "gptools-model"
FORMAT_VERSION = 1
MANIFEST, WEIGHTS = "manifest.json", "weights.npz"


def save_model(
    model: GenomicModel,
    folder: str | PathLike[str],
    *,
    about: Mapping[str, Any] | None = None,
    extras: Mapping[str, Any] | None = None,
) -> None:
    """Save a fitted model. A folder that holds anything but a model is left alone.

    `about` is plain facts. `extras` may hold whatever a model may store.
    """
    check_is_fitted(model)
    folder = Path(folder)
    if folder.exists() and not _holds_only_a_model(folder):
        raise InputError(f"{folder} holds something other than a saved model. Choose another folder.")
    arrays: dict[str, Any] = {}
    markers = model.markers_.assign(fill=np.asarray(model.fill_, float)).reset_index()
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"gptools {gptools.__version__}",
        "about": dict(about or {}),
        "ploidy": model.ploidy_,
        "model": _encode(model, model.markers_.index, arrays),
        "extras": _encode(extras or {}, model.markers_.index, arrays),
        "markers": markers.astype(object).where(markers.notna(), None).to_dict("list"),
    }
    with atomic(folder) as draft:
        draft.mkdir()
        np.savez_compressed(draft / WEIGHTS, allow_pickle=False, **arrays)
        manifest["checksum"] = _checksum(manifest, draft)
        entries = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in manifest.items())
        (draft / MANIFEST).write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8")


def load_model(folder: str | PathLike[str]) -> GenomicModel:
    """Open a saved model. What was saved with it is in its `about_` and `extras_`."""
    folder = Path(folder)
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a saved model: it has no {MANIFEST}.")
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has model format {manifest['format_version']}, and this gptools reads formats up to "
                f"{FORMAT_VERSION}. Upgrade gptools."
            )
        if _checksum(manifest, folder) != manifest["checksum"]:
            raise ValueError("its files do not match their checksum")
        columns = manifest["markers"]
        markers = marker_table(columns["marker"], **{name: columns[name] for name in ("chrom", "pos", "ref", "alt")})
        empty = np.empty((len(markers), 0), np.int8)
        panel = Genotypes(empty, pd.Index([], dtype="str"), markers, manifest["ploidy"]).filled(columns["fill"])
        with np.load(folder / WEIGHTS, allow_pickle=False) as arrays:
            model = _decode(manifest["model"], panel, arrays)
            model.extras_ = _decode(manifest["extras"], panel, arrays)
        model.about_ = manifest["about"]
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, zipfile.BadZipFile) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Copy the folder again, whole.") from None
    return model


def can_be_saved(model: Any) -> bool:
    return isinstance(model, GenomicModel) and type(model).__name__ in models.KINDS


def _checksum(manifest: Mapping[str, Any], folder: Path) -> str:
    """Covers the weights and all that a prediction depends on in the manifest, however that is laid out."""
    content = [manifest[key] for key in ("ploidy", "model", "extras", "markers")], sha256(folder / WEIGHTS)
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _holds_only_a_model(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else None
    return names == set() or (names == {MANIFEST, WEIGHTS} and FORMAT.encode() in (folder / MANIFEST).read_bytes()[:64])


def _state(kind: Any) -> tuple[str, ...]:
    return (*kind.stored, "classes_") if is_classifier(kind) else kind.stored


def _encode(value: Any, markers: pd.Index, arrays: dict[str, Any]) -> Any:
    """Turn a stored attribute into JSON, moving its arrays into `arrays`. `markers` are those of its owner."""

    def inner(item: Any) -> Any:
        return _encode(item, markers, arrays)

    if isinstance(value, np.ndarray):
        name = f"array_{len(arrays)}"
        arrays[name] = np.array(value.tolist()) if value.dtype == object else value
        return {"array": name}
    if isinstance(value, Genotypes):
        return {"calls": inner(value.calls())}
    if can_be_saved(value):
        entry = {"kind": type(value).__name__, "settings": inner(value.get_params(deep=False))}
        if hasattr(value, "markers_"):
            own = value.markers_.index
            entry["markers"] = None if own.equals(markers) else inner(markers.get_indexer(own))
            entry["state"] = {name: _encode(getattr(value, name), own, arrays) for name in _state(value)}
        return entry
    if isinstance(value, Mapping):
        return {"mapping": {key: inner(item) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if value is None or isinstance(value, np.generic | str | int | float):
        return value.item() if isinstance(value, np.generic) else value
    raise InputError(f"A {type(value).__name__} cannot be saved: a model folder holds numbers, never code.")


def _decode(entry: Any, panel: Genotypes, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `_encode`. `panel` has the owner's markers, fill values and ploidy."""

    def inner(item: Any) -> Any:
        return _decode(item, panel, arrays)

    if isinstance(entry, list):
        return [inner(item) for item in entry]
    if not isinstance(entry, dict):
        return entry
    if "array" in entry:
        return arrays[entry["array"]]
    if "mapping" in entry:
        return {key: inner(item) for key, item in entry["mapping"].items()}
    if "calls" in entry:
        calls = inner(entry["calls"])
        return Genotypes(
            calls, pd.RangeIndex(calls.shape[1]).astype("str"), panel.markers, panel.ploidy, fill=panel.fill
        )
    if entry["kind"] not in models.KINDS:
        raise InputError(f'This gptools has no model of the kind "{entry["kind"]}". Upgrade gptools.')
    model = getattr(models, entry["kind"])(**inner(entry["settings"]))
    if "state" in entry:
        own = panel.take(markers=inner(entry["markers"]))
        model.remember_markers(own)
        for name in _state(model):
            setattr(model, name, _decode(entry["state"][name], own, arrays))
    return model
