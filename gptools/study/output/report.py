"""A trait's folder and report, and the index over the traits, assembled from the results that still hold."""

import json
import os
import platform
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from gptools.io.results import write_table
from gptools.study.config import layout
from gptools.study.config.stages import STAGES, WHERE_TO_RUN
from gptools.study.inputs.fingerprints import versions
from gptools.study.inputs.study import Study
from gptools.study.output import results
from gptools.study.output.results import index_shelf, trait_shelf
from gptools.study.output.scoring import across_traits

NOT_IN_REPORT = "gptools_not_in_report"  # In the metadata of a cell's output
JOINED_TABLES = ("metrics", "held_out")
# A reader meets decisions before the diagnostics behind them.
READING_ORDER = ("predict", "compare", "panel", "select", "regions", "gwas", "formulas", "preprocess")
FIGURE_ORDER = ("Predictive ability", "Correctly classified", "On the test set", "Best new lines", "Heritability")
BANNER = b'<p class="failure" id="out-of-date">%b</p>\n'
CHANGED = "Out of date: these results are incomplete, or their files, parameters or software changed. Run it again."
LEFT_OUT = "Out of date: this trait is no longer among the study's `traits`, so runs do not update its results."
GONE = "Out of date: the phenotypes no longer have a trait of this name. These results are from an earlier run."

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


def publish_index(study: Study, just_run: Iterable[str], failures: Mapping[str, str]) -> list[Path]:
    """List the study's traits and any others with results, and mark what no longer holds.

    Return the new names of any files that the user had edited.
    """
    listed = dict.fromkeys([*study.records.traits, *just_run])
    others = [name for name in study.records.columns if results.batch_folder(study, name).is_dir()]
    rows: list[dict[str, Any]] = []
    predicted = {}
    for trait in listed | dict.fromkeys(others):
        current, folder = results.batch_results(study, trait), study.folder_name(trait)
        shown = [spec for spec in STAGES.values() if (study.output / folder / "notebooks" / spec.notebook).is_file()]
        fresh = trait in failures or {spec.name for spec in shown} == set(current)
        linked = fresh and (study.output / folder / layout.REPORT).is_file()
        warning = LEFT_OUT if trait not in listed else CHANGED if shown and not fresh else ""
        _mark(study, folder, warning)
        note = _without_folders(study, failures.get(trait)) or warning or ("" if linked else "Not run yet.")
        figures = _figures(current) if linked else {}
        if "predict" in current:
            predicted[trait] = current["predict"]
        rows.append({"trait": trait, "folder": folder if linked else None, "figures": figures, "note": note})
    known = [results.batch_folder(study, name) for name in others]
    for ledger in sorted((study.internal / layout.RESULTS).glob(f"*/{layout.LEDGER}")):
        folder = ledger.parent.name
        if (study.output / folder).is_dir() and not any(map(ledger.parent.samefile, known)):
            _mark(study, folder, GONE)
            rows.append({"trait": folder, "folder": None, "figures": {}, "note": GONE})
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
        return index_shelf(study).show(files | {layout.INDEX: page.encode()})


def _mark(study: Study, folder: str, warning: str) -> None:
    """Put a warning into a trait's folder and at the top of its report, or with an empty one take it away."""
    shelf = results.folder_shelf(study, folder)
    note = shelf.folder / layout.OUT_OF_DATE
    if not (shelf.folder.is_dir() and shelf.ledger.exists()) or not (warning or shelf.holds(note)):
        return
    files = {note.name: f"{warning}\n".encode()} if warning else {}
    if shelf.is_untouched(layout.REPORT):
        page = re.sub(BANNER % b".*", b"", (shelf.folder / layout.REPORT).read_bytes(), count=1)
        banner = BANNER % escape(warning).encode() if warning else b""
        files[layout.REPORT] = page.replace(b"<body>\n", b"<body>\n" + banner, 1)
    shelf.change(files, removed={note.name} - files.keys())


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
                if output.get("metadata", {}).get(NOT_IN_REPORT):
                    continue
                data = {kind: "".join(part) for kind, part in output.get("data", {}).items() if "json" not in kind}
                if "text/html" in data:
                    yield "html", Markup(data["text/html"])
                elif picture := next((kind for kind in ("image/png", "image/jpeg") if kind in data), None):
                    yield picture, data[picture]
                elif markup := data.get("image/svg+xml") or markdown2html_mistune(data.get("text/markdown", "")):
                    yield "html", Markup(markup)
                elif output.get("name") != "stderr":
                    yield "text", strip_ansi(data.get("text/plain") or "".join(output.get("text", "")))
