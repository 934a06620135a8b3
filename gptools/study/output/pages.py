"""The parts of a page: its templates, a notebook's cells as blocks, and tables of lines."""

import base64
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from gptools.study.output.findings import ADVICE, SOURCE_MARK

NOT_IN_REPORT = "gptools_not_in_report"  # In the metadata of a cell's output
HEADLINES = (
    "Predictive ability",
    "Correctly classified",
    "Within families or clusters",
    "By environment",
)  # Labels of figures
LEADERS = ("Best new lines", "Best untested hybrids")
# Tags of cells
CAPTION = "caption"  # Prose that is dropped if the code below it shows no figure or table
FIRST_SCREEN = "first-screen"  # Its outputs and its caption move to the top of the report.
LEFT_OUT = {"parameters", "injected-parameters", "not-in-report"}

type Block = tuple[str, str]
"""A kind (prose, code, html, figure, text, or the media type of a picture) and its content."""


@dataclass
class _Passage:
    """A cell of prose and the code cells after it."""

    tags: set[str] = field(default_factory=set)
    prose: list[Block] = field(default_factory=list)
    body: list[Block] = field(default_factory=list)
    lead: list[Block] = field(default_factory=list)


def notebook_blocks(cells: list[dict[str, Any]]) -> tuple[list[Block], list[Block]]:
    """An executed notebook as blocks: those for the first screen, and those for its own section."""
    from nbconvert.filters import markdown2html_mistune

    passages = [_Passage()]
    for cell in cells:
        source, tags = "".join(cell["source"]), {*cell["metadata"].get("tags", ())}
        if tags & LEFT_OUT:
            continue
        if cell["cell_type"] == "markdown":
            passages.append(_Passage(tags, [("prose", Markup(markdown2html_mistune(source)))]))
        elif cell["cell_type"] == "code":
            last = passages[-1]
            joined = last.body.pop()[1] + "\n\n" if last.body and last.body[-1][0] == "code" else ""
            last.body.append(("code", joined + source))  # Cells with no output between them fold as one.
            (last.lead if FIRST_SCREEN in tags else last.body).extend(_outputs(cell["outputs"]))
    lead, body = list[Block](), list[Block]()
    for one in passages:
        if CAPTION in one.tags and one.lead:
            lead += one.lead + one.prose
            body += one.body
        else:
            is_idle = CAPTION in one.tags and all(kind in ("code", "text") for kind, _ in one.body)
            lead += one.lead
            body += one.body if is_idle else one.prose + one.body
    return lead, body


def _outputs(outputs: list[dict[str, Any]]) -> Iterator[Block]:
    from nbconvert.filters import markdown2html_mistune, strip_ansi

    for output in outputs:
        if output.get("metadata", {}).get(NOT_IN_REPORT):
            continue
        data = {kind: "".join(part) for kind, part in output.get("data", {}).items() if "json" not in kind}
        if "text/html" in data:
            yield "html", Markup(data["text/html"])
        elif svg := data.get("image/svg+xml"):
            yield "figure", Markup(svg[max(svg.find("<svg"), 0) :])
        elif picture := next((kind for kind in ("image/png", "image/jpeg") if kind in data), None):
            yield picture, data[picture]
        elif "text/markdown" in data:
            yield "html", Markup(markdown2html_mistune(data["text/markdown"]))
        elif output.get("name") != "stderr":
            yield "text", strip_ansi(data.get("text/plain") or "".join(output.get("text", "")))


def line_table(table: pd.DataFrame, *, name: str, filters: Sequence[str] = ()) -> dict[str, Any]:
    """What the template needs for a table that can be searched, sorted, filtered and downloaded.

    Parameters
    ----------
    table
        A row for each line, with its name first. The columns' names are the headings.
    name
        Of the downloaded file, without a suffix.
    filters
        The columns to filter by: one of text by its value, one of numbers by a lower limit.
    """
    columns, cells = [], []
    for title, values in table.items():
        digits = _decimals(values) if pd.api.types.is_numeric_dtype(values) else None
        columns.append({"title": title, "digits": digits, "filter": title in filters and values.nunique() > 1})
        values = values.astype("str").fillna("") if digits is None else values.round(digits)
        cells.append(values.astype(object).where(values.notna(), None).tolist())
    return {"name": name, "columns": columns, "rows": list(zip(*cells, strict=True))}


def _decimals(values: pd.Series) -> int:
    """Enough to tell the lines apart: three digits of their standard deviation, or two of a share."""
    if pd.api.types.is_integer_dtype(values) or not values.std(ddof=0) > 0:
        return 0 if (values.dropna() % 1 == 0).all() else 3
    if values.dropna().between(0, 1).all() and values.max() > 0.1:
        return 3
    return min(max(0, 2 - math.floor(math.log10(values.std(ddof=0)))), 12)


@cache
def _table_library() -> Mapping[str, str]:
    """DataTables, as itables ships it for use without a network."""
    import itables

    script = Path(itables.options.dt_bundle)
    style = script.with_suffix(".css").read_text(encoding="utf-8")
    return {"script": base64.b64encode(script.read_bytes()).decode(), "style": Markup(style)}


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gptools.study.output"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
_TEMPLATES.globals |= {
    "table_library": _table_library,
    "ADVICE": ADVICE,
    "SOURCE_MARK": SOURCE_MARK,
    "HEADLINES": HEADLINES,
    "LEADERS": LEADERS,
}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(**values)
