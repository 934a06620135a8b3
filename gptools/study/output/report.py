"""A trait's folder and report, and the index over the traits, assembled from the results that still hold."""

import json
import os
import platform
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import escape

from gptools.io.results import write_table
from gptools.study.config import layout
from gptools.study.config.stages import STAGES, WHERE_TO_RUN
from gptools.study.inputs.fingerprints import versions
from gptools.study.inputs.study import Study
from gptools.study.output import failures, results
from gptools.study.output.findings import ADVICE, DO_NOT_SELECT, Verdict
from gptools.study.output.findings.merit import goal_doubts
from gptools.study.output.hybrids import MOST_SHOWN, hybrid_candidates, hybrid_candidates_across, hybrids_across_traits
from gptools.study.output.merit import merit_summary, with_merit
from gptools.study.output.pages import notebook_blocks, render
from gptools.study.output.results import index_shelf, trait_shelf
from gptools.study.output.scoring import across_traits, candidates, candidates_across

JOINED_TABLES = ("metrics", "held_out")
# A reader meets decisions before the diagnostics behind them.
READING_ORDER = (
    "hybrids",
    "predict",
    "merit",
    "crosses",
    "compare",
    "environments",
    "panel",
    "select",
    "regions",
    "gwas",
    "formulas",
    "preprocess",
)
BANNER = b'<p class="failure" id="out-of-date">%b</p>\n'
CHANGED = "Out of date: these results are incomplete, or their files, parameters or software changed. Run it again."
LEFT_OUT = "Out of date: this trait is no longer among the study's `traits`, so runs do not update its results."
GONE = "Out of date: the phenotypes no longer have a trait of this name. These results are from an earlier run."


