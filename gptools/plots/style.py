"""The look that all figures share, and their form on a page.

Each panel is a figure of its own, so panels stand side by side on a desk and below each other on a phone. It is shown
as SVG with real text, which the reader's browser can draw in any script.
"""

import base64
import html
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any
from unicodedata import category, east_asian_width

import matplotlib.pyplot as plt
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#b8a800")
BLUE, ORANGE = COLOURS[:2]
GREY, INK, PALE_BLUE, FAINT = "#9aa7ad", "#1f2a30", "#8fb8d4", "#eef1f2"
SET_COLOURS = {"no phenotype": GREY, "training": BLUE, "test": ORANGE}
FULL, HALF, THIRD = 9.4, 4.7, 3.1  # Widths in inches. HALF is the widest that a phone shows whole.
FONT_SIZE = 10
SMALLEST_SCALE = 0.75  # Text is then 10 px high. A panel that still does not fit scrolls in its own box.
MOST_VECTOR_POINTS = 150

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": FONT_SIZE,
    "axes.titleweight": "bold",
    "axes.formatter.limits": (-7, 12),
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "font.size": FONT_SIZE,
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "grid.color": FAINT,
    "legend.frameon": False,
    "legend.columnspacing": 1,
    "legend.handletextpad": 0.4,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.max_open_warning": 0,
    "svg.fonttype": "none",
    "text.parse_math": False,  # A $ in a user's name is a $.
}


@dataclass(frozen=True)
class Picture:
    """A drawn figure, for the last line of a cell or for `display`."""

    figures: list[Figure]
    """Each panel's matplotlib figure, to change or to save."""
    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        return self.html


def figure[**Arguments](draw: Callable[Arguments, Sequence[Axes]]) -> Callable[Arguments, Picture]:
    """Turn a function that draws on `panels`, and returns them, into one that gives a `Picture` in the shared style."""

    @wraps(draw)
    def styled(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Picture:
        with plt.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            figures = [ax.get_figure(root=True) for ax in draw(*args, **kwargs)]
            return _picture([drawn for drawn in figures if drawn])

    return styled


def panels(count: int = 1, *, height: float = 3.2, width: float = HALF, share: str = "") -> list[Axes]:
    """`count` panels of one size in inches, with the same limits on the axes in `share`: "x", "y" or "xy"."""
    axes: list[Axes] = []
    for _ in range(count):
        shared = {f"share{name}": axes[0] for name in share if axes}
        axes.append(plt.figure(figsize=(width, height)).add_subplot(**shared))
    return axes


def legend_above(ax: Axes, columns: int = 3) -> None:
    """Put the legend over the panel, where it hides nothing."""
    ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside upper right", ncols=columns)


def plain_log_axis(axis: Axis) -> None:
    """Label a logarithmic axis with ordinary numbers; its default labels are mathematical text."""
    axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axis.set_minor_formatter(lambda *_: "")


def shortened(names: Sequence[str], room: int) -> list[str]:
    """Cut the middle out of names wider than `room` letters, as near their centre as keeps them distinct.

    >>> shortened(["L1", "Nursery_2024_row_0017"], 11)
    ['L1', 'Nurse…_0017']
    """

    def cut(name: str, head: int) -> str:
        name = "".join(" " if category(letter) == "Cc" else letter for letter in name)  # SVG cannot hold these.
        width = sum(2 if east_asian_width(letter) in "WF" else 1 for letter in name)
        if width <= room:
            return name
        start, kept = head * len(name) // width, (room - 1) * len(name) // width
        return f"{name[:start]}…{name[len(name) - kept + start :]}"

    heads = sorted(range(room), key=lambda head: abs(head - room // 2))
    return max(([cut(name, head) for name in names] for head in heads), key=lambda cuts: len(set(cuts)))


def _picture(figures: list[Figure]) -> Picture:
    width = round(96 * figures[0].get_figwidth())
    across = min(len(figures), max(1, int(FULL / figures[0].get_figwidth())))
    columns = f"repeat(auto-fill, minmax({SMALLEST_SCALE * width + 1:.0f}px, 1fr))"
    box = f"display: grid; grid-template-columns: {columns}; max-width: {across * width}px; overflow-x: auto"
    on_paper = "<style>@media print { .panels { grid-template-columns: var(--printed) !important } }</style>"
    images = "".join(_image(drawn, width) for drawn in figures)
    return Picture(figures, f'{on_paper}<div class="panels" style="{box}; --printed: {"1fr " * across}">{images}</div>')


def _image(drawn: Figure, width: int) -> str:
    """An image element: unlike inline SVG, JupyterLab shows it in a notebook that is not yet trusted."""
    plt.close(drawn)
    for ax in drawn.axes:
        _fit_text(ax, drawn.get_figwidth())
        counts = [len(line.get_xydata()) for line in ax.lines]  # type: ignore[arg-type]
        counts += [len(layer.get_offsets()) for layer in ax.collections]  # type: ignore[arg-type]
        if sum(counts) > MOST_VECTOR_POINTS:
            for layer, count in zip([*ax.lines, *ax.collections], counts, strict=True):
                is_curve = isinstance(layer, Line2D) and layer.get_marker() == "None"
                layer.set_rasterized(count > 2 and not is_curve)
    svg = io.BytesIO()
    drawn.savefig(svg, format="svg", dpi=130, metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    ax = drawn.axes[0]
    about = html.escape(", ".join(filter(None, ["Chart", ax.get_title("left"), ax.get_ylabel(), ax.get_xlabel()])))
    return (
        f'<img alt="{about}" style="width: 100%; max-width: {width}px; margin: 4px 0; break-inside: avoid" '
        f'src="data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}">'
    )


def _fit_text(ax: Axes, inches: float) -> None:
    """Give all text one size, and shorten names so that they leave room for the data."""
    for axis, room in ((ax.xaxis, 16), (ax.yaxis, max(16, int(5.2 * inches)))):
        labels = [label.get_text() for label in axis.get_ticklabels()]
        if (short := shortened(labels, room)) != labels:
            axis.set_ticks(axis.get_ticklocs(), short)
    ax.tick_params(labelsize=FONT_SIZE)
    ax.set_title(shortened([ax.get_title("left")], int(9 * inches))[0])
    ax.set_xlabel(shortened([ax.get_xlabel()], int(11 * inches))[0])
    for legend in filter(None, [ax.get_legend(), *ax.figure.legends]):
        entries = legend.get_texts()
        for entry, name in zip(entries, shortened([entry.get_text() for entry in entries], 28), strict=True):
            entry.set_text(name)
    for text in ax.findobj(Text):
        text.set_fontsize(FONT_SIZE)
