"""A fitted model as a folder of `manifest.json` and `weights.npz`. Loading it runs no code from the folder."""

import errno
import hashlib
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from importlib import metadata
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from gptools._util.errors import InputError
from gptools._util.files import atomic, sha256
from gptools.genotypes import Calls, Genotypes, marker_table
from gptools.genotypes.calls import can_be_packed
from gptools.genotypes.imputed import observed
from gptools.models.backups import Backups
from gptools.models.base import GenomicModel
from gptools.models.foreign import genomic_copy
from gptools.models.kernel.classes import GBLUPClassifier, RKHSClassifier
from gptools.models.kernel.ensemble import Ensemble
from gptools.models.kernel.rkhs import RKHS
from gptools.models.linear.bayes import BayesianRegression
from gptools.models.linear.gblup import GBLUP, RRBLUP
from gptools.models.linear.several import MultiTrait
from gptools.models.linear.single_step import SingleStep
from gptools.models.linear.target import MultiTraitTarget
from gptools.models.networks import Network, NetworkClassifier
from gptools.models.trees.boosting import XGBoost, XGBoostClassifier
from gptools.models.trees.forest import RandomForest, RandomForestClassifier
from gptools.models.weights import read_calls, write_weights

FORMAT = "gptools-model"
FORMAT_VERSION, OLDEST_VERSION = 3, 2
MANIFEST, WEIGHTS = "manifest.json", "weights.npz"
MARKERS_AT_ONCE = 100_000
# The models that need only genotypes and one trait
KINDS: dict[str, type[GenomicModel]] = {
    kind.__name__: kind
    for kind in (
        GBLUP,
        RRBLUP,
        XGBoost,
        XGBoostClassifier,
        RandomForest,
        RandomForestClassifier,
        Network,
        NetworkClassifier,
        RKHS,
        BayesianRegression,
        Ensemble,
        GBLUPClassifier,
        RKHSClassifier,
    )
}
SAVABLE: dict[str, type[GenomicModel]] = KINDS | {
    "MultiTrait": MultiTrait,
    "MultiTraitTarget": MultiTraitTarget,
    "SingleStep": SingleStep,
}  # The only classes that a saved model may name


def save_model(
    model: GenomicModel,
    folder: str | PathLike[str],
    *,
    about: Mapping[str, object] | None = None,
    extras: Mapping[str, object] | None = None,
) -> None:
    """Save a fitted model.

    Parameters
    ----------
    model
        One of the models of this package.
    folder
        An earlier model is replaced. A folder that holds anything else is refused.
    about
        Plain facts to keep with it.
    extras
        Further values, of any kind that a model may store.
    """
    check_is_fitted(model)
    folder = Path(folder)
    if folder.exists() and not _holds_only_a_model(folder):
        raise InputError(f"{folder} holds something other than a saved model. Choose another folder.")
    arrays: dict[str, Any] = {}
    table = model.markers_.assign(fill=np.asarray(model.fill_, float)).reset_index()
    markers = {name: pa.array(column) for name, column in table.items()}
    backups = {} if model.backups_ is None else {"backups": model.backups_.as_saved()}
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"gptools {metadata.version('gptools-genomics')}",
        "about": json.loads(json.dumps(dict(about or {}))),  # As it will be read, with keys as text
        "ploidy": model.ploidy_,
        "model": _encode(model, model.markers_.index, arrays),
        "extras": _encode({**(extras or {}), **backups}, model.markers_.index, arrays),
    }
    with atomic(folder) as draft:
        draft.mkdir()
        write_weights(arrays, draft / WEIGHTS)
        with (draft / MANIFEST).open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(["{\n", *(f"{json.dumps(key)}: {json.dumps(value)},\n" for key, value in manifest.items())])
            file.write('"markers": ')
            written = (piece for piece in _markers_json(markers) if file.write(piece))
            file.write(f',\n"checksum": "{_checksum(manifest, written, draft)}"\n}}\n')


def load_model(folder: str | PathLike[str]) -> GenomicModel:
    """Open a saved model.

    Parameters
    ----------
    folder
        What `save_model` wrote.

    Returns
    -------
    GenomicModel
        Fitted. What was saved with it is in its `about_` and `extras_`.
    """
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
        if manifest["format_version"] < OLDEST_VERSION:
            raise ValueError("no release wrote its format")
        columns = manifest.pop("markers")
        if _checksum(manifest, _markers_json(columns), folder) != manifest["checksum"]:
            raise ValueError("its files do not match their checksum")
        described = {name: columns.get(name) for name in ("chrom", "pos", "ref", "alt", "cm")}
        markers = marker_table(columns["marker"], **described)
        empty = np.empty((len(markers), 0), np.int8)
        panel = Genotypes(empty, pd.Index([], dtype="str"), markers, manifest["ploidy"]).filled(columns["fill"])
        with np.load(folder / WEIGHTS, allow_pickle=False) as arrays:
            read = _Reader(arrays.__getitem__, cache(partial(read_calls, arrays)), manifest["format_version"])
            model = _decode(manifest["model"], panel, read)
            model.extras_ = _decode(manifest["extras"], panel, read)
        if "backups" in model.extras_:
            model.backups_ = Backups.from_saved(model.extras_.pop("backups"))
        model.about_ = manifest["about"]
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, zipfile.BadZipFile) as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:  # Its genotypes go to a temporary file.
            raise
        raise InputError(f"The model in {folder} is damaged ({error}). Copy the folder again, whole.") from None
    return model


