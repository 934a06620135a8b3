"""Score a genotype file with a saved model, and join the traits' predictions into one table."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from gptools import io
from gptools._util.errors import InputError
from gptools.io.results import write_table
from gptools.prediction import Predictions, Predictor, selection_index
from gptools.study.output.publish import Shelf
from gptools.study.output.results import Result


def score_file(
    predictor: Predictor,
    genotypes: Sequence[Path],
    *,
    map: Path | None = None,
    coding: str | None = None,
    ploidy: int | None = None,
    **options: Any,
) -> Predictions:
    """Read the files and score their lines. A VCF states its ploidy; other files are taken to have the model's."""
    model = predictor.model
    if ploidy is None and not any(".vcf" in path.name.lower() for path in genotypes):
        ploidy = model.ploidy_
    return predictor.predict(
        io.read_genotypes(genotypes, map, ploidy, markers=model.markers_.index, coding=coding), **options
    )


def audit_path(output: Path) -> Path:
    return output.with_name(f"{output.stem}.audit.tsv")


def _shelf(output: Path) -> Shelf:
    return Shelf(output.parent, output.with_name(f".{output.stem}.gptools.json"))


def check_replaceable(output: Path) -> None:
    """Refuse to write over predictions that were edited, or over any other file."""
    shelf = _shelf(output)
    for path, start, last in ((output, ["sample", "prediction"], "called"), (audit_path(output), ["marker"], "action")):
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


def write_predictions(predictions: Predictions, output: Path) -> list[Path]:
    """Write the table and its audit. Return the new names of earlier ones that were not known to be untouched."""
    tables = {output.name: predictions.table, audit_path(output).name: predictions.harmonised.audit}
    with tempfile.TemporaryDirectory() as scratch:
        for name, table in tables.items():
            write_table(table, Path(scratch, name))
        return _shelf(output).change({name: Path(scratch, name) for name in tables})


def across_traits(results: Mapping[str, Result], weights: Mapping[str, float]) -> pd.DataFrame:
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
    if weights and set(weights) <= set(lines):
        values = pd.DataFrame({trait: lines[trait]["breeding_value"] for trait in weights})
        spreads = {trait: results[trait].table("genetic_sd").iloc[0, 0] for trait in weights}
        index = selection_index(values, weights, spreads)
        joined.insert(0, "index", index)
        joined.insert(1, "index_rank", index.rank(method="min", ascending=False).astype("Int64"))
        joined = joined.sort_values("index_rank", kind="stable")
    return joined
