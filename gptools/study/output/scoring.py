"""Score a genotype file with a saved model, and join the traits' predictions into one table."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gptools import io
from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.genotypes.imputed import is_imputed
from gptools.index import SelectionIndex
from gptools.io.layouts import every_cell
from gptools.io.results import write_table
from gptools.prediction import Predictions, Predictor, ranked
from gptools.study.config.parameters import Parameters
from gptools.study.inputs.imputed import is_large
from gptools.study.inputs.study import Study
from gptools.study.output.pages import line_table
from gptools.study.output.publish import Shelf
from gptools.study.output.results import Result
from gptools.validation.realised import Realised


def score_file(
    predictor: Predictor,
    genotypes: Sequence[Path],
    *,
    map: Path | None = None,
    coding: str | None = None,
    ploidy: int | None = None,
    records: Path | None = None,
    **options: Any,
) -> Predictions:
    """Read the files and score their lines. A VCF states its ploidy; other files are taken to have the model's.

    Where a laboratory gives a sample several names, that in the `records` is taken.
    """
    model, names = predictor.model, every_cell(records) if records else None
    if ploidy is None and not any(".vcf" in path.name.lower() for path in genotypes):
        ploidy = model.ploidy_
    return predictor.predict(
        io.read_genotypes(genotypes, map, ploidy, samples=names, markers=model.markers_.index, coding=coding), **options
    )


def study_lines(predictor: Predictor, study: Study, trait: str, completed: Genotypes | None = None) -> pd.DataFrame:
    """Every genotyped line's prediction, whether it is `phenotyped`, and its `group` if the study has groups.

    The model imputes the lines as it would in any file. But in a large study, or one of hybrids, the `completed` lines
    of preprocessing serve for every trait.
    """
    g = study.genotypes
    if completed is not None and is_imputed(completed) and (study.hybrids or is_large(completed)):
        g = study.samples_of(completed)
    lines = predictor.predict(g, trust_coding=True).table
    lines["phenotyped"] = lines["sample"].isin(study.records.table[trait].dropna().index)
    if study.records.groups is not None:
        lines["group"] = lines["sample"].map(study.records.groups)
    return lines


def with_ungenotyped(lines: pd.DataFrame, predictor: Predictor, study: Study) -> pd.DataFrame:
    """`study_lines`, and below them the rest of the pedigree, which has breeding values but no predictions."""
    if not predictor.single_step:
        return lines
    others = predictor.single_step.lines_.drop(lines["sample"], errors="ignore").reset_index()
    others = others.sort_values("breeding_value", ascending=predictor.about["lower_is_better"], kind="stable")
    if study.records.groups is not None:
        others["group"] = others["sample"].map(study.records.groups)
    return pd.concat([lines.assign(genotyped=True), others], ignore_index=True)


def audit_path(output: Path) -> Path:
    return _beside(output, "audit")


def _beside(output: Path, what: str) -> Path:
    return output.with_name(f"{output.stem}.{what}.tsv")


def realised_paths(output: Path) -> list[Path]:
    """Where the scores against new records go, and the lines behind them."""
    return [_beside(output, "metrics"), _beside(output, "observed")]


def shelf_beside(output: Path) -> Shelf:
    return Shelf(output.parent, output.with_name(f".{output.stem}.gptools.json"))


def check_replaceable(output: Path, *, with_records: bool = False) -> None:
    """Refuse to write over predictions that were edited, or over any other file."""
    shelf = shelf_beside(output)
    layouts = [
        (["sample", "prediction"], "called"),
        (["marker"], "action"),
        (["metric"], "n"),
        (["sample"], "in_training"),
    ]
    paths = [output, audit_path(output), *realised_paths(output) * with_records]
    for path, (start, last) in zip(paths, layouts, strict=False):
        if not path.exists() or shelf.is_untouched(path.name):
            continue
        if shelf.holds(path):
            raise InputError(f"{path} was edited since gptools wrote it. Move it, or choose another name.")
        try:
            header = list(io.read_table(path).columns)
        except InputError:
            header = []
        if header[: len(start)] != start or header[-1] != last:
            raise InputError(f"{path} exists and is not as `gptools predict` writes it. Choose another name.")


def write_predictions(predictions: Predictions, output: Path, realised: Realised | None = None) -> list[Path]:
    """Write the table and its audit. Return the new names of earlier ones that were not known to be untouched."""
    tables = {output.name: predictions.table, audit_path(output).name: predictions.harmonised.audit}
    if realised:
        tables |= zip((path.name for path in realised_paths(output)), (realised.metrics, realised.lines), strict=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, table in tables.items():
            write_table(table, Path(scratch, name))
        return shelf_beside(output).change({name: Path(scratch, name) for name in tables})


def across_traits(
    results: Mapping[str, Result], weights: Mapping[str, float], wanted: Mapping[str, str]
) -> pd.DataFrame:
    """Every genotyped line by every trait, from each trait's prediction stage. An index, if complete, ranks them."""
    lines = {trait: result.table("lines").set_index("sample") for trait, result in results.items()}
    columns = {}
    for trait, table in lines.items():
        columns[f"{trait}: prediction"] = table["prediction"]
        for name in table.columns.intersection(["breeding_value", "reliability", "phenotyped"], sort=False):
            columns[f"{trait}: {name.replace('_', ' ')}"] = table[name]
    joined = pd.DataFrame(columns)
    joined["far_from_training"] = pd.concat([table["far_from_training"] for table in lines.values()], axis=1).any(
        axis=1
    )
    for trait, table in lines.items():
        for name in table.columns.intersection([f"probability_{wanted.get(trait)}", "rank"], sort=False):
            joined[f"{trait}: {name.replace('_', ' ', 1)}"] = table[name]
    joined["new"] = ~pd.concat([table["phenotyped"] for table in lines.values()], axis=1).any(axis=1)
    if genotyped := [table["genotyped"] for table in lines.values() if "genotyped" in table]:
        joined["genotyped"] = genotyped[0]
        joined["new"] &= joined["genotyped"]
    if "group" in (first := next(iter(lines.values()))):
        joined["group"] = first["group"]
    if any(weights.values()) and set(weights) <= set(lines):
        values = pd.DataFrame({trait: lines[trait]["breeding_value"] for trait in weights})
        spreads = {trait: results[trait].table("genetic_sd").iloc[0, 0] for trait in weights}
        joined = with_index(joined, SelectionIndex.of(values, weights, genetic_sd=spreads).merit(values))
    return joined


