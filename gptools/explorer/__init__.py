"""The formula explorer: one HTML page that needs no network, server or kernel."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field

from jinja2 import Environment, PackageLoader, StrictUndefined

from gptools._util.scripts import plotly_script
from gptools.explorer.description import describe
from gptools.formulas import Scale

__all__ = ["Explorer", "page", "show"]


def page(
    defaults: Mapping[str, float] | None = None, *, tab: str = "daetwyler", scale: Scale = "genetic", note: str = ""
) -> str:
    """The explorer as a page.

    Parameters
    ----------
    defaults
        The sliders' starting values, by the formulas' names for them.
    tab
        The tab that is open at first: a formula's name, "all", or "needs" for the lines that reach a target.
    scale
        The r that those last two start with: the correlation with the "genetic" value or with the "phenotype".
    note
        Plain text on where the starting values come from.

    Returns
    -------
    str
        HTML, to be saved as UTF-8.
    """
    templates = Environment(loader=PackageLoader(__name__, "assets"), autoescape=True, undefined=StrictUndefined)
    description = describe(defaults or {}, tab, scale)
    return templates.get_template("page.html").render(description=description, note=note, plotly=plotly_script())


@dataclass(frozen=True)
class Explorer:
    """The page as a notebook's output. A frame keeps its scripts and styles apart from the notebook's."""

    page: str = field(repr=False)

    def _repr_html_(self) -> str:
        return (
            '<iframe title="Accuracy formulas" style="width: 100%; height: 900px; border: 0; break-inside: avoid" '
            f'srcdoc="{html.escape(self.page)}"></iframe>'
        )


def show(
    defaults: Mapping[str, float] | None = None, *, tab: str = "daetwyler", scale: Scale = "genetic", note: str = ""
) -> Explorer:
    """The explorer as a cell's output, for JupyterLab and for reports. It takes the arguments of `page`."""
    return Explorer(page(defaults, tab=tab, scale=scale, note=note))
