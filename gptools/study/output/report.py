"""A trait's folder and report, and the index over the traits, assembled from the results that still hold."""

import json
import os
import platform
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from gptools.io.results import write_table
from gptools.study.config import layout
from gptools.study.config.stages import STAGES, WHERE_TO_RUN
from gptools.study.inputs.fingerprints import versions
from gptools.study.inputs.study import Study
from gptools.study.output import results
from gptools.study.output.results import index_shelf, trait_shelf
from gptools.study.output.scoring import across_traits

JOINED_TABLES = ("metrics", "held_out")
# A reader meets decisions before the diagnostics behind them.
READING_ORDER = ("predict", "compare", "panel", "select", "regions", "gwas", "formulas", "preprocess")
FIGURE_ORDER = ("Test accuracy", "Best new lines", "Heritability")

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gptools.study.output"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def publish_trait(study: Study, trait: str, failure: str, failed_notebooks: Iterable[Path]) -> list[Path]:
    """Fill the trait's folder. Return the new names of any files that the user had edited."""
    current = results.batch_results(study, trait)
    files: dict[str, Path | bytes] = {}
    for name, result in current.items():  # A later stage's file replaces an earlier one's: so with model/.
        files |= {file: result.folder / file for file in result.written}
        files[f"notebooks/{STAGES[name].notebook}"] = result.folder / results.EXECUTED
    files |= {f"notebooks/{path.name}": path for path in failed_notebooks if path.is_file()}
    with tempfile.TemporaryDirectory() as scratch:
        for name in JOINED_TABLES:
            if parts := [result.table(name) for result in current.values() if result.has_table(name)]:
                files[f"{name}.tsv"] = path = Path(scratch, name)
                write_table(pd.concat(parts), path)
        files[layout.REPORT] = _report(study, trait, current, failure, sorted(files)).encode()
        return trait_shelf(study, trait).show(files)


def publish_index(study: Study, just_run: Iterable[str], failures: Mapping[str, str]) -> None:
    """List the study's traits and any others with results. Figures and links are only to what still holds."""
    others = [name for name in study.records.columns if results.batch_folder(study, name).is_dir()]
    rows: list[dict[str, Any]] = []
    predicted = {}
    for trait in dict.fromkeys([*study.records.traits, *just_run, *others]):
        current, folder = results.batch_results(study, trait), study.folder_name(trait)
        shown = [spec for spec in STAGES.values() if (study.output / folder / "notebooks" / spec.notebook).is_file()]
        fresh = trait in failures or {spec.name for spec in shown} == set(current)
        linked = fresh and (study.output / folder / layout.REPORT).is_file()
        note = _without_folders(study, failures.get(trait)) or (
            "" if linked else "Out of date: run it again." if shown else "Not run yet."
        )
        figures = _figures(current) if linked else {}
        if "predict" in current:
            predicted[trait] = current["predict"]
        rows.append({"trait": trait, "folder": folder if linked else None, "figures": figures, "note": note})
    columns = _in_order({label: "" for row in rows for label in row["figures"]})
    weights, files, leaders = study.parameters.index, dict[str, Path | bytes](), None
    with tempfile.TemporaryDirectory() as scratch:
        if predicted:
            table = across_traits(predicted, weights)
            for name in layout.ALL_TRAITS:
                files[name] = path = Path(scratch, name)
                write_table(table, path)
            if "index" in table:
                leaders = table[["index", *(f"{trait}: breeding value" for trait in weights)]].head(15)
        facts = {
            "files": list(files),
            "leaders": leaders,
            "awaited": [name for name in weights if name not in predicted],
        }
        page = TEMPLATES.get_template("index.html").render(study=study.path.stem, rows=rows, columns=columns, **facts)
        index_shelf(study).show(files | {layout.INDEX: page.encode()})


def _without_folders(study: Study, message: str | None) -> str | None:
    """Pages are passed around, so they name the study's files without their place on this machine."""
    folders = {study.path.parent, study.parameters.phenotypes.parent, study.output}
    for folder in sorted((f"{folder}{os.sep}" for folder in folders), key=len, reverse=True):
        message = message and message.replace(folder, "")
    return message


def _in_order(figures: Mapping[str, str]) -> dict[str, str]:
    return {label: figures[label] for label in FIGURE_ORDER if label in figures} | dict(figures)


def _figures(current: Mapping[str, results.Result]) -> dict[str, str]:
    return _in_order({label: text for result in current.values() for label, text in result.findings.figures.items()})


def _report(
    study: Study, trait: str, current: Mapping[str, results.Result], failure: str | None, files: list[str]
) -> str:
    inputs, skipped = study.files.common_paths, {}
    sections: list[dict[str, Any]] = []
    for name, result in current.items():
        inputs += STAGES[name].input_files(study.parameters, trait)
        cells = json.loads((result.folder / results.EXECUTED).read_bytes())["cells"]
        sections.append({"spec": STAGES[name], "findings": result.findings, "blocks": list(_blocks(cells))})
    if current:
        skipped = {spec.title: reason for spec in STAGES.values() if (reason := study.skip_reason(spec, trait))}
    summary = sorted(sections, key=lambda section: READING_ORDER.index(section["spec"].name))
    # Selection's doubts are about GBLUP, which stands in for the recommended model until there is one.
    doubting = [section for section in summary if section["spec"].name != "select" or "compare" not in current]
    return TEMPLATES.get_template("report.html").render(
        trait=trait,
        study=study.path.stem,
        failure=_without_folders(study, failure),
        figures=_figures(current),
        doubts=[doubt for section in doubting for doubt in section["findings"].doubts],
        summary=summary,
        sections=sections,
        skipped=skipped,
        files=[name for name in files if "/" not in name],
        parameters=dict(_flattened(study.parameters.model_dump(exclude=WHERE_TO_RUN))),
        versions={"Python": platform.python_version(), **versions()},
        hashes=study.files.hashes(inputs),
    )


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Dotted names and values. A report is passed around, so files appear by name and not by path."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value is not None and value != []:
            items = value if isinstance(value, list) else [value]
            yield prefix + name, ", ".join(item.name if isinstance(item, Path) else str(item) for item in items)


def _blocks(cells: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    """A notebook as pieces of a page: prose, code, html, text, and the media type of a picture."""
    from nbconvert.filters import markdown2html_mistune, strip_ansi

    for cell in cells:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            yield "prose", Markup(markdown2html_mistune(source))
        elif cell["cell_type"] == "code" and not {"parameters", "injected-parameters"} & {
            *cell["metadata"].get("tags", ())
        }:
            yield "code", source
            for output in cell["outputs"]:
                data = {kind: "".join(part) for kind, part in output.get("data", {}).items() if "json" not in kind}
                if "text/html" in data:
                    yield "html", Markup(data["text/html"])
                elif picture := next((kind for kind in ("image/png", "image/jpeg") if kind in data), None):
                    yield picture, data[picture]
                elif markup := data.get("image/svg+xml") or markdown2html_mistune(data.get("text/markdown", "")):
                    yield "html", Markup(markup)
                elif output.get("name") != "stderr":
                    yield "text", strip_ansi(data.get("text/plain") or "".join(output.get("text", "")))