@dataclass(frozen=True)
class Summary:
    """What the first screen of a report, and the index, say about a trait."""

    trait: str
    verdict: Verdict | None = None
    figures: dict[str, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    failure: str = ""
    folder: str = ""
    """Where its report is, if the index links to it."""
    note: str = ""

    @classmethod
    def of(cls, trait: str, current: Mapping[str, results.Result], failure: str) -> Summary:
        verdict, figures = results.latest_verdict(current), dict[str, str]()
        doubts = list(verdict.doubts) if verdict else []
        # The headline leads. It is the comparison's, or until there is one, that of selection's GBLUP.
        for name in sorted(current, key=["hybrids", "compare", "select", *READING_ORDER].index):
            figures |= {label: text for label, text in current[name].findings.figures.items() if label not in figures}
            doubts += current[name].findings.doubts
        return cls(trait, verdict, figures, list(dict.fromkeys(doubts)), failure)

    @property
    def is_unusable(self) -> bool:
        return self.verdict is not None and self.verdict.advice == DO_NOT_SELECT

    @property
    def place(self) -> int:
        """In the index: failures first, then from the best verdict to none."""
        return -1 if self.failure else ADVICE.index(self.verdict.advice) if self.verdict else len(ADVICE)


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


def publish_index(study: Study, just_run: Iterable[str], failed: Mapping[str, str]) -> list[Path]:
    """List the study's traits and any others with results, and mark what no longer holds.

    Return the new names of any files that the user had edited.
    """
    listed = dict.fromkeys([*study.records.traits, *just_run])
    others = [name for name in study.records.columns if results.batch_folder(study, name).is_dir()]
    rows, predicted, merit = [], {}, None
    for trait in listed | dict.fromkeys(others):
        current, folder = results.batch_results(study, trait), study.folder_name(trait)
        failure = failed.get(trait) or " ".join(failures.standing(study, trait).values())
        shown = [spec for spec in STAGES.values() if (study.output / folder / "notebooks" / spec.notebook).is_file()]
        fresh = bool(failure) or {spec.name for spec in shown} == set(current)
        linked = fresh and (study.output / folder / layout.REPORT).is_file()
        warning = LEFT_OUT if trait not in listed else CHANGED if shown and not fresh else ""
        _mark(study, folder, warning)
        if result := current.get("predict") or current.get("hybrids"):
            predicted[trait] = result
        merit = current.get("merit") or merit
        note = warning or ("" if failure or (linked and current) else "Not run yet.")
        summary = Summary.of(trait, current if linked else {}, _without_folders(study, failure))
        rows.append(replace(summary, folder=folder if linked else "", note=note))
    known = [results.batch_folder(study, name) for name in others]
    for ledger in sorted((study.internal / layout.RESULTS).glob(f"*/{layout.LEDGER}")):
        folder = ledger.parent.name
        if (study.output / folder).is_dir() and not any(map(ledger.parent.samefile, known)):
            _mark(study, folder, GONE)
            rows.append(Summary(folder, note=GONE))
    p, files, lines, fault = study.parameters, dict[str, Path | bytes](), None, ""
    with tempfile.TemporaryDirectory() as scratch:
        if predicted:
            if p.hybrid_parents:
                table, fault = hybrids_across_traits(predicted, p)
            else:
                table = across_traits(predicted, {} if p.merit.hold else p.index, p.wanted_class)
                table = with_merit(table, merit) if merit else table
            for name in layout.ALL_TRAITS:
                files[name] = path = Path(scratch, name)
                write_table(table.head(MOST_SHOWN) if p.hybrid_parents and path.suffix == ".xlsx" else table, path)
            if usable := [row.trait for row in rows if row.trait in predicted and not row.is_unusable]:
                lines = (hybrid_candidates_across if p.hybrid_parents else candidates_across)(
                    table, usable, study.path.stem
                )
        page = render(
            "index.html",
            study=study.path.stem,
            rows=sorted(rows, key=lambda row: row.place),
            files=list(files),
            lines=lines,
            of_hybrids=bool(p.hybrid_parents),
            index=p.index_traits,
            index_faults=[] if merit else [*filter(None, [fault]), *goal_doubts(p)],
            merit=merit and merit_summary(merit, study),
            awaited=[name for name in (p.index_traits if p.hybrid_parents else p.index) if name not in predicted],
        )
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


def _without_folders(study: Study, message: str) -> str:
    """Pages are passed around, so they name the study's files without their place on this machine."""
    folders = {study.path.parent, study.parameters.phenotypes.parent, study.output}
    for folder in sorted((f"{folder}{os.sep}" for folder in folders), key=len, reverse=True):
        message = message.replace(folder, "")
    return message


def _report(study: Study, trait: str, current: Mapping[str, results.Result], failure: str, files: list[str]) -> str:
    inputs, skipped, sections, lead = study.files.common_paths, {}, {}, []
    for name, result in current.items():
        inputs += STAGES[name].input_files(study.parameters, trait)
        first, sections[name] = notebook_blocks(json.loads((result.folder / results.EXECUTED).read_bytes())["cells"])
        lead += first
    if current:
        asked = [spec for spec in STAGES.values() if spec.is_asked(study.parameters)]
        skipped = {spec.title: reason for spec in asked if (reason := study.skip_reason(spec, trait))}
    return render(
        "report.html",
        study=study.path.stem,
        summary=Summary.of(trait, current, _without_folders(study, failure)),
        lead=lead,
        lines=_candidates(current, study.folder_name(trait)),
        of_hybrids=bool(study.parameters.hybrid_parents),
        sections=[(STAGES[name], sections[name]) for name in READING_ORDER if name in sections],
        skipped=skipped,
        files=[name for name in files if "/" not in name],
        parameters=dict(_flattened(study.parameters.model_dump(exclude=WHERE_TO_RUN))),
        versions={"Python": platform.python_version(), **versions()},
        hashes=study.files.hashes(inputs),
    )


def _candidates(current: Mapping[str, results.Result], name: str) -> dict[str, Any] | None:
    if "hybrids" in current:
        return hybrid_candidates(current["hybrids"], name)
    return candidates(current["predict"].table("lines"), name) if "predict" in current else None


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Dotted names and values. A report is passed around, so files appear by name and not by path."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value is not None and value != []:
            items = value if isinstance(value, list) else [value]
            yield prefix + name, ", ".join(item.name if isinstance(item, Path) else str(item) for item in items)