def study_index(values: pd.DataFrame, parameters: Parameters, genetic_sd: Mapping[str, float]) -> SelectionIndex:
    """The index that the study's settings ask for."""
    goal = parameters.merit
    return SelectionIndex.of(
        values,
        parameters.index or goal.economic_weights,
        genetic_sd=genetic_sd if parameters.index else None,
        desired_gains=goal.desired_gains,
        hold=goal.hold,
    )


def with_index(table: pd.DataFrame, index: pd.Series) -> pd.DataFrame:
    """The table in the order of an index, which with its rank makes the first columns."""
    ranks = pd.DataFrame({"index": index, "index_rank": index.rank(method="min", ascending=False).astype("Int64")})
    return pd.concat([ranks.reindex(table.index), table], axis=1).sort_values("index_rank", kind="stable")


def candidates(lines: pd.DataFrame, name: str) -> dict[str, Any]:
    """One trait's table for its report. The new lines come first, and each kind is ranked on its own."""
    lines = pd.concat(ranked(part) for _, part in lines.groupby([~_genotyped(lines), "phenotyped"]))
    lines = lines.assign(status=_status(lines, ~lines["phenotyped"]), note=_notes(lines))
    titles = {"sample": "Line", "rank": "Rank", "status": "Status", "prediction": "Prediction"}
    titles |= {"low": "90% low", "high": "90% high", "breeding_value": "Breeding value", "reliability": "Reliability"}
    titles |= {column: f"P({column.partition('_')[2]})" for column in lines if column.startswith("probability_")}
    titles |= {"group": "Family"}
    titles |= {"note": "Note"} if (lines["note"] != "").any() else {}
    table = lines[[column for column in titles if column in lines]].rename(columns=titles)
    return line_table(table, name=name, filters=["Status", "Family", "Prediction", "Reliability"])


def candidates_across(joined: pd.DataFrame, traits: Iterable[str], name: str) -> dict[str, Any]:
    """The table of `across_traits` for the index, with these `traits`. It is in the order of its first rank."""
    joined = joined.reset_index().assign(status=_status(joined, joined["new"]))
    titles = {"sample": "Line", "status": "Status", "group": "Family", "index": "Index", "index_rank": "Index rank"}
    titles |= {"merit": "Merit", "merit_rank": "Merit rank", "merit_reliability": "Merit reliability"}
    for trait in traits:
        probability = [column for column in joined if column.startswith(f"{trait}: probability ")]
        own = [f"{trait}: {part}" for part in ("rank", "prediction", "breeding value", "reliability")]
        titles |= {column: column for column in own + probability}
    shown = [column for column in titles if column in joined]
    order = [column for column in shown if column in ("index_rank", "merit_rank") or column.endswith(": rank")][:1]
    table = joined.sort_values(order, kind="stable")[shown].rename(columns=titles)
    return line_table(table, name=name, filters=["Status", "Family"])


def _genotyped(lines: pd.DataFrame) -> pd.Series:
    return lines.get("genotyped", pd.Series(True, lines.index))


def _status(lines: pd.DataFrame, is_new: pd.Series) -> np.ndarray:
    return np.select([~_genotyped(lines), is_new], ["no genotypes", "new"], "phenotyped")


def _notes(lines: pd.DataFrame) -> np.ndarray:
    far = lines["far_from_training"].fillna(False).to_numpy(bool)
    return np.select([lines["prediction"].isna() & _genotyped(lines), far], ["too few calls", "far from training"], "")
