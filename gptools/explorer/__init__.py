"""The formula explorer: one HTML page that needs no network, server or kernel."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field

from gptools.explorer.description import describe

__all__ = ["Explorer", "page", "show"]


def page(defaults: Mapping[str, float] | None = None) -> str:
    """The whole page, to be saved as UTF-8. `defaults` gives sliders their starting values, by the formulas' names."""
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from plotly.offline import get_plotlyjs

    templates = Environment(loader=PackageLoader(__name__, "assets"), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("page.html").render(description=describe(defaults or {}), plotly=get_plotlyjs())


@dataclass(frozen=True)
class Explorer:
    """The page as a notebook's output. A frame keeps its scripts and styles apart from the notebook's."""

    page: str = field(repr=False)

    def _repr_html_(self) -> str:
        return (
            '<iframe title="Accuracy formulas" style="width: 100%; height: 900px; border: 0" '
            f'srcdoc="{html.escape(self.page)}"></iframe>'
        )


def show(defaults: Mapping[str, float] | None = None) -> Explorer:
    """The explorer for the last line of a cell. It works in JupyterLab and in a report made from the notebook."""
    return Explorer(page(defaults))