def unsavable(candidates: Mapping[str, BaseEstimator]) -> dict[str, str]:
    """For each model that a folder could not hold without code, the reason. They need not be fitted."""
    reasons = {}
    for name, candidate in candidates.items():
        model = genomic_copy(candidate)
        own_class = None if type(model) in SAVABLE.values() else f"The class {type(model).__name__} is your own code."
        if reason := model.unsavable_reason() or own_class:
            reasons[name] = reason
    return reasons


def candidates_text(fitted: Mapping[str, GenomicModel]) -> str:
    """JSON from which `load_candidates` makes the same models again, unfitted. Those that need code are left out."""
    left_out = unsavable(fitted)
    entries = {
        name: [type(model).__name__, model.saved_settings()] for name, model in fitted.items() if name not in left_out
    }
    return json.dumps(entries, default=lambda value: value.tolist())


def load_candidates(path: Path) -> dict[str, GenomicModel]:
    """The unfitted models of a file that holds `candidates_text`, by name."""
    entries = json.loads(path.read_bytes())
    return {name: SAVABLE[kind].from_saved_settings(settings) for name, (kind, settings) in entries.items()}


def _markers_json(columns: Mapping[str, Any]) -> Iterator[str]:
    """`json.dumps(columns, sort_keys=True)` in pieces, so that millions of markers are never all Python objects."""
    for number, (name, values) in enumerate(sorted(columns.items())):
        yield f"{'], ' if number else '{'}{json.dumps(name)}: ["
        for start in range(0, len(values), MARKERS_AT_ONCE):
            some = values[start : start + MARKERS_AT_ONCE]
            yield ", " * bool(start) + json.dumps(some if isinstance(some, list) else some.to_pylist())[1:-1]
    yield "]}"


def _checksum(manifest: Mapping[str, Any], markers: Iterable[str], folder: Path) -> str:
    """Covers the weights and the manifest's content, however that is laid out. Format 2 left out `about`."""
    keys = ["ploidy", "model", "extras", *(["about"] if manifest["format_version"] > 2 else [])]
    start = json.dumps([manifest[key] for key in keys], sort_keys=True)[:-1]
    checksum = hashlib.sha256()
    for piece in chain([f"[{start}, "], markers, [f'], "{sha256(folder / WEIGHTS)}"]']):
        checksum.update(piece.encode())
    return checksum.hexdigest()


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
        name = next((name for name, kept in arrays.items() if kept is value), f"array_{len(arrays)}")
        arrays[name] = value
        return {"calls": {"array": name}, **({"packed": len(value)} if can_be_packed(observed(value)) else {})}
    if type(value) in SAVABLE.values():
        entry = {"kind": type(value).__name__, "settings": inner(value.saved_settings())}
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
    reason = isinstance(value, GenomicModel) and value.unsavable_reason()
    raise InputError(f"A {type(value).__name__} cannot be saved. {reason or 'A model folder holds no code.'}")


class _Reader(NamedTuple):
    array: Callable[[str], np.ndarray]
    calls: Callable[[str, int | None], Calls]
    version: int


def _decode(entry: Any, panel: Genotypes, read: _Reader) -> Any:
    """The inverse of `_encode`. `panel` has the owner's markers, imputed values and ploidy."""

    def inner(item: Any) -> Any:
        return _decode(item, panel, read)

    if isinstance(entry, list):
        return [inner(item) for item in entry]
    if not isinstance(entry, dict):
        return entry
    if "array" in entry:
        return read.array(entry["array"])
    if "mapping" in entry:
        return {key: inner(item) for key, item in entry["mapping"].items()}
    if "calls" in entry:
        calls = read.calls(entry["calls"]["array"], entry.get("packed"))
        samples = pd.RangeIndex(calls.shape[1]).astype("str")
        return Genotypes(calls, samples, panel.markers, panel.ploidy, fill=panel.fill)
    if entry["kind"] not in SAVABLE:
        raise InputError(f'This gptools has no model of the kind "{entry["kind"]}". Upgrade gptools.')
    model = SAVABLE[entry["kind"]].from_saved_settings(inner(entry["settings"]))
    if "state" in entry:
        own = panel.take(markers=inner(entry["markers"]))
        model.remember_markers(own)
        state = {name: _decode(value, own, read) for name, value in entry["state"].items()}
        if read.version == 2:
            state = _from_format_2(state, own)
        for name in _state(model):
            setattr(model, name, state[name])
    return model


def _from_format_2(state: dict[str, Any], panel: Genotypes) -> dict[str, Any]:
    """Add what format 3 stores besides. RRBLUP kept no mean dosages: its imputed values are the nearest to them."""
    means = state["reference_"].means if "reference_" in state and "means_" not in state else panel.fill
    no_families = {"across_families_": None, "family_": None, "family_ratio_": 0.0}
    return {"means_": means, "dual_coef_": state.get("heights_")} | no_families | state
