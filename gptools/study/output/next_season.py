"""Read a later season's records, to see how a saved model's predictions did."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.base import is_classifier

from gptools import io, trials
from gptools._util.errors import InputError, examples
from gptools.io.design import trial_columns
from gptools.io.layouts import named
from gptools.models.linear.target import FEWEST_CONTRASTS
from gptools.prediction import Predictions, Predictor
from gptools.training import encode_covariates
from gptools.validation.realised import Realised


def against_records(
    predictor: Predictor,
    predictions: Predictions,
    path: Path,
    trait: str | None,
    accept_values: bool,
    *,
    environment: Sequence[str] = (),
    blocks: Sequence[str] = (),
    covariates: Sequence[str] = (),
) -> tuple[Realised, list[str]]:
    """The scores, and sentences on how the records were read. What is not given is as in the model's study."""
    if not (trait := trait or predictor.about.get("trait")):
        raise InputError(f"This model does not know its trait. Name the column of {path.name} with `--trait`.")
    samples, design = pd.Index(predictions.table["sample"]), (environment, blocks, covariates)
    new = samples[~predictor.was_trained_on(samples)]
    observed, described, notes = _adjusted_records(predictor, samples, path, trait, accept_values, *design, scored=new)
    return predictor.realised(predictions, observed, described), notes


def with_secondary_records(
    predictor: Predictor,
    predictions: Predictions,
    path: Path | None,
    min_coverage: float,
    accept_values: bool,
    **design: Sequence[str],
) -> tuple[Predictions, list[str]]:
    """The same lines, predicted from their own records of the model's secondary traits too, and sentences on that."""
    known = list(predictor.secondary_of)
    if not path:
        advice = f"The model was scored on lines with records of {examples(known)}. These are predicted from their "
        return predictions, [advice + "markers alone, and so less well. Give such records with `--secondary`."] * bool(
            known
        )
    if not known:
        raise InputError(
            "This model takes no secondary records. For that, its study must name them in `compare.secondary_traits` "
            "and `compare.candidates_have`, and must have recommended MultiTrait."
        )
    g, records, notes = predictions.harmonised.genotypes, {}, list[str]()
    found = io.read_records(path, samples=g.samples, on_error="collect")
    if not (present := [name for name in known if name in [*found.columns, *found.attrs["faults"]]]):
        raise InputError(f"{path.name} has no column {examples(known)}. It has {examples(found.columns, most=8)}.")
    for name in present:
        values, described, said = _adjusted_records(predictor, g.samples, path, name, accept_values, **design)
        records[name], notes = (values, described), notes + said
    predictions = predictor.predict_harmonised(predictions.harmonised, min_coverage, records)
    return predictions, list(dict.fromkeys([*notes, describe_own_records(predictions)]))


def describe_own_records(predictions: Predictions) -> str:
    used, count = int((predictions.table["own_records"] > 0).sum()), len(predictions.table)
    said = f"Secondary records were used for {used:,} of {count:,} lines."
    why = f" They count for lines that the model does not hold already, if at least {FEWEST_CONTRASTS + 1} have them."
    return said + why * (used < count)


def _adjusted_records(
    predictor: Predictor,
    samples: pd.Index,
    path: Path,
    trait: str,
    accept_values: bool,
    environment: Sequence[str],
    blocks: Sequence[str],
    covariates: Sequence[str],
    scored: pd.Index | None = None,
) -> tuple[pd.Series, pd.DataFrame | None, list[str]]:
    """Each line's value of the trait, its covariates, and sentences on how the records were read.

    Trials without any of the lines to be `scored`, such as earlier seasons', are left out.
    """
    design = dict(predictor.about.get("design") or {})
    found = io.read_records(path, samples=samples, on_error="collect")
    present = [*found.columns, *found.attrs["faults"]]

    def held(names: Sequence[str]) -> list[str]:
        """As this file spells them."""
        spellings = {name.casefold(): name for name in present} | {name: name for name in present}
        return [own for name in names if (own := spellings.get(name, spellings.get(name.casefold())))]

    trait = named(path.name, present, (held([trait]) or [trait])[0], " `--trait` names the column.")
    places = list(environment) or held(design.get("environment", []))
    candidates = partial(trial_columns, found.drop(columns=trait, errors="ignore"), found.attrs["factors"])
    if not environment:  # If the study's column has another heading now, it may also hold each line in one trial only.
        places += candidates(within=places, nested=len(places) < len(design.get("environment", [])))
    factors = [name.split(",") for name in blocks] or [held(block) for block in design.get("blocks", []) if held(block)]
    adjusted_for = list(covariates) or held(design.get("covariates", []))
    labels = [*places, *(name for factor in factors for name in factor)]
    classes = is_classifier(predictor.model)
    read = partial(
        io.read_records,
        path,
        found.attrs["sample_column"],
        samples=samples,
        kinds=dict.fromkeys([*labels, *held(design.get("factors", []))], "text")
        | {trait: "multiclass" if classes else "quantitative"},
        columns=[trait, *labels, *adjusted_for],
        environment=places,
        accept_values={trait: ["all"] if accept_values else design.get("accepted", [])},
    )
    try:
        records = read()
    except InputError as error:
        raise InputError(re.sub(r"set `accept_values: .*`", "add `--accept-values`", str(error))) from None
    notes = [f"On reading {path.name}: {note} ({count:,})." for note, count in records.attrs["notes"].items()]
    records = records[records[trait].notna()]
    if places and scored is not None and (is_scored := pd.Series(records.index.isin(scored))).any():
        current = is_scored.groupby([records[name].array for name in places], dropna=False).transform("any").to_numpy()
        notes += [f"{(~current).sum():,} records of trials without a new line are left out."] * (not current.all())
        records = records[current]
    notes.append(io.match_samples(samples, records.index.unique()).describe())
    if classes:
        observed = _as_the_models_classes(trials.most_frequent(records[trait]), predictor.model.classes_, path)
        return observed, None, notes
    means = trials.adjust_means(records, trait, environment=places or None, blocks=factors)
    if labels or adjusted_for:
        notes.append(
            f"{len(records):,} records were adjusted for {examples(dict.fromkeys(labels + adjusted_for), most=8)}."
        )
    if unused := [name for name in candidates(within=places, nested=True) if name not in labels + adjusted_for]:
        notes.append(f"The records were not adjusted for {examples(unused)}. `--environment` names trials.")
    elif not (labels or adjusted_for) and records.index.has_duplicates:
        notes.append("A line's rows were averaged. If they come from several trials, name those with `--environment`.")
    if lacking := [name for name in design.get("covariates", []) if not held([name]) and not covariates]:
        notes.append(f"The study was adjusted for {examples(lacking)}, which these records lack.")
    described = encode_covariates(records[adjusted_for].dropna()).groupby(level=0).mean() if adjusted_for else None
    return means.means, described, notes + means.disconnected


def _as_the_models_classes(observed: pd.Series, classes: Sequence[object], path: Path) -> pd.Series:
    def plain(label: object) -> str:
        return (label if isinstance(label, str) else f"{label:g}").strip().casefold()

    spellings = {plain(label): label for label in classes}
    observed = observed.dropna().map(lambda label: spellings.get(plain(label), plain(label)))
    if not observed.isin(list(classes)).any():
        raise InputError(
            f"{path.name} has the classes {examples(observed.unique())}, but the model has {examples(classes)}. "
            "Name them alike."
        )
    return observed
